//! AVX2 and AVX-512. A value of either type is the proof that the processor has its instructions.

use std::arch::x86_64::*;

use super::{BLOCK, Lanes, Room, Work};

macro_rules! processor {
    ($name:ident: $($feature:tt),*) => {
        #[derive(Clone, Copy, Debug)]
        pub struct $name(());

        impl $name {
            pub fn detect() -> Option<Self> {
                ($(is_x86_feature_detected!($feature))&&*).then_some(Self(()))
            }

            #[inline]
            pub fn run<W: Work>(self, work: W) -> W::Output {
                $(#[target_feature(enable = $feature)])*
                fn run<W: Work>(lanes: $name, work: W) -> W::Output {
                    work.run(lanes)
                }

                // SAFETY: `detect` found these very features.
                unsafe { run(self, work) }
            }
        }
    };
}

processor!(Avx2: "avx2", "pclmulqdq", "bmi1", "bmi2", "popcnt");
processor!(Avx512: "avx512f", "avx512bw", "avx512vbmi2", "pclmulqdq", "bmi1", "bmi2", "popcnt");

// SAFETY: it keeps the given `write_entries`.
unsafe impl Lanes for Avx2 {
    type Block = [__m256i; 2];

    #[inline(always)]
    fn load(self, bytes: &[u8; BLOCK]) -> Self::Block {
        wide::bytemuck::cast(*bytes)
    }

    #[inline(always)]
    fn equal(self, [first, second]: Self::Block, byte: u8, ignored: u8) -> u64 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let (byte, ignored) = (_mm256_set1_epi8(byte as i8), _mm256_set1_epi8(ignored as i8));
            let (first, second) = (_mm256_or_si256(first, ignored), _mm256_or_si256(second, ignored));
            self.mask(_mm256_cmpeq_epi8(first, byte), _mm256_cmpeq_epi8(second, byte))
        }
    }

    #[inline(always)]
    fn within(self, [first, second]: Self::Block, low: u8, high: u8) -> u64 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            // Bytes are compared with their sign, so the range is moved to the very bottom.
            let shift = _mm256_set1_epi8(0x80_u8.wrapping_sub(low) as i8);
            let end = _mm256_set1_epi8((high - low).wrapping_add(0x81) as i8);
            let (first, second) = (_mm256_add_epi8(first, shift), _mm256_add_epi8(second, shift));
            self.mask(_mm256_cmpgt_epi8(end, first), _mm256_cmpgt_epi8(end, second))
        }
    }

    #[inline(always)]
    fn parity(self, mask: u64) -> u64 {
        // SAFETY: `self` proves it.
        unsafe { parity(mask) }
    }
}

impl Avx2 {
    #[inline(always)]
    fn mask(self, first: __m256i, second: __m256i) -> u64 {
        // SAFETY: `self` proves AVX2.
        let (first, second) = unsafe { (_mm256_movemask_epi8(first) as u32, _mm256_movemask_epi8(second) as u32) };
        u64::from(second) << 32 | u64::from(first)
    }
}

// SAFETY: `write_entries` goes on until it has passed the number of bits.
unsafe impl Lanes for Avx512 {
    type Block = __m512i;

    #[inline(always)]
    fn load(self, bytes: &[u8; BLOCK]) -> Self::Block {
        wide::bytemuck::cast(*bytes)
    }

    #[inline(always)]
    fn load_rest(self, bytes: &[u8]) -> Self::Block {
        let present = (1 << (bytes.len() % BLOCK)) - 1;
        // SAFETY: `self` proves AVX-512, and only bytes of the slice are read.
        unsafe { _mm512_mask_loadu_epi8(_mm512_set1_epi8(b' ' as i8), present, bytes.as_ptr().cast()) }
    }

    #[inline(always)]
    fn equal(self, block: Self::Block, byte: u8, ignored: u8) -> u64 {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let block = _mm512_or_si512(block, _mm512_set1_epi8(ignored as i8));
            _mm512_cmpeq_epi8_mask(block, _mm512_set1_epi8(byte as i8))
        }
    }

    #[inline(always)]
    fn within(self, block: Self::Block, low: u8, high: u8) -> u64 {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let moved = _mm512_sub_epi8(block, _mm512_set1_epi8(low as i8));
            _mm512_cmple_epu8_mask(moved, _mm512_set1_epi8((high - low) as i8))
        }
    }

    #[inline(always)]
    fn parity(self, mask: u64) -> u64 {
        // SAFETY: `self` proves it.
        unsafe { parity(mask) }
    }

    #[inline(always)]
    fn write_entries(self, mask: u64, after: u32, room: &mut Room) {
        // SAFETY: `self` proves AVX-512, and each store fills just one half of a group, with any bits being entries.
        unsafe {
            let offsets = self.load(&std::array::from_fn(|index| index as u8));
            let (mut offsets, after) = (_mm512_maskz_compress_epi8(mask, offsets), _mm512_set1_epi64(after.into()));
            for (index, group) in room.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                for half in group.as_chunks_mut::<8>().0 {
                    let entries = _mm512_add_epi64(_mm512_cvtepu8_epi64(_mm512_castsi512_si128(offsets)), after);
                    _mm512_storeu_si512(half.as_mut_ptr().cast(), entries);
                    offsets = _mm512_alignr_epi64::<1>(offsets, offsets);
                }
                if mask.count_ones() as usize <= 16 * (index + 1) {
                    break;
                }
            }
        }
    }
}

/// Multiplying by all ones, without carries, adds up each bit's predecessors.
#[inline]
#[target_feature(enable = "pclmulqdq")]
fn parity(mask: u64) -> u64 {
    _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(mask as i64), _mm_set1_epi8(-1))) as u64
}
