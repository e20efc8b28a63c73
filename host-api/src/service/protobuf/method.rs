//! One method of a gRPC service, and how its calls go out in batches through another.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use prost_reflect::MethodDescriptor;

use super::{
    decode::Decoder,
    encode::{Encoder, bytes_of, integer_of},
    schema::{Field, Form, Message, Schema, Type},
    shapes::Side,
};
use crate::{
    Error, ErrorKind, Result, Value,
    diagnostic::did_you_mean,
    shape::{Shape, Signature},
    value::{Json, Str},
};

/// Before each message: whether it is compressed, and its length.
pub(crate) const PREFIX_LENGTH: usize = 5;
const SMALLEST_JSON_LIMIT: usize = 1 << 20;

#[derive(Clone)]
pub struct GrpcMethod {
    pub descriptor: MethodDescriptor,
    schema: Arc<Schema>,
    input: usize,
    output: usize,
}

impl PartialEq for GrpcMethod {
    fn eq(&self, other: &Self) -> bool {
        self.descriptor.full_name() == other.descriptor.full_name() && self.schema.encoded == other.schema.encoded
    }
}

impl GrpcMethod {
    pub(crate) fn new(schema: &Arc<Schema>, descriptor: MethodDescriptor) -> Self {
        let [input, output] = [descriptor.input(), descriptor.output()].map(|it| schema.by_name[it.full_name()]);
        Self { descriptor, schema: schema.clone(), input, output }
    }

    /// For a call with this many arguments, of which the request is the last.
    pub(crate) fn signature(&self, arguments: usize) -> Signature {
        let [request, reply] = [(Side::Request, self.input), (Side::Reply, self.output)]
            .map(|(side, message)| side.shape(&self.schema, message));
        let mut arguments = vec![Shape::Unknown; arguments.saturating_sub(1)];
        arguments.push(request.or_null());
        Signature { arguments, reply }
    }

    pub(crate) fn path(&self) -> String {
        format!("/{}/{}", self.descriptor.parent_service().full_name(), self.descriptor.name())
    }

    fn request(&self) -> &Message {
        &self.schema.messages[self.input]
    }

    /// The request as it is sent, with its prefix. `()` is a message with no field set.
    pub(crate) fn encode(&self, value: &Value) -> Result<Vec<u8>> {
        let (mut out, encoder) = (Vec::with_capacity(64), Encoder::new(&self.schema));
        out.extend([0; PREFIX_LENGTH]);
        match value {
            Value::Unit => encoder.fields(self.request(), std::iter::empty(), &mut out)?,
            _ => encoder.message(self.request(), value, &mut out)?,
        }
        with_length(out)
    }

    /// For showing what [`encode`](Self::encode) has made.
    pub(crate) fn request_as_json(&self, frame: &[u8]) -> Option<String> {
        let mut decoder = Decoder::new(&self.schema, frame.len(), SMALLEST_JSON_LIMIT);
        decoder.message(self.request(), frame.get(PREFIX_LENGTH..)?).ok()?;
        String::from_utf8(decoder.out).ok()
    }

    /// A reply's message. `limit` is the call's `max_response`.
    pub(crate) fn decode(&self, bytes: &[u8], limit: usize) -> Result<Json> {
        let message = &self.schema.messages[self.output];
        let invalid = |problem: &dyn std::fmt::Display| {
            let name = message.descriptor.full_name();
            Error::new(ErrorKind::InvalidResponse, format!("the reply is not a usable `{name}`: {problem}"))
        };
        let mut decoder = Decoder::new(&self.schema, bytes.len(), limit.saturating_mul(4).max(SMALLEST_JSON_LIMIT));
        decoder.message(message, bytes).map_err(|problem| invalid(&problem))?;
        Json::parse(decoder.out.into_boxed_slice().into()).map_err(|problem| invalid(&problem))
    }
}

fn with_length(mut frame: Vec<u8>) -> Result<Vec<u8>> {
    let length = u32::try_from(frame.len() - PREFIX_LENGTH).map_err(|_| Error::script("the message is over 4 GiB"))?;
    frame[1..PREFIX_LENGTH].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

/// Sends the calls of one method that differ only in an id as one call of another.
#[derive(Clone, PartialEq)]
pub(crate) struct GrpcBatch {
    pub method: GrpcMethod,
    /// The field of the single request that is the id.
    param: String,
    /// The field of the batch's request that lists the ids, by its place.
    into: usize,
    /// The other fields that both requests have.
    shared: Vec<String>,
}

impl GrpcBatch {
    /// An error names the key of `batch` that is at fault.
    pub fn new(
        single: &GrpcMethod,
        method: GrpcMethod,
        param: &str,
        into: &str,
    ) -> Result<Self, (&'static str, String)> {
        let (one, many) = (single.request(), method.request());
        let id = &one.fields[place_of(one, param).map_err(|problem| ("param", problem))?];
        if id.form != Form::Single || !matches!(id.kind, Type::Integer(_) | Type::String | Type::Bytes) {
            return Err(("param", format!("`{param}` must be one integer, string or bytes to be an id")));
        }
        let place = place_of(many, into).map_err(|problem| ("into", problem))?;
        if many.fields[place].form != Form::List || many.fields[place].kind != id.kind {
            return Err(("into", format!("`{into}` must be a repeated field of the same type as `{param}`")));
        }
        let is_shared = |field: &&Field| {
            let other = many.field(field.descriptor.name()).filter(|other| other.descriptor.name() != into);
            // Each map has an entry type of its own.
            let types = |field: &Field| match (field.form, field.kind) {
                (Form::Map, Type::Message(entry)) => {
                    Vec::from_iter(method.schema.messages[entry].fields.iter().map(|part| part.kind))
                }
                (_, kind) => vec![kind],
            };
            other.is_some_and(|other| other.form == field.form && types(other) == types(field))
        };
        let shared = one.fields.iter().filter(is_shared).map(|field| field.descriptor.name().into()).collect();
        Ok(Self { param: param.into(), into: place, shared, method })
    }

    /// Whether the reply has its rows where `items` and `key` say. An error names the one that is at fault.
    pub fn check_rows(&self, items: Option<&str>, key: Option<&str>) -> Result<(), (&'static str, String)> {
        if self.method.descriptor.is_server_streaming() {
            return Err(("call", "a batch cannot go through a stream".into()));
        }
        let items = items.ok_or(("items", "`items` must name the field of the reply that holds the rows".into()))?;
        let rows = self.follow(self.method.output, items).map_err(|problem| ("items", problem))?;
        match (rows.map(|rows| (rows.form, rows.kind)), key) {
            (Some((Form::List, Type::Message(row))), Some(key)) => {
                self.follow(row, key).map(drop).map_err(|problem| ("key", problem))
            }
            (Some((Form::List, _)), None) => {
                Err(("key", "`key` must name the field of a row that holds its id".into()))
            }
            _ => Ok(()),
        }
    }

    /// The field that a path leads to, or `None` if it leads into data with no declared fields.
    fn follow(&self, mut message: usize, path: &str) -> Result<Option<&Field>, String> {
        let (messages, mut found) = (&self.method.schema.messages, None::<&Field>);
        for name in path.split('.') {
            match found.map(|field| (field.form, field.kind)) {
                None => {}
                Some((Form::Single, Type::Message(inner))) => message = inner,
                Some(_) => return Ok(None),
            }
            if messages[message].well_known.is_some() {
                return Ok(None);
            }
            found = Some(&messages[message].fields[place_of(&messages[message], name)?]);
        }
        Ok(found)
    }

    /// A request's other fields, or `()`, and its id as a reply would spell it. With `None` the call goes out singly:
    /// it has no usable id, or sets a field that the batch cannot carry. `usual` is given back if it has those fields.
    #[inline]
    pub fn split(
        &self,
        request: &Value,
        usual: Option<&Value>,
        is_usable_id: fn(&str) -> bool,
    ) -> Option<(Value, Value)> {
        let fields = request.as_map()?;
        let given = fields.get(&self.param)?;
        let id = match self.method.request().fields[self.into].kind {
            Type::Integer(integer) if given.as_int().is_some_and(|int| integer.range().contains(&int.into())) => given,
            Type::Integer(integer) => {
                let int = integer_of(integer, &given).ok()?;
                i64::try_from(int).map_or_else(|_| int.to_string().into(), Value::Int)
            }
            Type::Bytes => STANDARD.encode(bytes_of(&given).ok()?).into(),
            _ => given.as_str().is_some().then(|| given.clone())?,
        };
        if id.as_str().is_some_and(|text| !is_usable_id(&text)) {
            return None;
        }
        if fields.len() == 1 {
            return Some((Value::Unit, id));
        }
        let is_other = |name: &str, value: &Value| name != self.param && !value.is_unit();
        if let (Value::Map(given), Some(usual @ Value::Map(known))) = (request, usual) {
            let is_given = |(name, value): (&Str, &Value)| given.get(name).is_some_and(|it| it.is_same(value));
            if fields.len() == usual.as_map()?.len() + 1 && known.iter().all(is_given) {
                return Some((usual.clone(), id));
            }
        }
        let others = Vec::from_iter(fields.owned_entries().filter(|(name, value)| is_other(name, value)));
        let is_carried = others.iter().all(|(name, _)| self.shared.iter().any(|shared| **shared == **name));
        is_carried.then(|| (Value::map(others), id))
    }

    /// Adds the ids to the batch's request. A message's fields may come in any order.
    pub fn complete(&self, request: &[u8], ids: impl Iterator<Item = Value>) -> Result<Vec<u8>> {
        let (field, mut out) = (&self.method.request().fields[self.into], request.to_vec());
        let is_integer = matches!(field.kind, Type::Integer(_));
        let as_typed = |id: Value| if is_integer { id } else { id.scalar_text().map(Value::from).into() };
        Encoder::new(&self.method.schema).list(field, ids.map(as_typed), &mut out)?;
        with_length(out)
    }
}

fn place_of(message: &Message, name: &str) -> Result<usize, String> {
    message.by_name.get(name).copied().ok_or_else(|| {
        let help = did_you_mean(name, message.by_name.keys()).map(|help| format!("; {help}"));
        format!("`{}` has no field `{name}`{}", message.descriptor.name(), help.unwrap_or_default())
    })
}
