//! Masks, and the arithmetic that follows a pattern through them from block to block.

/// One block's bytes by class. Those from `spaces` to `closers` leave out what is within strings.
#[derive(Clone, Copy, Default)]
pub struct Masks {
    /// Its offset.
    pub at: usize,
    /// With both quotes.
    pub strings: u64,
    pub string_starts: u64,
    pub backslashes: u64,
    pub spaces: u64,
    pub colons: u64,
    pub commas: u64,
    pub openers: u64,
    pub closers: u64,
    pub digits: u64,
    pub zeros: u64,
    /// The bytes whose innermost container is an object. An opening bracket is in its own, and a closing one is not.
    pub in_object: u64,
}

impl Masks {
    #[inline(always)]
    pub fn entries(&self) -> u64 {
        self.colons | self.commas | self.openers | self.closers
    }
}

#[inline(always)]
pub fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = std::num::NonZero::new(mask)?.trailing_zeros();
        mask &= mask - 1;
        Some(bit as usize)
    })
}

#[inline(always)]
pub fn count_below(mask: u64, bit: usize) -> u32 {
    (mask & !(u64::MAX << bit)).count_ones()
}

/// What has gone off the end of one block, and comes in at the start of the next.
#[derive(Clone, Copy, Default)]
pub struct Carry(pub u64);

impl Carry {
    /// The bytes after these.
    #[inline(always)]
    pub fn shift(&mut self, mask: u64) -> u64 {
        mask << 1 | std::mem::replace(&mut self.0, mask >> 63)
    }

    /// Goes on from each byte of `from` over those of `skipped`, as a carry goes through a sum. The result is
    /// `skipped` without the bytes that were passed, and with those that were reached.
    #[inline(always)]
    pub fn pass(&mut self, from: u64, skipped: u64) -> u64 {
        let (sum, overflows) = self.shift(from).overflowing_add(skipped);
        self.0 += u64::from(overflows);
        sum
    }
}
