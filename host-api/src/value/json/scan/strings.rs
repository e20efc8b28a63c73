//! The first step: finds and checks the strings, and sorts the bytes between them into classes.

use super::{
    Flaw,
    lanes::{BLOCK, Blocks, Lanes},
    masks::{Masks, bits},
    require,
};
use crate::value::json::string::escape_len;

#[derive(Default)]
pub struct Strings {
    /// The next block's offset.
    pub at: usize,
    /// All bits, if the next block starts within a string.
    is_inside: u64,
    /// The lowest bit, if it starts with an escaped byte.
    escaped: u64,
    beyond_ascii: u64,
}

impl Strings {
    pub fn new(at: usize) -> Self {
        Self { at, ..Self::default() }
    }

    /// Fills the run with the next blocks, leaving out those that lie within a string and hold no escape.
    #[inline(always)]
    pub fn classify<'a>(
        &mut self,
        blocks: &Blocks<'_, impl Lanes>,
        run: &'a mut [Masks],
    ) -> Result<&'a mut [Masks], Flaw> {
        let (&Blocks { lanes, text, .. }, mut count) = (blocks, 0);
        while let (Some(rest), Some(masks)) = (text.get(self.at..), run.get_mut(count)) {
            let block = blocks.at(self.at);
            let at = self.at;
            self.at += BLOCK;
            self.beyond_ascii |= lanes.within(block, 0x80, 0xff);
            let (mut quotes, backslashes) = (lanes.equal(block, b'"', 0), lanes.equal(block, b'\\', 0));
            let controls = lanes.within(block, 0, 0x1f);
            if backslashes | self.escaped != 0 {
                quotes &= !self.check_escapes(rest, backslashes)?;
            } else if quotes | controls == 0 && self.is_inside != 0 {
                continue;
            }
            // With the opening quote, and without the closing one.
            let inside = lanes.parity(quotes) ^ self.is_inside;
            self.is_inside = (inside as i64 >> 63) as u64;
            let strings = inside | quotes;
            let outside = |mask: u64| mask & !strings;
            let mut spaces = outside(lanes.equal(block, b' ', 0));
            if controls != 0 {
                spaces |= outside(lanes.within(block, b'\t', b'\n') | lanes.equal(block, b'\r', 0));
                require(controls & !spaces == 0)?;
            }
            *masks = Masks {
                at,
                strings,
                string_starts: quotes & inside,
                backslashes,
                spaces,
                colons: outside(lanes.equal(block, b':', 0)),
                commas: outside(lanes.equal(block, b',', 0)),
                // Square brackets differ from curly ones in one bit.
                openers: outside(lanes.equal(block, b'{', 0x20)),
                closers: outside(lanes.equal(block, b'}', 0x20)),
                digits: lanes.within(block, b'0', b'9'),
                zeros: lanes.equal(block, b'0', 0),
                in_object: masks.in_object,
            };
            count += 1;
        }
        Ok(&mut run[..count])
    }

    /// Returns the mask of the bytes that are escaped.
    #[inline(always)]
    fn check_escapes(&mut self, text: &[u8], backslashes: u64) -> Result<u64, Flaw> {
        let mut escaped = std::mem::take(&mut self.escaped);
        for bit in bits(backslashes) {
            if escaped >> bit & 1 == 0 {
                require(escape_len(&text[bit..]).is_some())?;
                escaped |= 2 << bit;
                self.escaped = u64::from(bit == BLOCK - 1);
            }
        }
        Ok(escaped)
    }

    pub fn have_ended(&self) -> bool {
        self.is_inside == 0
    }

    pub fn are_ascii(&self) -> bool {
        self.beyond_ascii == 0
    }
}
