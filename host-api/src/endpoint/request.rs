//! `req`, the map that a handler is given. Only what the handler can read is built.

use std::{borrow::Cow, rc::Rc};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::{HeaderMap, HeaderValue, header};
use smallvec::SmallVec;

use super::{Exchange, Problem, Route, decompress, routes::decode};
use crate::{
    Result, Value, budget,
    multipart::{self, Part},
    text::{self, encoding_of, essence, is_json},
    value::{Blob, Json, Map, Shape},
};

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub name: &'static str,
    build: fn(&Request<'_>) -> Result<Value>,
}

const FIELDS: [Field; 14] = [
    Field { name: "body", build: body },
    Field { name: "claims", build: |request| Ok(request.claims.clone().into()) },
    Field { name: "client_ip", build: |request| Ok(request.exchange.scope().origin.client_ip.to_string().into()) },
    Field { name: "cookies", build: |request| text_map(cookies(request.headers())) },
    Field { name: "form_all", build: form_all },
    Field { name: "headers", build: |request| headers(request.headers()).map(Value::into_headers) },
    Field { name: "id", build: |request| Ok(request.exchange.scope().origin.id.as_str().into()) },
    Field { name: "method", build: |request| Ok(request.exchange.method().as_str().into()) },
    Field { name: "params", build: |request| text_map(request.params()) },
    Field { name: "path", build: |request| Ok(decode(request.exchange.uri().path()).into()) },
    Field { name: "query", build: |request| text_map(request.query()) },
    Field {
        name: "query_all",
        build: |request| all_values(request.query().map(|(name, value)| (name, (&*value).into()))),
    },
    Field { name: "raw_body", build: raw_body },
    Field { name: "raw_query", build: |request| Ok(request.exchange.uri().query().unwrap_or("").into()) },
];

impl Field {
    pub fn among(reads: Option<&[String]>) -> Vec<Self> {
        FIELDS
            .into_iter()
            .filter(|field| reads.is_none_or(|reads| reads.iter().any(|read| read == field.name)))
            .collect()
    }
}

pub(super) struct Request<'a> {
    exchange: &'a Exchange,
    route: &'a Route,
    bytes: Bytes,
    content: RequestContent,
    claims: Option<Json>,
}

enum RequestContent {
    None,
    Json(Json),
    Form(&'static Encoding),
    Multipart(Vec<Part>),
    Text(&'static Encoding),
}

type NameValue<'a> = (Cow<'a, str>, Cow<'a, str>);

impl<'a> Request<'a> {
    /// Refuses a malformed body, whether or not the handler would read it. The outer error is a spent budget.
    #[inline]
    pub fn new(
        exchange: &'a Exchange,
        route: &'a Route,
        bytes: Bytes,
        claims: Option<Json>,
    ) -> Result<Result<Self, Problem>> {
        let origin = &exchange.scope().origin;
        let bytes = match bytes.is_empty() {
            true => bytes,
            false => match decompress::body(bytes, origin)? {
                Ok(bytes) => bytes,
                Err(problem) => return Ok(Err(problem)),
            },
        };
        let content =
            if bytes.is_empty() { Ok(RequestContent::None) } else { RequestContent::of(&bytes, &origin.headers)? };
        Ok(content.map(|content| Self { exchange, route, bytes, content, claims }))
    }

    pub fn to_value(&self, fields: &[Field]) -> Result<Value> {
        let mut values = SmallVec::new();
        for field in fields {
            values.push((field.build)(self)?);
        }
        Ok(Value::Map(Rc::new(Map::new(Shape::recent(fields.iter().map(|field| field.name)), values))))
    }

    fn headers(&self) -> &HeaderMap {
        &self.exchange.scope().origin.headers
    }

    /// Remember the body, so that a backend call that forwards it can send the client's content type.
    fn as_text(&self, text: &str) -> Value {
        self.exchange.scope().calls().set_upload(&self.bytes);
        text.into()
    }

    fn as_bytes(&self) -> Value {
        Blob { data: self.bytes.clone(), content_type: self.headers().get(header::CONTENT_TYPE).cloned() }.into()
    }

    fn params(&self) -> impl Iterator<Item = NameValue<'_>> {
        self.route.params(self.exchange.uri().path()).map(|(name, value)| (name.into(), value))
    }

    fn query(&self) -> impl Iterator<Item = NameValue<'_>> {
        form_urlencoded::parse(self.exchange.uri().query().unwrap_or("").as_bytes())
    }
}

impl RequestContent {
    fn of(bytes: &Bytes, headers: &HeaderMap) -> Result<Result<Self, Problem>> {
        let content_type = headers.get(header::CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        let media_type = essence(&String::from_utf8_lossy(content_type));
        if is_json(&media_type) {
            let parse = |text| Json::parse(text).map_err(|error| Problem::bad_request(format!("the body has {error}")));
            return Ok(as_utf8(bytes, encoding_of(content_type)).and_then(parse).map(Self::Json));
        }
        if media_type == multipart::MEDIA_TYPE {
            let malformed = |problem| Problem::bad_request(format!("the multipart body is malformed: {problem}"));
            return Ok(multipart_parts(bytes, content_type)?.map(Self::Multipart).map_err(malformed));
        }
        let content = if media_type == "application/x-www-form-urlencoded" { Self::Form } else { Self::Text };
        Ok(Ok(content(encoding_of(content_type))))
    }
}

fn as_utf8(bytes: &Bytes, encoding: &'static Encoding) -> Result<Bytes, Problem> {
    if encoding == UTF_8 {
        return Ok(bytes.clone());
    }
    let text = text::decode(bytes, encoding).map(|text| text.into_owned().into());
    text.ok_or_else(|| Problem::bad_request(format!("the body is not {}, as its charset says", encoding.name())))
}

/// What is not valid in its charset stays bytes.
fn body(request: &Request<'_>) -> Result<Value> {
    Ok(match &request.content {
        RequestContent::None => Value::Unit,
        RequestContent::Json(json) => json.to_value(),
        RequestContent::Multipart(parts) => first_values(parts.iter().map(multipart_field), Value::clone)?,
        RequestContent::Form(encoding) if let Some(fields) = form(&request.bytes, encoding)? => {
            text_map(fields.into_iter())?
        }
        RequestContent::Text(encoding) if let Some(text) = text::decode(&request.bytes, encoding) => {
            request.as_text(text.strip_prefix('\u{feff}').unwrap_or(&text))
        }
        RequestContent::Form(_) | RequestContent::Text(_) => request.as_bytes(),
    })
}

/// Empty for a body that is no form.
fn form_all(request: &Request<'_>) -> Result<Value> {
    match &request.content {
        RequestContent::Multipart(parts) => all_values(parts.iter().map(multipart_field)),
        RequestContent::Form(encoding) if let Some(fields) = form(&request.bytes, encoding)? => {
            all_values(fields.into_iter().map(|(name, value)| (name, (&*value).into())))
        }
        _ => all_values(std::iter::empty()),
    }
}

fn multipart_parts(bytes: &Bytes, content_type: &[u8]) -> Result<Result<Vec<Part>, &'static str>> {
    // The parser makes one copy.
    budget::reserve(bytes.len())?;
    let mut parts = Vec::new();
    for part in multipart::read(bytes.clone(), content_type) {
        budget::spend(32)?;
        match part {
            // This is how a browser sends a file input in which nothing was chosen.
            Ok(part) if part.filename.as_deref() == Some("") && part.data.is_empty() => {}
            Ok(part) => parts.push(part),
            Err(problem) => return Ok(Err(problem)),
        }
    }
    Ok(Ok(parts))
}

/// A file is a map. Any other part is text, or bytes if it is not valid in its charset.
fn multipart_field(Part { name, filename, content_type, data }: &Part) -> (Cow<'_, str>, Value) {
    let bytes = || Value::from(Blob { data: data.clone(), content_type: content_type.clone() });
    let content_type = content_type.as_ref().map_or(&b"application/octet-stream"[..], HeaderValue::as_bytes);
    let value = match filename {
        Some(filename) => Value::map([
            ("content_type", String::from_utf8_lossy(content_type).into()),
            ("data", bytes()),
            ("filename", filename.as_str().into()),
            ("size", Value::Int(data.len() as i64)),
        ]),
        None => text::decode(data, encoding_of(content_type)).map_or_else(bytes, Value::from),
    };
    (name.into(), value)
}

fn form(bytes: &[u8], encoding: &'static Encoding) -> Result<Option<Vec<NameValue<'static>>>> {
    let decode = |part: Option<&[u8]>| {
        let spaced: Vec<u8> =
            part.unwrap_or_default().iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
        let bytes = Cow::from(percent_encoding::percent_decode(&spaced));
        Some(Cow::Owned(text::decode(&bytes, encoding)?.into_owned()))
    };
    let pairs = bytes.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()).map(|pair| {
        budget::tick()?;
        let mut parts = pair.splitn(2, |byte| *byte == b'=');
        Ok(decode(parts.next()).zip(decode(parts.next())))
    });
    pairs.collect()
}

/// Exactly what was sent, once unpacked: a string if it is UTF-8, and otherwise bytes.
fn raw_body(request: &Request<'_>) -> Result<Value> {
    Ok(match str::from_utf8(&request.bytes) {
        Ok("") if !request.headers().contains_key(header::CONTENT_LENGTH) => Value::Unit,
        Ok(text) => request.as_text(text),
        Err(_) => request.as_bytes(),
    })
}

fn headers(headers: &HeaderMap) -> Result<Value> {
    text_map(headers.keys().map(|name| {
        let separator = if name == header::COOKIE { "; " } else { ", " };
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let joined = values.reduce(|joined, next| (joined.into_owned() + separator + &*next).into());
        (name.as_str().into(), joined.unwrap_or_default())
    }))
}

impl Exchange {
    /// As in `req.cookies`.
    pub fn cookie(&self, name: &str) -> Option<Cow<'_, str>> {
        cookies(&self.scope().origin.headers).find(|(known, _)| known == name).map(|(_, value)| value)
    }
}

fn cookies(headers: &HeaderMap) -> impl Iterator<Item = NameValue<'_>> {
    let pairs = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.filter_map(|pair| {
        let (name, value) = pair.split_at(memchr::memchr(b'=', pair)?);
        let ([b'"', value @ .., b'"'] | value) = value[1..].trim_ascii();
        Some((String::from_utf8_lossy(name.trim_ascii()), percent_encoding::percent_decode(value).decode_utf8_lossy()))
    })
}

fn all_values<'a>(pairs: impl Iterator<Item = (Cow<'a, str>, Value)>) -> Result<Value> {
    let pairs = sorted(pairs)?;
    let values = |same: &[(_, Value)]| same.iter().map(|(_, value)| value.clone()).collect();
    Ok(Value::map(pairs.chunk_by(|a, b| a.0 == b.0).map(|same| (&*same[0].0, values(same)))))
}

fn text_map<'a>(pairs: impl Iterator<Item = NameValue<'a>>) -> Result<Value> {
    first_values(pairs, |text| Value::from(&**text))
}

/// Of several values for one name, the first is kept. `validate` can still find the others.
fn first_values<'a, T>(pairs: impl Iterator<Item = (Cow<'a, str>, T)>, convert: impl Fn(&T) -> Value) -> Result<Value> {
    let mut pairs = sorted(pairs)?;
    let has_repeats = pairs.windows(2).any(|two| two[0].0 == two[1].0);
    let repeats = has_repeats.then(|| all_values(pairs.iter().map(|(name, value)| (name.clone(), convert(value)))));
    pairs.dedup_by(|a, b| a.0 == b.0);
    let (names, values) = (pairs.iter().map(|(name, _)| &**name), pairs.iter().map(|(_, value)| convert(value)));
    let shape = match repeats {
        Some(repeats) => Shape::with_repeats(names.map(Into::into), repeats?),
        None => Shape::recent(names),
    };
    Ok(Value::Map(Rc::new(Map::new(shape, values.collect()))))
}

type Pairs<'a, T> = SmallVec<[(Cow<'a, str>, T); 4]>;

fn sorted<'a, T>(pairs: impl Iterator<Item = (Cow<'a, str>, T)>) -> Result<Pairs<'a, T>> {
    let mut sorted = Pairs::new();
    for pair in pairs {
        budget::tick()?;
        sorted.push(pair);
    }
    sorted.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(sorted)
}
