//! From a reply's head and body to what the call emits, by its content type.

use std::sync::Arc;

use http::HeaderValue;

use super::{
    body::{Body, invalid},
    events::Events,
    head::{Head, Media},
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

pub async fn answer(settings: &Settings, scope: &Scope, head: Head, mut body: Body, permit: Permit) -> Result<Answer> {
    let Head { status, media, encoding, sets_cookie, content_type, headers } = head;
    let (decodable, is_success) = (body.decode_as(encoding), (200..300).contains(&status));
    if let (Media::Stream(framing), true) = (media, is_success) {
        if settings.cache.is_some() || settings.batch.is_some() {
            return Err(invalid("the reply is a stream, which can be neither cached nor batched"));
        }
        return decodable.map(|()| Answer::Stream(Some(Events::new(body, framing, settings, permit))));
    }
    let mut reply = Reply { status, headers, body: Payload::Empty, sets_cookie };
    let bytes = match decodable {
        Ok(()) => body.collect(settings.max_response, scope).await,
        Err(error) => Err(error),
    };
    match bytes.and_then(|bytes| payload(bytes, media, content_type)) {
        Ok(payload) => reply.body = payload,
        Err(error) if is_success || settings.is_full && status < 500 => return Err(error),
        // The status says what matters.
        Err(_) => {}
    }
    Ok(Answer::Whole(reply))
}

#[inline]
fn payload(bytes: Vec<u8>, media: Media, content_type: Option<Box<HeaderValue>>) -> Result<Payload> {
    Ok(match media {
        _ if bytes.is_empty() => Payload::Empty,
        Media::Json => json(bytes)?,
        Media::Stream(_) => text(&bytes)?,
        Media::Text(encoding) => match encoding.decode_without_bom_handling_and_without_replacement(&bytes) {
            Some(text) => Payload::Text((&*text).into()),
            None => return Err(invalid(format!("the reply's text is not {}", encoding.name()))),
        },
        Media::Unstated if let Ok(json) = Json::parse_copy(&bytes) => Payload::Json(json),
        Media::Unstated | Media::Bytes => {
            Payload::Bytes(Arc::new((bytes.into_boxed_slice().into(), content_type.map(|value| *value))))
        }
    })
}

#[inline]
pub fn json(bytes: Vec<u8>) -> Result<Payload> {
    Json::parse(bytes.into_boxed_slice().into()).map(Payload::Json).map_err(|error| invalid(error.to_string()))
}

pub fn text(bytes: &[u8]) -> Result<Payload> {
    str::from_utf8(bytes).map(|text| Payload::Text(text.into())).map_err(|_| invalid("the reply's text is not UTF-8"))
}
