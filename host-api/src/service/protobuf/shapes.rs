//! The shapes of messages, as scripts write and read them.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use super::{
    schema::{Field, Form, Message, Schema, Type},
    well_known::NULL_VALUE,
};
use crate::shape::{Definitions, Others, Shape};

#[derive(Clone, Copy, Hash, PartialEq)]
pub(super) enum Side {
    /// Any field may be left out, and a scalar may be spelt in several ways.
    Request,
    Reply,
}

/// A schema's messages, by their full names.
struct Messages {
    schema: Arc<Schema>,
    side: Side,
    fingerprint: u64,
}

impl Side {
    /// `message` is a place in the schema's table.
    pub fn shape(self, schema: &Arc<Schema>, message: usize) -> Shape {
        let mut hasher = DefaultHasher::new();
        (&schema.encoded, self).hash(&mut hasher);
        Arc::new(Messages { schema: schema.clone(), side: self, fingerprint: hasher.finish() })
            .single(Type::Message(message))
    }
}

impl Messages {
    fn single(self: &Arc<Self>, kind: Type) -> Shape {
        match kind {
            Type::Message(place) | Type::Group(place) => match &self.schema.messages[place] {
                message if message.well_known.is_some() => self.well_known(message),
                message => Shape::reference(self.clone(), message.descriptor.full_name()),
            },
            _ if self.side == Side::Request => Shape::Unknown,
            Type::Integer(_) => Shape::Integer,
            Type::Float | Type::Double => Shape::Float,
            Type::Bool => Shape::Boolean,
            Type::String | Type::Bytes => Shape::String,
            Type::Enum(place) if self.schema.enums[place].full_name() == NULL_VALUE => Shape::Null,
            Type::Enum(_) => Shape::String,
        }
    }

    fn well_known(self: &Arc<Self>, message: &Message) -> Shape {
        match message.descriptor.name() {
            "Struct" | "Any" => Shape::object(Vec::<(String, _, _)>::new(), Others::Allowed(Shape::Unknown)),
            "ListValue" => Shape::array(Shape::Unknown),
            "Timestamp" | "Duration" | "FieldMask" if self.side == Side::Reply => Shape::String,
            wrapper if wrapper.ends_with("Value") && wrapper != "Value" => self.single(message.fields[0].kind),
            _ => Shape::Unknown,
        }
    }

    fn field(self: &Arc<Self>, field: &Field) -> Shape {
        let shape = match (field.form, field.kind) {
            (Form::Map, Type::Message(entry)) => {
                let value = self.single(self.schema.messages[entry].fields[1].kind);
                Shape::object(Vec::<(String, _, _)>::new(), Others::Allowed(value))
            }
            (Form::List, kind) => Shape::array(self.single(kind)),
            (_, kind) => self.single(kind),
        };
        if self.side == Side::Request { shape.or_null() } else { shape }
    }
}

impl Definitions for Messages {
    fn define(self: Arc<Self>, key: &str) -> Shape {
        let fields = self.schema.messages[self.schema.by_name[key]].fields.iter().map(|field| {
            let is_filled_in = self.side == Side::Reply && field.default.is_some();
            (field.descriptor.name(), self.field(field), is_filled_in || field.descriptor.is_required())
        });
        Shape::object(fields, Others::Forbidden)
    }

    fn name<'a>(&self, key: &'a str) -> Option<&'a str> {
        key.rsplit('.').next()
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}
