//! Checks JSON text against RFC 8259 and indexes it, in one pass with no recursion.

use std::{cell::Cell, fmt};

use super::{
    WIDE,
    document::HEAD,
    string::{escape_len, plain_run},
};

pub const MAX_JSON_DEPTH: usize = 128;

/// Those after `Int` stay in their document when they become values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum Tag {
    Null,
    True,
    False,
    Int,
    BigInt,
    Float,
    PlainStr,
    EscapedStr,
    Array,
    Object,
}

/// One value. The children of a container stand side by side after a header node, so that an
/// element is found in constant time. A header's `start` is the number of children, its `place` a
/// wide object's slot, and its `end` the end of the container's text.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Node {
    pub start: u32,
    /// The end of the text or, for a container, the place of its header.
    pub end: u32,
    /// Where it stands among its document's nodes.
    pub place: u32,
    /// In an object, how far before `start` the key begins.
    key_distance: u16,
    key_len: u8,
    pub tag: Tag,
}

/// The `key_len` of a key that is escaped, long or far away, and must be looked for to be read.
const ODD_KEY: u8 = u8::MAX;

impl Node {
    const BLANK: Self = Self { start: 0, end: 0, place: 0, key_distance: 0, key_len: 0, tag: Tag::Null };

    /// Rules out most members by the length of their key alone.
    #[inline]
    pub fn may_have_key(&self, len: usize) -> bool {
        usize::from(self.key_len) == len || self.key_len == ODD_KEY
    }

    /// Its offset and its length.
    #[inline]
    pub fn plain_key(&self) -> Option<(usize, usize)> {
        (self.key_len != ODD_KEY).then(|| (self.start as usize - usize::from(self.key_distance), self.key_len.into()))
    }

    #[inline]
    pub fn header(&self) -> Option<u32> {
        matches!(self.tag, Tag::Array | Tag::Object).then_some(self.end)
    }

    #[inline]
    pub fn child_count(&self) -> u32 {
        self.start
    }

    pub fn wide_slot(&self) -> u32 {
        self.place
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonError {
    problem: &'static str,
    offset: usize,
}

/// Never quotes the text, which may be private.
impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invalid JSON at byte {}: {}", self.offset, self.problem)
    }
}

impl std::error::Error for JsonError {}

#[cold]
fn fail<T>(problem: &'static str, text: &[u8], offset: usize) -> Result<T, JsonError> {
    let (before, rest) = text.split_at(offset.min(text.len()));
    let problem = match rest {
        [] => "it ends too soon",
        _ if !problem.starts_with("expected") => problem,
        [b'/', b'/' | b'*', ..] => "JSON has no comments",
        [b'}' | b']', ..] if before.trim_ascii_end().ends_with(b",") => "JSON allows no comma after the last item",
        _ if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => "JSON has no NaN or Infinity",
        _ => problem,
    };
    Err(JsonError { problem, offset })
}

#[derive(Default)]
struct Scratch {
    /// The children of the containers that are still open, each run after its container.
    open: Vec<Node>,
    done: Vec<Node>,
}

thread_local! {
    static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// A document with room for more nodes than this keeps the scratch space as its own.
const KEPT_NODES: usize = 1024;

/// `HEAD` blank nodes and then the document's, with the root last and `room` for more after it; and
/// the number of wide objects.
#[inline]
pub fn build(text: &[u8], room: usize) -> Result<(Vec<Node>, u32), JsonError> {
    if text.len() > 1 << 30 {
        return fail("it is larger than 1 GiB", text, 0);
    }
    if !is_utf8(text) {
        return fail("it is not UTF-8", text, str::from_utf8(text).map_or_else(|error| error.valid_up_to(), str::len));
    }
    let mut scratch = SCRATCH.take().unwrap_or_default();
    let Scratch { open, done } = &mut *scratch;
    open.clear();
    done.clear();
    done.reserve(HEAD + text.len() / 14);
    done.extend([Node::BLANK; HEAD]);
    let wide_count = scan(text, open, done)?;
    let mut nodes = Vec::new();
    if done.capacity() > KEPT_NODES {
        std::mem::swap(&mut nodes, done);
        nodes.reserve_exact(room);
        nodes.shrink_to(nodes.len() + room + nodes.len() / 4);
    } else {
        nodes = Vec::with_capacity(done.len() + room);
        nodes.extend_from_slice(done);
    }
    if open.capacity() <= KEPT_NODES {
        SCRATCH.set(Some(scratch));
    }
    Ok((nodes, wide_count))
}

#[inline]
fn is_utf8(text: &[u8]) -> bool {
    // For a short text the check for ASCII is over before the full one has begun.
    (text.len() < 512 && text.is_ascii()) || simdutf8::basic::from_utf8(text).is_ok()
}

#[inline(never)]
fn scan(text: &[u8], open: &mut Vec<Node>, done: &mut Vec<Node>) -> Result<u32, JsonError> {
    let mut at = if text.starts_with(b"\xEF\xBB\xBF") { 3 } else { 0 };
    let (mut depth, mut wide_count) = (0, 0);
    // Where the innermost open container stands in `open`. Until it closes, its `end` says where
    // the one around it stands.
    let mut parent = 0;
    let mut in_object = false;
    loop {
        let (mut key, mut key_len) = (at, 0);
        if in_object {
            if token(text, &mut at) != b'"' {
                return fail("expected a key in double quotes", text, at);
            }
            key = at + 1;
            let is_plain = short_string(text, &mut at) || string(text, &mut at)? == Tag::PlainStr;
            key_len = if is_plain { (at - 1 - key) as u8 } else { ODD_KEY };
            if token(text, &mut at) != b':' {
                return fail("expected `:`", text, at);
            }
            at += 1;
        }
        let first = token(text, &mut at);
        let start = at as u32;
        let key_distance = at - key;
        let key_len = if key_distance < usize::from(ODD_KEY) { key_len } else { ODD_KEY };
        let node = |tag, end: usize| Node {
            start,
            end: end as u32,
            place: 0,
            key_distance: key_distance as u16,
            key_len,
            tag,
        };
        if first == b'{' || first == b'[' {
            if depth == MAX_JSON_DEPTH {
                return fail("it is nested deeper than 128 levels", text, at);
            }
            in_object = first == b'{';
            open.push(node(if in_object { Tag::Object } else { Tag::Array }, parent));
            (parent, depth, at) = (open.len() - 1, depth + 1, at + 1);
            if token(text, &mut at) != closer(in_object) {
                continue;
            }
        } else {
            let tag = match first {
                b'"' => string(text, &mut at)?,
                b'-' | b'0'..=b'9' => number(text, &mut at)?,
                _ => word(text, &mut at)?,
            };
            open.push(node(tag, at));
        }
        loop {
            let next = token(text, &mut at);
            if depth == 0 {
                done.push(Node { place: done.len() as u32, ..open[0] });
                return if at == text.len() { Ok(wide_count) } else { fail("more follows the value", text, at) };
            }
            at += 1;
            if next == b',' {
                break;
            }
            if next != closer(in_object) {
                return fail(if in_object { "expected `,` or `}`" } else { "expected `,` or `]`" }, text, at - 1);
            }
            let children = &open[parent + 1..];
            let header = done.len() as u32;
            done.push(Node { start: children.len() as u32, end: at as u32, place: wide_count, ..Node::BLANK });
            wide_count += u32::from(in_object && children.len() > WIDE);
            done.extend(
                children.iter().enumerate().map(|(index, node)| Node { place: header + 1 + index as u32, ..*node }),
            );
            open.truncate(parent + 1);
            parent = std::mem::replace(&mut open[parent].end, header) as usize;
            depth -= 1;
            in_object = open[parent].tag == Tag::Object;
        }
    }
}

#[inline(always)]
fn closer(in_object: bool) -> u8 {
    if in_object { b'}' } else { b']' }
}

/// The byte at an offset, or 0, which is valid nowhere, past the end.
#[inline(always)]
fn byte(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

/// Skips white space, and returns the byte after it.
#[inline(always)]
fn token(text: &[u8], at: &mut usize) -> u8 {
    loop {
        let next = byte(text, *at);
        if next > b' ' || !matches!(next, b' ' | b'\n' | b'\r' | b'\t') {
            return next;
        }
        *at += 1;
    }
}

/// Passes over a string that is short and plain. Keys repeat, so the processor foresees where each of
/// these branches goes, and need not wait for the result as it must for that of a vector comparison.
#[inline(always)]
fn short_string(text: &[u8], at: &mut usize) -> bool {
    const IS_PLAIN: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0x20);
        while byte < 256 {
            table[byte] = byte != b'"' as usize && byte != b'\\' as usize;
            byte += 1;
        }
        table
    };
    let Some(start) = text[*at + 1..].first_chunk::<16>() else { return false };
    let Some(len) = start.iter().position(|byte| !IS_PLAIN[usize::from(*byte)]) else { return false };
    let is_whole = start[len] == b'"';
    if is_whole {
        *at += len + 2;
    }
    is_whole
}

#[inline(always)]
fn string(text: &[u8], at: &mut usize) -> Result<Tag, JsonError> {
    let mut tag = Tag::PlainStr;
    *at += 1;
    loop {
        *at = plain_run(text, *at);
        if byte(text, *at) == b'"' {
            *at += 1;
            return Ok(tag);
        }
        match escape_len(&text[*at..]) {
            Some(len) => *at += len,
            None => return fail("a string holds a control character or a bad escape", text, *at),
        }
        tag = Tag::EscapedStr;
    }
}

#[inline(always)]
fn number(text: &[u8], at: &mut usize) -> Result<Tag, JsonError> {
    let digits = |at: &mut usize| {
        if !byte(text, *at).is_ascii_digit() {
            return fail("expected a digit", text, *at);
        }
        *at += 1;
        while byte(text, *at).is_ascii_digit() {
            *at += 1;
        }
        Ok(())
    };
    let is_negative = byte(text, *at) == b'-';
    let start = *at + usize::from(is_negative);
    *at = start;
    let mut tag = if byte(text, start) == b'0' {
        *at += 1;
        // An integer could not keep the sign of `-0`.
        if is_negative { Tag::Float } else { Tag::Int }
    } else {
        digits(at)?;
        if *at - start <= 18 || fits_i64(&text[start..*at], is_negative) { Tag::Int } else { Tag::BigInt }
    };
    if byte(text, *at) == b'.' {
        *at += 1;
        digits(at)?;
        tag = Tag::Float;
    }
    if byte(text, *at) | 0x20 == b'e' {
        *at += 1 + usize::from(matches!(byte(text, *at + 1), b'+' | b'-'));
        digits(at)?;
        tag = Tag::Float;
    }
    Ok(tag)
}

#[cold]
fn fits_i64(digits: &[u8], is_negative: bool) -> bool {
    let most: &[u8] = if is_negative { b"9223372036854775808" } else { b"9223372036854775807" };
    digits.len() == most.len() && digits <= most
}

#[inline(always)]
fn word(text: &[u8], at: &mut usize) -> Result<Tag, JsonError> {
    let (tag, len) = match &text[*at..] {
        [b'n', b'u', b'l', b'l', ..] => (Tag::Null, 4),
        [b't', b'r', b'u', b'e', ..] => (Tag::True, 4),
        [b'f', b'a', b'l', b's', b'e', ..] => (Tag::False, 5),
        _ => return fail("expected a value", text, *at),
    };
    *at += len;
    Ok(tag)
}
