//! Checks JSON text against RFC 8259 and writes its [tape](super::tape).
//!
//! Text is taken in blocks, as *masks* with a bit for each byte, the first byte's lowest. Most of the grammar is
//! checked on those, for all of a block's tokens at once. Each step goes over a whole run of blocks, because a
//! processor overlaps short loops far better than one long one.

mod brackets;
pub mod lanes;
mod masks;
mod scalars;
mod strings;
mod tokens;

use brackets::Brackets;
use lanes::{Blocks, Lanes, Work};
use masks::Masks;
use strings::Strings;
use tokens::Tokens;

use super::tape::Entry;

pub const MAX_JSON_DEPTH: usize = 128;
const RUN: usize = 32;

/// What scanning works in. Documents take turns with one, so that a small one allocates only once.
pub struct Scratch {
    pub tape: Vec<Entry>,
    masks: [Masks; RUN],
    open: brackets::Stack,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { tape: Vec::new(), masks: [Masks::default(); _], open: [Default::default(); _] }
    }
}

/// Appends to the tape, whose places count from the start of its vector. Unless it `INDEXES`, it only checks the text,
/// and the tape has just its first and last entry.
pub struct Scan<'a, const INDEXES: bool> {
    pub text: &'a [u8],
    /// Where the value starts, after any byte order mark.
    pub start: usize,
    pub scratch: &'a mut Scratch,
}

pub struct Scanned {
    pub root: usize,
    pub wide_containers: usize,
    /// Some key may have an escape in it, or white space beside it.
    pub has_loose_keys: bool,
}

pub enum Flaw {
    Syntax,
    /// At this offset.
    TooDeep(usize),
    NotUtf8,
}

impl<const INDEXES: bool> Work for Scan<'_, INDEXES> {
    type Output = Result<Scanned, Flaw>;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> Self::Output {
        let Self { text, start, scratch: Scratch { tape, masks, open } } = self;
        tape.push(Entry { after: start as u32, link: 0 });
        let (mut strings, mut tokens, mut brackets) = (Strings::new(start), Tokens::new(), Brackets::default());
        let blocks = Blocks::new(lanes, text, start);
        while strings.at <= text.len() {
            let run = strings.classify(&blocks, masks)?;
            brackets.pair_up::<INDEXES>(lanes, text, run, tape, open)?;
            tokens.check::<INDEXES>(&blocks, run)?;
        }
        let root = tape.len() - 1;
        require(strings.have_ended() && tokens.have_ended() && brackets.have_ended())?;
        if !strings.are_ascii() && simdutf8::basic::from_utf8(text).is_err() {
            return Err(Flaw::NotUtf8);
        }
        tape.push(Entry { after: text.len() as u32 + 1, link: 0 });
        Ok(Scanned { root, wide_containers: brackets.wide_containers, has_loose_keys: tokens.has_loose_keys() })
    }
}

#[inline(always)]
fn require(holds: bool) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(Flaw::Syntax) }
}
