//! JSON documents, checked once and then read in place.
//!
//! A document is its text and one flat index. Nothing is decoded until it is asked for, and what
//! is never asked for is passed on as the bytes that came in.

mod index;
mod string;

use std::{
    borrow::Cow,
    fmt,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
pub use index::{JsonError, MAX_JSON_DEPTH};
use index::{Node, Tag};
pub(super) use string::plain_run;

use super::{Kind, Value};

/// Objects with more members than this get a sorted index when they are first searched.
const WIDE: usize = 32;

struct Document {
    /// Valid UTF-8.
    text: Bytes,
    /// See [`Node`]. The root is last.
    nodes: Box<[Node]>,
    /// For each wide object, its members in key order.
    wide: Box<[OnceLock<Box<[u32]>>]>,
}

/// Any value within a document. Cheap to clone, and safe to share between workers.
#[derive(Clone)]
pub struct Json {
    document: Arc<Document>,
    node: u32,
}

impl Json {
    /// Checks all of `text`, which may start with a byte order mark.
    pub fn parse(text: Bytes) -> Result<Self, JsonError> {
        let (nodes, wide_count) = index::build(&text)?;
        let node = nodes.len() as u32 - 1;
        let wide = (0..wide_count).map(|_| OnceLock::new()).collect();
        Ok(Self { document: Arc::new(Document { text, nodes, wide }), node })
    }

    /// The bytes that its whole document keeps alive.
    pub fn weight(&self) -> usize {
        size_of::<Document>() + self.document.text.len() + size_of_val(&*self.document.nodes)
    }

    /// A copy that does not keep the rest of its document alive.
    pub fn detached(&self) -> Self {
        Self::parse(Bytes::copy_from_slice(self.text().as_bytes())).expect("a part of valid JSON is valid")
    }

    /// Its JSON text, as it came.
    #[inline]
    pub fn text(&self) -> &str {
        self.document.text_of(self.node())
    }

    pub fn bytes(&self) -> Bytes {
        self.document.text.slice_ref(self.text().as_bytes())
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        match self.node().tag() {
            Tag::Null => Kind::Unit,
            Tag::True | Tag::False => Kind::Bool,
            Tag::ShortInt => Kind::Int,
            Tag::LongInt if self.text().parse::<i64>().is_ok() => Kind::Int,
            Tag::LongInt => Kind::BigInt,
            Tag::Float => Kind::Float,
            Tag::PlainStr | Tag::EscapedStr => Kind::Str,
            Tag::Array => Kind::Array,
            Tag::Object => Kind::Map,
        }
    }

    pub fn to_value(&self) -> Value {
        self.value_at(self.node)
    }

    #[inline]
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        let node = self.node();
        let content = || self.document.slice(node.start + 1, node.end - 1);
        match node.tag() {
            Tag::PlainStr => Some(Cow::Borrowed(content())),
            Tag::EscapedStr => Some(Cow::Owned(string::unescape(content()))),
            _ => None,
        }
    }

    /// The elements of an array, still in shareable form.
    pub fn elements(&self) -> impl Iterator<Item = Json> {
        let nodes = if self.kind() == Kind::Array { self.children() } else { 0..0 };
        nodes.map(|node| self.at(node))
    }

    /// The member of an object with this key, still in shareable form.
    pub fn field(&self, key: &str) -> Option<Json> {
        (self.kind() == Kind::Map).then(|| self.find(key)).flatten().map(|node| self.at(node))
    }

    #[inline]
    pub(super) fn child_count(&self) -> usize {
        self.children().len()
    }

    #[inline]
    pub(super) fn element(&self, index: usize) -> Option<Value> {
        self.children().nth(index).map(|node| self.value_at(node))
    }

    #[inline]
    pub(super) fn member(&self, key: &str) -> Option<Value> {
        self.find(key).map(|node| self.value_at(node))
    }

    pub(super) fn entry(&self, member: u32) -> (Cow<'_, str>, Value) {
        (self.document.key_of(member), self.value_at(member))
    }

    /// An object's members in key order, without those that a later duplicate replaces.
    pub(super) fn sorted_members(&self) -> Cow<'_, [u32]> {
        let sort = || {
            let mut members: Vec<_> = self.children().rev().map(|node| (self.document.key_of(node), node)).collect();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            members.dedup_by(|a, b| a.0 == b.0);
            members.into_iter().map(|(_, node)| node).collect::<Vec<u32>>()
        };
        if self.child_count() <= WIDE {
            return Cow::Owned(sort());
        }
        let slot = self.document.nodes[self.node().header()].wide_slot();
        Cow::Borrowed(self.document.wide[slot].get_or_init(|| sort().into()))
    }

    #[inline]
    fn find(&self, key: &str) -> Option<u32> {
        let (document, members) = (&*self.document, self.children());
        if members.len() > WIDE {
            let sorted = self.sorted_members();
            return sorted.binary_search_by(|&node| (*document.key_of(node)).cmp(key)).ok().map(|at| sorted[at]);
        }
        // From the back, because the last duplicate wins.
        let nodes = &document.nodes[members.start as usize..members.end as usize];
        let found = nodes.iter().rposition(|node| match node.plain_key() {
            Some(span) => span.len() == key.len() && document.text[span].iter().eq(key.as_bytes()),
            None => document.escaped_key_of(node) == key,
        })?;
        Some(members.start + found as u32)
    }

    #[inline]
    fn value_at(&self, at: u32) -> Value {
        let node = &self.document.nodes[at as usize];
        match node.tag() {
            Tag::Null => Value::Unit,
            Tag::True => Value::Bool(true),
            Tag::False => Value::Bool(false),
            Tag::ShortInt => {
                let number = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
                Value::Int(match &self.document.text[node.start as usize..node.end as usize] {
                    [b'-', digits @ ..] => -number(digits),
                    digits => number(digits),
                })
            }
            Tag::LongInt if let Ok(int) = self.document.text_of(node).parse() => Value::Int(int),
            _ => Value::Json(self.at(at)),
        }
    }

    #[inline]
    fn at(&self, node: u32) -> Json {
        Self { document: self.document.clone(), node }
    }

    #[inline]
    fn node(&self) -> &Node {
        &self.document.nodes[self.node as usize]
    }

    /// Only for an array or an object.
    #[inline]
    fn children(&self) -> std::ops::Range<u32> {
        let header = self.node().header();
        let first = header as u32 + 1;
        first..first + self.document.nodes[header].child_count()
    }
}

impl Document {
    #[inline]
    fn slice(&self, start: u32, end: u32) -> &str {
        // SAFETY: the text was checked to be UTF-8, and the index cuts it only beside ASCII bytes.
        unsafe { str::from_utf8_unchecked(&self.text[start as usize..end as usize]) }
    }

    #[inline]
    fn text_of(&self, node: &Node) -> &str {
        let is_container = matches!(node.tag(), Tag::Array | Tag::Object);
        self.slice(node.start, if is_container { self.nodes[node.header()].end } else { node.end })
    }

    fn key_of(&self, member: u32) -> Cow<'_, str> {
        let node = &self.nodes[member as usize];
        match node.plain_key() {
            Some(span) => Cow::Borrowed(self.slice(span.start as u32, span.end as u32)),
            None => Cow::Owned(self.escaped_key_of(node)),
        }
    }

    #[cold]
    fn escaped_key_of(&self, node: &Node) -> String {
        string::unescape(self.slice(node.key, node.start))
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

#[cfg(test)]
mod tests;
