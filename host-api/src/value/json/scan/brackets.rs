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
    depth: usize,
    /// Before the next block.
    tally: Tally,
    closed: Tally,
    pub wide_containers: usize,
}

impl Brackets {
    /// `first` is the place of the first entry to come.
    pub fn new(first: usize) -> Self {
        Self { depth: 0, tally: first as u64, closed: 0, wide_containers: 0 }
    }

    #[inline(always)]
    pub fn pair_up(&mut self, text: &[u8], run: &[Masks], tape: &mut [Entry], stack: &mut Stack) -> Result<(), Flaw> {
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
                let own = tally - self.closed - open.tally;
                self.closed += own + 1;
                let (opener, closer) = (open.place as usize, place as usize);
                let mark = self.close(text, &mut tape[opener..=closer], bracket == b'}', own)?;
                tape[closer].add(mark, closer - opener + 1);
            }
            self.tally += tally(entries.count_ones(), masks.colons.count_ones());
        }
        Ok(())
    }

    /// `own` leaves out its closing bracket, and all of the containers within it.
    #[inline(always)]
    fn close(&mut self, text: &[u8], span: &mut [Entry], is_object: bool, own: Tally) -> Result<Mark, Flaw> {
        let (introducers, colons) = (own as u32 as usize, (own >> 32) as usize);
        if is_object && introducers == 2 * colons {
            return Ok(if colons > WIDE_OBJECT { self.widen(span, Mark::WideObject) } else { Mark::Object });
        }
        if let [opener, closer] = span
            && text[opener.after as usize..closer.after as usize - 1].trim_ascii_start().is_empty()
        {
            return Ok(if is_object { Mark::Object } else { Mark::EmptyArray });
        }
        require(!is_object && colons == 0)?;
        Ok(if introducers + 1 == span.len() {
            Mark::FlatArray
        } else if introducers > WIDE_ARRAY {
            self.widen(span, Mark::WideArray)
        } else {
            span[0].add(Mark::Plain, introducers);
            Mark::NestedArray
        })
    }

    #[inline(always)]
    fn widen(&mut self, span: &mut [Entry], mark: Mark) -> Mark {
        span[0].add(Mark::Plain, self.wide_containers);
        self.wide_containers += 1;
        mark
    }

    pub fn have_ended(&self) -> bool {
        self.depth == 0
    }
}

#[inline(always)]
fn tally(entries: u32, colons: u32) -> Tally {
    u64::from(colons) << 32 | u64::from(entries)
}
