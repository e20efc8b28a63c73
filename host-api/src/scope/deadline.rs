//! Timers for deadlines, which every request and call sets and few reach.
//!
//! A timer of tokio's takes a lock when it is set, and again when it is cancelled. These are entries in a table of the
//! worker's, and one task sleeps until the earliest.

use std::{
    cell::RefCell,
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll, Waker, ready},
};

use slab::Slab;
use tokio::time::{Instant, sleep_until};

use crate::{budget, clock};

/// Completes once its time has come. It needs a tokio `LocalRuntime`.
pub(crate) struct Deadline {
    at: Instant,
    /// Its place in the table, once it has been polled.
    key: Option<usize>,
}

struct Table {
    /// An entry loses its waker when its time comes.
    entries: Slab<(Instant, Option<Waker>)>,
    /// When the task next looks at the entries, unless it is woken.
    next_check: Option<Instant>,
    /// `None` if there is no task.
    task: Option<Waker>,
}

thread_local! {
    static TABLE: RefCell<Table> = const { RefCell::new(Table { entries: Slab::new(), next_check: None, task: None }) };
}

impl Deadline {
    #[inline]
    pub fn at(at: Instant) -> Self {
        Self { at, key: None }
    }
}

impl Future for Deadline {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        TABLE.with_borrow_mut(|table| {
            match self.key.map(|key| &mut table.entries[key].1) {
                Some(None) => return Poll::Ready(()),
                Some(Some(waker)) => waker.clone_from(cx.waker()),
                None => self.key = Some(budget::uncharged(|| table.add(self.at, cx.waker()))),
            }
            Poll::Pending
        })
    }
}

impl Drop for Deadline {
    #[inline]
    fn drop(&mut self) {
        if let Some(key) = self.key {
            drop(TABLE.try_with(|table| table.borrow_mut().entries.remove(key)));
        }
    }
}

impl Table {
    #[inline]
    fn add(&mut self, at: Instant, waker: &Waker) -> usize {
        if self.next_check.is_none_or(|next| at < next) {
            self.check_sooner(at);
        }
        self.entries.insert((at, Some(waker.clone())))
    }

    #[cold]
    fn check_sooner(&mut self, at: Instant) {
        self.next_check = Some(at);
        let start = || {
            tokio::task::spawn_local(Checker.run());
            Waker::noop().clone()
        };
        self.task.get_or_insert_with(start).wake_by_ref();
    }

    /// Wakes those whose time has come. Returns the earliest time of the others.
    fn check(&mut self, task: &Waker) -> Option<Instant> {
        let now = clock::now();
        (self.task, self.next_check) = (Some(task.clone()), None);
        for (_, (at, waker)) in &mut self.entries {
            if *at > now {
                self.next_check = Some(self.next_check.map_or(*at, |next| next.min(*at)));
            } else if let Some(waker) = waker.take() {
                waker.wake();
            }
        }
        if self.entries.len() < self.entries.capacity() / 16 {
            self.entries.shrink_to_fit();
        }
        self.next_check
    }
}

/// The task that checks the table. A thread can outlive its runtime, so it leaves word when it is dropped.
struct Checker;

impl Checker {
    async fn run(self) {
        let mut timer = pin!(sleep_until(Instant::now()));
        poll_fn(|cx| {
            while let Some(next) = TABLE.with_borrow_mut(|table| table.check(cx.waker())) {
                timer.as_mut().reset(next);
                ready!(timer.as_mut().poll(cx));
            }
            Poll::Pending
        })
        .await
    }
}

impl Drop for Checker {
    fn drop(&mut self) {
        let _ = TABLE.try_with(|table| {
            let table = &mut *table.borrow_mut();
            (table.task, table.next_check) = (None, None);
        });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::{
        runtime::{Builder, LocalOptions},
        time::{sleep, timeout},
    };

    use super::*;

    /// Sets deadlines of many lengths at many times, and gives some up early.
    async fn each_ends_on_time(seed: u64) {
        let mut dice = fastrand::Rng::with_seed(seed);
        let tasks = Vec::from_iter((0..300).map(|_| {
            let [delay, length, patience] = [(); 3].map(|()| Duration::from_millis(dice.u64(..5000) >> dice.u8(..10)));
            tokio::task::spawn_local(async move {
                sleep(delay).await;
                let start = Instant::now();
                let has_ended = timeout(patience, Deadline::at(start + length)).await.is_ok();
                assert_eq!(start.elapsed(), length.min(patience));
                assert!(length == patience || has_ended == (length < patience));
            })
        }));
        futures_util::future::try_join_all(tasks).await.unwrap();
        assert!(TABLE.with_borrow(|table| table.entries.is_empty()));
    }

    #[test]
    fn deadlines_end_on_time_on_each_runtime_of_a_thread() {
        for seed in 0..5 {
            let runtime =
                Builder::new_current_thread().enable_time().start_paused(true).build_local(LocalOptions::default());
            runtime.unwrap().block_on(each_ends_on_time(seed));
        }
    }

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn a_deadline_wakes_the_task_that_polled_it_last() {
        let (start, length) = (Instant::now(), Duration::from_secs(1));
        let mut deadline = Deadline::at(start + length);
        assert!(futures_util::poll!(&mut deadline).is_pending());
        timeout(length * 2, tokio::task::spawn_local(deadline)).await.unwrap().unwrap();
        assert_eq!(start.elapsed(), length);
    }
}
