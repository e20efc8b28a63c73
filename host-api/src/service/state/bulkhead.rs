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
    /// When the last of them was let in, if one has been since they began to wait.
    last_let_in: Option<Instant>,
}

/// Dropping it refuses the call.
type Waiter = oneshot::Sender<BulkheadPermit>;

/// The calls of a request that is yet to have a place. It is empty once it has been let in or refused.
#[derive(Clone, Default)]
pub struct Newcomer(Arc<Mutex<Vec<Waiter>>>);

/// A call's place in the queue.
pub struct Place {
    pub permit: oneshot::Receiver<BulkheadPermit>,
    /// It is the first call of a new request, and must call [`BulkheadCount::serve`] now and then, so that the request
    /// is refused in time even if no call comes or goes.
    pub keeps_time: bool,
}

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

    /// Joins the queue, as part of `newcomer` unless the request has had a place. Returns `None` if so many wait that it
    /// could not be let in in time.
    pub fn wait(self: &Arc<Self>, most: usize, newcomer: Option<&Newcomer>) -> Option<Place> {
        let (waiter, permit) = oneshot::channel();
        let keeps_time = {
            let mut waiters = self.waiters.lock();
            waiters.most = most;
            self.has_waiters.store(true, SeqCst);
            waiters.add(waiter, newcomer)
        };
        self.serve();
        keeps_time.map(|keeps_time| Place { permit, keeps_time })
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
                    let last = waiters.last_let_in.replace(now);
                    waiters.newcomers.note_served(now - last.unwrap_or(now));
                    waiters.begun.extend(newcomer.0.lock().drain(..));
                }
            }
        }
        self.has_waiters.store(!waiters.begun.is_empty() || !waiters.newcomers.is_empty(), SeqCst);
        None
    }
}

impl Waiters {
    /// Returns whether it is the first call of a new request, or `None` if that is turned away.
    fn add(&mut self, waiter: Waiter, newcomer: Option<&Newcomer>) -> Option<bool> {
        let Some(newcomer) = newcomer else {
            self.begun.push_back(waiter);
            return Some(false);
        };
        let mut calls = newcomer.0.lock();
        let is_first = calls.is_empty();
        if is_first {
            self.last_let_in.take_if(|_| self.newcomers.is_empty());
            if !self.newcomers.try_push(Instant::now(), newcomer.clone()) {
                return None;
            }
        }
        calls.push(waiter);
        Some(is_first)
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
        (0..100).for_each(|_| drop(bulkhead.wait(1, None)));
        let mut place = bulkhead.wait(1, None).unwrap();
        assert_eq!(bulkhead.waiters.lock().begun.len(), 1);
        drop(held);
        assert!(place.permit.try_recv().is_ok());
    }
}
