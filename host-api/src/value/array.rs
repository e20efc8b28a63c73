//! Arrays, built or in a document.

use std::{ops::Range, rc::Rc};

use imbl::{GenericVector, shared_ptr::RcK};

use super::{
    LocalJson, Value,
    depth::{depth_after_change, depth_around, depth_with},
};
use crate::{Result, budget};

/// Copying or moving up to this many elements costs no more than a step in a tree.
const SHORT: usize = 128;

type Tree = GenericVector<Value, RcK>;

#[derive(Clone)]
pub struct Array {
    items: Items,
    depth: u16,
    /// It was copied in order to be changed, so that may happen at every step of a loop.
    is_copy: bool,
}

#[derive(Clone)]
enum Items {
    Flat(Vec<Value>),
    /// For a long array that is changed at its front, or again and again while others hold it. Its
    /// versions share most of their elements, so that such a loop is not quadratic.
    Tree(Box<Tree>),
}

impl Array {
    #[inline]
    pub(super) fn new(items: Vec<Value>) -> Self {
        Self { depth: depth_around(&items), items: Items::Flat(items), is_copy: false }
    }

    /// Makes `value` an array that nothing else holds.
    #[cold]
    pub(super) fn unshare(value: &mut Value) -> Result<()> {
        let Some(old) = value.as_array() else { return Ok(()) };
        let items = match (&*value, old) {
            (_, ArrayRef::Tree(tree)) => Items::Tree(Box::new(tree.clone())),
            (Value::Array(array), ArrayRef::Flat(items)) if array.is_copy && items.len() > SHORT => {
                Items::Tree(tree_of(items.iter().cloned())?)
            }
            _ => Items::Flat(old.copy(0..old.len(), 4)?),
        };
        *value = Value::Array(Rc::new(Self { items, depth: value.depth().max(1), is_copy: true }));
        Ok(())
    }

    #[inline]
    pub fn view(&self) -> ArrayRef<'_> {
        match &self.items {
            Items::Flat(items) => ArrayRef::Flat(items),
            Items::Tree(tree) => ArrayRef::Tree(tree),
        }
    }

    pub(super) fn depth(&self) -> u16 {
        self.depth
    }

    #[inline]
    pub fn push(&mut self, item: Value) {
        self.depth = depth_with(self.depth, item.depth());
        match &mut self.items {
            Items::Flat(items) => items.push(item),
            Items::Tree(tree) => tree.push_back(item),
        }
    }

    pub fn extend(&mut self, more: ArrayRef<'_>) -> Result<()> {
        budget::reserve(more.len() * size_of::<Value>())?;
        if let Items::Flat(items) = &mut self.items {
            items.reserve(more.len());
        }
        more.iter().for_each(|item| self.push(item));
        Ok(())
    }

    pub fn insert(&mut self, index: usize, item: Value) -> Result<()> {
        let depth = item.depth();
        match self.tree_for(index)? {
            Some(tree) if index == 0 => tree.push_front(item),
            Some(tree) if index == tree.len() => tree.push_back(item),
            _ => self.flat(index)?.insert(index, item),
        }
        self.depth = depth_with(self.depth, depth);
        Ok(())
    }

    pub fn remove(&mut self, index: usize) -> Result<Value> {
        let removed = match self.tree_for(index)? {
            Some(tree) if index == 0 => tree.pop_front(),
            Some(tree) if index + 1 == tree.len() => tree.pop_back(),
            _ => Some(self.flat(index)?.remove(index)),
        };
        self.update_depth(0);
        Ok(removed.unwrap_or_default())
    }

    /// Lets `change` work on an element in place.
    #[inline]
    pub fn update<T>(&mut self, index: usize, change: impl FnOnce(&mut Value) -> T) -> T {
        let item = match &mut self.items {
            Items::Flat(items) => &mut items[index],
            Items::Tree(tree) => &mut tree[index],
        };
        let (output, depth) = (change(item), item.depth());
        self.update_depth(depth);
        output
    }

    /// Lets `change` reorder or remove the elements from `start` on, and add some that are at most `depth` deep.
    pub fn edit<T>(&mut self, start: usize, depth: u16, change: impl FnOnce(&mut Vec<Value>) -> T) -> Result<T> {
        let output = change(self.flat(start)?);
        self.update_depth(depth);
        Ok(output)
    }

    /// The tree, if it is one, or if a change at this index is better made in one.
    fn tree_for(&mut self, index: usize) -> Result<Option<&mut Tree>> {
        if let Items::Flat(items) = &mut self.items
            && index == 0
            && items.len() > 8 * SHORT
        {
            self.items = Items::Tree(tree_of(items.drain(..))?);
        }
        Ok(if let Items::Tree(tree) = &mut self.items { Some(tree) } else { None })
    }

    fn flat(&mut self, changed_from: usize) -> Result<&mut Vec<Value>> {
        let view = self.view();
        budget::spend(view.len().saturating_sub(changed_from) / 32)?;
        if let ArrayRef::Tree(_) = view {
            self.items = Items::Flat(view.copy(0..view.len(), 1)?);
        }
        let Items::Flat(items) = &mut self.items else { unreachable!("it was just made flat") };
        Ok(items)
    }

    #[inline]
    fn update_depth(&mut self, added: u16) {
        self.depth = depth_after_change(self.depth, added, || self.view().iter());
    }
}

fn tree_of(items: impl ExactSizeIterator<Item = Value>) -> Result<Box<Tree>> {
    budget::reserve(items.len() * size_of::<Value>())?;
    Ok(Box::new(items.collect()))
}

#[derive(Clone, Copy)]
pub enum ArrayRef<'a> {
    Flat(&'a [Value]),
    Tree(&'a Tree),
    Json(&'a LocalJson),
}

impl<'a> ArrayRef<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Flat(items) => items.len(),
            Self::Tree(tree) => tree.len(),
            Self::Json(json) => json.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Takes constant time, or nearly.
    #[inline]
    pub fn get(self, index: usize) -> Option<Value> {
        match self {
            Self::Flat(items) => items.get(index).cloned(),
            Self::Tree(tree) => element_of(tree, index),
            Self::Json(json) => json.element(index),
        }
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Value> + DoubleEndedIterator + 'a {
        (0..self.len()).map(move |index| self.get(index).unwrap_or_default())
    }

    /// Some of the elements, with room for `more`.
    pub fn copy(self, indexes: Range<usize>, more: usize) -> Result<Vec<Value>> {
        budget::reserve(indexes.len() * size_of::<Value>())?;
        let mut items = Vec::with_capacity(indexes.len() + more);
        match self {
            Self::Flat(all) => items.extend_from_slice(&all[indexes]),
            _ => items.extend(indexes.map(|index| self.get(index).unwrap_or_default())),
        }
        Ok(items)
    }
}

#[inline(never)]
fn element_of(tree: &Tree, index: usize) -> Option<Value> {
    tree.get(index).cloned()
}
