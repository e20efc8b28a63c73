//! Retries, and the budget that keeps them from swamping a backend in trouble.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::trace::Outcome;

/// So many calls earn one retry.
const CALLS_PER_RETRY: u32 = 5;
/// The most retries that can be saved up.
const MOST_SAVED: u32 = 100;
const FREE_PER_SECOND: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(10);

/// One for each service.
#[derive(Default)]
pub(crate) struct RetryBudget(Mutex<Balance>);

#[derive(Default)]
struct Balance {
    calls: u32,
    second: Option<Instant>,
    free_left: u32,
}

impl RetryBudget {
    pub fn deposit(&self) {
        let mut balance = self.0.lock();
        balance.calls = (balance.calls + 1).min(MOST_SAVED * CALLS_PER_RETRY);
    }

    pub fn withdraw(&self) -> bool {
        let (mut balance, now) = (self.0.lock(), Instant::now());
        if balance.second.is_none_or(|start| now >= start + Duration::from_secs(1)) {
            (balance.second, balance.free_left) = (Some(now), FREE_PER_SECOND);
        }
        if balance.free_left > 0 {
            balance.free_left -= 1;
        } else if balance.calls >= CALLS_PER_RETRY {
            balance.calls -= CALLS_PER_RETRY;
        } else {
            return false;
        }
        true
    }
}

/// A malformed reply would only come again, and a full bulkhead does not make callers wait.
pub(crate) fn may_help(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Unavailable | Outcome::ServerError)
}

/// Doubles up to 160 ms, with jitter so that calls that failed together do not return together.
pub(crate) fn pause(retries_so_far: u8) -> Duration {
    (FIRST_PAUSE * (1 << retries_so_far.min(4))).mul_f64(0.5 + fastrand::f64() / 2.0)
}
