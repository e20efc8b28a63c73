//! Values as JSON text.

use bytes::Bytes;

use super::{Json, Kind, Value, json::plain_run, map::write_key};
use crate::{Error, Result, scope::budget};

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Documents are copied as they came.
    Exact,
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
        let start = out.len();
        self.write_json(out)?;
        // JSON has raw line breaks only between its tokens.
        if memchr::memchr2(b'\n', b'\r', &out[start..]).is_some() {
            let written = out.split_off(start);
            out.extend(written.into_iter().filter(|byte| !matches!(byte, b'\n' | b'\r')));
        }
        Ok(())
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

fn write(value: &Value, out: &mut Vec<u8>, style: Style) -> Result<()> {
    match value {
        Value::Unit => out.extend_from_slice(b"null"),
        Value::False => out.extend_from_slice(b"false"),
        Value::True => out.extend_from_slice(b"true"),
        Value::Int(int) => out.extend_from_slice(itoa::Buffer::new().format(*int).as_bytes()),
        Value::Float(float) => write_float(float.get(), out, style)?,
        Value::Char(char) => write_json_string(out, char.get().encode_utf8(&mut [0; 4])),
        Value::Str(text) => {
            budget::reserve(text.len())?;
            write_json_string(out, text);
        }
        Value::Json(json) if style == Style::Exact || json.kind() == Kind::BigInt => {
            let text = json.text();
            budget::reserve(text.len())?;
            out.extend_from_slice(text.as_bytes());
        }
        Value::Json(_) => write_canonical_document(value, out)?,
        Value::Array(array) => write_each(array.items(), *b"[]", out, |item, out| write(item, out, style))?,
        Value::Map(map) => write_each(map.values.iter().enumerate(), *b"{}", out, |(index, value), out| {
            map.shape.write_key(index, out);
            write(value, out, style)
        })?,
        Value::Opaque(object) if let Some(data) = object.as_data() => write(&data, out, style)?,
        Value::Bytes(_) | Value::Observable(_) | Value::Func(_) | Value::Opaque(_) => return Err(not_data(value)),
    }
    Ok(())
}

fn write_canonical_document(value: &Value, out: &mut Vec<u8>) -> Result<()> {
    if let Some(array) = value.as_array() {
        write_each(array.iter(), *b"[]", out, |item, out| write(&item, out, Style::Canonical))
    } else if let Some(map) = value.as_map() {
        write_each(map.entries(), *b"{}", out, |(key, value), out| {
            write_key(out, &key);
            write(&value, out, Style::Canonical)
        })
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

fn write_float(float: f64, out: &mut Vec<u8>, style: Style) -> Result<()> {
    if style == Style::Canonical && float.fract() == 0.0 && float.abs() < 9e18 {
        return write(&Value::Int(float as i64), out, style);
    }
    if style == Style::Exact && !float.is_finite() {
        return Err(Error::script(format!("JSON has no way to write {float}")).public());
    }
    out.extend_from_slice(zmij::Buffer::new().format(float).as_bytes());
    Ok(())
}

#[cold]
fn not_data(value: &Value) -> Error {
    let advice = match value {
        Value::Observable(_) => "an observable cannot be written as JSON; wait for it with `all(#{ … })`".into(),
        Value::Func(_) => "a closure cannot be written as JSON".into(),
        Value::Bytes(_) => "bytes cannot be written as JSON; send them with `response`, or encode them".into(),
        other => format!("a value of type `{}` cannot be written as JSON", other.type_name()),
    };
    Error::script(advice).public()
}

pub fn write_json_string(out: &mut Vec<u8>, text: &str) {
    let mut rest = text.as_bytes();
    out.reserve(rest.len() + 2);
    out.push(b'"');
    loop {
        let (plain, special) = rest.split_at(plain_run(rest, 0));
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
