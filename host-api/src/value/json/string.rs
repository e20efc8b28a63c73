//! The inside of JSON strings.

use wide::u8x16;

/// The offset of the first quote, backslash or control byte; else the text's length.
#[inline(always)]
pub fn plain_run(text: &[u8]) -> usize {
    let (chunks, rest) = text.as_chunks();
    for (index, chunk) in chunks.iter().enumerate() {
        if let stops @ 1.. = stops_in(*chunk) {
            return 16 * index + stops.trailing_zeros() as usize;
        }
    }
    // Most strings are short and plain. Two pieces that overlap cover the rest, with no loop.
    let covering = match (text.last_chunk(), rest.first_chunk(), rest.last_chunk()) {
        (Some(last), ..) => Some(*last),
        (_, Some(first), Some(last)) => {
            Some((u128::from(u64::from_le_bytes(*first)) | u128::from(u64::from_le_bytes(*last)) << 64).to_le_bytes())
        }
        _ => None,
    };
    if covering.is_some_and(|bytes| stops_in(bytes) == 0) {
        return text.len();
    }
    text.len() - rest.len() + rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count()
}

#[inline(always)]
fn stops_in(bytes: [u8; 16]) -> u32 {
    let bytes = u8x16::from_array(bytes);
    let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
    (bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\')) | is_control).to_bitmask()
}

/// The length of the valid escape that `text` starts with.
#[inline(always)]
pub fn escape_len(text: &[u8]) -> Option<usize> {
    match text {
        [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(2),
        [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => Some(6),
        _ => None,
    }
}

/// Decodes checked content, up to its closing quote if there is one. A lone surrogate gives U+FFFD.
pub fn unescape(mut content: &str) -> String {
    let mut out = String::with_capacity(content.len());
    loop {
        let (plain, rest) = content.split_at(plain_run(content.as_bytes()));
        out.push_str(plain);
        content = rest;
        match rest.as_bytes() {
            [b'\\', b'u', ..] => {
                let units = std::iter::from_fn(|| {
                    let (digits, after) = content.strip_prefix("\\u")?.split_at(4);
                    content = after;
                    u16::from_str_radix(digits, 16).ok()
                });
                out.extend(char::decode_utf16(units).map(|char| char.unwrap_or(char::REPLACEMENT_CHARACTER)));
            }
            [b'\\', letter, ..] => {
                out.push(match letter {
                    b'b' => '\u{8}',
                    b'f' => '\u{c}',
                    b'n' => '\n',
                    b'r' => '\r',
                    b't' => '\t',
                    itself => char::from(*itself),
                });
                content = &rest[2..];
            }
            _ => return out,
        }
    }
}
