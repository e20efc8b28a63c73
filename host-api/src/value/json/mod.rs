//! JSON documents, checked once and then read in place.
//!
//! A document is its text and one flat index, the tape. Nothing is decoded until it is asked for, and what is never
//! asked for is passed on as the bytes that came in.

mod document;
mod error;
mod fields;
mod local;
mod scan;
mod string;
mod tape;
mod view;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use bytes::Bytes;
use document::{Document, Source};
pub use error::JsonError;
pub use local::LocalJson;
pub(crate) use local::shrink;
pub use scan::MAX_JSON_DEPTH;
use scan::lanes::Processor;
pub(super) use string::plain_run;

use super::Value;

/// Up to this size, a copy of the text beside its tape costs less than keeping it apart.
const COPIED: usize = 4096;

/// Any value within a document, in the form that workers can share. To read it, make it a [`Value`].
#[derive(Clone)]
pub struct Json {
    document: Document,
    place: u32,
}

/// Parses the documents that come from one place. Until a script looks into one of them, they are only checked and not
/// indexed, since they may just be passed on.
#[derive(Default)]
pub struct JsonParser {
    was_read: Arc<AtomicBool>,
}

impl JsonParser {
    /// As [`Json::parse`].
    #[inline]
    pub fn parse(&self, text: Bytes) -> Result<Json, JsonError> {
        match text.len() <= COPIED || self.was_read.load(Ordering::Relaxed) {
            true => Json::parse(text),
            false => Json::scan(Source::Unread(&text, &self.was_read), Processor::best()),
        }
    }
}

impl Json {
    /// Checks all of `text`, which may start with a byte order mark.
    pub fn parse(text: Bytes) -> Result<Self, JsonError> {
        let source = if text.len() > COPIED { Source::Shared(&text) } else { Source::Copied(&text) };
        Self::scan(source, Processor::best())
    }

    /// As [`parse`](Self::parse), keeping a copy of the text.
    #[inline(never)]
    pub fn parse_copy(text: &[u8]) -> Result<Self, JsonError> {
        Self::scan(Source::Copied(text), Processor::best())
    }

    #[inline(always)]
    fn scan(source: Source<'_>, processor: Processor) -> Result<Self, JsonError> {
        Document::scan(source, processor).map(|(document, root)| Self { document, place: root as u32 })
    }

    /// The bytes that its whole document keeps alive.
    pub fn weight(&self) -> usize {
        self.document.weight()
    }

    /// A copy that does not keep the rest of its document alive.
    pub fn detached(&self) -> Self {
        Self::parse_copy(self.text().as_bytes()).expect("a part of valid JSON is valid")
    }

    /// Its JSON text, as it came.
    pub fn text(&self) -> &str {
        self.document.view().text_of(self.place as usize)
    }

    pub fn bytes(&self) -> Bytes {
        self.document.bytes_of(self.text())
    }

    pub fn to_value(&self) -> Value {
        self.clone().into_value()
    }

    #[inline(always)]
    pub fn into_value(self) -> Value {
        let place = self.place as usize;
        local::value_of(
            self.document.view().content(place),
            #[inline(always)]
            |tag| LocalJson::hold(self.document, place, tag),
        )
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

#[cfg(test)]
mod tests;
