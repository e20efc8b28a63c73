//! Counts the work, memory and stack that the running request uses.
//!
//! Code that can run long or grow large calls [`tick`] or one of its relatives. Those only update this thread's
//! counters. When a counter runs out they call the [`Enforcer`], which suspends the request or fails it. After one
//! failure every later tick fails too, so ignoring the error gains nothing. Outside a request there are no limits.

mod allocator;
mod charge;

use std::{cell::Cell, sync::Arc};

pub(crate) use allocator::release_freed_blocks;
pub use allocator::{CountingAllocator, reuse_freed_blocks};
pub(crate) use charge::{Charge, DeferredCharge};

type Result<T> = std::result::Result<T, Exceeded>;

/// Why a request may not go on. `?` turns it into an `Error`.
#[derive(Clone, Debug)]
pub struct Exceeded(pub(crate) Arc<Reason>);

#[derive(Debug)]
pub(crate) enum Reason {
    /// The request has passed one of its own limits, which the message names.
    Limit(String),
    NodeMemory,
}

impl Exceeded {
    pub(crate) fn limit(message: String) -> Self {
        Self(Arc::new(Reason::Limit(message)))
    }
}

/// What the layer that runs requests does when a counter runs out.
pub(crate) struct Enforcer {
    /// Checks every limit, as if the request held this many more bytes. It may suspend the request.
    pub review: fn(&Meter, usize) -> Result<()>,
    /// Records that the request has failed, and returns its first failure.
    pub fail: fn(Exceeded) -> Exceeded,
}

/// Ticks between two reviews, each of which reads the clock.
const FUEL: isize = 1024;
/// Handling this many bytes takes about as long as the work between two ticks.
const BYTES_PER_TICK: usize = 128;
pub(crate) const SHORT_OF_MEMORY: &str = "the node is short of memory (limits.node_memory)";

/// The running request's counters, in the form that is quickest to check.
#[derive(Clone)]
pub(crate) struct Meter {
    fuel: Cell<isize>,
    held: Cell<isize>,
    ceiling: Cell<isize>,
    stack_floor: Cell<usize>,
    enforcer: Cell<Option<&'static Enforcer>>,
}

impl Meter {
    pub const fn unlimited() -> Self {
        Self {
            fuel: Cell::new(FUEL),
            held: Cell::new(0),
            ceiling: Cell::new(isize::MAX),
            stack_floor: Cell::new(0),
            enforcer: Cell::new(None),
        }
    }

    /// For a request that holds `held` bytes and may hold `memory`. If `is_due`, its first tick checks every limit.
    #[inline]
    pub fn new(enforcer: &'static Enforcer, held: isize, memory: usize, stack_floor: usize, is_due: bool) -> Self {
        Self {
            fuel: Cell::new(if is_due { 0 } else { FUEL }),
            held: Cell::new(held),
            ceiling: Cell::new(isize::try_from(memory).unwrap_or(isize::MAX)),
            stack_floor: Cell::new(stack_floor),
            enforcer: Cell::new(Some(enforcer)),
        }
    }

    /// Makes this the thread's meter, and returns the previous one.
    #[inline]
    pub fn install(self) -> Self {
        METER.with(|meter| {
            meter.fuel.swap(&self.fuel);
            meter.held.swap(&self.held);
            meter.ceiling.swap(&self.ceiling);
            meter.stack_floor.swap(&self.stack_floor);
            meter.enforcer.swap(&self.enforcer);
        });
        self
    }

    pub fn held(&self) -> isize {
        self.held.get()
    }

    #[inline]
    pub fn has_memory_for(&self, bytes: usize) -> bool {
        self.held.get().saturating_add_unsigned(bytes) <= self.ceiling.get()
    }

    #[inline(always)]
    pub fn has_stack(&self) -> bool {
        stack_pointer() > self.stack_floor.get()
    }

    /// Returns the ticks left until the next review. It takes at most `FUEL`, so that the count cannot wrap around.
    #[inline(always)]
    fn burn(&self, ticks: usize) -> isize {
        self.fuel.update(|fuel| fuel - ticks.min(FUEL as usize) as isize);
        self.fuel.get()
    }
}

thread_local! {
    static METER: Meter = const { Meter::unlimited() };
}

/// Accounts for one small step. The request may be suspended here.
#[inline]
pub fn tick() -> Result<()> {
    spend(1)
}

/// Accounts for many small steps at once.
#[inline]
pub fn spend(ticks: usize) -> Result<()> {
    let is_fine =
        METER.with(|meter| meter.burn(ticks) > 0 && meter.held.get() <= meter.ceiling.get() && meter.has_stack());
    if is_fine { Ok(()) } else { review(0) }
}

/// Accounts for going through this many bytes, where the request must not be suspended. Its next tick settles it.
#[inline]
pub(crate) fn owe(bytes: usize) {
    METER.with(|meter| meter.burn(bytes / BYTES_PER_TICK));
}

/// Accounts for going through this many bytes.
#[inline]
pub fn scan(bytes: usize) -> Result<()> {
    spend(1 + bytes / BYTES_PER_TICK)
}

/// Fails unless the request can afford this many more bytes. Call it before making them.
#[inline]
pub fn reserve(bytes: usize) -> Result<()> {
    let fits = METER.with(|meter| meter.has_memory_for(bytes));
    if fits { spend(bytes / BYTES_PER_TICK) } else { review(bytes) }
}

/// Private, like `remove_held`: outside the allocator, memory is charged through the guards of `charge`.
#[inline]
fn add_held(bytes: usize) {
    METER.with(|meter| meter.held.set(meter.held.get().wrapping_add_unsigned(bytes)));
}

#[inline]
fn remove_held(bytes: usize) {
    METER.with(|meter| meter.held.set(meter.held.get().wrapping_sub_unsigned(bytes)));
}

/// Runs `work` within the budget, and then forgets what it allocated or freed. It is for making
/// things that another task will free.
#[inline]
pub(crate) fn uncharged<T>(work: impl FnOnce() -> T) -> T {
    let held = METER.with(|meter| meter.held.get());
    let output = work();
    METER.with(|meter| meter.held.set(held));
    output
}

/// Fails the running request because it has passed a limit. Every later tick fails too.
#[cold]
pub(crate) fn fail(message: String) -> Exceeded {
    stop(Exceeded::limit(message))
}

pub(crate) fn stop(exceeded: Exceeded) -> Exceeded {
    let Some(enforcer) = METER.with(|meter| meter.enforcer.get()) else { return exceeded };
    METER.with(|meter| meter.fuel.set(0));
    (enforcer.fail)(exceeded)
}

#[cold]
fn review(wanted: usize) -> Result<()> {
    METER.with(|meter| meter.fuel.set(FUEL));
    let meter = METER.with(Meter::clone);
    meter.enforcer.get().map_or(Ok(()), |enforcer| (enforcer.review)(&meter, wanted))
}

/// Roughly where the stack has grown down to.
#[inline(always)]
fn stack_pointer() -> usize {
    let marker = std::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr().addr()
}
