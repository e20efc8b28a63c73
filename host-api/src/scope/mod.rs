//! A request's context: who it is for, what it may spend, and its share of the worker.
//!
//! Scripts and pipelines run only inside [`Scope::run`] or [`Scope::run_stream`], on a tokio
//! `LocalRuntime`. They may be suspended at any [`tick`](crate::budget::tick), while other requests run, so no
//! worker-wide borrow or lock may be held across one.

mod account;
mod background;
mod backlog;
mod deadline;
mod deferred_drop;
mod driver;
mod extension;
mod fair_queue;
mod first_task;
pub(crate) mod log;
pub(crate) mod offload;
mod pace;
mod stack;
mod tenant;
mod turn;

use std::{
    cell::{Cell, OnceCell, RefCell},
    future::poll_fn,
    net::{IpAddr, Ipv4Addr},
    rc::Rc,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

pub(crate) use account::{credit_relayed, unmetered};
pub use background::BackgroundWork;
pub(crate) use backlog::{Backlog, LONGEST_WAIT, WAIT_WHEN_OVERLOADED};
pub(crate) use deadline::Deadline;
pub(crate) use deferred_drop::drop_iteratively;
pub use driver::Driven;
pub(crate) use driver::wait;
use futures_util::{Stream, StreamExt, stream};
use http::HeaderMap;
pub(crate) use tenant::MEMORY_STEP;
pub use tenant::{Holding, ShedReason, Tenant};
use tokio::time::Instant;
pub use turn::TurnTaker;

use crate::{
    Result,
    limits::Limits,
    rate_limit::RateLimits,
    trace::{Trace, TraceContext},
};

/// Who a request is from and for.
pub struct Origin {
    pub id: compact_str::CompactString,
    /// The client's headers.
    pub headers: HeaderMap,
    pub client_ip: IpAddr,
    pub tenant: Arc<Tenant>,
    pub release: Arc<str>,
    pub limits: Limits,
    pub rate_limits: Option<Arc<RateLimits>>,
}

impl Origin {
    /// For work that no client asked for, such as loading a script.
    pub fn local(app: &str, limits: Limits) -> Self {
        Self {
            id: "".into(),
            headers: HeaderMap::new(),
            tenant: Tenant::new(app),
            release: "".into(),
            limits,
            client_ip: Ipv4Addr::LOCALHOST.into(),
            rate_limits: None,
        }
    }
}

pub struct Scope {
    pub origin: Origin,
    /// The service layer's state for this request.
    pub(crate) extension: extension::Extension,
    trace: Trace,
    trace_context: OnceCell<TraceContext>,
    account: account::Account,
    schedule: turn::Schedule,
    first_task: first_task::FirstTask,
    /// The latest time that the node made one of its calls wait: from when, and until when.
    delay: Cell<Option<(Instant, Instant)>>,
    /// Its code is paused in mid-poll, so nothing else of this request may run.
    is_suspended: Cell<bool>,
    /// How many of its tasks are ready to run, but wait in the app's fair queue.
    queued: Cell<u32>,
    resume_waiters: RefCell<Vec<Waker>>,
    polls: Cell<u32>,
    deferred_drops: deferred_drop::DeferredDrops,
    /// The value that a script last threw, kept until the end of the poll. An `Error` crosses threads, so it cannot
    /// hold it.
    pub(crate) thrown: Cell<Option<Box<dyn std::any::Any>>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Rc<Scope>>> = const { RefCell::new(None) };
}

impl Scope {
    pub fn new(origin: Origin) -> Rc<Self> {
        Rc::new(Self {
            origin,
            extension: extension::Extension::default(),
            trace: Trace::default(),
            trace_context: OnceCell::new(),
            account: account::Account::default(),
            schedule: turn::Schedule::default(),
            first_task: first_task::FirstTask::default(),
            delay: Cell::new(None),
            is_suspended: Cell::new(false),
            queued: Cell::new(0),
            resume_waiters: RefCell::default(),
            polls: Cell::new(0),
            deferred_drops: deferred_drop::DeferredDrops::default(),
            thrown: Cell::new(None),
        })
    }

    /// The scope whose code is running.
    ///
    /// # Panics
    /// Outside any scope.
    #[inline]
    pub fn current() -> Rc<Self> {
        Self::try_current().expect("scripts and pipelines run within a scope")
    }

    #[inline]
    pub fn try_current() -> Option<Rc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Polls and drops `work` within this scope. A spent budget or a panic ends it with an error.
    /// One scope may run several things, which then share its budget.
    pub fn run<T: 'static, F: Future<Output = Result<T>> + 'static>(
        self: &Rc<Self>,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let mut driven = Driven::new(self.clone(), stream::once(work), true);
        poll_fn(move |cx| {
            driven.poll_next_unpin(cx).map(|result| result.expect("a future is not polled after its end"))
        })
    }

    /// As [`run`](Self::run), for a stream. An error ends it.
    pub fn run_stream<T: 'static>(self: &Rc<Self>, work: impl Stream<Item = Result<T>> + 'static) -> Driven<T> {
        Driven::new(self.clone(), work, false)
    }

    /// Runs `work` to its end within this scope, here and now, with no runtime and no time slices.
    pub fn run_now<T: 'static>(self: &Rc<Self>, work: impl FnOnce() -> Result<T> + 'static) -> Result<T> {
        driver::run_now(self, work)
    }

    #[inline]
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    pub fn trace_context(&self) -> &TraceContext {
        self.trace_context.get_or_init(|| TraceContext::of(&self.origin.headers))
    }

    /// From now on, the budgets for time and calls are per second.
    pub fn start_streaming(&self) {
        self.account.start_window();
        self.schedule.settle();
    }

    /// Takes note that the node has made one of its calls wait since `began`.
    pub(crate) fn note_delay(&self, began: Instant) {
        // Waits that overlap count as one.
        let earlier = self.delay.get().filter(|(_, until)| *until >= began).map(|(from, _)| from.min(began));
        self.delay.set(Some((earlier.unwrap_or(began), Instant::now())));
    }

    /// How much of the time since `then` its latest delay has taken.
    pub(crate) fn delay_since(&self, then: Instant) -> Duration {
        self.delay.get().map_or(Duration::ZERO, |(from, until)| until - from.max(then))
    }

    /// The time that its scripts and operators have used.
    pub fn script_time(&self) -> Duration {
        self.account.total_time()
    }

    /// How often it has been polled. While this is unchanged, nothing else has run on the worker.
    #[inline]
    pub(crate) fn polls(&self) -> u32 {
        self.polls.get()
    }

    /// For a task spawned from within the scope: waits until the request has nothing else to run.
    pub async fn idle(&self) {
        // A request that woke itself is behind this task in the runtime's queue, so yield to let it run first.
        // The rounds are bounded, so that a stream that is always busy cannot delay a batch for ever.
        let (mut seen, mut rounds) = (None, 0);
        poll_fn(|cx| {
            if self.is_suspended.get() {
                self.wake_when_resumed(cx.waker());
            } else if self.queued.get() > 0 && rounds < 16 {
                self.wake_when_resumed(cx.waker());
                rounds += u32::from(seen.replace(self.polls.get()) != Some(self.polls.get()));
            } else if seen.replace(self.polls.get()) != Some(self.polls.get()) && rounds < 16 {
                rounds += 1;
                cx.waker().wake_by_ref();
            } else {
                return Poll::Ready(());
            }
            Poll::Pending
        })
        .await;
    }

    fn wake_when_resumed(&self, waker: &Waker) {
        self.resume_waiters.borrow_mut().push(waker.clone());
    }

    fn set_suspended(&self, is_suspended: bool) {
        if self.is_suspended.replace(is_suspended) && !is_suspended {
            self.resume();
        }
    }

    fn resume(&self) {
        self.resume_waiters.take().into_iter().for_each(Waker::wake);
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.account.report_held(&self.origin.tenant, 0);
        self.schedule.settle();
    }
}

/// Gives this thread's free pages back to the system, which an idle thread would never do itself.
pub fn return_free_memory() {
    crate::value::shrink_document_slots();
    crate::budget::release_freed_blocks();
    mimalloc::collect(true);
}

#[cfg(test)]
mod tests;
