//! The sorted keys that maps share.

use std::{
    cell::{Cell, RefCell},
    hash::BuildHasher,
    rc::Rc,
};

use foldhash::fast::FixedState;

use super::{Snippet, Str, Value, write_json_string};

/// A map that grows past this many keys becomes a hash table.
pub(super) const FEW_KEYS: usize = 24;

/// The keys of a map, sorted and distinct. All maps made by one literal share theirs.
pub struct Shape {
    /// No other keys have had it on this thread.
    id: u64,
    pub(super) keys: Vec<Str>,
    /// Each key as JSON, with its comma and its colon, for shapes that are written many times.
    pub(super) written: Option<Box<[Snippet]>>,
    /// For a query or a form that repeats a name: a map from each name to all its values.
    pub(super) repeats: Option<Value>,
}

/// Where one key was last found: the id of a shape, and the index there.
#[derive(Default)]
pub struct KeyHint(Cell<(u64, usize)>);

fn new_id() -> u64 {
    thread_local! {
        static LAST: Cell<u64> = const { Cell::new(0) };
    }
    LAST.set(LAST.get() + 1);
    LAST.get()
}

impl Shape {
    pub(super) fn new(keys: Vec<Str>, repeats: Option<Value>) -> Rc<Self> {
        Rc::new(Self { id: new_id(), keys, written: None, repeats })
    }

    /// `keys` must be sorted and distinct.
    pub fn reusable(keys: impl IntoIterator<Item = Str>) -> Rc<Self> {
        let keys = Vec::from_iter(keys);
        debug_assert!(keys.is_sorted_by(|a, b| a < b));
        let written = |(index, key): (usize, &Str)| {
            let mut out = Vec::from_iter((index > 0).then_some(b','));
            write_key(&mut out, key);
            Snippet::new(&out)
        };
        let written = Some(keys.iter().enumerate().map(written).collect());
        Rc::new(Self { id: new_id(), written, keys, repeats: None })
    }

    /// As [`reusable`](Self::reusable). Most maps have the keys of one made just before, whose shape
    /// is then used again.
    pub fn recent<'a>(keys: impl Iterator<Item = &'a str> + Clone) -> Rc<Self> {
        const SLOTS: usize = 256;
        const MOST_BYTES: usize = 1024;
        thread_local! {
            static RECENT: RefCell<[Option<Rc<Shape>>; SLOTS]> = const { RefCell::new([const { None }; SLOTS]) };
        }
        let mix = |(hash, size), key: &str| (FixedState::with_seed(hash).hash_one(key), size + key.len() + 16);
        let (hash, size) = keys.clone().fold((0, 0), mix);
        if size > MOST_BYTES {
            return Self::new(keys.map(Str::from).collect(), None);
        }
        RECENT.with_borrow_mut(|recent| match &mut recent[hash as usize % SLOTS] {
            Some(shape) if shape.keys.iter().map(|key| &**key).eq(keys.clone()) => shape.clone(),
            slot => slot.insert(Self::reusable(keys.map(Str::from))).clone(),
        })
    }

    /// For a map that holds only the first of a name's values. See [`repeats_of`](super::MapRef::repeats_of).
    pub fn with_repeats(keys: impl IntoIterator<Item = Str>, repeats: Value) -> Rc<Self> {
        Self::new(keys.into_iter().collect(), Some(repeats))
    }

    #[inline]
    pub(super) fn find(&self, key: &str) -> Option<usize> {
        match self.keys.len() {
            ..=FEW_KEYS => self.keys.iter().position(|known| **known == *key),
            _ => self.keys.binary_search_by(|known| (**known).cmp(key)).ok(),
        }
    }

    /// As [`find`](Self::find). A hint belongs to one key.
    #[inline(always)]
    pub(super) fn find_near(&self, key: &Str, hint: &KeyHint) -> Option<usize> {
        let (id, index) = hint.0.get();
        if id == self.id { Some(index) } else { self.find_and_note(key, hint) }
    }

    #[inline(never)]
    fn find_and_note(&self, key: &Str, hint: &KeyHint) -> Option<usize> {
        let same_index = Some(hint.0.get().1).filter(|index| self.keys.get(*index) == Some(key));
        same_index.or_else(|| self.find(key)).inspect(|index| hint.0.set((self.id, *index)))
    }

    pub(super) fn keys_mut(shape: &mut Rc<Self>) -> &mut Vec<Str> {
        if Rc::get_mut(shape).is_none() {
            let mut keys = Vec::with_capacity(shape.keys.len() + 4);
            keys.extend_from_slice(&shape.keys);
            *shape = Self::new(keys, shape.repeats.clone());
        }
        let shape = Rc::get_mut(shape).expect("it was just copied");
        (shape.id, shape.written) = (new_id(), None);
        &mut shape.keys
    }
}

pub(super) fn write_key(out: &mut Vec<u8>, key: &str) {
    write_json_string(out, key);
    out.push(b':');
}
