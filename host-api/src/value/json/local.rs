//! A worker's hold on a value in a document.
//!
//! Each document that a worker holds has a slot on that worker, which counts the handles. So a handle is one word,
//! and reading a field neither changes an atomic nor writes to memory that other workers read.

use std::{borrow::Cow, cell::RefCell, marker::PhantomData, mem::ManuallyDrop};

use bytes::Bytes;

use super::{
    Json,
    document::{Document, Opened},
    fields::{Field, Fields},
    view::{Content, Tag, View},
};
use crate::{
    budget,
    value::{KeyHint, Kind, Str, Value},
};

/// From the lowest bit: its tag, its place, and from bit 32 its slot.
pub struct LocalJson(u64, PhantomData<*const ()>);

const TAG_BITS: u32 = 3;
const TAG_MASK: u64 = (1 << TAG_BITS) - 1;
/// In the place of a tag: an object whose slot has its fields.
const REMEMBERED: u64 = TAG_MASK;

struct Slots {
    all: Vec<Slot>,
    /// Past the end if there is none.
    first_free: u32,
    taken: u32,
    /// The long strings that were last indexed by character, by their handles.
    decoded: Vec<(u64, Str)>,
    is_thread_ending: bool,
}

#[repr(align(64))]
struct Slot {
    opened: Option<Opened>,
    fields: Option<Fields>,
    /// How many handles there are or, in a free slot, which is the next free one.
    count: u32,
}

thread_local! {
    /// Never destroyed, because a handle can outlive any destructor: in another thread-local, or leaked.
    static SLOTS: ManuallyDrop<RefCell<Slots>> = const { ManuallyDrop::new(RefCell::new(Slots::empty(false))) };
    static THREAD_END: ThreadEnd = const { ThreadEnd };
}

/// Frees the slots when their thread ends, or leaves that to the last handle.
struct ThreadEnd;

impl Drop for ThreadEnd {
    fn drop(&mut self) {
        with_slots(|slots| {
            slots.is_thread_ending = true;
            slots.free_if_unused();
        });
    }
}

#[inline(always)]
fn with_slots<T>(work: impl FnOnce(&mut Slots) -> T) -> T {
    // `with` would not be inlined with so much in it, and what it returned would go through memory.
    let slots = SLOTS.with(std::ptr::from_ref);
    // SAFETY: it lasts as long as this thread.
    work(&mut unsafe { &*slots }.borrow_mut())
}

impl Slots {
    const fn empty(is_thread_ending: bool) -> Self {
        Self { all: Vec::new(), first_free: 0, taken: 0, decoded: Vec::new(), is_thread_ending }
    }

    #[cold]
    fn free_if_unused(&mut self) {
        if self.taken == 0 {
            *self = Self::empty(self.is_thread_ending);
        }
    }

    #[cold]
    fn grow(&mut self) {
        // The first use registers its destructor. It fails only once that has run.
        let _ = THREAD_END.try_with(|_| ());
        let count = u32::try_from(self.all.len() + 1).expect("memory runs out first");
        budget::uncharged(|| self.all.push(Slot::free(count)));
    }
}

/// Gives back the room that this thread once needed for many more documents than it holds now.
pub fn shrink() {
    with_slots(|Slots { all, first_free, taken, .. }| {
        if all.len() > 1024 && all.len() / 2 > *taken as usize {
            all.truncate(all.iter().rposition(|slot| slot.opened.is_some()).map_or(0, |last| last + 1));
            all.shrink_to_fit();
            *first_free = all.len() as u32;
            for (index, slot) in all.iter_mut().enumerate().rev().filter(|(_, slot)| slot.opened.is_none()) {
                slot.count = std::mem::replace(first_free, index as u32);
            }
        }
    });
}

impl LocalJson {
    #[inline(always)]
    pub(super) fn hold(document: Document, place: usize, tag: Tag) -> Self {
        with_slots(
            #[inline(always)]
            |slots| {
                let index = slots.first_free;
                if index as usize == slots.all.len() {
                    slots.grow();
                }
                let slot = &mut slots.all[index as usize];
                (slots.first_free, slots.taken) = (slot.count, slots.taken + 1);
                (slot.opened, slot.count) = (Some(document.open()), 1);
                Self::new(index, place, tag)
            },
        )
    }

    #[inline(always)]
    fn new(slot: u32, place: usize, tag: Tag) -> Self {
        Self(u64::from(slot) << 32 | (place as u64) << TAG_BITS | tag as u64, PhantomData)
    }

    #[inline(always)]
    fn tag(&self) -> Tag {
        match self.0 & TAG_MASK {
            0 => Tag::BigInt,
            1 => Tag::Float,
            2 => Tag::PlainStr,
            3 => Tag::EscapedStr,
            4 => Tag::Array,
            _ => Tag::Object,
        }
    }

    #[inline(always)]
    fn place(&self) -> usize {
        (self.0 as u32 >> TAG_BITS) as usize
    }

    #[inline(always)]
    fn slot_index(&self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    fn with_slot<T>(&self, work: impl FnOnce(&mut Slot) -> T) -> T {
        with_slots(|slots| work(&mut slots.all[self.slot_index() as usize]))
    }

    #[inline(always)]
    fn view(&self) -> View<'_> {
        // SAFETY: a view points into its document's block and not at the slot, which keeps that block for as long as
        // this handle lives, even past the thread's end.
        self.with_slot(|slot| unsafe { std::mem::transmute::<View<'_>, View<'_>>(slot.opened().view()) })
    }

    /// The value at a place in the same document.
    #[inline(always)]
    fn at(&self, view: &View<'_>, place: usize) -> Value {
        value_of(
            view.content(place),
            #[inline(always)]
            |tag| {
                self.with_slot(Slot::count_one_more);
                Self::new(self.slot_index(), place, tag)
            },
        )
    }

    /// The same value in the form that workers can share.
    pub fn share(&self) -> Json {
        Json { document: self.with_slot(|slot| slot.opened().document().clone()), place: self.place() as u32 }
    }

    #[inline(always)]
    pub fn kind(&self) -> Kind {
        self.tag().kind()
    }

    /// Its JSON text, as it came.
    #[inline]
    pub fn text(&self) -> &str {
        self.view().text_of(self.place())
    }

    pub fn bytes(&self) -> Bytes {
        self.share().bytes()
    }

    #[inline]
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        (self.kind() == Kind::Str).then(|| self.view().string(self.place()))
    }

    /// A string that needs no decoding.
    #[inline(always)]
    pub(in crate::value) fn as_plain_str(&self) -> Option<&str> {
        let quoted = (self.tag() == Tag::PlainStr).then(|| self.text())?;
        quoted.get(1..quoted.len() - 1)
    }

    /// A string as one that knows where its characters are, without making it anew at each step of a loop.
    pub(in crate::value) fn decoded(&self) -> Str {
        const KEPT: usize = 4;
        let known = with_slots(|slots| slots.decoded.iter().find(|(handle, _)| *handle == self.0).cloned());
        known.map(|(_, text)| text).unwrap_or_else(|| {
            let text = Str::from(self.as_str().unwrap_or_default());
            budget::owe(text.len());
            with_slots(|slots| {
                slots.decoded.truncate(KEPT - 1);
                slots.decoded.insert(0, (self.0, text.clone()));
            });
            text
        })
    }

    pub(in crate::value) fn is_same(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    /// Of an array or an object. Only in a document that has no tape yet can one be at place 0.
    #[inline(always)]
    fn is_unindexed(&self) -> bool {
        self.place() == 0
    }

    #[cold]
    #[inline(never)]
    fn with_index<T>(&self, read: impl FnOnce(&Self) -> T) -> T {
        let (document, root) = self.share().document.indexed();
        read(&Self::hold(document, root, self.tag()))
    }

    /// Of an array.
    #[inline]
    pub(in crate::value) fn len(&self) -> usize {
        if self.is_unindexed() {
            return self.with_index(Self::len);
        }
        self.view().len(self.place())
    }

    #[inline]
    pub(in crate::value) fn element(&self, index: usize) -> Option<Value> {
        if self.is_unindexed() {
            return self.with_index(|array| array.element(index));
        }
        let view = self.view();
        view.element(self.place(), index).map(|place| self.at(&view, place))
    }

    /// Of an object.
    #[inline(never)]
    pub(crate) fn member(&self, key: &str) -> Option<Value> {
        if self.is_unindexed() {
            return self.with_index(|object| object.member(key));
        }
        let view = self.view();
        view.member(self.place(), key).map(|place| self.at(&view, place))
    }

    /// As [`member`](Self::member), for a key that is looked up in many objects.
    #[inline(always)]
    pub(crate) fn member_near(&self, key: &Str, hint: &KeyHint) -> Option<Value> {
        if self.0 & TAG_MASK != REMEMBERED {
            return self.member(key);
        }
        match self.with_slot(|slot| slot.fields.as_ref()?.get(key, hint).cloned())? {
            Field::Copied(value) => Some(value),
            Field::At(place) => Some(self.value_at(place as usize)),
        }
    }

    #[inline(never)]
    fn value_at(&self, place: usize) -> Value {
        self.at(&self.view(), place)
    }

    /// Makes an object quicker to read many times, through this handle and its clones. Returns the bytes that this takes.
    pub(crate) fn remember_fields(&mut self) -> usize {
        let is_only_handle = self.with_slot(|slot| slot.count == 1 && slot.fields.is_none());
        let can_remember = is_only_handle && self.kind() == Kind::Map && !self.is_unindexed();
        let Some(fields) = can_remember.then(|| Fields::of(self.view(), self.place())).flatten() else { return 0 };
        self.0 |= REMEMBERED;
        self.with_slot(|slot| slot.fields.insert(fields).weight())
    }

    /// An object's members in key order, for [`entry`](Self::entry).
    pub(in crate::value) fn sorted_members(&self) -> Cow<'_, [u32]> {
        if self.is_unindexed() {
            return self.with_index(|object| object.sorted_members().into_owned()).into();
        }
        self.view().sorted_members(self.place())
    }

    pub(in crate::value) fn entry(&self, member: u32) -> (Cow<'_, str>, Value) {
        if self.is_unindexed() {
            return self.with_index(|object| {
                let (key, value) = object.entry(member);
                (key.into_owned().into(), value)
            });
        }
        let view = self.view();
        (view.key_of(member as usize), self.at(&view, member as usize))
    }
}

#[inline(always)]
pub(super) fn value_of(content: Content, keep: impl FnOnce(Tag) -> LocalJson) -> Value {
    match content {
        Content::Null => Value::Unit,
        Content::Bool(flag) => flag.into(),
        Content::Int(int) => Value::Int(int),
        Content::Kept(tag) => Value::Json(keep(tag)),
    }
}

impl Slot {
    #[inline(always)]
    fn free(next_free: u32) -> Self {
        Self { opened: None, fields: None, count: next_free }
    }

    #[inline(always)]
    fn opened(&self) -> &Opened {
        self.opened.as_ref().expect("a handle keeps its slot")
    }

    #[inline(always)]
    fn count_one_more(&mut self) {
        self.count = self.count.checked_add(1).expect("memory runs out first");
    }
}

impl Clone for LocalJson {
    #[inline]
    fn clone(&self) -> Self {
        self.with_slot(Slot::count_one_more);
        Self(self.0, PhantomData)
    }
}

impl Drop for LocalJson {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        fn free(slots: &mut Slots, index: u32) {
            let slot = &mut slots.all[index as usize];
            (slot.opened, slot.count) = (None, std::mem::replace(&mut slots.first_free, index));
            if slot.fields.is_some() {
                std::hint::cold_path();
                slot.fields = None;
            }
            slots.taken -= 1;
            if !slots.decoded.is_empty() {
                slots.decoded.retain(|(handle, _)| (handle >> 32) as u32 != index);
            }
            if slots.is_thread_ending {
                slots.free_if_unused();
            }
        }

        with_slots(|slots| {
            let count = &mut slots.all[self.slot_index() as usize].count;
            *count -= 1;
            if *count == 0 {
                free(slots, self.slot_index());
            }
        });
    }
}
