//! What a reply's status line and headers say, whichever version of HTTP brought them.

use std::collections::BTreeMap;

use http::HeaderValue;

use super::events::Framing;
use crate::value::Json;

pub struct Head {
    pub status: u16,
    pub media: Media,
    pub encoding: Encoding,
    pub sets_cookie: bool,
    /// Only for `Media::Bytes`.
    pub content_type: Option<Box<HeaderValue>>,
    /// Only for `reply = "full"`.
    pub headers: Option<Json>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Media {
    Json,
    Text(&'static encoding_rs::Encoding),
    Stream(Framing),
    Bytes,
    Unstated,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Plain,
    Gzip,
    Unknown,
}

impl Head {
    #[inline]
    pub fn of<'a>(status: u16, fields: impl Iterator<Item = (&'a str, &'a [u8])> + Clone, is_full: bool) -> Self {
        let (media, encoding) = (Media::Unstated, Encoding::Plain);
        let mut head = Self { status, media, encoding, sets_cookie: false, content_type: None, headers: None };
        for (name, value) in fields.clone() {
            if name.eq_ignore_ascii_case("content-type") && head.media == Media::Unstated {
                head.media = if value == b"application/json" { Media::Json } else { media_of(value) };
                let kept = (head.media == Media::Bytes).then(|| HeaderValue::from_bytes(value).ok());
                head.content_type = kept.flatten().map(Box::new);
            } else if name.eq_ignore_ascii_case("content-encoding") {
                head.encoding = match (&*value.trim_ascii().to_ascii_lowercase(), head.encoding) {
                    (b"identity" | b"", so_far) => so_far,
                    (b"gzip" | b"x-gzip", Encoding::Plain) => Encoding::Gzip,
                    _ => Encoding::Unknown,
                };
            } else {
                head.sets_cookie |= name.eq_ignore_ascii_case("set-cookie");
            }
        }
        if is_full {
            head.headers = Some(as_json(fields, head.encoding != Encoding::Plain));
        }
        head
    }
}

fn media_of(content_type: &[u8]) -> Media {
    let content_type = String::from_utf8_lossy(content_type).to_ascii_lowercase();
    let essence = content_type.split(';').next().unwrap_or_default();
    let (family, kind) = essence.trim().split_once('/').unwrap_or_default();
    let is_text = family == "text" || family == "application" && (kind == "xml" || kind.ends_with("+xml"));
    match kind {
        "event-stream" => Media::Stream(Framing::ServerSent),
        "x-ndjson" | "ndjson" | "jsonl" | "x-jsonl" | "jsonlines" | "x-jsonlines" => Media::Stream(Framing::Lines),
        _ if kind == "json" || kind.ends_with("+json") => Media::Json,
        _ if is_text => Media::Text(crate::text::encoding_of(content_type.as_bytes())),
        _ => Media::Bytes,
    }
}

/// The headers that describe the body as the script gets it, and not how it travelled.
#[cold]
fn as_json<'a>(fields: impl Iterator<Item = (&'a str, &'a [u8])>, is_decoded: bool) -> Json {
    let mut named: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (name, value) in fields {
        named.entry(name.to_ascii_lowercase()).or_default().push(String::from_utf8_lossy(value).into_owned());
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
