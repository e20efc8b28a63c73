//! What a reply's status line and headers say, whichever version of HTTP brought them.

use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_8};
use http::HeaderValue;

use crate::{
    compression::Compression,
    service::{settings::CallSettings, transcript},
    text::{encoding_of, essence, is_json_lines},
    value::Json,
};

pub struct ReplyHead {
    pub status: u16,
    pub media: Media,
    pub charset: &'static Encoding,
    pub compression: Compression,
    pub sets_cookie: bool,
    /// Left out for plain `application/json`, to save the usual reply an allocation.
    pub content_type: Option<Box<HeaderValue>>,
    /// Only for `reply = "full"`, and for a status other than 2xx.
    pub headers: Option<Json>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Media {
    Json,
    /// Whichever it turns out to be.
    JsonOrText,
    Text,
    Stream(EventFormat),
    Bytes,
    Unstated,
}

#[derive(Clone, Copy, PartialEq)]
pub enum EventFormat {
    ServerSent,
    Lines,
}

impl ReplyHead {
    #[inline]
    pub fn of<'a>(status: u16, fields: impl Iterator<Item = (&'a str, &'a [u8])> + Clone, is_full: bool) -> Self {
        let (media, charset, compression) = (Media::Unstated, UTF_8, Compression::None);
        let mut head =
            Self { status, media, charset, compression, sets_cookie: false, content_type: None, headers: None };
        for (name, value) in fields.clone() {
            if name.eq_ignore_ascii_case("content-type") && head.media == Media::Unstated {
                (head.media, head.charset) = if value == b"application/json" {
                    (Media::Json, UTF_8)
                } else {
                    (media_of(value), encoding_of(value))
                };
                let kept = (value != b"application/json").then(|| HeaderValue::from_bytes(&unfolded(value)).ok());
                head.content_type = kept.flatten().map(Box::new);
            } else if name.eq_ignore_ascii_case("content-encoding") {
                head.compression.add(value);
            } else {
                head.sets_cookie |= name.eq_ignore_ascii_case("set-cookie");
            }
        }
        if is_full || status >= 300 || status == 206 {
            head.headers = Some(as_json(fields, head.compression != Compression::None));
        }
        head
    }

    pub fn stated_type(&self) -> Option<HeaderValue> {
        let plain_json = (self.media == Media::Json).then_some(HeaderValue::from_static("application/json"));
        self.content_type.as_deref().cloned().or(plain_json)
    }
}

/// Whether anybody may get to see the headers of a 2xx reply.
#[inline]
pub fn keeps_headers(settings: &CallSettings) -> bool {
    settings.is_full || settings.fail_when.is_some() || transcript::is_on()
}

/// A value that goes on over several lines, as one line (RFC 9112, section 5.2).
fn unfolded(value: &[u8]) -> Vec<u8> {
    Vec::from_iter(value.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii)).join(&b' ')
}

fn media_of(content_type: &[u8]) -> Media {
    let essence = essence(&String::from_utf8_lossy(content_type));
    let (family, kind) = essence.split_once('/').unwrap_or_default();
    let is_text = family == "text" || family == "application" && (kind == "xml" || kind.ends_with("+xml"));
    match kind {
        "event-stream" => Media::Stream(EventFormat::ServerSent),
        _ if is_json_lines(&essence) => Media::Stream(EventFormat::Lines),
        _ if kind == "json" || kind.ends_with("+json") => Media::Json,
        _ if is_text => Media::Text,
        _ => Media::Bytes,
    }
}

/// The headers as a script gets them: without those that describe only how the body travelled.
#[cold]
pub fn as_json<'a>(fields: impl Iterator<Item = (&'a str, &'a [u8])>, is_decoded: bool) -> Json {
    let mut named: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (name, value) in fields {
        named
            .entry(name.to_ascii_lowercase())
            .or_default()
            .push(String::from_utf8_lossy(&unfolded(value)).into_owned());
    }
    let kept = named.into_iter().filter_map(|(name, values)| {
        let value = match &*name {
            "connection" | "keep-alive" | "transfer-encoding" | "content-encoding" => return None,
            "content-length" if is_decoded => return None,
            "set-cookie" => values.into(),
            _ => values.join(", ").into(),
        };
        Some((name, value))
    });
    Json::parse(serde_json::Value::Object(kept.collect()).to_string().into()).expect("serde writes valid JSON")
}
