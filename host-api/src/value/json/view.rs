//! Finds values in a document, by its tape.

use std::{borrow::Cow, sync::OnceLock};

use super::{
    string::unescape,
    tape::{Entry, Mark},
};
use crate::{budget, value::Kind};

/// The places of a wide container's children: an array's in order, and an object's in the order of their keys.
///
/// No request pays for it, because the first to look into a shared document is seldom the last to hold it.
#[derive(Default)]
struct Table(OnceLock<Box<[u32]>>);

impl Table {
    #[inline]
    fn places(&self, find: impl FnOnce() -> Box<[u32]>) -> &[u32] {
        self.0.get_or_init(|| budget::uncharged(find))
    }
}

impl Drop for Table {
    #[inline(never)]
    fn drop(&mut self) {
        budget::uncharged(|| drop(self.0.take()));
    }
}

pub struct Tables(Box<[Table]>);

impl Tables {
    #[inline]
    pub fn new(count: usize) -> Self {
        Self((0..count).map(|_| Table::default()).collect())
    }

    pub fn weight(&self) -> usize {
        size_of_val(&*self.0)
    }
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    text: &'a str,
    tape: &'a [Entry],
    tables: &'a Tables,
    has_loose_keys: bool,
}

/// What a place holds.
#[derive(Clone, Copy)]
pub enum Content {
    Null,
    Bool(bool),
    Int(i64),
    /// Any other value stays in its document.
    Kept(Tag),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    BigInt,
    Float,
    PlainStr,
    EscapedStr,
    Array,
    Object,
}

impl Tag {
    #[inline(always)]
    pub fn kind(self) -> Kind {
        match self {
            Self::BigInt => Kind::BigInt,
            Self::Float => Kind::Float,
            Self::PlainStr | Self::EscapedStr => Kind::Str,
            Self::Array => Kind::Array,
            Self::Object => Kind::Map,
        }
    }
}

impl<'a> View<'a> {
    /// # Safety
    /// The tape must have been scanned from this text, which is cut where the tape says.
    #[inline(always)]
    pub unsafe fn new(text: &'a str, tape: &'a [Entry], tables: &'a Tables, has_loose_keys: bool) -> Self {
        Self { text, tape, tables, has_loose_keys }
    }

    #[inline(always)]
    pub fn content(&self, place: usize) -> Content {
        match self.tape[place].mark() {
            Mark::Plain => match self.after(place) {
                [b'"', ..] => Content::Kept(Tag::PlainStr),
                b"null" => Content::Null,
                [first @ (b't' | b'f'), ..] => Content::Bool(*first == b't'),
                number @ [b'0'..=b'9', ..] => self.content_of_number(number),
                other => content_of_other(other),
            },
            Mark::Escaped => Content::Kept(Tag::EscapedStr),
            Mark::Object | Mark::WideObject => Content::Kept(Tag::Object),
            _ => Content::Kept(Tag::Array),
        }
    }

    /// `number` is a part of the text, and starts with a digit.
    #[inline(always)]
    fn content_of_number(&self, number: &[u8]) -> Content {
        const EACH: u64 = u64::MAX / 255;
        let end = number.as_ptr_range().end.addr() - self.text.as_ptr().addr();
        let (Some(last), 1..=8) = (self.text.as_bytes()[..end].last_chunk(), number.len()) else {
            return content_of_other(number);
        };
        // All digits at once, since the processor cannot foresee how many there are.
        let digits = (u64::from_le_bytes(*last) ^ (0x30 * EACH)) & u64::MAX << (64 - 8 * number.len());
        if digits & (0xf0 * EACH) != 0 {
            return Content::Kept(Tag::Float);
        }
        let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
        let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
        Content::Int((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64)
    }

    /// A value's text, as it came.
    #[inline(always)]
    pub fn text_of(&self, place: usize) -> &'a str {
        let entry = self.tape[place];
        let bytes = match entry.is_closer() {
            true => &self.text.as_bytes()[self.tape[self.opener(place)].after as usize - 1..entry.after as usize],
            false => self.after(place),
        };
        // SAFETY: it is cut from a `str`, and only beside ASCII bytes.
        unsafe { str::from_utf8_unchecked(bytes) }
    }

    /// The string after an entry, which may be a key.
    #[inline(always)]
    pub fn string(&self, place: usize) -> Cow<'a, str> {
        let quoted = self.text_of(place);
        let content = quoted.get(1..quoted.len() - 1).unwrap_or_default();
        if self.tape[place].mark() == Mark::Escaped { unescape(content).into() } else { content.into() }
    }

    #[inline]
    pub fn len(&self, array: usize) -> usize {
        let opener = self.opener(array);
        match self.tape[array].mark() {
            Mark::FlatArray => array - opener,
            Mark::NestedArray => self.tape[opener].number(),
            Mark::WideArray => self.elements(array).len(),
            _ => 0,
        }
    }

    #[inline(always)]
    pub fn element(&self, array: usize, index: usize) -> Option<usize> {
        let opener = self.opener(array);
        match self.tape[array].mark() {
            Mark::FlatArray => (index < array - opener).then(|| opener + index),
            Mark::NestedArray => self.children(array, 1).nth((self.tape[opener].number() - 1).checked_sub(index)?),
            Mark::WideArray => self.elements(array).get(index).map(|place| *place as usize),
            _ => None,
        }
    }

    /// From the back, because the last duplicate wins.
    #[inline(always)]
    pub fn member(&self, object: usize, key: &str) -> Option<usize> {
        if self.has_loose_keys || self.tape[object].mark() == Mark::WideObject {
            return self.search(object, key);
        }
        let (opener, quoted_with_colon) = (self.opener(object), key.len() + 3);
        let mut rest = &self.tape[opener..object];
        while let [_, .., last] = rest {
            let place = opener + rest.len() - 1;
            // As a branch, so that the processor can run ahead without waiting for each entry.
            if last.is_closer() {
                std::hint::cold_path();
                rest = &rest[..rest.len() - last.number()];
            }
            let [earlier @ .., before, colon] = rest else { break };
            let start = before.after as usize;
            if colon.after as usize - start == quoted_with_colon
                && is_same(&self.text.as_bytes()[start + 1..][..key.len()], key.as_bytes())
            {
                return Some(place);
            }
            rest = earlier;
        }
        None
    }

    #[inline(never)]
    fn search(self, object: usize, key: &str) -> Option<usize> {
        if self.tape[object].mark() == Mark::WideObject {
            let sorted = self.sorted_members(object);
            let found = sorted.binary_search_by(|&member| (*self.key_of(member as usize)).cmp(key)).ok()?;
            return Some(sorted[found] as usize);
        }
        self.children(object, 2).find(|&member| {
            let colon = member - self.tape[member].number();
            // Most keys end just before their colon, and differ from this one in their last byte.
            let differs = match self.text.as_bytes()[..self.tape[colon].after as usize] {
                [.., last, b'"', b':'] => key.as_bytes().last().is_some_and(|wanted| *wanted != last),
                _ => false,
            };
            (!differs || self.tape[colon - 1].mark() == Mark::Escaped) && self.key_of(member) == key
        })
    }

    pub fn key_of(&self, member: usize) -> Cow<'a, str> {
        self.string(member - self.tape[member].number() - 1)
    }

    /// In key order, without those that a duplicate replaces.
    pub fn sorted_members(&self, object: usize) -> Cow<'a, [u32]> {
        let sort = || {
            let mut members: Vec<_> = self.children(object, 2).map(|member| (self.key_of(member), member)).collect();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            members.dedup_by(|a, b| a.0 == b.0);
            members.into_iter().map(|(_, member)| member as u32).collect::<Vec<u32>>()
        };
        match self.tape[object].mark() {
            Mark::WideObject => Cow::Borrowed(self.table(object).places(|| sort().into())),
            _ => Cow::Owned(sort()),
        }
    }

    #[inline]
    fn elements(&self, wide_array: usize) -> &'a [u32] {
        self.table(wide_array).places(|| {
            let mut places = Vec::with_capacity(64);
            places.extend(self.children(wide_array, 1).map(|place| place as u32));
            places.iter().rev().copied().collect()
        })
    }

    #[inline]
    fn table(&self, wide: usize) -> &'a Table {
        &self.tables.0[self.tape[self.opener(wide)].number()]
    }

    /// Last first. Each has one introducer in an array, which must not be empty, and two in an object.
    #[inline(always)]
    fn children(&self, container: usize, introducers: usize) -> impl Iterator<Item = usize> {
        let (tape, opener, mut next) = (self.tape, self.opener(container), container - 1);
        std::iter::from_fn(move || {
            let place = Some(next).filter(|place| place + 1 >= opener + introducers)?;
            next = place - if place == opener { 0 } else { tape[place].number() } - introducers;
            Some(place)
        })
    }

    #[inline(always)]
    fn opener(&self, container: usize) -> usize {
        container + 1 - self.tape[container].number()
    }

    /// What stands between an entry and the next, without white space.
    #[inline(always)]
    fn after(&self, place: usize) -> &'a [u8] {
        let [entry, next, ..] = self.tape[place..] else { return &[] };
        match &self.text.as_bytes()[entry.after as usize..next.after as usize - 1] {
            spaced @ ([..=b' ', ..] | [.., ..=b' ']) => trimmed(spaced),
            bare => bare,
        }
    }
}

#[inline(never)]
fn trimmed(spaced: &[u8]) -> &[u8] {
    let bare = spaced.trim_ascii();
    budget::owe(spaced.len() - bare.len());
    bare
}

/// A long or negative number, or the root of a document that has only been checked.
#[inline(never)]
fn content_of_other(text: &[u8]) -> Content {
    match text {
        [b'[', ..] => return Content::Kept(Tag::Array),
        [b'{', ..] => return Content::Kept(Tag::Object),
        _ => {}
    }
    budget::owe(text.len());
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
    // An integer could not keep the sign of `-0`.
    if text == b"-0" || !digits.iter().all(u8::is_ascii_digit) {
        return Content::Kept(Tag::Float);
    }
    let add = |sum: i64, digit: &u8| sum.checked_mul(10)?.checked_add(sign * i64::from(digit - b'0'));
    digits.iter().try_fold(0, add).map_or(Content::Kept(Tag::BigInt), Content::Int)
}

/// For short slices of one length, where a call of `memcmp` would cost more than the work.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    match (a.len(), b.len()) {
        (4..=8, 4..=8) => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
        (2..=3, 2..=3) => a.first_chunk::<2>() == b.first_chunk() && a.last() == b.last(),
        (9..=16, 9..=16) => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
        _ => a.iter().eq(b),
    }
}
