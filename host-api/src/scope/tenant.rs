//! What a node counts for one app, on all workers.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use tokio::sync::Semaphore;

/// Memory is counted in steps of this size, so that workers seldom write to the shared counter.
pub(crate) const MEMORY_STEP: usize = 64 << 10;
/// The room for replies is handed out in this many equal parts, since its size can change.
const REPLY_ROOM_PARTS: usize = 1 << 20;

/// An app, as the unit of fairness. There is one for each app on a node, whatever its releases.
pub struct Tenant {
    pub name: Arc<str>,
    held: AtomicIsize,
    /// What it may hold until the node's memory is next measured.
    ceiling: AtomicUsize,
    /// For its large replies while they are being read.
    pub(super) reply_room: Semaphore,
    reply_room_bytes: AtomicUsize,
    pub(crate) in_flight: AtomicUsize,
    must_free_memory: AtomicBool,
    /// How many threads are running [`offload`](super::offload) work for it.
    pub(super) threads: AtomicUsize,
    shed: [AtomicU64; ShedReason::ALL.len()],
}

/// Why the node refused work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShedReason {
    /// A request waited too long for a worker.
    Queue,
    InFlight,
    Memory,
    /// The same request keeps exceeding its limits.
    Repeated,
    /// A call found no place in its bulkhead.
    Bulkhead,
    /// The node had no port or file descriptor for a call.
    Sockets,
}

impl ShedReason {
    pub const ALL: [Self; 6] =
        [Self::Queue, Self::InFlight, Self::Memory, Self::Repeated, Self::Bulkhead, Self::Sockets];

    pub fn name(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::InFlight => "in_flight",
            Self::Memory => "memory",
            Self::Repeated => "repeated",
            Self::Bulkhead => "bulkhead",
            Self::Sockets => "sockets",
        }
    }
}

impl Tenant {
    pub fn new(name: &str) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            held: 0.into(),
            ceiling: usize::MAX.into(),
            reply_room: Semaphore::new(REPLY_ROOM_PARTS),
            reply_room_bytes: usize::MAX.into(),
            in_flight: 0.into(),
            must_free_memory: false.into(),
            threads: 0.into(),
            shed: Default::default(),
        })
    }

    /// Its requests and streams under way, on all workers.
    pub fn in_flight(&self) -> usize {
        self.in_flight.load(Relaxed)
    }

    pub(crate) fn count_shed(&self, reason: ShedReason) {
        self.shed[reason as usize].fetch_add(1, Relaxed);
    }

    /// How often its work has been refused for this reason.
    pub fn shed_count(&self, reason: ShedReason) -> u64 {
        self.shed[reason as usize].load(Relaxed)
    }

    /// Lets it hold this many bytes more than it does now, before it is short of memory.
    pub fn allow_growth(&self, bytes: usize) {
        self.ceiling.store(self.held_bytes().saturating_add(bytes), Relaxed);
    }

    /// Bounds the large replies that it reads at once. The others wait unread, which costs the process nothing.
    pub fn set_reply_room(&self, bytes: usize) {
        self.reply_room_bytes.store(bytes, Relaxed);
    }

    /// How many of `reply_room`'s permits a reply of this size takes.
    pub(super) fn parts_of_reply_room(&self, bytes: usize) -> u32 {
        (bytes / self.reply_room_bytes.load(Relaxed).div_ceil(REPLY_ROOM_PARTS).max(1)).min(REPLY_ROOM_PARTS) as u32
    }

    /// While this is set, it is short of memory, and its requests that hold much fail.
    pub fn set_must_free_memory(&self, must_free: bool) {
        self.must_free_memory.store(must_free, Relaxed);
    }

    pub fn must_free_memory(&self) -> bool {
        self.must_free_memory.load(Relaxed)
    }

    /// Whether its new requests, and large uploads and replies, are refused.
    #[inline]
    pub(crate) fn is_short_of_memory(&self) -> bool {
        self.must_free_memory() || self.held_bytes() > self.ceiling.load(Relaxed)
    }

    /// Roughly the bytes that its requests hold, on all workers. Small requests count as nothing.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.held.load(Relaxed).max(0).unsigned_abs()
    }

    /// Updates one holder's share of the app's memory total, and returns the change.
    #[inline]
    pub(super) fn report_held(&self, reported: &Cell<isize>, held: isize) -> isize {
        let rounded = held / MEMORY_STEP as isize * MEMORY_STEP as isize;
        let change = rounded - reported.replace(rounded);
        if change != 0 {
            self.held.fetch_add(change, Relaxed);
        }
        change
    }
}

/// Counts memory towards an app until it is dropped: for memory outside any scope, such as an upload's.
pub struct Holding<T: AsRef<Tenant>> {
    tenant: T,
    reported: Cell<isize>,
}

impl<T: AsRef<Tenant>> Holding<T> {
    #[inline]
    pub fn new(tenant: T) -> Self {
        Self { tenant, reported: Cell::new(0) }
    }

    /// For memory that is in use already, and so cannot be refused.
    pub(crate) fn of(tenant: T, bytes: usize) -> Self {
        let holding = Self::new(tenant);
        holding.tenant.as_ref().report_held(&holding.reported, bytes as isize);
        holding
    }

    /// Returns `false` if it has grown while its app is short of memory. The caller must then refuse its work.
    #[inline]
    pub fn resize(&mut self, bytes: usize) -> bool {
        let tenant = self.tenant.as_ref();
        let fits = tenant.report_held(&self.reported, bytes as isize) <= 0 || !tenant.is_short_of_memory();
        if !fits {
            tenant.count_shed(ShedReason::Memory);
        }
        fits
    }
}

impl<T: AsRef<Tenant>> Drop for Holding<T> {
    #[inline]
    fn drop(&mut self) {
        self.tenant.as_ref().report_held(&self.reported, 0);
    }
}
