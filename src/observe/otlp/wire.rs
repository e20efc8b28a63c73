//! A message in both of OTLP's encodings. Export writes five kinds of value, which is too few to
//! be worth generated code.

use serde_json::Value;

/// Its fields, each with its number for protobuf and its name for JSON.
pub struct Message(pub Vec<(u8, &'static str, Field)>);

pub enum Field {
    Text(String),
    /// A trace's or a span's id.
    Id(Vec<u8>),
    /// An enum, or an integer small enough to be a JSON number.
    Number(u32),
    Nanos(u64),
    One(Message),
    Many(Vec<Message>),
}

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;

impl Message {
    pub fn to_protobuf(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (number, _, field) in &self.0 {
            let mut put = |wire_type: u64, prefix: Option<u64>, bytes: &[u8]| {
                put_varint(&mut out, u64::from(*number) << 3 | wire_type);
                prefix.inspect(|prefix| put_varint(&mut out, *prefix));
                out.extend_from_slice(bytes);
            };
            let mut put_delimited = |bytes: &[u8]| put(DELIMITED, Some(bytes.len() as u64), bytes);
            match field {
                Field::Text(text) => put_delimited(text.as_bytes()),
                Field::Id(id) => put_delimited(id),
                Field::One(message) => put_delimited(&message.to_protobuf()),
                Field::Many(messages) => messages.iter().for_each(|message| put_delimited(&message.to_protobuf())),
                Field::Number(number) => put(VARINT, Some((*number).into()), &[]),
                Field::Nanos(nanos) => put(FIXED_64, None, &nanos.to_le_bytes()),
            }
        }
        out
    }

    pub fn to_json(&self) -> Value {
        let value = |field: &Field| match field {
            Field::Text(text) => text.as_str().into(),
            Field::Id(id) => hex::encode(id).into(),
            Field::Number(number) => (*number).into(),
            Field::Nanos(nanos) => nanos.to_string().into(),
            Field::One(message) => message.to_json(),
            Field::Many(messages) => messages.iter().map(Self::to_json).collect::<Value>(),
        };
        self.0.iter().map(|(_, name, field)| (*name, value(field))).collect()
    }
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
