//! The last step: pairs up the brackets, and checks that there are keys in objects and nowhere else.
//!
//! Each comma and opening bracket is known to have one key after it at most. So it is enough to count.

use super::{
    Flaw, MAX_JSON_DEPTH,
    masks::{Masks, bits, count_below},
    require,
};
use crate::value::json::tape::{Entry, Mark, WIDE_ARRAY, WIDE_OBJECT};

pub type Stack = [Open; MAX_JSON_DEPTH];

#[derive(Clone, Copy, Default)]
pub struct Open {
    /// The tally at its bracket, without the containers that had been closed.
    tally: Tally,
    place: u32,
    closer: u8,
}

/// Counts entries in its lower half, and the colons among them in its upper.
type Tally = u64;

pub struct Brackets {
    first: Tally,
    depth: usize,
    /// Before the next block.
    tally: Tally,
    closed: Tally,
    pub wide_containers: usize,
}

impl Brackets {
    /// `first` is the place of the first entry to come.
    pub fn new(first: usize) -> Self {
        Self { first: first as u64, depth: 0, tally: first as u64, closed: 0, wide_containers: 0 }
    }

    #[inline(always)]
    pub fn pair_up<const INDEXES: bool>(
        &mut self,
        text: &[u8],
        run: &[Masks],
        tape: &mut [Entry],
        stack: &mut Stack,
    ) -> Result<(), Flaw> {
        for masks in run {
            let (at, entries) = (masks.at, masks.entries());
            for bit in bits(masks.openers | masks.closers) {
                let tally = self.tally + tally(count_below(entries, bit), count_below(masks.colons, bit));
                let (place, bracket) = (tally as u32, text[at + bit]);
                // An opening bracket is two less than its closing one.
                if bracket & 2 != 0 {
                    *stack.get_mut(self.depth).ok_or(Flaw::TooDeep(at + bit))? =
                        Open { tally: tally - self.closed, place, closer: bracket + 2 };
                    self.depth += 1;
                    continue;
                }
                self.depth = self.depth.wrapping_sub(1);
                let open = stack.get(self.depth).filter(|open| open.closer == bracket).ok_or(Flaw::Syntax)?;
                // This leaves out its closing bracket, and all of the containers within it.
                let own = tally - self.closed - open.tally;
                self.closed += own + 1;
                let (opener, closer) = (open.place as usize, place as usize);
                let (introducers, colons) = (own as u32 as usize, (own >> 32) as usize);
                let is_empty = || closer == opener + 1 && text[..at + bit].trim_ascii_end().ends_with(&[bracket - 2]);
                let is_object = bracket == b'}';
                require(2 * colons == if is_object { introducers } else { 0 } || is_empty())?;
                if INDEXES {
                    let span = &mut tape[opener..=closer];
                    let mark = match is_object {
                        true if colons > WIDE_OBJECT => self.widen(span, Mark::WideObject),
                        true => Mark::Object,
                        false if is_empty() => Mark::EmptyArray,
                        false => self.mark_array(span, introducers),
                    };
                    tape[closer].add(mark, closer - opener + 1);
                }
            }
            self.tally += tally(entries.count_ones(), masks.colons.count_ones());
        }
        Ok(())
    }

    #[inline(always)]
    fn mark_array(&mut self, span: &mut [Entry], length: usize) -> Mark {
        if length + 1 == span.len() {
            Mark::FlatArray
        } else if length > WIDE_ARRAY {
            self.widen(span, Mark::WideArray)
        } else {
            span[0].add(Mark::Plain, length);
            Mark::NestedArray
        }
    }

    #[inline(always)]
    fn widen(&mut self, span: &mut [Entry], mark: Mark) -> Mark {
        span[0].add(Mark::Plain, self.wide_containers);
        self.wide_containers += 1;
        mark
    }

    /// Whether all are closed, and no comma or colon stood outside them.
    pub fn have_ended(&self) -> bool {
        self.depth == 0 && self.tally == self.first + self.closed
    }
}

#[inline(always)]
fn tally(entries: u32, colons: u32) -> Tally {
    u64::from(colons) << 32 | u64::from(entries)
}
