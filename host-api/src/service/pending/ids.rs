//! A batch's ids: each is sent once, and matched with the reply as text.

use std::{
    borrow::Cow,
    hash::{Hash, Hasher},
};

use bytes::BytesMut;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::{
    Result, Value,
    service::{
        key::canonical_int,
        template::{Arguments, Placeholder, is_quoted, write_encoded},
    },
    value::{Str, write_json_string},
};

/// One id that is too long must not spoil the call for the others.
const LONGEST_ID: usize = 4096;

/// Equal when their texts are. Integers are never turned into text to be compared.
#[derive(Clone, PartialEq, Eq)]
pub enum Id {
    Int(i64),
    Text(Str),
}

/// An id's slot is its index.
pub struct Ids(IndexMap<Id, IdSlot, RandomState>);

struct IdSlot {
    /// It is a string in a JSON body.
    is_quoted: bool,
    /// The calls that want it. An id that none wants is not sent, so once this is 0 no call may join it.
    members: u32,
}

impl Id {
    /// Also says whether JSON writes it as a string.
    #[inline(always)]
    pub fn of_argument(args: Arguments<'_>, index: usize) -> Result<(Self, bool)> {
        args.values[index].as_int().map_or_else(|| Self::of_other(args, index), |int| Ok((Self::Int(int), false)))
    }

    fn of_other(args: Arguments<'_>, index: usize) -> Result<(Self, bool)> {
        let value = &args.values[index];
        let text = if value.is_unit() { Cow::default() } else { args.text(index, value)? };
        if !Self::is_usable(&text) {
            return Err(args.refuse(index, "is an id, so it cannot be (), empty, `.`, `..` or over 4 KiB"));
        }
        Ok((Self::of_text(&text), is_quoted(value)))
    }

    pub fn is_usable(text: &str) -> bool {
        !matches!(text, "" | "." | "..") && text.len() <= LONGEST_ID
    }

    pub fn to_value(&self) -> Value {
        match self {
            Self::Int(int) => Value::Int(*int),
            Self::Text(text) => Value::Str(text.clone()),
        }
    }

    #[inline]
    pub fn weight(&self) -> u32 {
        if let Self::Text(text) = self { text.len() as u32 } else { 0 }
    }

    #[inline]
    pub fn of_field(value: &Value) -> Option<Self> {
        value.as_int().map(Self::Int).or_else(|| Some(Self::of_text(&value.scalar_text()?)))
    }

    fn of_text(text: &str) -> Self {
        canonical_int(text).map_or_else(|| Self::Text(text.into()), Self::Int)
    }

    #[inline]
    pub fn text<'a>(&'a self, digits: &'a mut itoa::Buffer) -> &'a str {
        match self {
            Self::Int(int) => digits.format(*int),
            Self::Text(text) => text,
        }
    }
}

impl Hash for Id {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self {
            Self::Int(int) => hasher.write_i64(*int),
            Self::Text(text) => text.hash(hasher),
        }
    }
}

impl Ids {
    pub fn new(max: usize) -> Self {
        Self(IndexMap::with_capacity_and_hasher(max.min(112), RandomState::default()))
    }

    /// Only for a batch that has not been sent. Returns the id's slot.
    #[inline]
    pub fn add(&mut self, id: &Id, is_quoted: bool) -> u32 {
        let entry = self.0.entry(id.clone());
        let slot = entry.index() as u32;
        entry.or_insert(IdSlot { is_quoted, members: 0 }).members += 1;
        slot
    }

    /// Adds a member to a slot that still has some.
    pub fn rejoin(&mut self, slot: u32) -> bool {
        let members = &mut self.0[slot as usize].members;
        *members += u32::from(*members > 0);
        *members > 0
    }

    pub fn rejoin_id(&mut self, id: &Id) -> Option<u32> {
        self.slot_of(id).map(|slot| slot as u32).filter(|slot| self.rejoin(*slot))
    }

    #[inline]
    pub fn leave(&mut self, slot: u32) {
        self.0[slot as usize].members -= 1;
    }

    #[inline]
    pub fn has_one_member(&self, slot: u32) -> bool {
        self.0[slot as usize].members == 1
    }

    /// The ids that some call still wants, each with its slot.
    pub fn wanted(&self) -> impl Iterator<Item = (u32, &Id)> {
        (0..).zip(&self.0).filter(|(_, (_, slot))| slot.members > 0).map(|(index, (id, _))| (index, id))
    }

    /// The text for the placeholder, and how many ids are in it.
    pub fn write(&self, placeholder: &Placeholder) -> (BytesMut, u32) {
        let (mut out, mut count, mut digits) = (BytesMut::with_capacity(self.0.len() * 8), 0, itoa::Buffer::new());
        for (id, slot) in self.0.iter().filter(|(_, slot)| slot.members > 0) {
            if count > 0 {
                out.extend_from_slice(placeholder.separator.as_bytes());
            }
            count += 1;
            let text = id.text(&mut digits);
            match id {
                _ if placeholder.is_json && slot.is_quoted => {
                    let mut quoted = Vec::new();
                    write_json_string(&mut quoted, text);
                    out.extend_from_slice(&quoted);
                }
                Id::Text(_) if !placeholder.is_json => write_encoded(text, &mut out),
                _ => out.extend_from_slice(text.as_bytes()),
            }
        }
        (out, count)
    }

    pub fn slot_count(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn slot_of(&self, id: &Id) -> Option<usize> {
        self.0.get_index_of(id)
    }

    /// In the order of their slots.
    pub fn all(&self) -> impl Iterator<Item = &Id> {
        self.0.keys()
    }
}
