//! Checks numbers and words. Plain decimals are checked on masks, and the rest one by one.

use super::{
    Flaw,
    lanes::{Blocks, Lanes},
    masks::{Carry, Masks},
    require,
};

#[derive(Default)]
pub struct Scalars {
    after_leading_zero: Carry,
}

impl Scalars {
    /// `scalars` are the bytes of all that is neither a string, a space nor an entry.
    #[inline(always)]
    pub fn check(
        &mut self,
        blocks: &Blocks<'_, impl Lanes>,
        masks: &Masks,
        scalars: u64,
        starts: u64,
    ) -> Result<(), Flaw> {
        let (&Blocks { lanes, text, .. }, &Masks { at, digits, zeros, .. }) = (blocks, masks);
        let (mut firsts, mut others) = (starts, scalars & !digits);
        if others != 0 {
            // Only a sign or a point whose neighbours are in this block is settled here.
            let block = blocks.at(at);
            let signs = starts & lanes.equal(block, b'-', 0) & digits >> 1;
            firsts = starts & digits | signs << 1;
            let points = digits.wrapping_add(firsts) & lanes.equal(block, b'.', 0) & digits >> 1;
            others &= !(signs | points);
        }
        require(self.after_leading_zero.shift(firsts & zeros) & digits == 0)?;
        while others != 0 {
            let bit = others.trailing_zeros() as usize;
            let start = if starts >> bit & 1 == 1 { at + bit } else { start_of_scalar(text, at + bit) };
            let rest = after_word(&text[start..]).or_else(|| after_number(&text[start..])).ok_or(Flaw::Syntax)?;
            let end = text.len() - rest.len();
            // Whatever else follows it is among the others.
            require(end > at + bit && !rest.first().is_some_and(u8::is_ascii_digit))?;
            others &= u64::MAX.unbounded_shl((end - at) as u32);
        }
        Ok(())
    }
}

#[inline(always)]
fn start_of_scalar(text: &[u8], within: usize) -> usize {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    text[..within].iter().rposition(|byte| !is_part(byte)).map_or(0, |before| before + 1)
}

/// With no branch on which word it is, which the processor cannot foresee.
#[inline(always)]
fn after_word(text: &[u8]) -> Option<&[u8]> {
    let is_false = text.first() == Some(&b'f');
    let (word, rest) = text[usize::from(is_false)..].split_first_chunk()?;
    (is_false & (word == b"alse") | !is_false & ((word == b"true") | (word == b"null"))).then_some(rest)
}

#[inline(always)]
fn after_number(text: &[u8]) -> Option<&[u8]> {
    let ([b'-', whole @ ..] | whole) = text;
    let mut rest = if let [b'0', rest @ ..] = whole { rest } else { after_digits(whole)? };
    if let [b'.', fraction @ ..] = rest {
        rest = after_digits(fraction)?;
    }
    if let [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] = rest {
        rest = after_digits(exponent)?;
    }
    Some(rest)
}

#[inline(always)]
fn after_digits(text: &[u8]) -> Option<&[u8]> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| &text[count..])
}
