//! Text, as people really save and send it.

use encoding_rs::{Encoding, UTF_8};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC};

/// All but the unreserved characters of RFC 3986: what is escaped to make any text one part of a URL.
pub const ESCAPED_IN_PARTS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What a browser escapes in a URL that was typed as it reads.
pub const ESCAPED_WHEN_TYPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// The text without a byte order mark and with plain line ends, so that neither changes what it means.
pub fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// What a `Content-Type` says that its text is in, and otherwise UTF-8.
pub(crate) fn encoding_of(content_type: &[u8]) -> &'static Encoding {
    let label = content_type.split(|byte| *byte == b';').skip(1).find_map(|parameter| {
        let (name, value) = parameter.split_at(memchr::memchr(b'=', parameter)?);
        let ([b'"', label @ .., b'"'] | label) = value[1..].trim_ascii();
        name.trim_ascii().eq_ignore_ascii_case(b"charset").then_some(label)
    });
    // Browsers take this label for windows-1252, but programs put it on UTF-8.
    let label = label.filter(|label| !label.eq_ignore_ascii_case(b"us-ascii"));
    label.and_then(Encoding::for_label_no_replacement).unwrap_or(UTF_8)
}
