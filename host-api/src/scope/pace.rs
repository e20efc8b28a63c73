//! How fast an app's requests may begin on a worker.
//!
//! A request that waits for a backend costs little at first, and most when the reply comes. Were requests let in as
//! long as the worker is idle, their replies would later queue behind one another. So each request books the app's
//! usual cost as it begins, the booked time runs down with the clock, and the difference is settled at its end. The clock
//! stands still while the app has work that does not get done.

use std::time::Duration;

use tokio::time::Instant;

/// This much may be booked ahead.
const ALLOWANCE: Duration = Duration::from_millis(20);
/// Requests that cost less are not paced, which saves them reading the clock.
const CHEAP: Duration = Duration::from_micros(100);
/// A longer request is a script that computes, and the bound on suspended requests holds those back.
pub(super) const HIGHEST_COST: Duration = Duration::from_millis(20);
/// Less than the whole cost is booked, so that an estimate that is too high leaves no capacity unused.
const BOOKED_SHARE: f32 = 0.8;
/// When requests under way wait this long for the worker, their whole cost is booked once more.
pub(super) const LONG_LAG: Duration = Duration::from_millis(150);
/// A worker that is idle while no request ends may only be waiting for a backend that has stalled, whose replies will
/// then all come at once. Past this time the usual cost is doubted, and halved at each step.
const LONGEST_IDLE: Duration = Duration::from_millis(300);
const IDLE_STEP: Duration = Duration::from_millis(40);

#[derive(Default)]
pub(super) struct Pace {
    /// A moving average of the worker's time that a request takes.
    usual_cost: Duration,
    /// The requests that have begun and are not settled.
    under_way: u32,
    booked: Duration,
    /// When `booked` was last run down.
    updated: Option<Instant>,
    idle_time: Duration,
}

impl Pace {
    #[inline]
    pub fn applies(&self) -> bool {
        self.usual_cost > CHEAP
    }

    /// Books a request if it may begin. `lag` is how long requests under way now wait for the worker.
    pub fn try_book(&mut self, now: Instant, lag: Duration) -> bool {
        self.booked = self.booked.saturating_sub(self.updated.replace(now).map_or(Duration::MAX, |then| now - then));
        let has_room = self.booked < ALLOWANCE;
        if has_room {
            self.booked += self.usual_cost.mul_f32(BOOKED_SHARE + lag.div_duration_f32(LONG_LAG).min(4.0));
        }
        // So little under way cannot queue for long, and an estimate that is too high must not slow it down.
        has_room || self.usual_cost * self.under_way < ALLOWANCE
    }

    #[inline]
    pub fn note_beginning(&mut self) {
        self.under_way += 1;
    }

    /// Takes note of what a request has really cost, up to `HIGHEST_COST`. One that is cut short cannot lower the usual
    /// cost, or more would be let in just when clients give up.
    #[inline]
    pub fn settle(&mut self, cost: Duration, is_cut_short: bool) {
        self.under_way -= 1;
        if self.applies() {
            self.booked = (self.booked + cost).saturating_sub(self.usual_cost);
        }
        if is_cut_short && cost < self.usual_cost {
            return;
        }
        self.usual_cost = Duration::from_nanos(u64::from(self.usual_cost.subsec_nanos() * 7 + cost.subsec_nanos()) / 8);
        self.idle_time = Duration::ZERO;
    }

    /// Takes note of time that has just passed, in which the app's work was held up.
    pub fn note_lost(&mut self, now: Instant, time: Duration) {
        self.updated = self.updated.map(|then| now.min(then + time));
    }

    /// Takes note that requests were held back while the app had no work, as when cheap ones follow costly ones.
    pub fn note_idle(&mut self, time: Duration) {
        self.idle_time += time;
        if self.idle_time >= LONGEST_IDLE {
            (self.usual_cost, self.idle_time) = (self.usual_cost / 2, LONGEST_IDLE - IDLE_STEP);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    /// After requests that cost 5 ms each.
    fn settled() -> Pace {
        let mut pace = Pace { under_way: 100, ..Pace::default() };
        (0..100).for_each(|_| pace.settle(5 * MILLISECOND, false));
        pace
    }

    /// How many of an endless crowd begin at once.
    fn let_in(pace: &mut Pace, now: Instant, lag: Duration) -> usize {
        (0..100).map_while(|_| pace.try_book(now, lag).then(|| pace.note_beginning())).count()
    }

    /// The same over so many milliseconds.
    fn begun(millis: u32, lag: Duration, is_idle: bool) -> usize {
        let (mut pace, start) = (settled(), Instant::now());
        let in_millisecond = |at| {
            pace.note_idle(MILLISECOND * u32::from(is_idle));
            let_in(&mut pace, start + at * MILLISECOND, lag)
        };
        (0..millis).map(in_millisecond).sum()
    }

    #[test]
    fn a_few_requests_at_a_time_are_never_held_back() {
        let (mut pace, now) = (settled(), Instant::now());
        assert_eq!(let_in(&mut pace, now, Duration::ZERO), 6);
        for _ in 0..100 {
            (0..pace.under_way).for_each(|_| pace.settle(6 * MILLISECOND, false));
            assert_eq!(let_in(&mut pace, now, Duration::ZERO), 4);
        }
    }

    #[test]
    fn requests_begin_a_little_faster_than_they_can_be_served_until_they_lag() {
        assert_eq!([0, 30, 150].map(|lag| begun(1000, lag * MILLISECOND, false)), [255, 204, 116]);
    }

    #[test]
    fn requests_begin_no_faster_than_the_app_s_share_of_the_worker_allows() {
        let (mut pace, start) = (settled(), Instant::now());
        let in_millisecond = |at| {
            pace.note_lost(start + at * MILLISECOND, MILLISECOND * 3 / 4);
            let_in(&mut pace, start + at * MILLISECOND, Duration::ZERO)
        };
        assert_eq!((0..1000).map(in_millisecond).sum::<usize>(), 68);
    }

    #[test]
    fn an_idle_worker_does_not_hold_requests_back_for_long() {
        assert!(begun(1000, Duration::ZERO, true) > 10_000);
    }

    #[test]
    fn a_backend_s_stall_lets_no_more_in() {
        assert_eq!(begun(250, Duration::ZERO, true), begun(250, Duration::ZERO, false));
    }
}
