//! What a request has spent, and the checks that suspend it or fail it.

use std::{
    cell::{Cell, OnceCell},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    CURRENT, Scope, ShedReason, Tenant,
    stack::{self, Suspension},
};
use crate::{
    Error, Result,
    budget::{self, Enforcer, Exceeded, Meter, Reason},
    clock,
};

/// How long a request runs before others get a turn.
pub(super) const SLICE: Duration = Duration::from_micros(500);
/// A request that holds more than this cannot go on while its app must free memory.
const LARGE: isize = 1 << 20;
/// Far more than relaying a byte takes, and far less than a script that computes on each item.
const TIME_PER_RELAYED_BYTE: Duration = Duration::from_micros(1);

static ENFORCER: Enforcer = Enforcer { review, fail: record_failure };

thread_local! {
    /// This thread's processor time, when it was last read.
    static THREAD_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Does work for the worker itself, such as compiling: no request pays for it, or is suspended in it.
pub(crate) fn unmetered<T>(work: impl FnOnce() -> T) -> T {
    let (scope, began) = (CURRENT.take(), Instant::now());
    let meter = Meter::unlimited().install();
    let output = work();
    meter.install();
    if let Some(scope) = &scope {
        scope.account.running_since.update(|since| since.map(|since| since + began.elapsed()));
    }
    CURRENT.set(scope);
    output
}

/// Gives the running stream back the time that relaying so many of a backend's bytes may take. So `limits.cpu` does
/// not bound how fast a stream may be.
#[inline]
pub(crate) fn credit_relayed(bytes: usize) {
    CURRENT.with_borrow(|scope| {
        if let Some(account) = scope.as_ref().map(|scope| &scope.account).filter(|it| it.window.get().is_some()) {
            account
                .time
                .update(|time| time.saturating_sub(TIME_PER_RELAYED_BYTE * bytes.try_into().unwrap_or(u32::MAX)));
        }
    });
}

impl Scope {
    /// Accounts for one call to a backend. It may be called from outside the scope.
    pub fn count_call(&self) -> Result<()> {
        let (account, most) = (&self.account, self.origin.limits.calls);
        account.renew_window();
        account.calls.set(account.calls.get() + 1);
        if account.calls.get() <= most {
            return Ok(());
        }
        let message = format!("the request made more than {most} backend calls (limits.calls)");
        Err(account.failure.get_or_init(|| Exceeded::limit(message)).clone().into())
    }
}

fn review(meter: &Meter, wanted: usize) -> Result<(), Exceeded> {
    let Some(scope) = Scope::try_current() else { return Ok(()) };
    let (account, limits) = (&scope.account, &scope.origin.limits);
    if let Some(failure) = account.failure.get() {
        return Err(budget::stop(failure.clone()));
    }
    if !meter.has_memory_for(wanted) {
        let mebibytes = limits.memory as f64 / f64::from(1 << 20);
        return Err(budget::fail(format!("the request needs more than {mebibytes} MiB (limits.memory)")));
    }
    if meter.held() > LARGE && scope.origin.tenant.must_free_memory() {
        scope.origin.tenant.count_shed(ShedReason::Memory);
        return Err(budget::stop(Exceeded(Arc::new(Reason::NodeMemory))));
    }
    if !meter.has_stack() {
        return Err(budget::fail("the script or its pipeline recurses too deeply".into()));
    }
    let is_slice_over = account.running_since.get().is_some_and(|since| since.elapsed() >= SLICE);
    if is_slice_over {
        account.stop_clock();
        account.running_since.set(Some(clock::real_now()));
    }
    if account.time.get() > limits.cpu {
        return Err(budget::fail(format!("the script ran for more than {:?} (limits.cpu)", limits.cpu)));
    }
    if is_slice_over {
        drop(scope);
        stack::suspend(Suspension::SliceOver);
    }
    Ok(())
}

fn record_failure(exceeded: Exceeded) -> Exceeded {
    match Scope::try_current() {
        Some(scope) => scope.account.failure.get_or_init(|| exceeded).clone(),
        None => exceeded,
    }
}

/// What a request has spent.
#[derive(Default)]
pub(super) struct Account {
    /// The first limit that it passed. Once set, the request cannot succeed.
    failure: OnceCell<Exceeded>,
    time: Cell<Duration>,
    calls: Cell<usize>,
    /// For a stream: when the second began that `time` and `calls` are for.
    window: Cell<Option<tokio::time::Instant>>,
    total_time: Cell<Duration>,
    running_since: Cell<Option<Instant>>,
    /// Wall time since it last began to run.
    wall_time: Cell<Duration>,
    held: Cell<isize>,
    reported_held: Cell<isize>,
}

impl Account {
    pub fn failure(&self) -> Option<Error> {
        self.failure.get().cloned().map(Error::from)
    }

    pub fn total_time(&self) -> Duration {
        self.total_time.get()
    }

    /// Adds processor time, which may have been spent on another thread.
    pub fn charge(&self, used: Duration) {
        self.time.update(|time| time + used);
        self.total_time.update(|time| time + used);
    }

    pub fn start_window(&self) {
        self.window.set(Some(tokio::time::Instant::now()));
    }

    /// Makes the meter this request's. Returns the one to restore.
    pub fn enter(&self, scope: &Scope, stack_floor: usize) -> Meter {
        self.renew_window();
        // Requests that run in many short polls may never tick often enough for a review, so check them here.
        let is_due = self.failure.get().is_some() || self.time.get() > scope.origin.limits.cpu;
        self.running_since.set(Some(clock::real_now()));
        Meter::new(&ENFORCER, self.held.get(), scope.origin.limits.memory, stack_floor, is_due).install()
    }

    /// Undoes `enter`. Returns how long the request kept the worker.
    pub fn leave(&self, scope: &Scope, outer: Meter) -> Duration {
        self.stop_clock();
        // Never below zero: freeing what others allocated must not raise its limit.
        self.held.set(outer.install().held().max(0));
        self.report_held(&scope.origin.tenant, self.held.get());
        self.wall_time.take()
    }

    pub fn report_held(&self, tenant: &Tenant, held: isize) {
        tenant.report_held(&self.reported_held, held);
    }

    fn stop_clock(&self) {
        let Some(since) = self.running_since.take() else { return };
        let wall = clock::real_now() - since;
        // A long stretch may have been spent waiting for a processor, which is not the script's
        // fault. Asking the system costs too much for the short ones.
        let used = if wall < SLICE { wall } else { wall.min(thread_time_since_last_asked()) };
        self.wall_time.update(|wall_time| wall_time + wall);
        self.charge(used);
    }

    fn renew_window(&self) {
        if self.window.get().is_some_and(|start| start.elapsed() >= Duration::from_secs(1)) {
            self.start_window();
            self.time.take();
            self.calls.take();
        }
    }
}

pub(super) fn thread_time_since_last_asked() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write to, and every thread has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    let now = Duration::new(time.tv_sec as u64, time.tv_nsec as u32);
    now.saturating_sub(THREAD_TIME.replace(now))
}
