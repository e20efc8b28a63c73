//! The last step: checks what may follow what.

use super::{
    Flaw,
    lanes::{Blocks, Lanes},
    masks::{Carry, Masks, bits},
    require,
    scalars::Scalars,
};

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
    pub fn check<const INDEXES: bool>(&mut self, blocks: &Blocks<'_, impl Lanes>, run: &[Masks]) -> Result<(), Flaw> {
        for masks in run {
            let &Masks { at, strings, string_starts, spaces, colons, commas, openers, closers, .. } = masks;

            // A key or a value comes after each introducer, and nowhere else; or its container ends there, empty.
            let scalars = !(strings | spaces | masks.entries());
            let scalar_starts = scalars & !self.in_scalar.shift(scalars);
            let wanted = self.to_value.pass(colons | commas | openers, spaces) & !spaces;
            let mut after_keys = colons;
            for bit in bits(wanted ^ (scalar_starts | string_starts | openers)) {
                let before = blocks.text.get(..at + bit).and_then(|before| before.trim_ascii_end().last());
                require(closers >> bit & 1 == 1 && matches!(before, Some(b'[' | b'{')))?;
                after_keys |= u64::from(before == Some(&b'{')) << bit;
            }

            // In an object, and nowhere else, a comma or the opening bracket has a string and a colon after it.
            let passed = self.to_colon.pass((commas | openers) & masks.in_object, strings | spaces);
            require(passed & !(strings | spaces) == after_keys)?;
            if INDEXES {
                self.loose_keys |= !passed & (spaces | masks.backslashes);
            }

            self.scalars.check(blocks, masks, scalars, scalar_starts)?;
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
