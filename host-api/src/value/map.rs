//! Maps, built or in a document.

use std::{borrow::Cow, cell::RefCell, hash::BuildHasher, rc::Rc};

use foldhash::fast::FixedState;
use smallvec::SmallVec;

use super::{LocalJson, Str, Value, depth_around, write_json_string};

/// The keys of a map, sorted and distinct. All maps made by one literal share theirs.
pub struct Shape {
    keys: Box<[Str]>,
    /// Each key as JSON, with its comma and its colon, for shapes that are written many times.
    written: Option<Box<[Box<[u8]>]>>,
}

impl Shape {
    /// `keys` must be sorted and distinct.
    pub fn reusable(keys: impl IntoIterator<Item = Str>) -> Rc<Self> {
        let keys: Box<[Str]> = keys.into_iter().collect();
        debug_assert!(keys.is_sorted_by(|a, b| a < b));
        let written = |(index, key): (usize, &Str)| {
            let mut out = Vec::from_iter((index > 0).then_some(b','));
            write_key(&mut out, key);
            out.into_boxed_slice()
        };
        Rc::new(Self { written: Some(keys.iter().enumerate().map(written).collect()), keys })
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
            return Rc::new(Self { keys: keys.map(Str::from).collect(), written: None });
        }
        RECENT.with_borrow_mut(|recent| match &mut recent[hash as usize % SLOTS] {
            Some(shape) if shape.keys().eq(keys.clone()) => shape.clone(),
            slot => slot.insert(Self::reusable(keys.map(Str::from))).clone(),
        })
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|key| &**key)
    }

    #[inline]
    pub(super) fn written(&self) -> Option<&[Box<[u8]>]> {
        self.written.as_deref()
    }
}

pub(super) fn write_key(out: &mut Vec<u8>, key: &str) {
    write_json_string(out, key);
    out.push(b':');
}

pub struct Map {
    pub(super) shape: Rc<Shape>,
    pub(super) values: SmallVec<[Value; 5]>,
    /// A whole word, since the processor stalls on copying one that was written in part.
    depth: usize,
}

impl Map {
    /// `values` are in the order of the shape's keys.
    #[inline]
    pub fn new(shape: Rc<Shape>, values: SmallVec<[Value; 5]>) -> Self {
        debug_assert_eq!(shape.keys.len(), values.len());
        Self { depth: depth_around(&values).into(), shape, values }
    }

    /// Asks for the value of each key in turn, and puts it straight in its place.
    #[inline]
    pub fn fill(shape: &Rc<Shape>, mut value_of: impl FnMut(usize) -> Option<Value>) -> Option<Rc<Self>> {
        let mut shared = Rc::new(Self { shape: shape.clone(), values: SmallVec::new(), depth: 0 });
        let map = Rc::get_mut(&mut shared)?;
        map.values.reserve_exact(shape.keys.len());
        for index in 0..shape.keys.len() {
            map.values.push(value_of(index)?);
        }
        map.depth = depth_around(&map.values).into();
        Some(shared)
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Value> {
        let keys = &self.shape.keys;
        let index = match keys.len() {
            ..=12 => keys.iter().position(|known| **known == *key),
            _ => keys.binary_search_by(|known| (**known).cmp(key)).ok(),
        };
        self.values.get(index?)
    }

    pub(super) fn depth(&self) -> u16 {
        self.depth as u16
    }
}

impl FromIterator<(Str, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (Str, Value)>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            // Reversed first, so that the last duplicate is the one that `dedup` keeps.
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        let (keys, values): (Vec<Str>, _) = entries.into_iter().unzip();
        Self::new(Rc::new(Shape { keys: keys.into(), written: None }), values)
    }
}

#[derive(Clone, Copy)]
pub enum MapRef<'a> {
    Built(&'a Map),
    Json(&'a LocalJson),
}

impl<'a> MapRef<'a> {
    #[inline]
    pub fn get(self, key: &str) -> Option<Value> {
        match self {
            Self::Built(map) => map.get(key).cloned(),
            Self::Json(json) => json.member(key),
        }
    }

    pub fn len(self) -> usize {
        match self {
            Self::Built(map) => map.values.len(),
            Self::Json(json) => json.sorted_members().len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// In the order of their keys, as a Rhai map gives them.
    pub fn entries(self) -> impl ExactSizeIterator<Item = (Cow<'a, str>, Value)> {
        let (count, members) = match self {
            Self::Built(map) => (map.values.len(), Cow::default()),
            Self::Json(json) => {
                let members = json.sorted_members();
                (members.len(), members)
            }
        };
        (0..count).map(move |index| match self {
            Self::Built(map) => (Cow::Borrowed(&*map.shape.keys[index]), map.values[index].clone()),
            Self::Json(json) => json.entry(members[index]),
        })
    }
}
