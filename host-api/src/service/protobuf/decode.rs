//! From a message's bytes to JSON text.

use base64::{Engine, engine::general_purpose::STANDARD};
use prost_reflect::{FieldDescriptor, Kind, Value as Declared};

use super::{
    MAX_NESTING,
    records::Records,
    schema::{Field, Form, Integer, Message, Schema, Type},
    well_known::NULL_VALUE,
    wire::{self, Malformed, Record},
};
use crate::value::{write_json_bytes, write_json_string};

pub(super) const TOO_LARGE: Malformed = "it is too large as JSON (max_response)";

pub(super) struct Decoder<'s> {
    pub schema: &'s Schema,
    pub out: Vec<u8>,
    /// A few bytes can stand for a message with many defaults, so the text has a limit of its own.
    limit: usize,
    depth: usize,
}

impl<'s> Decoder<'s> {
    pub fn new(schema: &'s Schema, size: usize, limit: usize) -> Self {
        Self { schema, out: Vec::with_capacity((size * 3 + 64).min(limit)), limit, depth: 0 }
    }

    pub fn message(&mut self, message: &Message, bytes: &[u8]) -> Result<(), Malformed> {
        self.nested(|decoder| match message.well_known {
            Some(known) => decoder.well_known(known, message, bytes),
            None => {
                decoder.out.push(b'{');
                decoder.fields(message, bytes, true)?;
                decoder.close(b'}');
                Ok(())
            }
        })
    }

    #[inline]
    pub fn nested(&mut self, write: impl FnOnce(&mut Self) -> Result<(), Malformed>) -> Result<(), Malformed> {
        if self.out.len() > self.limit {
            return Err(TOO_LARGE);
        }
        if self.depth == MAX_NESTING {
            return Err("its messages nest too deeply");
        }
        self.depth += 1;
        write(self)?;
        self.depth -= 1;
        Ok(())
    }

    /// Writes each field with a comma after it.
    pub fn fields(&mut self, message: &Message, bytes: &[u8], has_keys: bool) -> Result<(), Malformed> {
        let mut records = Records::of(message, bytes)?;
        for (place, field) in message.fields.iter().enumerate() {
            let default = field.default.as_ref().filter(|_| !records.is_at(place));
            if default.is_none() && !records.is_at(place) {
                continue;
            }
            if has_keys {
                field.key.append_to(&mut self.out);
            }
            match default {
                Some(default) => self.out.extend_from_slice(default),
                None => self.field(field, place, &mut records)?,
            }
            self.out.push(b',');
        }
        Ok(())
    }

    /// Takes all of the field's records, of which there must be one at least.
    #[inline(always)]
    fn field(&mut self, field: &Field, place: usize, records: &mut Records<'_>) -> Result<(), Malformed> {
        let (opener, closer) = if field.form == Form::Map { (b'{', b'}') } else { (b'[', b']') };
        if field.form == Form::Single {
            let first = records.take()?;
            return match records.is_at(place) {
                false => self.value(field.kind, first),
                true => self.repeated_single(field.kind, first, place, records),
            };
        }
        self.out.push(opener);
        while records.is_at(place) {
            match (field.form, field.kind, records.take()?) {
                (Form::Map, Type::Message(entry), record) => self.entry(&self.schema.messages[entry], record.bytes)?,
                (_, kind, record) => self.items(kind, record)?,
            }
        }
        self.close(closer);
        Ok(())
    }

    /// Of several scalars the last counts. Several messages are merged, which is what joining their bytes does.
    #[cold]
    fn repeated_single<'a>(
        &mut self,
        kind: Type,
        mut last: Record<'a>,
        place: usize,
        records: &mut Records<'a>,
    ) -> Result<(), Malformed> {
        let mut joined = matches!(kind, Type::Message(_) | Type::Group(_)).then(|| last.bytes.to_vec());
        while records.is_at(place) {
            last = records.take()?;
            joined.iter_mut().for_each(|joined| joined.extend_from_slice(last.bytes));
        }
        self.value(kind, Record { bytes: joined.as_deref().unwrap_or(last.bytes), ..last })
    }

    /// One item of a list, or all that are packed in one record.
    #[inline]
    fn items(&mut self, kind: Type, record: Record<'_>) -> Result<(), Malformed> {
        let mut write = |item| {
            self.value(kind, item)?;
            self.out.push(b',');
            if self.out.len() > self.limit { Err(TOO_LARGE) } else { Ok(()) }
        };
        if record.wire_type == kind.wire_type() {
            return write(record);
        }
        let mut packed = record.bytes;
        while !packed.is_empty() {
            write(wire::read_value(&mut packed, record.number, kind.wire_type())?)?;
        }
        Ok(())
    }

    fn entry(&mut self, entry: &Message, bytes: &[u8]) -> Result<(), Malformed> {
        let (key, value) = (entry.fields[0].kind, entry.fields[1].kind);
        let quote = (key != Type::String).then_some(b'"');
        self.out.extend(quote);
        self.value(key, wire::last_record(bytes, 1)?)?;
        self.out.extend(quote);
        self.out.push(b':');
        self.value(value, wire::last_record(bytes, 2)?)?;
        self.out.push(b',');
        if self.out.len() > self.limit { Err(TOO_LARGE) } else { Ok(()) }
    }

    #[inline(always)]
    pub fn value(&mut self, kind: Type, Record { bits, bytes, .. }: Record<'_>) -> Result<(), Malformed> {
        let out = &mut self.out;
        match kind {
            Type::Integer(integer) => write_integer(integer, bits, out),
            Type::Float => write_float(f32::from_bits(bits as u32), out),
            Type::Double => write_float(f64::from_bits(bits), out),
            Type::Bool => out.extend_from_slice(if bits == 0 { b"false" } else { b"true" }),
            Type::String if bytes.is_ascii() => write_json_bytes(out, bytes),
            Type::String => write_json_string(out, text(bytes)?),
            Type::Bytes => write_bytes(bytes, out),
            Type::Enum(place) => write_enum(&self.schema.enums[place], bits as i32, out),
            Type::Message(place) | Type::Group(place) => return self.message(&self.schema.messages[place], bytes),
        }
        Ok(())
    }

    /// Puts the bracket in the place of the last comma, if there is one.
    #[inline]
    pub fn close(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.push(bracket);
    }
}

#[inline]
pub(super) fn text(bytes: &[u8]) -> Result<&str, Malformed> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| "a string is not UTF-8")
}

#[inline]
fn write_integer(integer: Integer, bits: u64, out: &mut Vec<u8>) {
    let (mut digits, unzigzag) = (itoa::Buffer::new(), |bits: u64| (bits >> 1) as i64 ^ -((bits & 1) as i64));
    let signed = match integer {
        Integer::Uint64 | Integer::Fixed64 => return out.extend_from_slice(digits.format(bits).as_bytes()),
        Integer::Int32 | Integer::Sfixed32 => i64::from(bits as i32),
        Integer::Int64 | Integer::Sfixed64 => bits as i64,
        Integer::Uint32 | Integer::Fixed32 => i64::from(bits as u32),
        Integer::Sint32 => unzigzag(u64::from(bits as u32)),
        Integer::Sint64 => unzigzag(bits),
    };
    out.extend_from_slice(digits.format(signed).as_bytes());
}

/// With a point even if it is whole, so that a script divides it as a float.
fn write_float<F: zmij::Float + Into<f64>>(float: F, out: &mut Vec<u8>) {
    let mut digits = zmij::Buffer::new();
    let text = match float.into() {
        wide if wide.is_finite() => digits.format_finite(float),
        f64::INFINITY => "\"Infinity\"",
        f64::NEG_INFINITY => "\"-Infinity\"",
        _ => "\"NaN\"",
    };
    out.extend_from_slice(text.as_bytes());
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_json_string(out, &STANDARD.encode(bytes));
}

/// A value that the file does not list stays a number.
fn write_enum(descriptor: &prost_reflect::EnumDescriptor, number: i32, out: &mut Vec<u8>) {
    match descriptor.get_value(number) {
        _ if descriptor.full_name() == NULL_VALUE => out.extend_from_slice(b"null"),
        Some(value) => write_json_string(out, value.name()),
        None => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
    }
}

/// The JSON of a field's default.
pub(super) fn default_of(field: &FieldDescriptor) -> Vec<u8> {
    let mut out = Vec::new();
    match (Declared::default_value_for_field(field), field.kind()) {
        (Declared::List(_), _) => out.extend(b"[]"),
        (Declared::EnumNumber(number), Kind::Enum(descriptor)) => write_enum(&descriptor, number, &mut out),
        (Declared::Map(_) | Declared::Message(_) | Declared::EnumNumber(_), _) => out.extend(b"{}"),
        (Declared::Bool(flag), _) => out.extend(flag.to_string().bytes()),
        (Declared::I32(int), _) => write_integer(Integer::Int32, int as u64, &mut out),
        (Declared::I64(int), _) => write_integer(Integer::Int64, int as u64, &mut out),
        (Declared::U32(int), _) => write_integer(Integer::Uint64, int.into(), &mut out),
        (Declared::U64(int), _) => write_integer(Integer::Uint64, int, &mut out),
        (Declared::F32(float), _) => write_float(float, &mut out),
        (Declared::F64(float), _) => write_float(float, &mut out),
        (Declared::String(text), _) => write_json_string(&mut out, &text),
        (Declared::Bytes(bytes), _) => write_bytes(&bytes, &mut out),
    }
    out
}
