//! A document's index: an entry for each bracket, comma and colon, in the order of the text.
//!
//! The first entry stands before the text and the last after it, so every value lies between two. The one before
//! it is its *introducer*. A value is known by its *place*: that of its closing bracket, or else of its introducer.

/// A container with more children than this gets a table when one is first looked for.
pub const WIDE_OBJECT: usize = 32;
pub const WIDE_ARRAY: usize = 8;

const MARK_BITS: u32 = 3;
/// So that every number fits beside a mark.
pub const LARGEST_TEXT: usize = 500 << 20;

#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct Entry {
    /// The offset of the byte after it.
    pub after: u32,
    /// A [`Mark`], and above it a number. A closing bracket's says how far back its introducer is. An opening
    /// bracket's is the slot of a wide container's table, or the length of a nested array. Any other's is 0.
    pub link: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    /// It is no closing bracket.
    Plain,
    /// The same, and the string after it holds an escape.
    Escaped,
    EmptyArray,
    /// Its elements have one entry each.
    FlatArray,
    NestedArray,
    WideArray,
    Object,
    WideObject,
}

impl Entry {
    #[inline(always)]
    pub fn mark(self) -> Mark {
        match self.link & 7 {
            0 => Mark::Plain,
            1 => Mark::Escaped,
            2 => Mark::EmptyArray,
            3 => Mark::FlatArray,
            4 => Mark::NestedArray,
            5 => Mark::WideArray,
            6 => Mark::Object,
            _ => Mark::WideObject,
        }
    }

    #[inline(always)]
    pub fn is_closer(self) -> bool {
        !matches!(self.mark(), Mark::Plain | Mark::Escaped)
    }

    #[inline(always)]
    pub fn number(self) -> usize {
        (self.link >> MARK_BITS) as usize
    }

    /// Adds to what it has, which is at first a plain mark and 0.
    #[inline(always)]
    pub fn add(&mut self, mark: Mark, number: usize) {
        self.link |= mark as u32 | (number as u32) << MARK_BITS;
    }
}
