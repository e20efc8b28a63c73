//! Arrays, built or in a document.

use super::{LocalJson, Value, depth_around};

pub struct Array {
    items: Vec<Value>,
    depth: u16,
}

impl Array {
    pub(super) fn new(items: Vec<Value>) -> Self {
        Self { depth: depth_around(&items), items }
    }

    pub fn items(&self) -> &[Value] {
        &self.items
    }

    pub(super) fn depth(&self) -> u16 {
        self.depth
    }
}

#[derive(Clone, Copy)]
pub enum ArrayRef<'a> {
    Built(&'a [Value]),
    Json(&'a LocalJson),
}

impl<'a> ArrayRef<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Built(items) => items.len(),
            Self::Json(json) => json.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Takes constant time.
    #[inline]
    pub fn get(self, index: usize) -> Option<Value> {
        match self {
            Self::Built(items) => items.get(index).cloned(),
            Self::Json(json) => json.element(index),
        }
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Value> + DoubleEndedIterator + 'a {
        (0..self.len()).map(move |index| self.get(index).unwrap_or_default())
    }
}
