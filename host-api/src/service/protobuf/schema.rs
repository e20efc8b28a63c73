//! The messages of a service's `.proto` files, as flat tables that are quick to follow.

use foldhash::HashMap;
use prost_reflect::{DescriptorPool, EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor};

use super::{
    well_known::WellKnown,
    wire::{self, Record},
};
use crate::value::Snippet;

pub(crate) struct Schema {
    pub(super) messages: Vec<Message>,
    pub(super) enums: Vec<EnumDescriptor>,
    /// Places in `messages`, by full name.
    pub(super) by_name: HashMap<String, usize>,
    /// The compiled files, without comments and layout.
    pub(super) encoded: Vec<u8>,
}

pub(super) struct Message {
    pub descriptor: MessageDescriptor,
    /// In the order of their numbers.
    pub fields: Vec<Field>,
    pub by_name: HashMap<String, usize>,
    pub oneofs: usize,
    pub has_required: bool,
    pub well_known: Option<WellKnown>,
}

pub(super) struct Field {
    pub descriptor: FieldDescriptor,
    pub number: u32,
    pub kind: Type,
    wire_type: u8,
    pub form: Form,
    pub oneof: Option<usize>,
    /// `"name":`
    pub key: Snippet,
    /// The JSON that stands for it when it is absent. Without one, it is left out.
    pub default: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Single,
    List,
    /// Its type is a message with the key and the value as its two fields.
    Map,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Type {
    Integer(Integer),
    Float,
    Double,
    Bool,
    String,
    Bytes,
    /// These hold a place in the schema's tables.
    Enum(usize),
    Message(usize),
    Group(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Integer {
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
}

impl Schema {
    pub fn new(pool: &DescriptorPool) -> Self {
        let by_name = pool.all_messages().enumerate().map(|(at, message)| (message.full_name().into(), at)).collect();
        let enums = Vec::from_iter(pool.all_enums());
        let enum_places = enums.iter().enumerate().map(|(at, known)| (known.full_name(), at)).collect();
        let messages = pool.all_messages().map(|message| Message::new(message, &by_name, &enum_places)).collect();
        let mut encoded = Vec::new();
        for file in pool.file_descriptor_protos() {
            let mut file = file.clone();
            file.source_code_info = None;
            encoded.extend(prost_reflect::prost::Message::encode_to_vec(&file));
        }
        Self { messages, by_name, enums, encoded }
    }
}

impl Message {
    fn new(descriptor: MessageDescriptor, messages: &HashMap<String, usize>, enums: &HashMap<&str, usize>) -> Self {
        let mut fields = Vec::from_iter(descriptor.fields().map(|field| Field::new(field, messages, enums)));
        fields.sort_by_key(|field| field.number);
        Self {
            by_name: fields.iter().enumerate().map(|(at, field)| (field.descriptor.name().into(), at)).collect(),
            oneofs: fields.iter().filter_map(|field| field.oneof).max().map_or(0, |last| last + 1),
            has_required: fields.iter().any(|field| field.descriptor.is_required()),
            well_known: WellKnown::named(descriptor.full_name()),
            fields,
            descriptor,
        }
    }

    /// The place of a record's field. One of the wrong wire type has none, so it is skipped as an unknown field is.
    #[inline(always)]
    pub fn place_of(&self, &Record { number, wire_type, .. }: &Record<'_>) -> Option<usize> {
        // Most messages number their fields from 1, with no gaps.
        let likely = number as usize - 1;
        let place = match self.fields.get(likely) {
            Some(field) if field.number == number => likely,
            _ => self.fields.binary_search_by_key(&number, |field| field.number).ok()?,
        };
        let field = &self.fields[place];
        (wire_type == field.wire_type || field.form == Form::List && wire_type == wire::DELIMITED).then_some(place)
    }

    #[inline]
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.by_name.get(name).map(|at| &self.fields[*at])
    }
}

impl Field {
    fn new(descriptor: FieldDescriptor, messages: &HashMap<String, usize>, enums: &HashMap<&str, usize>) -> Self {
        let kind = match descriptor.kind() {
            Kind::Int32 => Type::Integer(Integer::Int32),
            Kind::Int64 => Type::Integer(Integer::Int64),
            Kind::Uint32 => Type::Integer(Integer::Uint32),
            Kind::Uint64 => Type::Integer(Integer::Uint64),
            Kind::Sint32 => Type::Integer(Integer::Sint32),
            Kind::Sint64 => Type::Integer(Integer::Sint64),
            Kind::Fixed32 => Type::Integer(Integer::Fixed32),
            Kind::Fixed64 => Type::Integer(Integer::Fixed64),
            Kind::Sfixed32 => Type::Integer(Integer::Sfixed32),
            Kind::Sfixed64 => Type::Integer(Integer::Sfixed64),
            Kind::Float => Type::Float,
            Kind::Double => Type::Double,
            Kind::Bool => Type::Bool,
            Kind::String => Type::String,
            Kind::Bytes => Type::Bytes,
            Kind::Enum(known) => Type::Enum(enums[known.full_name()]),
            Kind::Message(known) if descriptor.is_group() => Type::Group(messages[known.full_name()]),
            Kind::Message(known) => Type::Message(messages[known.full_name()]),
        };
        let form = match (descriptor.is_map(), descriptor.is_list()) {
            (true, _) => Form::Map,
            (_, true) => Form::List,
            _ => Form::Single,
        };
        let proto = descriptor.field_descriptor_proto();
        // An `optional` field is the one member of a oneof of its own.
        let oneof = proto.oneof_index.filter(|_| !proto.proto3_optional()).map(|index| index as usize);
        let is_filled_in = !descriptor.supports_presence() || proto.default_value.is_some() && oneof.is_none();
        Self {
            number: descriptor.number(),
            key: Snippet::new(format!("\"{}\":", descriptor.name()).as_bytes()),
            default: is_filled_in.then(|| super::decode::default_of(&descriptor)),
            wire_type: kind.wire_type(),
            kind,
            form,
            oneof,
            descriptor,
        }
    }
}

impl Type {
    #[inline]
    pub fn wire_type(self) -> u8 {
        match self {
            Self::Float | Self::Integer(Integer::Fixed32 | Integer::Sfixed32) => wire::FIXED32,
            Self::Double | Self::Integer(Integer::Fixed64 | Integer::Sfixed64) => wire::FIXED64,
            Self::Integer(_) | Self::Bool | Self::Enum(_) => wire::VARINT,
            Self::String | Self::Bytes | Self::Message(_) => wire::DELIMITED,
            Self::Group(_) => wire::START_GROUP,
        }
    }
}

impl Integer {
    pub fn range(self) -> std::ops::RangeInclusive<i128> {
        match self {
            Self::Int32 | Self::Sint32 | Self::Sfixed32 => i32::MIN.into()..=i32::MAX.into(),
            Self::Int64 | Self::Sint64 | Self::Sfixed64 => i64::MIN.into()..=i64::MAX.into(),
            Self::Uint32 | Self::Fixed32 => 0..=u32::MAX.into(),
            Self::Uint64 | Self::Fixed64 => 0..=u64::MAX.into(),
        }
    }
}
