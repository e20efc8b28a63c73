//! Checks numbers and words. Plain decimals are checked on masks, and the rest one by one.

use super::{
    Flaw,
    masks::{Carry, Masks},
    require,
};

#[derive(Default)]
pub struct Scalars {
    after_minus: Carry,
    after_leading_zero: Carry,
    over_whole_part: Carry,
    after_point: Carry,
}

impl Scalars {
    /// `scalars` are the bytes of all that is neither a string, a space nor an entry.
    #[inline(always)]
    pub fn check(&mut self, text: &[u8], at: usize, masks: &Masks, scalars: u64, starts: u64) -> Result<(), Flaw> {
        let &Masks { digits, zeros, dots, minuses, .. } = masks;
        let signs = starts & minuses;
        let after_signs = self.after_minus.shift(signs);
        let firsts = starts & digits | after_signs;
        let points = self.over_whole_part.pass(firsts, digits) & dots;
        let missing_digits = (after_signs | self.after_point.shift(points)) & !digits;
        require(missing_digits | self.after_leading_zero.shift(firsts & zeros) & digits == 0)?;
        let mut others = scalars & !(digits | signs | points);
        while others != 0 {
            let odd = at + others.trailing_zeros() as usize;
            let end = end_of_scalar_at(text, odd).ok_or(Flaw::Syntax)?;
            others &= u64::MAX.unbounded_shl((end - at) as u32);
        }
        Ok(())
    }
}

/// The end of the valid number or word that has this byte in it, unless a digit follows.
#[inline(always)]
fn end_of_scalar_at(text: &[u8], odd: usize) -> Option<usize> {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let start = text[..odd].iter().rposition(|byte| !is_part(byte)).map_or(0, |before| before + 1);
    let rest = &text[start..];
    let rest = (rest.strip_prefix(b"null").or(rest.strip_prefix(b"true")).or(rest.strip_prefix(b"false")))
        .or_else(|| after_number(rest))?;
    Some(text.len() - rest.len()).filter(|end| *end > odd && !rest.first().is_some_and(u8::is_ascii_digit))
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
