//! Values as JSON text.

use std::borrow::Borrow;

use bytes::Bytes;

use super::{ArrayRef, Json, Kind, Value, json::plain_run, shape::write_key};
use crate::{Error, Result, budget};

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Documents are copied as they came.
    Exact,
    /// The same, without their line breaks.
    Line,
    /// Equal content gives equal bytes.
    Canonical,
}

impl Value {
    /// Appends JSON. What came from a document untouched is copied byte for byte.
    pub fn write_json(&self, out: &mut Vec<u8>) -> Result<()> {
        write(self, out, Style::Exact)
    }

    /// Appends JSON with no line break in it.
    pub fn write_json_line(&self, out: &mut Vec<u8>) -> Result<()> {
        write(self, out, Style::Line)
    }

    /// JSON; a whole document is not even copied.
    pub fn to_json_bytes(&self) -> Result<Bytes> {
        if let Self::Json(json) = self {
            return Ok(json.bytes());
        }
        // An array's items are much alike, so its length says something of its size.
        let guess = self.as_array().map_or(0, |items| items.len().min(256) * 128);
        let mut out = Vec::with_capacity(guess + 256);
        self.write_json(&mut out)?;
        Ok(out.into())
    }

    pub fn to_json_string(&self) -> Result<String> {
        let mut out = Vec::new();
        self.write_json(&mut out)?;
        Ok(String::from_utf8(out).expect("JSON is written from strings alone"))
    }

    /// The same data in the form that workers can share.
    pub fn to_document(&self) -> Result<Json> {
        match self {
            Self::Json(json) => Ok(json.share()),
            _ => Json::parse(self.to_json_bytes()?).map_err(|error| Error::script(error.to_string())),
        }
    }

    /// Bytes that are equal when content is, whatever the key order, spacing or number spelling.
    pub fn content_key(&self) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        write(self, &mut out, Style::Canonical)?;
        Ok(out)
    }
}

/// Most values are leaves of these two kinds, so they are written without a call.
#[inline(always)]
fn write(value: &Value, out: &mut Vec<u8>, style: Style) -> Result<()> {
    match value {
        Value::Int(int) => write_int(*int, out),
        Value::Json(json) if style != Style::Canonical => {
            let text = json.text().as_bytes();
            // Whatever holds it has ticked, which is enough for a short one.
            if text.len() > 128 {
                budget::reserve(text.len())?;
            }
            match (style, json.kind()) {
                (Style::Line, Kind::Array | Kind::Map) => append_line(out, text),
                _ => out.extend_from_slice(text),
            }
        }
        _ => write_other(value, out, style)?,
    }
    Ok(())
}

fn write_other(value: &Value, out: &mut Vec<u8>, style: Style) -> Result<()> {
    match value {
        Value::Unit => out.extend_from_slice(b"null"),
        Value::False => out.extend_from_slice(b"false"),
        Value::True => out.extend_from_slice(b"true"),
        Value::Int(_) => write(value, out, style)?,
        Value::Float(float) => write_float(float.get(), out, style)?,
        Value::Char(char) => write_json_string(out, char.get().encode_utf8(&mut [0; 4])),
        Value::Str(text) => {
            budget::reserve(text.len())?;
            write_json_string(out, text);
        }
        Value::Json(json) if json.kind() == Kind::BigInt => write(value, out, Style::Exact)?,
        Value::Json(_) => write_canonical_document(value, out)?,
        Value::Array(array) => match array.view() {
            ArrayRef::Flat(items) => write_each(items, *b"[]", out, |item, out| write(item, out, style))?,
            items => write_each(items.iter(), *b"[]", out, |item, out| write(&item, out, style))?,
        },
        Value::Map(map) => match map.written() {
            Some((keys, values)) => {
                budget::spend(keys.len())?;
                out.push(b'{');
                for (key, value) in keys.iter().zip(values) {
                    key.append_to(out);
                    write(value, out, style)?;
                }
                out.push(b'}');
            }
            None => write_entries(map.iter().map(|(key, value)| (&**key, value)), out, style)?,
        },
        Value::Opaque(object) if let Some(data) = object.as_data() => write(&data, out, style)?,
        Value::Bytes(_) | Value::Observable(_) | Value::Func(_) | Value::Opaque(_) => return Err(not_data(value)),
    }
    Ok(())
}

fn write_entries(
    entries: impl Iterator<Item = (impl AsRef<str>, impl Borrow<Value>)>,
    out: &mut Vec<u8>,
    style: Style,
) -> Result<()> {
    write_each(entries, *b"{}", out, |(key, value), out| {
        write_key(out, key.as_ref());
        write(value.borrow(), out, style)
    })
}

/// JSON has raw line breaks only between its tokens.
#[inline(never)]
pub(crate) fn append_line(out: &mut Vec<u8>, json: &[u8]) {
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', json).chain([json.len()]) {
        out.extend_from_slice(&json[start..end]);
        start = end + 1;
    }
}

fn write_canonical_document(value: &Value, out: &mut Vec<u8>) -> Result<()> {
    if let Some(array) = value.as_array() {
        write_each(array.iter(), *b"[]", out, |item, out| write(&item, out, Style::Canonical))
    } else if let Some(map) = value.as_map() {
        write_entries(map.entries(), out, Style::Canonical)
    } else if let Some(float) = value.as_float() {
        write_float(float, out, Style::Canonical)
    } else {
        write_json_string(out, &value.as_str().unwrap_or_default());
        Ok(())
    }
}

#[inline]
fn write_each<T>(
    items: impl IntoIterator<Item = T>,
    [open, close]: [u8; 2],
    out: &mut Vec<u8>,
    mut write_item: impl FnMut(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        budget::tick()?;
        if index > 0 {
            out.push(b',');
        }
        write_item(item, out)?;
    }
    out.push(close);
    Ok(())
}

/// The usual ones take no branch and no call that depends on their length, which the processor cannot foresee.
#[inline(always)]
fn write_int(int: i64, out: &mut Vec<u8>) {
    let Ok(small @ ..100_000_000) = u64::try_from(int) else {
        return out.extend_from_slice(itoa::Buffer::new().format(int).as_bytes());
    };
    // Each step splits all parts at once. The products stand for divisions by 100 and by 10.
    let fours = (small / 10_000) | (small % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x0000_007f_0000_007f;
    let pairs = hundreds | (fours - 100 * hundreds) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    let digits = tens | (pairs - 10 * tens) << 8;
    let leading_zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
    out.extend_from_slice(&((digits | 0x3030_3030_3030_3030) >> (8 * leading_zeros)).to_le_bytes());
    out.truncate(out.len() - leading_zeros);
}

fn write_float(float: f64, out: &mut Vec<u8>, style: Style) -> Result<()> {
    if style == Style::Canonical && float.fract() == 0.0 && float.abs() < 9e18 {
        return write(&Value::Int(float as i64), out, style);
    }
    if style != Style::Canonical && !float.is_finite() {
        return Err(Error::script(format!("JSON has no way to write {float}")).public());
    }
    out.extend_from_slice(zmij::Buffer::new().format(float).as_bytes());
    Ok(())
}

#[cold]
fn not_data(value: &Value) -> Error {
    let advice = match value {
        Value::Observable(_) => {
            "an observable cannot be written as JSON; add `.await` to it, or to the map or array that holds it".into()
        }
        Value::Func(_) => "a closure cannot be written as JSON".into(),
        Value::Bytes(_) => "bytes cannot be written as JSON; send them with `response`, or encode them".into(),
        other => format!("a value of type `{}` cannot be written as JSON", other.type_name()),
    };
    Error::script(advice).public()
}

#[inline]
pub fn write_json_string(out: &mut Vec<u8>, text: &str) {
    write_json_bytes(out, text.as_bytes());
}

/// As [`write_json_string`], for bytes that are known to be UTF-8.
pub(crate) fn write_json_bytes(out: &mut Vec<u8>, mut rest: &[u8]) {
    out.reserve(rest.len() + 2);
    out.push(b'"');
    loop {
        let (plain, special) = rest.split_at(plain_run(rest));
        out.extend_from_slice(plain);
        let Some((&byte, after)) = special.split_first() else { break };
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => {
                let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
                out.extend_from_slice(&[b'\\', b'u', b'0', b'0', digit(byte >> 4), digit(byte & 15)]);
            }
        }
        rest = after;
    }
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_written_as_they_are_printed() {
        let every_half = (0..10_000).flat_map(|half| [half, half * 10_000, half * 10_001, 99_999_999 - half]);
        for int in every_half.chain([-1, 100_000_000, i64::MIN, i64::MAX]) {
            let mut out = vec![b'['];
            write_int(int, &mut out);
            assert_eq!(out, format!("[{int}").as_bytes());
        }
    }

    #[test]
    fn a_special_byte_is_escaped_wherever_it_stands() {
        for (length, special) in (1..50).flat_map(|length| ['"', '\\', '\u{1f}', 'é'].map(|it| (length, it))) {
            for place in 0..length {
                let text = String::from_iter((0..length).map(|at| if at == place { special } else { 'a' }));
                let mut out = Vec::new();
                write_json_string(&mut out, &text);
                assert_eq!(out, serde_json::to_vec(&text).unwrap());
            }
        }
    }
}
