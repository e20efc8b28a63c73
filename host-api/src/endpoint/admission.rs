//! Whether a node takes on one more request for an app.

use std::{
    rc::Rc,
    sync::{
        LazyLock,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;

use super::{Exchange, Problem};
use crate::{ErrorKind, scope::Scope};

/// In a row, so that one client's heavy requests do not shut out the others' good ones.
const MOST_STRIKES: u32 = 8;
const REST: Duration = Duration::from_secs(5);

/// A place among an app's requests in flight, given back on drop.
pub struct Admission(Rc<Scope>);

impl Exchange {
    pub fn admit(&self) -> Result<Admission, Problem> {
        let origin = &self.scope().origin;
        let in_flight = origin.tenant.in_flight.fetch_add(1, Relaxed);
        let admission = Admission(self.scope().clone());
        if in_flight >= origin.limits.max_in_flight {
            Err(Problem::shed(ErrorKind::Rejected, "the app has too many requests in flight (limits.max_in_flight)"))
        } else if origin.tenant.is_short_of_memory() {
            Err(Problem::short_of_memory())
        } else if self.handler().is_some_and(|handler| handler.strikes.is_resting()) {
            let problem = Problem::shed(ErrorKind::Limit, "this endpoint keeps exceeding its limits, and is paused");
            Err(problem.retry_after(REST))
        } else {
            Ok(admission)
        }
    }

    /// Counts how an admitted request ended, for or against its endpoint.
    pub fn judge(&self, problem: Option<&Problem>) {
        let Some(handler) = self.handler() else { return };
        match problem.map(|problem| problem.error.as_ref().map(|error| error.kind)) {
            Some(Some(ErrorKind::Limit)) => handler.strikes.add(),
            // A request that never ran, or that timed out waiting for its turn, proves nothing.
            Some(None | Some(ErrorKind::Timeout | ErrorKind::Rejected)) => {}
            _ => handler.strikes.clear(),
        }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.0.origin.tenant.in_flight.fetch_sub(1, Relaxed);
    }
}

/// How often in a row a handler has ended in `limit`, on any worker.
#[derive(Default)]
pub(super) struct Strikes {
    count: AtomicU32,
    rests_until: AtomicU64,
}

impl Strikes {
    /// After each rest, one request is let through to try.
    fn is_resting(&self) -> bool {
        self.count.load(Relaxed) >= MOST_STRIKES && {
            let is_over = |until| (until <= millis_after(Duration::ZERO)).then(|| millis_after(REST));
            self.rests_until.try_update(Relaxed, Relaxed, is_over).is_err()
        }
    }

    fn add(&self) {
        self.rests_until.store(millis_after(REST), Relaxed);
        self.count.fetch_add(1, Relaxed);
    }

    fn clear(&self) {
        // Reading first keeps the cache line shared between workers.
        if self.count.load(Relaxed) > 0 {
            self.count.store(0, Relaxed);
        }
    }
}

fn millis_after(wait: Duration) -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    (START.elapsed() + wait).as_millis() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_handler_rests_after_a_run_of_strikes_and_is_then_tried_once() {
        let strikes = Strikes::default();
        (1..MOST_STRIKES).for_each(|_| strikes.add());
        assert!(!strikes.is_resting());
        strikes.add();
        assert!(strikes.is_resting());
        tokio::time::advance(REST).await;
        assert_eq!([strikes.is_resting(), strikes.is_resting()], [false, true]);
        strikes.clear();
        assert!(!strikes.is_resting());
    }
}
