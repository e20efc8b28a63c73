//! Where a backend call's task and its subscribers meet.
//!
//! The task stops when its last subscriber leaves, unless it has been told to run to its end.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use smallvec::SmallVec;
use tokio::time::Instant;

use crate::{
    Error, Result,
    budget::{Charge, DeferredCharge},
    scope::{Holding, MEMORY_STEP, Scope, Tenant},
    service::output::CallOutput,
    trace::{Outcome, Span, SpanIndex, SpanLabel},
};

#[derive(Default)]
pub struct PendingCall {
    /// From its completion until its last waiter is dropped.
    output: RefCell<Option<Result<CallOutput>>>,
    is_complete: Cell<bool>,
    runs_to_its_end: Cell<bool>,
    waiters: Cell<u32>,
    wakers: RefCell<SmallVec<[Waker; 1]>>,
    task: Cell<Option<Waker>>,
    /// The size of what is sent, which the task holds.
    sent_bytes: usize,
    /// For `sent_bytes`, while anybody waits.
    sent_charge: Cell<Charge>,
    /// For `output`, which the task allocates and the request frees.
    output_charge: Cell<DeferredCharge>,
    /// Counts a large `output` towards its app until the request does.
    output_holding: Cell<Option<Holding<Arc<Tenant>>>>,
    /// One for each line of the script that waits for it.
    spans: RefCell<SmallVec<[SpanIndex; 2]>>,
}

/// One subscriber's interest in a pending call.
pub struct Waiter {
    pub call: Rc<PendingCall>,
    pub span: SpanIndex,
    /// Where its waker is among the call's.
    waker_index: u32,
}

/// How one backend call went.
pub struct Completion {
    pub output: Result<CallOutput>,
    pub outcome: Outcome,
    pub retries: u8,
    /// `false` if the request is known not to have reached the backend.
    pub may_have_arrived: bool,
    pub span_id: u64,
    /// Which of the URLs was tried last.
    pub server: u16,
    pub ended: Instant,
}

impl Completion {
    /// For a call that could not be made at all.
    pub fn unsent(error: Error) -> Self {
        Self {
            outcome: Outcome::Cancelled,
            output: Err(error),
            retries: 0,
            may_have_arrived: false,
            span_id: 0,
            server: 0,
            ended: Instant::now(),
        }
    }
}

impl PendingCall {
    pub fn new(sent_bytes: usize) -> Rc<Self> {
        Rc::new(Self { sent_bytes, ..Self::default() })
    }

    /// Whether it is still under way for somebody.
    #[inline]
    pub fn is_joinable(&self) -> bool {
        self.waiters.get() > 0 && !self.is_complete.get()
    }

    /// From now on its task goes on even if all leave, unless they have left already.
    pub fn run_to_its_end(&self) {
        self.runs_to_its_end.set(self.is_joinable());
    }

    /// Looks at its output, if that has come.
    pub fn peek<T>(&self, look: impl FnOnce(&Result<CallOutput>) -> T) -> Option<T> {
        self.output.borrow().as_ref().map(look)
    }

    pub fn add_span(&self, label: &Arc<SpanLabel>, scope: &Scope) -> SpanIndex {
        let span = scope.trace().begin(label, scope.now(), None);
        self.spans.borrow_mut().push(span);
        span
    }

    pub fn update_spans(&self, scope: &Scope, change: impl Fn(&mut Span)) {
        self.spans.borrow().iter().for_each(|span| scope.trace().update(*span, &change));
    }

    #[inline]
    pub fn add_waiter(self: &Rc<Self>, span: SpanIndex) -> Waiter {
        if self.waiters.replace(self.waiters.get() + 1) == 0 {
            self.sent_charge.set(Charge::new(self.sent_bytes));
        }
        Waiter { call: self.clone(), span, waker_index: u32::MAX }
    }

    /// For its task: does `work`, unless everybody leaves first.
    pub fn while_wanted<F: Future>(&self, mut work: Pin<&mut F>) -> impl Future<Output = Option<F::Output>> {
        poll_fn(move |cx| {
            if self.waiters.get() == 0 && !self.runs_to_its_end.get() {
                return Poll::Ready(None);
            }
            let polled = work.as_mut().poll(cx);
            if polled.is_pending() {
                let known = self.task.take().filter(|task| task.will_wake(cx.waker()));
                self.task.set(known.or_else(|| Some(cx.waker().clone())));
            }
            polled.map(Some)
        })
    }

    pub fn wake_task(&self) {
        if let Some(task) = self.task.take() {
            task.wake();
        }
    }

    /// For its task: ends its spans, and wakes those who wait.
    pub fn complete(&self, scope: &Scope, completion: Completion) {
        let status = completion.output.as_ref().ok().map(CallOutput::status);
        self.update_spans(scope, |span| {
            (span.duration, span.server) = (completion.ended.duration_since(span.start), completion.server);
            (span.id, span.outcome, span.status, span.retries) =
                (completion.span_id, Some(completion.outcome), status, completion.retries);
        });
        self.is_complete.set(true);
        self.task.take();
        if self.waiters.get() > 0 {
            let weight = completion.output.as_ref().map_or(0, CallOutput::weight);
            self.output_charge.set(DeferredCharge::new(weight));
            if weight >= MEMORY_STEP {
                self.output_holding.set(Some(Holding::of(scope.origin.tenant.clone(), weight)));
            }
            self.output.replace(Some(completion.output));
            self.wakers.borrow().iter().for_each(|waker| scope.wake(waker));
        }
    }

    fn lose_last_waiter(&self) {
        // These count against the request, so they are dropped here, within it, and not later by the task.
        drop((self.sent_charge.take(), self.output_charge.take(), self.output.take(), self.wakers.take()));
        self.output_holding.take();
        if self.is_complete.get() || self.runs_to_its_end.get() {
            return;
        }
        if let Some(scope) = Scope::try_current() {
            let now = scope.now();
            self.update_spans(&scope, |span| {
                (span.outcome, span.duration) = (Some(Outcome::Cancelled), now.duration_since(span.start));
            });
        }
        self.wake_task();
    }
}

impl Waiter {
    /// Once the call is complete, takes what is needed from its output. `take` must not call `budget::tick`, which
    /// could suspend the request while the output is borrowed.
    #[inline]
    pub fn poll<T>(&mut self, cx: &mut Context<'_>, take: impl FnOnce(&mut Result<CallOutput>) -> T) -> Poll<T> {
        let call = &*self.call;
        if let Some(output) = &mut *call.output.borrow_mut() {
            drop((call.output_charge.take(), call.output_holding.take()));
            return Poll::Ready(take(output));
        }
        let mut wakers = call.wakers.borrow_mut();
        // Waiters mostly have the same waker, so look at this one's earlier entry, or else the last, before adding one.
        let likely = (self.waker_index as usize).min(wakers.len().saturating_sub(1));
        if wakers.get(likely).is_some_and(|waker| waker.will_wake(cx.waker())) {
            self.waker_index = likely as u32;
        } else {
            self.waker_index = wakers.len() as u32;
            wakers.push(cx.waker().clone());
        }
        Poll::Pending
    }

    /// For the subscriber who started a single call: the whole output, with its stream if it is one.
    pub fn poll_output(&mut self, cx: &mut Context<'_>) -> Poll<Result<CallOutput>> {
        let is_alone = self.call.waiters.get() == 1;
        self.poll(cx, |output| match output {
            _ if is_alone => std::mem::replace(output, Ok(CallOutput::Stream(None))),
            Ok(CallOutput::Stream(events)) => Ok(CallOutput::Stream(events.take())),
            Ok(CallOutput::Whole(reply) | CallOutput::Items(reply, _)) => Ok(CallOutput::Whole(reply.clone())),
            Err(error) => Err(error.clone()),
        })
    }
}

impl Drop for Waiter {
    #[inline]
    fn drop(&mut self) {
        if self.call.waiters.replace(self.call.waiters.get() - 1) == 1 {
            self.call.lose_last_waiter();
        }
    }
}
