//! A message's records in the order of its fields, however they were sent.

use smallvec::{SmallVec, smallvec};

use super::{
    schema::Message,
    wire::{self, Malformed, Record},
};

/// Leaves out unknown fields, and the members of a oneof that a later one replaces.
pub(super) struct Records<'a> {
    message: &'a Message,
    bytes: &'a [u8],
    /// What is left of the run that is being read.
    rest: &'a [u8],
    /// The runs after it, last first. There are none if the message came in order.
    later: Vec<Run>,
    /// The next record, and the place of its field.
    next: (usize, Record<'a>),
}

/// Records of one field that follow each other, as a range of their message.
#[derive(Clone, Copy)]
struct Run {
    field: u32,
    start: u32,
    end: u32,
}

const NO_FIELD: usize = usize::MAX;

impl<'a> Records<'a> {
    #[inline(always)]
    pub fn of(message: &'a Message, bytes: &'a [u8]) -> Result<Self, Malformed> {
        let (rest, later) = match message.oneofs == 0 && is_in_order(bytes)? {
            true => (bytes, Vec::new()),
            false => (&[][..], runs_of(message, bytes)?),
        };
        let mut records = Self { message, bytes, rest, later, next: (NO_FIELD, Record::default()) };
        records.take()?;
        Ok(records)
    }

    /// Whether the next record belongs to the field at this place.
    #[inline(always)]
    pub fn is_at(&self, place: usize) -> bool {
        self.next.0 == place
    }

    #[inline(always)]
    pub fn take(&mut self) -> Result<Record<'a>, Malformed> {
        let taken = self.next.1;
        self.next = loop {
            if self.rest.is_empty() {
                let Some(run) = self.later.pop() else { break (NO_FIELD, taken) };
                self.rest = &self.bytes[run.start as usize..run.end as usize];
            }
            let record = wire::read_record(&mut self.rest)?;
            if let Some(place) = self.message.place_of(&record) {
                break (place, record);
            }
        };
        Ok(taken)
    }
}

#[inline(always)]
fn is_in_order(mut bytes: &[u8]) -> Result<bool, Malformed> {
    let mut last = 0;
    while !bytes.is_empty() {
        let number = wire::read_record(&mut bytes)?.number;
        if number < std::mem::replace(&mut last, number) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The runs that count, last first.
#[inline(never)]
fn runs_of(message: &Message, bytes: &[u8]) -> Result<Vec<Run>, Malformed> {
    let (mut runs, mut rest) = (Vec::<Run>::with_capacity(8), bytes);
    // For each oneof: its last member, and since where no other has come.
    let mut chosen: SmallVec<[(u32, u32); 4]> = smallvec![(u32::MAX, 0); message.oneofs];
    while !rest.is_empty() {
        let start = (bytes.len() - rest.len()) as u32;
        let Some(place) = message.place_of(&wire::read_record(&mut rest)?) else { continue };
        let run = Run { field: place as u32, start, end: (bytes.len() - rest.len()) as u32 };
        if let Some(oneof) = message.fields[place].oneof.filter(|oneof| chosen[*oneof].0 != run.field) {
            chosen[oneof] = (run.field, start);
        }
        match runs.last_mut() {
            Some(last) if last.field == run.field && last.end == start => last.end = run.end,
            _ => runs.push(run),
        }
    }
    runs.retain(|run| message.fields[run.field as usize].oneof.is_none_or(|oneof| run.start >= chosen[oneof].1));
    runs.sort_by_key(|run| run.field);
    runs.reverse();
    Ok(runs)
}
