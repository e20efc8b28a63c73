//! A range of integers, as in `0..10` and `1..=10`.

use super::{Opaque, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub start: i64,
    /// Exclusive, and wide enough for `..=i64::MAX`.
    pub end: i128,
    is_inclusive: bool,
}

impl Range {
    pub fn exclusive(start: i64, end: i64) -> Self {
        Self { start, end: end.into(), is_inclusive: false }
    }

    pub fn inclusive(start: i64, last: i64) -> Self {
        Self { start, end: i128::from(last) + 1, is_inclusive: true }
    }

    /// Whether it was written with `..=`.
    pub fn is_inclusive(self) -> bool {
        self.is_inclusive
    }

    /// The number that was written after the dots.
    pub fn written_end(self) -> i64 {
        (self.end - i128::from(self.is_inclusive)) as i64
    }

    pub fn iter(self) -> impl Iterator<Item = i64> {
        (i128::from(self.start)..self.end).map(|int| int as i64)
    }
}

impl Opaque for Range {
    fn type_name(&self) -> &'static str {
        "range"
    }

    fn property(&self, name: &str) -> Option<Value> {
        match name {
            "start" => Some(self.start.into()),
            "end" => Some(self.written_end().into()),
            _ => None,
        }
    }
}
