//! The second step: checks what may follow what, whichever container it is in, and writes the entries.

use super::{
    Flaw,
    lanes::{BLOCK, Lanes},
    masks::{Carry, Masks, bits, count_below},
    require,
    scalars::Scalars,
};
use crate::value::json::tape::{Entry, Mark};

#[derive(Default)]
pub struct Tokens {
    in_scalar: Carry,
    to_value: Carry,
    to_colon: Carry,
    scalars: Scalars,
    loose_keys: u64,
}

impl Tokens {
    pub fn new() -> Self {
        Self { to_value: Carry(1), ..Self::default() }
    }

    #[inline(always)]
    pub fn check<const INDEXES: bool>(
        &mut self,
        lanes: impl Lanes,
        text: &[u8],
        run: &[Masks],
        tape: &mut Vec<Entry>,
    ) -> Result<(), Flaw> {
        for masks in run {
            let &Masks { at, strings, string_starts, backslashes, spaces, colons, commas, openers, closers, .. } =
                masks;
            let (entries, first) = (masks.entries(), tape.len());
            if INDEXES {
                tape.reserve(BLOCK);
                let room = tape.spare_capacity_mut().first_chunk_mut().expect("it has just been reserved");
                lanes.write_entries(entries, at as u32 + 1, room);
                // SAFETY: `Lanes` promises to have written this many.
                unsafe { tape.set_len(first + entries.count_ones() as usize) }
            }

            // A key or a value comes after each introducer, and nowhere else; or its container ends there, empty.
            let scalars = !(strings | spaces | entries);
            let scalar_starts = scalars & !self.in_scalar.shift(scalars);
            let wanted = self.to_value.pass(colons | commas | openers, spaces) & !spaces;
            for bit in bits(wanted ^ (scalar_starts | string_starts | openers)) {
                let before = text.get(..at + bit).and_then(|before| before.trim_ascii_end().last());
                require(closers >> bit & 1 == 1 && matches!(before, Some(b'[' | b'{')))?;
            }

            // A colon comes after a string that comes after a comma or an opening bracket.
            let passed = self.to_colon.pass(commas | openers, strings | spaces);
            self.loose_keys |= !passed & (spaces | backslashes);
            require(colons & !passed == 0)?;

            self.scalars.check(text, at, masks, scalars, scalar_starts)?;
            let mut unmarked = backslashes;
            while INDEXES && unmarked != 0 {
                let bit = unmarked.trailing_zeros() as usize;
                tape[first + count_below(entries, bit) as usize - 1].add(Mark::Escaped, 0);
                let later = entries & u64::MAX << bit;
                unmarked &= later | later.wrapping_neg();
            }
        }
        Ok(())
    }

    pub fn have_ended(&self) -> bool {
        self.to_value.0 == 0
    }

    pub fn has_loose_keys(&self) -> bool {
        self.loose_keys != 0
    }
}
