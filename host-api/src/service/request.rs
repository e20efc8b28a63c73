//! The state that one request's calls share.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::hash_map::Entry,
    hash::Hash,
    rc::Rc,
};

use foldhash::HashMap;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

use super::{Mocks, flight::Flight, key::Key, policy::batch::Group};
use crate::{
    scope::Scope,
    trace::{Trace, TraceContext},
};

#[derive(Default)]
pub struct RequestCalls {
    pub(super) mocks: OnceCell<Rc<dyn Mocks>>,
    pub(super) reads: RefCell<Ongoing<Key, Rc<Flight>>>,
    pub(super) batches: RefCell<Ongoing<Key, Group>>,
    /// Counts KiB; see [`Scope::room_to_receive`].
    intake: OnceCell<Semaphore>,
    trace: Trace,
    context: OnceCell<TraceContext>,
    /// The time, and the poll in which it was read.
    clock: Cell<Option<(Instant, u32)>>,
}

impl RequestCalls {
    /// Sends this request's calls to `mocks`, under each call's timeout and fallback. The first
    /// mocks that a request is given stay.
    pub fn use_mocks(&self, mocks: Rc<dyn Mocks>) {
        self.mocks.get_or_init(|| mocks);
    }
}

impl Scope {
    #[inline]
    pub fn trace(&self) -> &Trace {
        &self.calls.trace
    }

    pub fn trace_context(&self) -> &TraceContext {
        self.calls.context.get_or_init(|| TraceContext::of(&self.origin.headers))
    }

    /// A reply is on the request's account only once it is whole. So that hundreds of large ones
    /// cannot pile up before then, those being read at one time must fit in its memory limit.
    pub(super) async fn room_to_receive(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        let all = u32::try_from(self.origin.limits.memory >> 10).unwrap_or(u32::MAX);
        let intake = self.calls.intake.get_or_init(|| Semaphore::new(all as usize));
        intake.acquire_many((bytes >> 10).min(all as usize) as u32).await.ok()
    }

    /// Reads the clock once for all the calls of a poll, which is one time slice at most.
    #[inline]
    pub(super) fn now(&self) -> Instant {
        if let Some((now, _)) = self.calls.clock.get().filter(|(_, poll)| *poll == self.polls()) {
            return now;
        }
        let now = Instant::now();
        self.calls.clock.set(Some((now, self.polls())));
        now
    }
}

/// Work that later calls may join. What has ended is cleared out now and then, which costs less
/// than each task removing its own entry.
pub(crate) struct Ongoing<K, V> {
    entries: HashMap<K, V>,
    sweep_at: usize,
}

const FIRST_SWEEP: usize = 48;

impl<K, V> Default for Ongoing<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::default(), sweep_at: FIRST_SWEEP }
    }
}

impl<K: Hash + Eq, V> Ongoing<K, V> {
    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        if self.entries.is_empty() { None } else { self.entries.get(key) }
    }

    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key)
    }

    /// The entry may hold work that has ended.
    pub fn entry(&mut self, key: K, goes_on: impl Fn(&V) -> bool) -> Entry<'_, K, V> {
        if self.entries.len() >= self.sweep_at {
            self.entries.retain(|_, work| goes_on(work));
            self.sweep_at = FIRST_SWEEP.max(2 * self.entries.len());
        } else if self.entries.len() == 3 {
            // A request makes a call or two, or it fans out: skip the sizes in between.
            self.entries.reserve(FIRST_SWEEP - 3);
        }
        self.entries.entry(key)
    }
}
