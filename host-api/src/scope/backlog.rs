//! A queue that bounds how long its entries wait, rather than how many there are.
//!
//! It is first in, first out, so a burst or a fixed number of clients is served in order. While it stands and still
//! grows, the newest go first, because their clients are the most likely to be there for the answer. Once an entry has
//! waited longer than a burst explains, the queue is overloaded, and refuses whatever it cannot serve soon.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

/// Enough for a burst that brings half a second of extra work, and less than clients commonly wait.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_millis(700);
pub(crate) const WAIT_WHEN_OVERLOADED: Duration = Duration::from_millis(50);
/// The overload is over when nothing has been refused for this long.
const RECOVERY: Duration = Duration::from_millis(400);
/// The queue stands when its oldest entry has waited this long.
const STANDING: Duration = Duration::from_millis(100);
/// The queue grows if it was longer than ever before within this time.
const GROWTH: Duration = Duration::from_millis(100);
/// This many entries are no overload however long they wait: they are behind a few slow requests, or a pause.
const FEW: usize = 4;
/// With this much work waiting, half of it will be refused even if no more comes, so a further entry need not wait.
const MOST_WORK: Duration = LONGEST_WAIT.saturating_mul(2);
/// The work that waits is judged by no fewer entries than this.
const FEWEST_SERVED: u32 = 8;
/// Refusing thousands at once would hold up the worker's other apps. So no more than a few, and one in so many of those
/// that wait, are refused together. More may follow for each that arrives, and as time passes.
const REFUSED_AT_ONCE: usize = 32;
const REFUSED_SHARE: usize = 64;
const REFUSED_PER_ARRIVAL: usize = 3;
const TIME_PER_REFUSAL: Duration = Duration::from_micros(250);

pub(crate) struct Backlog<T> {
    /// Each with the time at which it came, the oldest first.
    entries: VecDeque<(Instant, T)>,
    /// The greatest length since it was last empty, and when that was reached.
    peak: Option<(usize, Instant)>,
    last_refusal: Option<Instant>,
    /// How many may be refused, besides those that the time since the last refusal allows.
    may_refuse: usize,
    /// How many have been served since it was last empty, and the time that they took.
    served: (u32, Duration),
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), peak: None, last_refusal: None, may_refuse: 0, served: Default::default() }
    }
}

impl<T> Backlog<T> {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether more work waits than could be served in time, as far as [`note_served`](Self::note_served) has told. The
    /// place of one that has left is free whatever the work, or only old entries would be left to serve.
    fn is_full(&self) -> bool {
        let ((count, time), length) = (self.served, self.entries.len());
        count >= FEWEST_SERVED
            && self.peak.is_some_and(|(peak, _)| length >= peak)
            && (time / count).saturating_mul(length as u32) >= MOST_WORK
    }

    #[inline]
    pub fn note_served(&mut self, time: Duration) {
        if !self.is_empty() {
            self.served = (self.served.0.wrapping_add(1), self.served.1 + time);
        }
    }

    /// Returns `false` if so many wait that it could not be served in time.
    pub fn try_push(&mut self, now: Instant, entry: T) -> bool {
        if self.is_empty() {
            self.served = Default::default();
        } else if self.is_full() {
            self.note_turned_away(now);
            return false;
        }
        self.entries.push_back((now, entry));
        self.may_refuse = self.may_refuse.saturating_add(REFUSED_PER_ARRIVAL);
        let length = self.entries.len();
        if length == 1 || self.peak.is_none_or(|(peak, _)| length > peak) {
            self.peak = Some((length, now));
        }
        true
    }

    /// The entry to serve next.
    pub fn pop(&mut self, now: Instant) -> Option<T> {
        let entry = if self.is_congested(now) { self.entries.pop_back() } else { self.entries.pop_front() };
        entry.map(|(_, entry)| entry)
    }

    /// An entry that has waited too long, and is to be refused now.
    pub fn pop_expired(&mut self, now: Instant) -> Option<T> {
        let wait = self.longest_wait(now);
        let is_expired = match self.is_overloaded(now) {
            true => wait >= WAIT_WHEN_OVERLOADED,
            false => wait >= LONGEST_WAIT && self.entries.len() > FEW,
        };
        if !is_expired {
            return None;
        }
        let by_time = self.last_refusal.map_or(0, |then| (now - then).div_duration_f32(TIME_PER_REFUSAL) as usize);
        let at_once = REFUSED_AT_ONCE + self.entries.len() / REFUSED_SHARE;
        self.may_refuse = self.may_refuse.saturating_add(by_time).min(at_once).checked_sub(1)?;
        self.note_refusal(now);
        self.entries.pop_front().map(|(_, entry)| entry)
    }

    /// For an entry that was refused on a shorter deadline of its own.
    pub fn note_refusal(&mut self, now: Instant) {
        self.last_refusal = Some(now);
    }

    /// For an entry that was kept out. More is still coming, though the queue no longer grows.
    pub fn note_turned_away(&mut self, now: Instant) {
        self.peak.iter_mut().for_each(|(_, reached)| *reached = now);
    }

    pub fn longest_wait(&self, now: Instant) -> Duration {
        self.entries.front().map_or(Duration::ZERO, |(since, _)| now - *since)
    }

    /// Whether more is coming than is being served.
    pub fn is_congested(&self, now: Instant) -> bool {
        let is_growing = self.peak.is_some_and(|(_, reached)| now - reached < GROWTH);
        self.is_overloaded(now) || is_growing && self.longest_wait(now) > STANDING
    }

    fn is_overloaded(&self, now: Instant) -> bool {
        self.last_refusal.is_some_and(|refused| now - refused < RECOVERY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each entry came and how long it waited, in milliseconds.
    #[derive(Default)]
    struct Run {
        served: Vec<(u64, u64)>,
        refused: Vec<(u64, u64)>,
    }

    /// Serves an entry every 10 ms. `arrivals` says how many come in a millisecond, given how many are waiting.
    fn run(millis: u64, mut arrivals: impl FnMut(u64, usize) -> usize) -> Run {
        let (mut backlog, mut run, start) = (Backlog::default(), Run::default(), Instant::now());
        for at in 0..millis {
            let now = start + Duration::from_millis(at);
            (0..arrivals(at, backlog.entries.len())).for_each(|_| assert!(backlog.try_push(now, at)));
            run.refused.extend(std::iter::from_fn(|| backlog.pop_expired(now)).map(|came| (came, at - came)));
            if at % 10 == 0 {
                run.served.extend(backlog.pop(now).map(|came| (came, at - came)));
            }
        }
        run
    }

    fn at_rate(percent_of_capacity: u64, at: u64) -> usize {
        ((at + 1) * percent_of_capacity / 1000 - at * percent_of_capacity / 1000) as usize
    }

    #[test]
    fn under_overload_the_capacity_is_served_soon_and_the_rest_refused_soon() {
        for percent in [150, 300, 1000] {
            let run = run(5000, |at, _| at_rate(percent, at));
            assert!(run.served.len() >= 499, "{percent}%");
            assert!(run.served.iter().all(|(_, wait)| *wait <= 100), "{percent}%");
            assert!(run.refused.iter().all(|(came, wait)| *wait <= if *came < 1200 { 700 } else { 50 }), "{percent}%");
        }
    }

    #[test]
    fn a_burst_is_served_whole_even_a_second_after_an_overload() {
        let percent = |at| match at {
            ..2000 => 1000,
            3000..3200 => 300,
            _ => 50,
        };
        let run = run(5000, |at, _| at_rate(percent(at), at));
        assert!(run.refused.iter().all(|(came, _)| *came < 2000));
        assert_eq!(run.served.iter().filter(|(came, _)| (3000..3200).contains(came)).count(), 60);
    }

    #[test]
    fn a_long_queue_is_refused_a_little_at_a_time() {
        let run = run(1000, |at, _| if at == 0 { 1000 } else { usize::from(at == 702) });
        let refused_at = |at| run.refused.iter().filter(|(came, wait)| came + wait == at).count();
        assert_eq!([699, 700, 701, 702, 703].map(refused_at), [0, 46, 4, 7, 4]);
        assert_eq!(run.served.len() + run.refused.len(), 1001);
    }

    #[test]
    fn the_newest_go_first_while_more_are_turned_away() {
        let (mut backlog, start) = (Backlog::default(), Instant::now());
        (0..10).for_each(|entry| assert!(backlog.try_push(start, entry)));
        let later = start + 3 * STANDING;
        assert_eq!(backlog.pop(later), Some(0));
        backlog.note_turned_away(later);
        assert_eq!([later, later + GROWTH].map(|now| backlog.pop(now)), [Some(9), Some(1)]);
    }

    #[test]
    fn it_is_full_by_what_its_own_entries_have_taken() {
        let (mut backlog, now) = (Backlog::default(), Instant::now());
        let fill = |backlog: &mut Backlog<()>| (0..1000).take_while(|_| backlog.try_push(now, ())).count();
        backlog.try_push(now, ());
        (0..FEWEST_SERVED).for_each(|_| backlog.note_served(Duration::from_millis(10)));
        assert_eq!(fill(&mut backlog), 139);
        while backlog.pop(now).is_some() {}
        assert_eq!(fill(&mut backlog), 1000, "the next queue is judged by the last");
    }

    #[test]
    fn new_entries_are_served_when_the_old_ones_turn_out_to_be_far_too_many() {
        let (mut backlog, start) = (Backlog::default(), Instant::now());
        (0..1000).for_each(|_| assert!(backlog.try_push(start, "old")));
        (0..FEWEST_SERVED).for_each(|_| backlog.note_served(Duration::from_millis(10)));
        let later = start + 3 * STANDING;
        assert!(!backlog.try_push(later, "new"));
        assert_eq!(backlog.pop(later), Some("old"));
        for _ in 0..10 {
            assert_eq!([(); 2].map(|()| backlog.try_push(later, "new")), [true, false]);
            assert_eq!(backlog.pop(later), Some("new"));
        }
    }

    #[test]
    fn a_fixed_number_of_clients_is_served_in_order() {
        let run = run(5000, |_, waiting| 60 - waiting);
        assert!(run.refused.is_empty() && run.served.is_sorted());
    }
}
