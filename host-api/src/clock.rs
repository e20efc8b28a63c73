//! The time, for the many uses that can do with a reading from a moment ago.
//!
//! A worker reads the clock anyway when it wakes, when a request comes, and before and after each stretch of work that
//! it counts. So it keeps its latest reading. Other threads, whose clocks may be paused, keep none.

use std::cell::Cell;

use tokio::time::Instant;

thread_local! {
    static LATEST: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Makes this thread keep its readings. It must call this each time that it wakes, and never pause its clock.
pub fn note_waking() {
    LATEST.set(Some(Instant::now()));
}

/// A little behind the time, so it cannot say which of two close events came first.
#[inline]
pub fn recent() -> Instant {
    LATEST.get().unwrap_or_else(Instant::now)
}

#[inline]
pub fn now() -> Instant {
    keep(Instant::now())
}

/// The time on a clock that no test can pause.
#[inline]
pub(crate) fn real_now() -> std::time::Instant {
    keep(std::time::Instant::now().into()).into_std()
}

#[inline]
fn keep(reading: Instant) -> Instant {
    LATEST.with(|latest| latest.update(|latest| latest.and(Some(reading))));
    reading
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_thread_that_notes_its_waking_keeps_readings() {
        let (start, second) = (now(), Duration::from_secs(1));
        real_now();
        tokio::time::advance(second).await;
        assert_eq!(recent() - start, second);

        note_waking();
        tokio::time::advance(second).await;
        assert_eq!([recent(), now(), recent()].map(|time| (time - start).as_secs()), [1, 2, 2]);
        assert_eq!(real_now(), recent().into_std());
        LATEST.take();
    }
}
