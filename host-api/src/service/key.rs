//! What makes two calls the same: the call, its arguments, and the headers that it forwards.

use std::hash::{Hash, Hasher};

use http::HeaderMap;
use ring::digest;
use smallvec::{SmallVec, smallvec};

use super::{
    settings::CallSettings,
    template::{Arguments, encode_body, is_quoted},
};
use crate::{Result, Value, budget};

/// A key of more 64-bit words than this is replaced by its SHA-256.
const LONGEST: usize = 64;

/// Every part has a tag and a known length, so that the parts of different calls never add up to the same key.
#[derive(Clone)]
pub struct Key(SmallVec<[u64; 6]>);

enum Tag {
    Absent,
    Int,
    Text,
    List,
    Map,
    Digest,
}

impl Key {
    /// Among one request's calls, which all forward the same headers. Leaves out a batch's id.
    #[inline(always)]
    pub fn within_request(call_id: u64, settings: &CallSettings, args: Arguments<'_>) -> Result<Self> {
        let mut key = Self(SmallVec::new());
        key.add_number(Tag::Int, call_id);
        key.add_arguments(settings, args)?;
        key.shorten();
        Ok(key)
    }

    /// Among all requests' uses of one call.
    #[inline(always)]
    pub fn across_requests(settings: &CallSettings, args: Arguments<'_>, headers: &HeaderMap) -> Result<Self> {
        let mut key = Self(SmallVec::new());
        key.add_arguments(settings, args)?;
        for name in &settings.forward_headers {
            headers.get_all(name).iter().try_for_each(|value| key.add_text(value.as_bytes()))?;
            key.0.push(Tag::Absent as u64);
        }
        key.shorten();
        Ok(key)
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.0)
    }

    #[inline]
    fn add_arguments(&mut self, settings: &CallSettings, args: Arguments<'_>) -> Result<()> {
        for (index, value) in args.values.iter().enumerate() {
            match value {
                _ if args.batched == Some(index) => {}
                Value::Int(int) if settings.body != Some(index) => self.add_number(Tag::Int, *int as u64),
                Value::Str(text) if settings.body != Some(index) => self.add_scalar_text(text)?,
                _ => self.add_other(settings, args, index)?,
            }
        }
        let in_json = settings.batch.as_ref().map_or(&[][..], |batch| &batch.json_arguments);
        for index in in_json.iter().filter(|index| args.batched != Some(**index)) {
            self.add_json_types(&args.values[*index]);
        }
        Ok(())
    }

    /// A URL spells `true` and `"true"` alike, but a JSON body does not.
    fn add_json_types(&mut self, value: &Value) {
        match value.as_array() {
            Some(items) => self.0.extend(items.iter().map(|item| u64::from(is_quoted(&item)))),
            None => self.0.push(is_quoted(value).into()),
        }
    }

    fn add_other(&mut self, settings: &CallSettings, args: Arguments<'_>, index: usize) -> Result<()> {
        let value = &args.values[index];
        if let Some(method) = settings.grpc.as_ref().filter(|_| settings.body == Some(index)) {
            // With a batch's id taken out of it, the rest is a message of the batch's method.
            let batch = settings.batch.as_ref().filter(|_| args.values.len() > settings.params.len());
            let batch = batch.and_then(|batch| batch.grpc.as_ref());
            self.0.push(batch.is_some().into());
            if batch.is_some() && value.is_unit() {
                return self.add_text(&[]);
            }
            return self.add_text(&batch.map_or(method, |batch| &batch.method).encode(value)?);
        }
        if settings.body == Some(index)
            && let Some(body) = encode_body(value, settings.encoding)?
        {
            self.add_text(body.content_type.as_bytes())?;
            return self.add_text(&body.bytes);
        }
        let Some(map) = value.as_map() else { return self.add_scalars(args, index, value) };
        self.add_number(Tag::Map, map.len() as u64);
        map.entries().try_for_each(|(name, value)| {
            budget::tick()?;
            self.add_text(name.as_bytes())?;
            self.add_scalars(args, index, &value)?;
            self.add_json_types(&value);
            Ok(())
        })
    }

    /// One, or an array of them.
    fn add_scalars(&mut self, args: Arguments<'_>, index: usize, value: &Value) -> Result<()> {
        let Some(items) = value.as_array() else { return self.add_scalar(args, index, value) };
        self.add_number(Tag::List, items.len() as u64);
        items.iter().try_for_each(|item| {
            budget::tick()?;
            self.add_scalar(args, index, &item)
        })
    }

    #[inline]
    fn add_scalar(&mut self, args: Arguments<'_>, index: usize, value: &Value) -> Result<()> {
        if value.is_unit() {
            self.0.push(Tag::Absent as u64);
            return Ok(());
        }
        self.add_scalar_text(&args.text(index, value)?)
    }

    /// 7 and "7" make the same URL or header.
    #[inline]
    fn add_scalar_text(&mut self, text: &str) -> Result<()> {
        match canonical_int(text) {
            Some(int) => self.add_number(Tag::Int, int as u64),
            None => self.add_text(text.as_bytes())?,
        }
        Ok(())
    }

    fn add_text(&mut self, text: &[u8]) -> Result<()> {
        budget::reserve(text.len())?;
        self.add_number(Tag::Text, text.len() as u64);
        self.add_bytes(text);
        Ok(())
    }

    fn add_bytes(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        self.0.extend(words.iter().copied().map(u64::from_le_bytes));
        self.0.push(rest.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)));
    }

    #[inline]
    fn add_number(&mut self, tag: Tag, number: u64) {
        self.0.push(tag as u64);
        self.0.push(number);
    }

    #[inline]
    fn shorten(&mut self) {
        if self.0.len() > LONGEST {
            *self = self.digest();
        }
    }

    #[cold]
    fn digest(&self) -> Self {
        let bytes: Vec<u8> = self.0.iter().flat_map(|word| word.to_le_bytes()).collect();
        let mut key = Self(smallvec![Tag::Digest as u64]);
        key.add_bytes(digest::digest(&digest::SHA256, &bytes).as_ref());
        key
    }
}

impl PartialEq for Key {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().eq(&other.0)
    }
}

impl Eq for Key {}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.iter().for_each(|word| hasher.write_u64(*word));
    }
}

/// The integer whose usual spelling is exactly `text`: `7`, but not `07` or `+7`.
#[inline]
pub fn canonical_int(text: &str) -> Option<i64> {
    matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]).then(|| text.parse().ok())?
}
