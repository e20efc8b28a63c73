//! From a reply's head and body to what the call emits, by its content type.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue,
    header::{CONTENT_ENCODING, CONTENT_TYPE, SET_COOKIE},
    response::Parts,
};

use super::{
    body::{Body, invalid},
    events::{Events, Framing},
};
use crate::{
    Result,
    scope::Scope,
    service::{
        Settings,
        policy::bulkhead::Permit,
        reply::{Answer, Payload, Reply},
    },
    value::Json,
};

#[derive(Clone, Copy, PartialEq)]
enum Media {
    Json,
    Text,
    Latin1,
    Stream(Framing),
    Bytes,
    Unstated,
}

pub async fn answer(settings: &Settings, scope: &Scope, head: Parts, mut body: Body, permit: Permit) -> Result<Answer> {
    let (status, headers) = (head.status, head.headers);
    let media = headers.get(CONTENT_TYPE).map_or(Media::Unstated, media_of);
    let decodable = headers.get(CONTENT_ENCODING).map_or(Ok(()), |encoding| body.decode_as(encoding));
    if let (Media::Stream(framing), true) = (media, status.is_success()) {
        if settings.cache.is_some() || settings.batch.is_some() {
            return Err(invalid("the reply is a stream, which can be neither cached nor batched"));
        }
        return decodable.map(|()| Answer::Stream(Some(Events::new(body, framing, settings, permit))));
    }
    let mut reply = Reply {
        status: status.as_u16(),
        headers: settings.is_full.then(|| as_json(&headers)),
        body: Payload::Empty,
        sets_cookie: headers.contains_key(SET_COOKIE),
    };
    let content_type = headers.get(CONTENT_TYPE).filter(|_| media == Media::Bytes);
    let content_type = content_type.and_then(|value| HeaderValue::from_bytes(value.as_bytes()).ok());
    // They hold on to the connection's buffer.
    drop(headers);
    let bytes = match decodable {
        Ok(()) => body.collect(settings.max_response, scope).await,
        Err(error) => Err(error),
    };
    match bytes.and_then(|bytes| payload(bytes, media, content_type)) {
        Ok(payload) => reply.body = payload,
        Err(error) if status.is_success() || settings.is_full && !status.is_server_error() => return Err(error),
        // The status says what matters.
        Err(_) => {}
    }
    Ok(Answer::Whole(reply))
}

#[inline]
fn media_of(content_type: &HeaderValue) -> Media {
    if content_type == "application/json" {
        return Media::Json;
    }
    let content_type = String::from_utf8_lossy(content_type.as_bytes()).to_ascii_lowercase();
    let (essence, parameters) = content_type.split_once(';').unwrap_or((&content_type, ""));
    let (family, kind) = essence.trim().split_once('/').unwrap_or_default();
    let is_text = family == "text" || family == "application" && (kind == "xml" || kind.ends_with("+xml"));
    match kind {
        "event-stream" => Media::Stream(Framing::ServerSent),
        "x-ndjson" | "ndjson" | "jsonl" | "x-jsonl" | "jsonlines" | "x-jsonlines" => Media::Stream(Framing::Lines),
        _ if kind == "json" || kind.ends_with("+json") => Media::Json,
        _ if is_text && (parameters.contains("iso-8859-1") || parameters.contains("latin1")) => {
            if parameters.contains("iso-8859-15") { Media::Text } else { Media::Latin1 }
        }
        _ if is_text => Media::Text,
        _ => Media::Bytes,
    }
}

#[inline]
fn payload(bytes: Bytes, media: Media, content_type: Option<HeaderValue>) -> Result<Payload> {
    Ok(match media {
        _ if bytes.is_empty() => Payload::Empty,
        Media::Json => json(bytes)?,
        Media::Text | Media::Stream(_) => text(&bytes)?,
        Media::Latin1 => Payload::Text(latin1(&bytes).into()),
        Media::Unstated if let Ok(json) = json(bytes.clone()) => json,
        Media::Unstated | Media::Bytes => Payload::Bytes(Arc::new((bytes, content_type))),
    })
}

#[inline]
pub fn json(bytes: Bytes) -> Result<Payload> {
    Json::parse(bytes).map(Payload::Json).map_err(|error| invalid(error.to_string()))
}

pub fn text(bytes: &[u8]) -> Result<Payload> {
    str::from_utf8(bytes).map(|text| Payload::Text(text.into())).map_err(|_| invalid("the reply's text is not UTF-8"))
}

fn latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

/// The headers that describe the body as the script gets it, and not how it travelled.
fn as_json(headers: &HeaderMap) -> Json {
    let is_decoded = headers.contains_key(CONTENT_ENCODING);
    let names = headers.keys().filter(|name| match name.as_str() {
        "connection" | "keep-alive" | "transfer-encoding" | "content-encoding" => false,
        "content-length" => !is_decoded,
        _ => true,
    });
    let fields: serde_json::Map<_, _> = names
        .map(|name| {
            let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
            let values: Vec<String> = headers.get_all(name).iter().map(text).collect();
            (name.as_str().to_owned(), if name == SET_COOKIE { values.into() } else { values.join(", ").into() })
        })
        .collect();
    Json::parse(serde_json::Value::Object(fields).to_string().into()).expect("serde writes valid JSON")
}
