//! An operation's body and replies, by their media types.

use http::HeaderValue;
use serde_json::Value as Json;

use super::document::Document;
use crate::{
    service::settings::Encoding,
    shape::Shape,
    text::{essence, is_json},
};

pub struct Body<'a> {
    pub encoding: Encoding,
    /// If it is not the encoding's own.
    pub content_type: Option<HeaderValue>,
    /// A form in which maps are written as `a[b]=1`.
    pub is_nested: bool,
    is_required: bool,
    schema: &'a Json,
}

impl<'a> Body<'a> {
    /// Of several media types, JSON is chosen first, and then a form.
    pub fn read(document: &'a Document, operation: &'a Json) -> Result<Option<Self>, String> {
        let body = document.resolved(&operation["requestBody"]).ok_or("its body's `$ref` leads back to itself")?;
        let choices = media_types(body).filter_map(|(name, media)| {
            let (rank, encoding, is_named) = match &*essence(name) {
                "application/json" => (0, Encoding::Json, false),
                other if is_json(other) => (1, Encoding::Json, true),
                "*/*" if media.get("schema").is_some_and(|it| it["type"] != "string") => (2, Encoding::Json, false),
                "application/x-www-form-urlencoded" => (3, Encoding::Form, false),
                "multipart/form-data" => (4, Encoding::Multipart, false),
                other if other.starts_with("multipart/") => return None,
                "text/plain" => (5, Encoding::Raw, false),
                _ => (6, Encoding::Raw, true),
            };
            let content_type = HeaderValue::from_str(name).ok().filter(|_| is_named && !name.contains('*'));
            let mut encodings = media["encoding"].as_object().into_iter().flat_map(|fields| fields.values());
            let is_nested = encoding == Encoding::Form && encodings.any(|field| field["style"] == "deepObject");
            let (is_required, schema) = (body["required"] == true, &media["schema"]);
            Some((rank, Self { encoding, content_type, is_nested, is_required, schema }))
        });
        match (choices.min_by_key(|(rank, _)| *rank), media_types(body).next()) {
            (None, Some((name, _))) => Err(format!("a call cannot send a body of `{name}`")),
            (chosen, _) => Ok(chosen.map(|(_, body)| body)),
        }
    }

    pub fn shape(&self, document: &Document) -> Shape {
        // The schema of XML, say, describes what the text means, and a script gives the text.
        let shape = if self.encoding == Encoding::Raw { Shape::Unknown } else { document.schemas.shape(self.schema) };
        if self.is_required { shape } else { shape.or_null() }
    }
}

/// What a call emits, for any of the successful replies.
pub fn reply(document: &Document, operation: &Json) -> Shape {
    let of_reply = |reply: &Json| match json_type(reply).or_else(|| media_types(reply).next()) {
        // Many specs leave a reply's content out, so only a status can say that there is none.
        None => Shape::Unknown,
        Some((name, media)) => {
            let shape = document.schemas.shape(&media["schema"]);
            let is_data = || !shape.alternatives().iter().any(|it| matches!(it, Shape::String | Shape::Array(_)));
            match &*essence(name) {
                other if is_json(other) => shape,
                _ if media_types(reply).count() > 1 => Shape::Unknown,
                // For a stream, a string or an array may describe the whole of it, and not an item.
                "*/*" | "text/event-stream" | "application/x-ndjson" | "application/jsonl" if is_data() => shape,
                "text/event-stream" => Shape::Unknown,
                text if text.starts_with("text/") => Shape::String,
                _ => Shape::Unknown,
            }
        }
    };
    let is_empty = |status: &str, reply| matches!(status, "204" | "205") && media_types(reply).next().is_none();
    let shapes = successes(document, operation)
        .map(|(status, it)| if is_empty(status, it) { Shape::Null } else { of_reply(it) });
    let shapes = Vec::from_iter(shapes);
    if shapes.is_empty() { Shape::Unknown } else { Shape::union(shapes) }
}

/// Asks for JSON where a reply may come in other forms too.
pub fn accept(document: &Document, operation: &Json) -> Option<HeaderValue> {
    let mut with_choice = successes(document, operation).filter(|(_, reply)| media_types(reply).count() > 1);
    with_choice.find_map(|(_, reply)| HeaderValue::from_str(json_type(reply)?.0).ok())
}

fn successes<'a>(document: &'a Document, operation: &'a Json) -> impl Iterator<Item = (&'a str, &'a Json)> {
    let all = operation["responses"].as_object().into_iter().flatten();
    let successes = all.filter(|(status, _)| status.starts_with('2'));
    successes.map(|(status, reply)| (status.as_str(), document.resolved(reply).unwrap_or(&Json::Null)))
}

fn json_type(owner: &Json) -> Option<(&str, &Json)> {
    media_types(owner)
        .filter(|(name, _)| is_json(&essence(name)))
        .min_by_key(|(name, _)| essence(name) != "application/json")
}

fn media_types(owner: &Json) -> impl Iterator<Item = (&str, &Json)> {
    owner["content"].as_object().into_iter().flatten().map(|(name, media)| (name.as_str(), media))
}
