//! Text, as people really save and send it.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use http::HeaderValue;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC};

/// All but the unreserved characters of RFC 3986: what is escaped to make any text one part of a URL.
pub const ESCAPED_IN_PARTS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What a browser escapes in a URL that was typed as it reads.
pub const ESCAPED_WHEN_TYPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// The text without a byte order mark and with plain line ends, so that neither changes what it means.
pub fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// A `Content-Type` in lower case, without parameters such as `charset`.
pub(crate) fn essence(content_type: &str) -> String {
    content_type.split(';').next().unwrap_or("").trim().to_ascii_lowercase()
}

pub(crate) fn is_json(essence: &str) -> bool {
    essence == "application/json" || essence.ends_with("+json")
}

/// Whether it names JSON values, one to a line.
pub(crate) fn is_json_lines(essence: &str) -> bool {
    let kind = essence.split_once('/').map_or("", |(_, kind)| kind);
    matches!(kind.strip_prefix("x-").unwrap_or(kind), "ndjson" | "jsonl" | "jsonlines")
}

/// What a `Content-Type` says that its text is in, and otherwise UTF-8.
pub(crate) fn encoding_of(content_type: &[u8]) -> &'static Encoding {
    // Browsers take this label for windows-1252, but programs put it on UTF-8.
    let label = parts(content_type).find_map(charset).filter(|label| !label.eq_ignore_ascii_case(b"us-ascii"));
    label.and_then(Encoding::for_label_no_replacement).unwrap_or(UTF_8)
}

/// `None` if the bytes are not valid in that encoding.
pub(crate) fn decode<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> Option<Cow<'a, str>> {
    // The label `utf-16` leaves the byte order to the text's first character.
    if encoding == UTF_16LE {
        let (text, _, is_malformed) = encoding.decode(bytes);
        return (!is_malformed).then_some(text);
    }
    encoding.decode_without_bom_handling_and_without_replacement(bytes)
}

/// Weft writes all text as UTF-8, so a `Content-Type` that goes with it must name no other charset.
pub(crate) fn relabel_as_utf8(content_type: &mut HeaderValue) {
    let is_other = |part| charset(part).is_some_and(|label| Encoding::for_label(label) != Some(UTF_8));
    if parts(content_type.as_bytes()).any(is_other) {
        let parts = parts(content_type.as_bytes()).map(|part| if is_other(part) { b" charset=utf-8" } else { part });
        *content_type = Vec::from_iter(parts).join(&b';').try_into().expect("its parts are valid");
    }
}

fn parts(content_type: &[u8]) -> impl Iterator<Item = &[u8]> {
    content_type.split(|byte| *byte == b';')
}

fn charset(parameter: &[u8]) -> Option<&[u8]> {
    let (name, value) = parameter.split_at(memchr::memchr(b'=', parameter)?);
    let ([b'"', label @ .., b'"'] | label) = value[1..].trim_ascii();
    name.trim_ascii().eq_ignore_ascii_case(b"charset").then_some(label)
}
