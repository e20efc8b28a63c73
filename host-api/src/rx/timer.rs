//! A deadline that is cheap to move.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep_until};

/// The runtime hears of the deadline only when there is a wait, so moving it per item costs nothing.
#[derive(Default)]
pub(crate) struct Timer {
    deadline: Option<Instant>,
    sleep: Option<Pin<Box<Sleep>>>,
}

impl Timer {
    pub fn after(wait: Duration) -> Self {
        Self { deadline: Some(Instant::now() + wait), sleep: None }
    }

    pub fn set(&mut self, deadline: Instant) {
        self.deadline = Some(deadline);
    }

    /// Sets it, unless it is set already.
    pub fn ensure(&mut self, wait: Duration) {
        self.deadline.get_or_insert_with(|| Instant::now() + wait);
    }

    pub fn clear(&mut self) {
        self.deadline = None;
    }

    /// Whether the deadline has passed, with no wake-up if it has not.
    pub fn is_due(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Gives the deadline once it has passed, and clears it. Pending for as long as there is none.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Instant> {
        let Some(deadline) = self.deadline else { return Poll::Pending };
        if !self.is_due() {
            let sleep = self.sleep.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
            if sleep.deadline() != deadline {
                sleep.as_mut().reset(deadline);
            }
            ready!(sleep.as_mut().poll(cx));
        }
        self.clear();
        Poll::Ready(deadline)
    }
}
