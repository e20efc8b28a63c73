//! From a body's bytes to its payload, by its content type.

use std::{borrow::Cow, sync::Arc};

use encoding_rs::{Encoding, UTF_8};
use http::HeaderValue;

use super::{error::invalid, head::Media};
use crate::{
    Result,
    service::reply::Payload,
    value::{Json, JsonError, JsonParser},
};

#[inline]
pub fn of(
    bytes: Vec<u8>,
    media: Media,
    charset: &'static Encoding,
    content_type: Option<Box<HeaderValue>>,
    parser: Option<&JsonParser>,
) -> Result<Payload> {
    Ok(match media {
        _ if bytes.is_empty() => Payload::Empty,
        Media::Json if let Some(parser) = parser.filter(|_| charset == UTF_8) => {
            as_payload(parser.parse(bytes.into_boxed_slice().into()))?
        }
        Media::Json => json_in(charset, bytes)?,
        Media::Unstated | Media::JsonOrText if let Ok(json) = Json::parse_copy(&bytes) => Payload::Json(json),
        Media::Text | Media::JsonOrText | Media::Stream(_) => Payload::Text(decoded(charset, &bytes)?.into()),
        Media::Unstated | Media::Bytes => {
            Payload::Bytes(Arc::new((bytes.into_boxed_slice().into(), content_type.map(|value| *value))))
        }
    })
}

#[inline]
pub fn json(bytes: Vec<u8>) -> Result<Payload> {
    as_payload(Json::parse(bytes.into_boxed_slice().into()))
}

#[inline]
fn as_payload(parsed: Result<Json, JsonError>) -> Result<Payload> {
    parsed.map(Payload::Json).map_err(|error| invalid(error.to_string()))
}

#[inline]
pub fn json_in(charset: &'static Encoding, bytes: Vec<u8>) -> Result<Payload> {
    json(if charset == UTF_8 { bytes } else { decoded(charset, &bytes)?.into_owned().into() })
}

pub fn text(bytes: &[u8]) -> Result<Payload> {
    Ok(Payload::Text(decoded(UTF_8, bytes)?.into()))
}

fn decoded<'a>(charset: &'static Encoding, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
    crate::text::decode(bytes, charset).ok_or_else(|| invalid(format!("the reply's text is not {}", charset.name())))
}
