//! The circuit breaker: stops calling a backend that mostly fails, and probes for its recovery.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{service::BreakerSettings, trace::Outcome};

/// The window moves on in this many steps.
const BUCKETS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakerState {
    Closed,
    Open,
    /// A probe is under way.
    HalfOpen,
}

/// An operator's say over all of a service's breakers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Forced {
    #[default]
    Auto,
    Open,
    Closed,
}

#[derive(Default)]
pub(crate) struct Switch(AtomicU8);

impl Switch {
    pub fn get(&self) -> Forced {
        [Forced::Auto, Forced::Open, Forced::Closed][usize::from(self.0.load(Relaxed))]
    }

    pub fn set(&self, forced: Forced) {
        self.0.store(forced as u8, Relaxed);
    }
}

pub(crate) struct Breaker {
    settings: BreakerSettings,
    circuit: Mutex<Circuit>,
}

struct Circuit {
    state: BreakerState,
    /// When it opened or, while it is closed, when the newest bucket began.
    since: Instant,
    /// Counts the openings, so that calls from before one have no say after it.
    era: u32,
    /// The newest is first.
    buckets: [Bucket; BUCKETS],
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    calls: u64,
    faults: u64,
}

/// Leave to make one call. Dropped with no verdict, a probe's pass lets another probe go.
pub(crate) struct Pass<'a> {
    breaker: &'a Breaker,
    era: u32,
    pub is_probe: bool,
}

impl Breaker {
    pub fn new(settings: BreakerSettings) -> Self {
        let circuit =
            Circuit { state: BreakerState::Closed, since: Instant::now(), era: 0, buckets: Default::default() };
        Self { settings, circuit: Mutex::new(circuit) }
    }

    pub fn state(&self) -> BreakerState {
        self.circuit.lock().state
    }

    pub fn admit(&self, now: Instant) -> Option<Pass<'_>> {
        let mut circuit = self.circuit.lock();
        let is_probe = match circuit.state {
            BreakerState::Closed => false,
            BreakerState::Open if now >= circuit.since + self.settings.sleep => true,
            BreakerState::Open | BreakerState::HalfOpen => return None,
        };
        if is_probe {
            circuit.state = BreakerState::HalfOpen;
        }
        Some(Pass { breaker: self, era: circuit.era, is_probe })
    }
}

impl Pass<'_> {
    /// Returns the breaker's new state, if this changes it.
    pub fn settle(mut self, outcome: Outcome, started: Instant, now: Instant) -> Option<BreakerState> {
        if matches!(outcome, Outcome::Rejected | Outcome::Cancelled) {
            return None;
        }
        let (settings, is_fault) = (&self.breaker.settings, outcome.is_backend_fault());
        let mut circuit = self.breaker.circuit.lock();
        if std::mem::take(&mut self.is_probe) {
            // Timed from the probe's start, so that a slow failure does not put off the next one.
            (circuit.state, circuit.since) =
                if is_fault { (BreakerState::Open, started) } else { (BreakerState::Closed, now) };
            return (!is_fault).then_some(BreakerState::Closed);
        }
        if circuit.era != self.era {
            return None;
        }
        let total = circuit.count(is_fault, now, settings);
        let is_sick = total.faults * 100 >= total.calls * u64::from(settings.error_percent);
        if total.calls < u64::from(settings.min_calls) || !is_sick {
            return None;
        }
        *circuit = Circuit { state: BreakerState::Open, since: now, era: self.era + 1, buckets: Default::default() };
        Some(BreakerState::Open)
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if self.is_probe {
            self.breaker.circuit.lock().state = BreakerState::Open;
        }
    }
}

impl Circuit {
    /// Adds one call, and returns the sum over the window.
    fn count(&mut self, is_fault: bool, now: Instant, settings: &BreakerSettings) -> Bucket {
        let (age, step) = (now.duration_since(self.since), settings.window / BUCKETS as u32);
        if age >= settings.window {
            (self.since, self.buckets) = (now, Default::default());
        } else if age >= step {
            let steps = ((age.as_nanos() / step.as_nanos()) as usize).min(BUCKETS);
            self.since += step * steps as u32;
            self.buckets.rotate_right(steps);
            self.buckets[..steps].fill(Bucket::default());
        }
        self.buckets[0].calls += 1;
        self.buckets[0].faults += u64::from(is_fault);
        let add =
            |sum: Bucket, next: &Bucket| Bucket { calls: sum.calls + next.calls, faults: sum.faults + next.faults };
        self.buckets.iter().fold(Bucket::default(), add)
    }
}
