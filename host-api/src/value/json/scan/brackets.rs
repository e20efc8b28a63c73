//! The second step: pairs up the brackets, finds which bytes lie in objects, and writes the entries.

use super::{
    Flaw, MAX_JSON_DEPTH,
    lanes::{BLOCK, Lanes},
    masks::{Masks, bits, count_below},
    require,
};
use crate::value::json::tape::{Entry, Mark, WIDE_ARRAY, WIDE_OBJECT};

pub type Stack = [Open; MAX_JSON_DEPTH];

#[derive(Clone, Copy, Default)]
pub struct Open {
    /// The opening bracket of the container around it, or 0.
    outer: u32,
    place: u32,
    /// Its place, less the entries of the containers that had been closed.
    own_place: u32,
}

#[derive(Default)]
pub struct Brackets {
    depth: usize,
    /// The opening bracket of the innermost container, or 0.
    inner: u32,
    /// How many entries the closed containers have.
    closed: u32,
    pub wide_containers: usize,
}

impl Brackets {
    #[inline(always)]
    pub fn pair_up<const INDEXES: bool>(
        &mut self,
        lanes: impl Lanes,
        text: &[u8],
        run: &mut [Masks],
        tape: &mut Vec<Entry>,
        stack: &mut Stack,
    ) -> Result<(), Flaw> {
        for masks in run {
            let (at, entries, first) = (masks.at, masks.entries(), tape.len());
            if INDEXES {
                write_entries(lanes, masks, tape);
            }
            if self.depth == 0 {
                // Only the root's own bracket may stand outside all containers.
                require(entries & entries.wrapping_neg() & !masks.openers == 0)?;
            }
            let mut in_object = if_curly(self.inner);
            for bit in bits(masks.openers | masks.closers) {
                let (bracket, before) = (u32::from(text[at + bit]), self.inner);
                let place = first as u32 + count_below(entries, bit);
                // An opening bracket is two less than its closing one.
                if bracket & 2 != 0 {
                    let open = stack.get_mut(self.depth).ok_or(Flaw::TooDeep(at + bit))?;
                    if INDEXES {
                        (open.place, open.own_place) = (place, place - self.closed);
                    }
                    (open.outer, self.inner, self.depth) = (before, bracket, self.depth + 1);
                } else {
                    require(bracket == before + 2)?;
                    self.depth -= 1;
                    let open = stack[self.depth % MAX_JSON_DEPTH];
                    self.inner = open.outer;
                    if self.depth == 0 {
                        require(text[at + bit + 1..].trim_ascii_start().is_empty())?;
                    }
                    if INDEXES {
                        self.close(&text[..=at + bit], open, &mut tape[open.place as usize..=place as usize]);
                    }
                }
                in_object ^= if_curly(before ^ self.inner) << bit;
            }
            masks.in_object = in_object;
        }
        Ok(())
    }

    /// Marks the closing bracket with which `text` and `span` end.
    #[inline(always)]
    fn close(&mut self, text: &[u8], open: Open, span: &mut [Entry]) {
        let length = span.len();
        // This leaves out its closing bracket, and all of the containers within it.
        let introducers = (open.place + length as u32 - 1 - self.closed - open.own_place) as usize;
        self.closed += introducers as u32 + 1;
        let mark = match text {
            [.., b'}'] if introducers > 2 * WIDE_OBJECT => self.widen(span, Mark::WideObject),
            [.., b'}'] => Mark::Object,
            [before @ .., _] if length == 2 && before.trim_ascii_end().ends_with(b"[") => Mark::EmptyArray,
            _ if introducers + 1 == length => Mark::FlatArray,
            _ if introducers > WIDE_ARRAY => self.widen(span, Mark::WideArray),
            _ => {
                span[0].add(Mark::Plain, introducers);
                Mark::NestedArray
            }
        };
        span[length - 1].add(mark, length);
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
fn write_entries(lanes: impl Lanes, masks: &Masks, tape: &mut Vec<Entry>) {
    let (entries, first) = (masks.entries(), tape.len());
    tape.reserve(BLOCK);
    let room = tape.spare_capacity_mut().first_chunk_mut().expect("it has just been reserved");
    lanes.write_entries(entries, masks.at as u32 + 1, room);
    // SAFETY: `Lanes` promises to have written this many.
    unsafe { tape.set_len(first + entries.count_ones() as usize) }
    let mut unmarked = masks.backslashes;
    while unmarked != 0 {
        let bit = unmarked.trailing_zeros() as usize;
        tape[first + count_below(entries, bit) as usize - 1].add(Mark::Escaped, 0);
        let later = entries & u64::MAX << bit;
        unmarked &= later | later.wrapping_neg();
    }
}

/// All bits or none, by the one bit in which curly brackets differ from square ones.
#[inline(always)]
fn if_curly(bracket: u32) -> u64 {
    ((u64::from(bracket) << 58) as i64 >> 63) as u64
}
