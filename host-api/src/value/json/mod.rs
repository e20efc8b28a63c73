//! JSON documents, checked once and then read in place.
//!
//! A document is its text and one flat index. Nothing is decoded until it is asked for, and what
//! is never asked for is passed on as the bytes that came in.

mod document;
mod index;
mod string;

use std::{borrow::Cow, fmt};

use bytes::Bytes;
pub use document::Json;
pub use index::{JsonError, MAX_JSON_DEPTH};
use index::{Node, Tag};
pub(super) use string::plain_run;

use super::{Kind, Value};

/// Objects with more members than this get a sorted index when they are first searched.
const WIDE: usize = 32;
/// Up to this size, a copy of the text beside its index costs less than keeping it apart.
const COPIED: usize = 4096;

impl Json {
    /// Checks all of `text`, which may start with a byte order mark.
    pub fn parse(text: Bytes) -> Result<Self, JsonError> {
        Self::build(&text, Some(&text).filter(|text| text.len() > COPIED))
    }

    /// As [`parse`](Self::parse), keeping a copy of the text.
    #[inline]
    pub fn parse_copy(text: &[u8]) -> Result<Self, JsonError> {
        Self::build(text, None)
    }

    /// The bytes that its whole document keeps alive.
    pub fn weight(&self) -> usize {
        self.document().weight()
    }

    /// A copy that does not keep the rest of its document alive.
    pub fn detached(&self) -> Self {
        Self::parse_copy(self.text().as_bytes()).expect("a part of valid JSON is valid")
    }

    /// Its JSON text, as it came.
    #[inline]
    pub fn text(&self) -> &str {
        let node = self.node();
        self.document().slice(node.start, self.contents().map_or(node.end, |(header, _)| header.end))
    }

    pub fn bytes(&self) -> Bytes {
        let text = self.text().as_bytes();
        self.document().owner().map_or_else(|| Bytes::copy_from_slice(text), |owner| owner.slice_ref(text))
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        match self.node().tag {
            Tag::Null => Kind::Unit,
            Tag::True | Tag::False => Kind::Bool,
            Tag::Int => Kind::Int,
            Tag::BigInt => Kind::BigInt,
            Tag::Float => Kind::Float,
            Tag::PlainStr | Tag::EscapedStr => Kind::Str,
            Tag::Array => Kind::Array,
            Tag::Object => Kind::Map,
        }
    }

    pub fn to_value(&self) -> Value {
        self.value_of(self.node())
    }

    #[inline]
    pub fn into_value(self) -> Value {
        if self.node().tag > Tag::Int { Value::Json(self) } else { self.to_value() }
    }

    #[inline]
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        let node = self.node();
        let content = || self.document().slice(node.start + 1, node.end - 1);
        match node.tag {
            Tag::PlainStr => Some(Cow::Borrowed(content())),
            Tag::EscapedStr => Some(Cow::Owned(string::unescape(content()))),
            _ => None,
        }
    }

    /// The elements of an array, still in shareable form.
    pub fn elements(&self) -> impl Iterator<Item = Json> {
        let nodes = if self.kind() == Kind::Array { self.children() } else { &[] };
        nodes.iter().map(|node| self.at(node))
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
        self.children().get(index).map(|node| self.value_of(node))
    }

    pub(super) fn member(&self, key: &str) -> Option<Value> {
        self.find(key).map(|node| self.value_of(node))
    }

    /// The member of an object with this number.
    pub(super) fn entry(&self, member: u32) -> (Cow<'_, str>, Value) {
        let node = &self.children()[member as usize];
        (self.key_of(node), self.value_of(node))
    }

    /// The numbers of an object's members in key order, without those that a duplicate replaces.
    pub(super) fn sorted_members(&self) -> Cow<'_, [u32]> {
        let sort = || {
            let mut members: Vec<_> = self.children().iter().map(|node| self.key_of(node)).enumerate().rev().collect();
            members.sort_by(|a, b| a.1.cmp(&b.1));
            members.dedup_by(|a, b| a.1 == b.1);
            members.into_iter().map(|(member, _)| member as u32).collect::<Vec<u32>>()
        };
        match self.contents().filter(|(_, members)| members.len() > WIDE) {
            Some((header, _)) => Cow::Borrowed(self.document().wide(header.wide_slot()).get_or_init(|| sort().into())),
            None => Cow::Owned(sort()),
        }
    }

    /// From the back, because the last duplicate wins.
    #[inline(always)]
    fn find(&self, key: &str) -> Option<&Node> {
        let members = self.children();
        if members.len() <= WIDE {
            for member in members.iter().rev().filter(|member| member.may_have_key(key.len())) {
                let Some((start, len)) = member.plain_key() else { return self.search(key) };
                if is_same(&self.document().bytes()[start..start + len], key.as_bytes()) {
                    return Some(member);
                }
            }
            return None;
        }
        self.search(key)
    }

    #[cold]
    fn search(&self, key: &str) -> Option<&Node> {
        let members = self.children();
        if members.len() <= WIDE {
            return members.iter().rfind(|member| self.key_of(member) == key);
        }
        let sorted = self.sorted_members();
        let found = sorted.binary_search_by(|&member| (*self.key_of(&members[member as usize])).cmp(key)).ok()?;
        Some(&members[sorted[found] as usize])
    }

    fn key_of(&self, member: &Node) -> Cow<'_, str> {
        match member.plain_key() {
            Some((start, len)) => Cow::Borrowed(self.document().slice(start as u32, (start + len) as u32)),
            None => Cow::Owned(string::unescape(string::last_in(self.document().slice(0, member.start)))),
        }
    }

    #[inline(always)]
    fn value_of(&self, node: &Node) -> Value {
        match node.tag {
            Tag::Null => Value::Unit,
            Tag::True => Value::True,
            Tag::False => Value::False,
            Tag::Int => {
                // Counted downwards, since the least integer has no opposite.
                let negated = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 - i64::from(digit - b'0'));
                Value::Int(match &self.document().bytes()[node.start as usize..node.end as usize] {
                    [b'-', digits @ ..] => negated(digits),
                    digits => -negated(digits),
                })
            }
            _ => Value::Json(self.at(node)),
        }
    }

    #[inline]
    fn children(&self) -> &[Node] {
        self.contents().map_or(&[], |(_, children)| children)
    }
}

/// For short slices of one length, where a call of `memcmp` would cost more than the work.
#[inline]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    match (a.len(), b.len()) {
        (4..=8, 4..=8) => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
        (2..=3, 2..=3) => a.first_chunk::<2>() == b.first_chunk() && a.last() == b.last(),

        (9..=16, 9..=16) => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
        _ => a.iter().eq(b),
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

#[cfg(test)]
mod tests;
