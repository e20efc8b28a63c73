//! The few vector instructions that scanning needs, for each kind of processor. The best is chosen at run time.

use std::mem::MaybeUninit;

use wide::u8x16;

use crate::value::json::tape::Entry;

/// Text is scanned this many bytes at a time. A *mask* has a bit for each of them, the first byte's lowest.
pub const BLOCK: usize = 64;

pub type Room = [MaybeUninit<Entry>; BLOCK];

/// # Safety
/// `write_entries` must initialise an entry for each bit of its mask.
pub unsafe trait Lanes: Copy {
    type Block: Copy;

    fn load(self, bytes: &[u8; BLOCK]) -> Self::Block;

    /// For less than a block, which it fills up with spaces.
    #[inline(always)]
    fn load_rest(self, bytes: &[u8]) -> Self::Block {
        let mut padded = [b' '; BLOCK];
        padded[..bytes.len()].copy_from_slice(bytes);
        self.load(&padded)
    }

    /// The mask of the bytes that equal `byte` once the bits of `ignored` are set.
    fn equal(self, block: Self::Block, byte: u8, ignored: u8) -> u64;

    /// The mask of the bytes from `low` to `high`.
    fn within(self, block: Self::Block, low: u8, high: u8) -> u64;

    /// Each bit says whether the mask has an odd number of bits up to and with it.
    #[inline(always)]
    fn parity(self, mask: u64) -> u64 {
        [1, 2, 4, 8, 16, 32].iter().fold(mask, |parity, step| parity ^ parity << step)
    }

    /// An entry for each bit, where `after` is what the lowest bit would have.
    #[inline(always)]
    fn write_entries(self, mut mask: u64, after: u32, room: &mut Room) {
        // More than are needed, since a loop whose length the processor cannot foresee costs more.
        for group in room.as_chunks_mut::<8>().0 {
            for entry in group {
                entry.write(Entry { after: after + mask.trailing_zeros(), link: 0 });
                mask &= mask.wrapping_sub(1);
            }
            if mask == 0 {
                break;
            }
        }
    }
}

/// A text as blocks, counted from where its value starts. The last is never full, so that all that is carried from
/// block to block comes to an end in it.
pub struct Blocks<'a, L: Lanes> {
    pub lanes: L,
    pub text: &'a [u8],
    last: L::Block,
}

impl<'a, L: Lanes> Blocks<'a, L> {
    #[inline(always)]
    pub fn new(lanes: L, text: &'a [u8], start: usize) -> Self {
        Self { lanes, text, last: lanes.load_rest(text[start..].as_chunks::<BLOCK>().1) }
    }

    #[inline(always)]
    pub fn at(&self, offset: usize) -> L::Block {
        match self.text.get(offset..).and_then(<[u8]>::first_chunk) {
            Some(bytes) => self.lanes.load(bytes),
            None => self.last,
        }
    }
}

/// Work that is compiled once for each kind of processor. `run` must be `#[inline(always)]`.
pub trait Work {
    type Output;

    fn run(self, lanes: impl Lanes) -> Self::Output;
}

#[derive(Clone, Copy, Debug)]
pub enum Processor {
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    Any(Portable),
}

impl Processor {
    /// Those that this machine can stand for, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let special = [x86::Avx512::detect().map(Self::Avx512), x86::Avx2::detect().map(Self::Avx2)];
        #[cfg(not(target_arch = "x86_64"))]
        let special: [Option<Self>; 0] = [];
        special.into_iter().flatten().chain([Self::Any(Portable)])
    }

    #[inline]
    pub fn best() -> Self {
        static BEST: std::sync::OnceLock<Processor> = std::sync::OnceLock::new();
        *BEST.get_or_init(|| Self::available().next().unwrap_or(Self::Any(Portable)))
    }

    #[inline]
    pub fn run<W: Work>(self, work: W) -> W::Output {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(lanes) => lanes.run(work),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(lanes) => lanes.run(work),
            Self::Any(lanes) => lanes.run(work),
        }
    }
}

/// Sixteen bytes at a time, which every processor can do.
#[derive(Clone, Copy, Debug)]
pub struct Portable;

impl Portable {
    #[inline(never)]
    fn run<W: Work>(self, work: W) -> W::Output {
        work.run(self)
    }

    #[inline(always)]
    fn mask(parts: [u8x16; 4]) -> u64 {
        parts.iter().rfold(0, |mask, part| mask << 16 | u64::from(part.to_bitmask()))
    }
}

// SAFETY: it keeps the given `write_entries`.
unsafe impl Lanes for Portable {
    type Block = [u8x16; 4];

    #[inline(always)]
    fn load(self, bytes: &[u8; BLOCK]) -> Self::Block {
        std::array::from_fn(|index| u8x16::from_array(bytes.as_chunks().0[index]))
    }

    #[inline(always)]
    fn equal(self, block: Self::Block, byte: u8, ignored: u8) -> u64 {
        Self::mask(block.map(|part| (part | u8x16::splat(ignored)).simd_eq(u8x16::splat(byte))))
    }

    #[inline(always)]
    fn within(self, block: Self::Block, low: u8, high: u8) -> u64 {
        Self::mask(block.map(|part| part.max(u8x16::splat(low)).min(u8x16::splat(high)).simd_eq(part)))
    }
}

#[cfg(target_arch = "x86_64")]
mod x86;
