//! The places in a bulkhead, and the calls that wait for one on any worker.
//!
//! Calls of a request that has had a place go first, since half a fan-out is worth nothing. Other requests wait in a
//! [`Backlog`], each with all of its calls, and are let in or refused as a whole.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

use crate::scope::Backlog;

/// Holds the count and not the bound, so that calls from before a reload still count after it.
#[derive(Default)]
pub struct BulkheadCount {
    in_use: AtomicUsize,
    /// Lets calls come and go with no lock while nobody waits.
    has_waiters: AtomicBool,
    waiters: Mutex<Waiters>,
}

#[derive(Default)]
struct Waiters {
    /// The bound, as the latest waiter's settings have it.
    most: usize,
    begun: VecDeque<Waiter>,
    newcomers: Backlog<Newcomer>,
}

/// Dropping it refuses the call.
type Waiter = oneshot::Sender<BulkheadPermit>;

/// The calls of a request that is yet to have a place. It is empty once it has been let in or refused.
#[derive(Clone, Default)]
pub struct Newcomer(Arc<Mutex<Vec<Waiter>>>);

pub struct BulkheadPermit(Arc<BulkheadCount>);

impl BulkheadCount {
    pub fn in_use(&self) -> usize {
        self.in_use.load(SeqCst)
    }

    /// A place, if one is free and nobody waits for it.
    #[inline]
    pub fn enter(self: &Arc<Self>, most: usize) -> Option<BulkheadPermit> {
        (!self.has_waiters.load(SeqCst) && self.take_place(most)).then(|| BulkheadPermit(self.clone()))
    }

    #[inline]
    fn take_place(&self, most: usize) -> bool {
        self.in_use.try_update(SeqCst, SeqCst, |count| (count < most).then_some(count + 1)).is_ok()
    }

    /// Joins the queue, as part of `newcomer` unless the request has had a place. Follow it with [`serve`](Self::serve).
    pub fn wait(&self, most: usize, newcomer: Option<&Newcomer>) -> oneshot::Receiver<BulkheadPermit> {
        let ((waiter, receiver), mut waiters) = (oneshot::channel(), self.waiters.lock());
        match newcomer {
            None => waiters.begun.push_back(waiter),
            Some(newcomer) => {
                let mut calls = newcomer.0.lock();
                if calls.is_empty() {
                    waiters.newcomers.push(Instant::now(), newcomer.clone());
                }
                calls.push(waiter);
            }
        }
        waiters.most = most;
        self.has_waiters.store(true, SeqCst);
        receiver
    }

    /// For a call that has given up waiting.
    pub fn note_refusal(&self) {
        self.waiters.lock().newcomers.note_refusal(Instant::now());
    }

    /// Hands out the free places, and refuses those who have waited too long.
    pub fn serve(self: &Arc<Self>) {
        // Outside the lock, since a permit that nobody takes is dropped, which comes back here.
        while let Some(waiter) = self.next_waiter() {
            drop(waiter.send(BulkheadPermit(self.clone())));
        }
    }

    /// Takes a place for the waiter that it returns.
    fn next_waiter(&self) -> Option<Waiter> {
        let (mut waiters, now) = (self.waiters.lock(), Instant::now());
        while let Some(expired) = waiters.newcomers.pop_expired(now) {
            expired.0.lock().clear();
        }
        // Streams can keep it full for hours, so calls that have given up must go even if no place is free.
        while waiters.begun.pop_front_if(|waiter| waiter.is_closed()).is_some() {}
        while self.in_use() < waiters.most {
            match waiters.begun.pop_front() {
                Some(waiter) if waiter.is_closed() => {}
                Some(waiter) if self.take_place(waiters.most) => return Some(waiter),
                Some(waiter) => waiters.begun.push_front(waiter),
                None => {
                    let Some(newcomer) = waiters.newcomers.pop(now) else { break };
                    waiters.begun.extend(newcomer.0.lock().drain(..));
                }
            }
        }
        self.has_waiters.store(!waiters.begun.is_empty() || !waiters.newcomers.is_empty(), SeqCst);
        None
    }
}

impl Drop for BulkheadPermit {
    #[inline]
    fn drop(&mut self) {
        self.0.in_use.fetch_sub(1, SeqCst);
        if self.0.has_waiters.load(SeqCst) {
            self.0.serve();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_have_given_up_are_forgotten_while_it_stays_full() {
        let bulkhead = Arc::<BulkheadCount>::default();
        let held = bulkhead.enter(1).unwrap();
        for _ in 0..100 {
            let place = bulkhead.wait(1, None);
            bulkhead.serve();
            drop(place);
        }
        let mut place = bulkhead.wait(1, None);
        bulkhead.serve();
        assert_eq!(bulkhead.waiters.lock().begun.len(), 1);
        drop(held);
        assert!(place.try_recv().is_ok());
    }
}
