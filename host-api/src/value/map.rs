//! Maps, built or in a document.

use std::{borrow::Cow, rc::Rc};

use either::Either;
use foldhash::fast::RandomState;
use imbl::{GenericHashMap, shared_ptr::RcK};
use smallvec::SmallVec;

use super::{
    KeyHint, LocalJson, Shape, Snippet, Str, Value,
    depth::{depth_after_change, depth_around, depth_with},
    shape::FEW_KEYS,
};
use crate::{Result, budget};

pub type Values = SmallVec<[Value; 5]>;
/// Its copies share most of their entries, so that changing a large map that others hold is cheap.
type Table = GenericHashMap<Str, Value, RandomState, RcK>;

#[derive(Clone)]
pub struct Map {
    entries: Entries,
    depth: u16,
    /// It holds headers, whose names are in lower case and are found in any.
    is_caseless: bool,
}

#[derive(Clone)]
enum Entries {
    Shaped(Rc<Shape>, Values),
    Hashed(Table),
}

impl Map {
    /// `values` are in the order of the shape's keys.
    #[inline]
    pub fn new(shape: Rc<Shape>, values: Values) -> Self {
        debug_assert_eq!(shape.keys.len(), values.len());
        Self { depth: depth_around(&values), is_caseless: false, entries: Entries::Shaped(shape, values) }
    }

    /// Asks for the value of each key in turn, and puts it straight in its place.
    #[inline(always)]
    pub fn fill(shape: &Rc<Shape>, value_of: impl FnMut(usize) -> Value) -> Rc<Self> {
        // Unlike `new`, this allocates first, so the map is not built on the stack and then copied.
        let mut shared = Rc::new_cyclic(|_| Self {
            entries: Entries::Shaped(shape.clone(), SmallVec::new()),
            depth: 0,
            is_caseless: false,
        });
        if let Some(Self { entries: Entries::Shaped(_, values), depth, .. }) = Rc::get_mut(&mut shared) {
            values.reserve_exact(shape.keys.len());
            (0..shape.keys.len()).map(value_of).for_each(|value| values.push(value));
            *depth = depth_around(&*values);
        }
        shared
    }

    /// Makes `value` a map that nothing else holds.
    #[cold]
    pub(super) fn unshare(value: &mut Value) -> Result<()> {
        let Some(old) = value.as_map() else { return Ok(()) };
        let copy = match old {
            MapRef::Built(map) if matches!(map.entries, Entries::Hashed(_)) || old.len() <= FEW_KEYS => map.clone(),
            _ => {
                let (keys, values): (Vec<_>, Values) = old.entries().unzip();
                budget::spend(4 * keys.len())?;
                match keys.len() {
                    ..=FEW_KEYS => Self::new(Shape::recent(keys.iter().map(|key| &**key)), values),
                    _ => keys.into_iter().map(Str::from).zip(values).collect(),
                }
            }
        };
        let is_caseless = matches!(old, MapRef::Built(map) if map.is_caseless);
        *value = Value::Map(Rc::new(Self { is_caseless, ..copy }));
        Ok(())
    }

    pub fn ignore_case(&mut self) {
        self.is_caseless = true;
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.get_exactly(key).or_else(|| self.get_exactly(&self.lower_case(key)?))
    }

    /// As [`get`](Self::get), looking first where the key was last found.
    #[inline(always)]
    pub fn get_near(&self, key: &Str, hint: &KeyHint) -> Option<&Value> {
        match &self.entries {
            Entries::Shaped(shape, values) if !self.is_caseless => values.get(shape.find_near(key, hint)?),
            _ => self.get_otherwise(key),
        }
    }

    #[inline(never)]
    fn get_otherwise(&self, key: &str) -> Option<&Value> {
        self.get(key)
    }

    #[inline]
    fn get_exactly(&self, key: &str) -> Option<&Value> {
        match &self.entries {
            Entries::Shaped(shape, values) => values.get(shape.find(key)?),
            Entries::Hashed(table) => look_up(table, key),
        }
    }

    /// Another spelling under which it may have the key.
    #[inline]
    fn lower_case(&self, key: &str) -> Option<String> {
        (self.is_caseless && key.bytes().any(|byte| byte.is_ascii_uppercase())).then(|| key.to_ascii_lowercase())
    }

    /// Lets `change` work on a value in place. If there is no such key, it is handed back.
    #[inline]
    pub fn update<T, F: FnOnce(&mut Value) -> T>(&mut self, key: &str, change: F) -> Result<T, F> {
        let found = match &mut self.entries {
            Entries::Shaped(shape, values) => shape.find(key).map(|index| &mut values[index]),
            Entries::Hashed(table) => {
                budget::owe(key.len());
                table.get_mut(key)
            }
        };
        let Some(value) = found else { return Err(change) };
        let (output, depth) = (change(value), value.depth());
        self.update_depth(depth);
        Ok(output)
    }

    /// `key` is asked for only if `name` is new.
    pub fn insert(&mut self, name: &str, key: impl FnOnce() -> Str, value: Value) {
        let depth = value.depth();
        budget::owe(name.len());
        let replaced = match &mut self.entries {
            Entries::Shaped(shape, values) if let Some(index) = shape.find(name) => {
                Some(std::mem::replace(&mut values[index], value))
            }
            Entries::Shaped(shape, values) if values.len() < FEW_KEYS => {
                let index = shape.keys.partition_point(|known| **known < *name);
                Shape::keys_mut(shape).insert(index, key());
                values.insert(index, value);
                None
            }
            _ => self.table().insert(key(), value),
        };
        if replaced.is_some_and(|replaced| replaced.depth() > depth) {
            self.update_depth(depth);
        } else {
            self.depth = depth_with(self.depth, depth);
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        budget::owe(key.len());
        let lower_case = self.lower_case(key).filter(|_| self.get_exactly(key).is_none());
        let key = lower_case.as_deref().unwrap_or(key);
        let removed = match &mut self.entries {
            Entries::Shaped(shape, values) if values.len() <= FEW_KEYS => {
                let index = shape.find(key)?;
                Shape::keys_mut(shape).remove(index);
                values.remove(index)
            }
            _ => self.table().remove(key)?,
        };
        self.update_depth(0);
        Some(removed)
    }

    /// Its keys as JSON with their values, if its shape has them ready.
    #[inline]
    pub(super) fn written(&self) -> Option<(&[Snippet], &[Value])> {
        let Entries::Shaped(shape, values) = &self.entries else { return None };
        Some((shape.written.as_deref()?, values))
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Str, &Value)> {
        let mut sorted = Vec::new();
        if let Entries::Hashed(table) = &self.entries {
            sorted.extend(table);
            budget::owe(sorted.iter().map(|(key, _)| 512 + 8 * key.len()).sum());
            sorted.sort_unstable_by_key(|(key, _)| *key);
        }
        (0..self.len()).map(move |index| match &self.entries {
            Entries::Shaped(shape, values) => (&shape.keys[index], &values[index]),
            Entries::Hashed(_) => sorted[index],
        })
    }

    fn len(&self) -> usize {
        match &self.entries {
            Entries::Shaped(_, values) => values.len(),
            Entries::Hashed(table) => table.len(),
        }
    }

    pub(super) fn depth(&self) -> u16 {
        self.depth
    }

    fn table(&mut self) -> &mut Table {
        if let Entries::Shaped(shape, values) = &mut self.entries {
            self.entries = Entries::Hashed(shape.keys.iter().cloned().zip(values.drain(..)).collect());
        }
        let Entries::Hashed(table) = &mut self.entries else { unreachable!("it was just made a table") };
        table
    }

    #[inline]
    fn update_depth(&mut self, added: u16) {
        self.depth = depth_after_change(self.depth(), added, || self.iter().map(|(_, value)| value));
    }
}

#[inline(never)]
fn look_up<'a>(table: &'a Table, key: &str) -> Option<&'a Value> {
    budget::owe(key.len());
    table.get(key)
}

/// Of entries with one key, the last is kept.
impl FromIterator<(Str, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (Str, Value)>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        if entries.len() > FEW_KEYS {
            let depth = depth_around(entries.iter().map(|(_, value)| value));
            // A failure sticks, and the next tick reports it.
            let entries = entries.into_iter().take_while(|(key, _)| budget::scan(256 + key.len()).is_ok());
            return Self { entries: Entries::Hashed(entries.collect()), depth, is_caseless: false };
        }
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            // Reversed first, so that the last duplicate is the one that `dedup` keeps.
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        let (keys, values): (Vec<Str>, _) = entries.into_iter().unzip();
        Self::new(Shape::new(keys, None), values)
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

    /// All the values that a query or a form had for a name, unless the script has put another in their place.
    pub fn repeats_of(self, key: &str) -> Option<Value> {
        let Self::Built(Map { entries: Entries::Shaped(shape, _), .. }) = self else { return None };
        let all = shape.repeats.as_ref()?.property(key)?;
        (all.as_array()?.get(0)?.as_str() == self.get(key)?.as_str()).then_some(all)
    }

    pub fn len(self) -> usize {
        match self {
            Self::Built(map) => map.len(),
            Self::Json(json) => json.sorted_members().len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// In the order of their keys, as a Rhai map gives them.
    pub fn entries(self) -> impl ExactSizeIterator<Item = (Cow<'a, str>, Value)> {
        self.entries_as(|key| Cow::Borrowed(&**key), |key| key)
    }

    /// As [`entries`](Self::entries), with keys that can go into another value.
    pub fn owned_entries(self) -> impl ExactSizeIterator<Item = (Str, Value)> {
        self.entries_as(Str::clone, Str::from)
    }

    fn entries_as<K>(
        self,
        built: fn(&'a Str) -> K,
        read: fn(Cow<'a, str>) -> K,
    ) -> impl ExactSizeIterator<Item = (K, Value)> {
        match self {
            Self::Built(map) => Either::Left(map.iter().map(move |(key, value)| (built(key), value.clone()))),
            Self::Json(json) => {
                let members = json.sorted_members();
                Either::Right((0..members.len()).map(move |index| {
                    let (key, value) = json.entry(members[index]);
                    (read(key), value)
                }))
            }
        }
    }
}
