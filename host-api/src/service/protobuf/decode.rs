//! From a message's bytes to JSON text.
//!
//! Fields may come in any order, and more than once. So a message is first cut into runs of one field each, and then
//! written field by field.

use base64::{Engine, engine::general_purpose::STANDARD};
use prost_reflect::{FieldDescriptor, Kind, Value as Declared};
use smallvec::{SmallVec, smallvec};

use super::{
    MAX_NESTING,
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
    /// Those of each message that is being written, outermost first.
    runs: Vec<Run>,
}

/// Records of one field that follow each other, as a range of their message.
#[derive(Clone, Copy)]
struct Run {
    field: u32,
    start: u32,
    end: u32,
}

/// Where a field's runs are in `Decoder::runs`.
type Runs = std::ops::Range<usize>;

impl<'s> Decoder<'s> {
    pub fn new(schema: &'s Schema, size: usize, limit: usize) -> Self {
        Self { schema, out: Vec::with_capacity((size * 3 + 64).min(limit)), limit, depth: 0, runs: Vec::new() }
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
        let first = self.runs.len();
        self.cut_into_runs(message, bytes)?;
        let mut next = first;
        for (place, field) in message.fields.iter().enumerate() {
            let from = next;
            while self.runs.get(next).is_some_and(|run| run.field as usize == place) {
                next += 1;
            }
            if from == next && field.default.is_none() {
                continue;
            }
            if has_keys {
                field.key.append_to(&mut self.out);
            }
            match &field.default {
                Some(default) if from == next => self.out.extend_from_slice(default),
                _ => self.field(field, bytes, from..next)?,
            }
            self.out.push(b',');
        }
        self.runs.truncate(first);
        Ok(())
    }

    /// Appends the runs that count, in the order of their fields.
    fn cut_into_runs(&mut self, message: &Message, bytes: &[u8]) -> Result<(), Malformed> {
        let (first, mut rest, mut is_sorted) = (self.runs.len(), bytes, true);
        // For each oneof: its last member, and since where no other has come.
        let mut chosen: SmallVec<[(u32, u32); 4]> = smallvec![(u32::MAX, 0); message.oneofs];
        let mut last = Run { field: 0, start: 0, end: u32::MAX };
        while !rest.is_empty() {
            let start = (bytes.len() - rest.len()) as u32;
            let record = wire::read_record(&mut rest)?;
            let Some(place) = message.place_of(record.number) else { continue };
            let (field, run) =
                (&message.fields[place], Run { field: place as u32, start, end: (bytes.len() - rest.len()) as u32 });
            if !field.takes(record.wire_type) {
                continue;
            }
            if let Some(oneof) = field.oneof.filter(|oneof| chosen[*oneof].0 != run.field) {
                chosen[oneof] = (run.field, start);
            }
            match self.runs.last_mut() {
                Some(open) if last.field == run.field && last.end == start => open.end = run.end,
                _ => self.runs.push(run),
            }
            (is_sorted, last) = (is_sorted && last.field <= run.field, run);
        }
        if message.oneofs > 0 {
            let is_replaced =
                |run: &mut Run| message.fields[run.field as usize].oneof.is_some_and(|at| run.start < chosen[at].1);
            self.runs.extract_if(first.., is_replaced).for_each(drop);
        }
        if !is_sorted {
            self.runs[first..].sort_by_key(|run| run.field);
        }
        Ok(())
    }

    #[inline]
    fn field(&mut self, field: &Field, bytes: &[u8], runs: Runs) -> Result<(), Malformed> {
        match (field.form, field.kind) {
            (Form::Single, _) => self.single(field.kind, bytes, runs),
            (Form::Map, Type::Message(entry)) => {
                self.out.push(b'{');
                let entry = &self.schema.messages[entry];
                self.each_record(bytes, runs, |decoder, record| decoder.entry(entry, record.bytes))?;
                self.close(b'}');
                Ok(())
            }
            _ => {
                self.out.push(b'[');
                self.each_record(bytes, runs, |decoder, record| decoder.items(field.kind, record))?;
                self.close(b']');
                Ok(())
            }
        }
    }

    #[inline]
    fn each_record<'a>(
        &mut self,
        bytes: &'a [u8],
        runs: Runs,
        mut visit: impl FnMut(&mut Self, Record<'a>) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        for run in runs {
            let mut rest = &bytes[self.runs[run].start as usize..self.runs[run].end as usize];
            while !rest.is_empty() {
                visit(self, wire::read_record(&mut rest)?)?;
            }
        }
        Ok(())
    }

    /// Of several scalars the last counts. Several messages are merged, which is what joining their bytes does.
    #[inline]
    fn single(&mut self, kind: Type, bytes: &[u8], runs: Runs) -> Result<(), Malformed> {
        let (mut last, mut earlier) = (Record::default(), Vec::new());
        self.each_record(bytes, runs, |_, record| {
            if !last.bytes.is_empty() && matches!(kind, Type::Message(_) | Type::Group(_)) {
                earlier.extend_from_slice(last.bytes);
            }
            last = record;
            Ok(())
        })?;
        if !earlier.is_empty() {
            earlier.extend_from_slice(last.bytes);
            return self.value(kind, Record { bytes: &earlier, ..last });
        }
        self.value(kind, last)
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

    #[inline]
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
