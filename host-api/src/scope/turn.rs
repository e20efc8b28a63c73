//! A request's use of its app's fair queue: to begin, and for work that is done outside its scripts.

use std::{
    cell::{Cell, OnceCell},
    future::poll_fn,
    pin::pin,
    rc::Rc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use tokio::{sync::SemaphorePermit, time::Instant};

use super::{
    Scope,
    fair_queue::{FairQueue, Stage, Ticket},
};
use crate::{budget, clock};

/// A job goes before others that have not begun until it has taken this long, so most end in one go.
const HEAD_START: Duration = Duration::from_millis(10);
/// A request that has taken this much of the worker's time may well go on for long.
const LONG_RUNNING: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Schedule {
    fair_queue: OnceCell<Rc<FairQueue>>,
    /// The worker's time that it has taken, in scripts and outside them.
    cost: Cell<Duration>,
    /// It has begun, and its cost is yet to be settled.
    is_booked: Cell<bool>,
    /// It was cancelled, or the node refused a part of it, so its cost is not what such a request takes.
    pub is_cut_short: Cell<bool>,
    /// Its scripts run without waiting when they are next polled.
    pub has_turn: Cell<bool>,
    /// Those who wait for the worker must be told once its scripts have run.
    pub must_call_next: Cell<bool>,
}

impl Schedule {
    #[inline]
    pub fn settle(&self) {
        if let Some(fair_queue) = self.fair_queue.get().filter(|_| self.is_booked.take()) {
            fair_queue.settle(self.cost.get(), self.is_cut_short.get());
        }
    }
}

/// A ticket in the fair queue. While it exists, [`Scope::idle`] keeps waiting.
pub(super) struct Queued(pub Rc<Ticket>, Rc<Scope>);

impl Queued {
    pub fn new(scope: &Rc<Scope>, waker: &Waker, stage: Stage, was_called: bool) -> Self {
        let (ticket, schedule) = (scope.fair_queue().enqueue(waker, stage, was_called), &scope.schedule);
        ticket.is_long_running.set(!schedule.is_booked.get() || schedule.cost.get() > LONG_RUNNING);
        scope.queued.update(|count| count + 1);
        Self(ticket, scope.clone())
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.1.queued.update(|count| count - 1);
        self.1.resume();
    }
}

impl Scope {
    #[inline]
    pub(super) fn fair_queue(&self) -> &Rc<FairQueue> {
        self.schedule.fair_queue.get_or_init(|| budget::uncharged(|| FairQueue::of(&self.origin.tenant)))
    }

    /// Waits until the worker has time for a new request of this app. Returns `false` if that would take too long.
    pub(crate) fn begin(&self) -> impl Future<Output = bool> {
        let mut ticket: Option<Rc<Ticket>> = None;
        poll_fn(move |cx| {
            match &ticket {
                None if self.schedule.is_booked.get() => return Poll::Ready(true),
                None if self.fair_queue().try_begin() => {}
                None => {
                    ticket = self.fair_queue().enqueue_newcomer(cx.waker());
                    return if ticket.is_some() { Poll::Pending } else { Poll::Ready(false) };
                }
                Some(ticket) if !ticket.is_called(cx.waker()) => return Poll::Pending,
                Some(ticket) if ticket.is_refused.get() => return Poll::Ready(false),
                Some(_) => self.schedule.must_call_next.set(true),
            }
            self.schedule.has_turn.set(true);
            self.schedule.is_booked.set(true);
            self.fair_queue().note_beginning();
            Poll::Ready(true)
        })
    }

    /// As [`begin`](Self::begin), for a request that must do some work before its scripts may run.
    pub(crate) async fn begin_with<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let output = self.begin().await.then(|| self.charged(work))?;
        self.schedule.has_turn.set(false);
        if self.schedule.must_call_next.take() {
            self.fair_queue().call_next();
        }
        Some(output)
    }

    /// For a request that is refused before it could wait.
    pub(crate) fn note_turned_away(&self) {
        self.fair_queue().note_turned_away();
    }

    /// Waits until its app has [room](super::Tenant::set_reply_room) to read a reply of this size.
    pub(crate) async fn take_reply_room(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        let tenant = &self.origin.tenant;
        let mut permit = pin!(tenant.reply_room.acquire_many(tenant.parts_of_reply_room(bytes)));
        let mut since: Option<Rc<Instant>> = None;
        poll_fn(|cx| {
            if let Some(since) = &since {
                self.note_delay(**since);
            }
            let polled = permit.as_mut().poll(cx);
            if polled.is_pending() {
                since.get_or_insert_with(|| self.fair_queue().note_unread_reply());
            }
            polled.map(Result::ok)
        })
        .await
    }

    /// Counts time against its app's share of the worker. It is no part of `limits.cpu`.
    #[inline]
    pub(crate) fn charge_worker(&self, time: Duration) {
        self.fair_queue().charge(time);
        self.schedule.cost.update(|cost| cost + time);
    }

    /// Does short work for this request at once, and counts it against its app's share of the worker.
    pub fn charged<T>(&self, work: impl FnOnce() -> T) -> T {
        let began = clock::now();
        let output = work();
        self.charge_worker(clock::now() - began);
        output
    }

    /// Has its scripts run before the app's other work, while what was just read is in the processor's cache.
    pub(crate) fn run_next(&self) {
        self.fair_queue().reserve();
        self.schedule.has_turn.set(true);
        self.schedule.must_call_next.set(true);
    }
}

/// A long job outside a request's scripts, such as reading a large reply, whose steps take turns as scripts do.
#[derive(Default)]
pub struct TurnTaker {
    ticket: Option<Queued>,
    spent: Duration,
}

impl TurnTaker {
    /// Polls `step` once the app has time for it.
    pub fn poll<T>(
        &mut self,
        scope: &Rc<Scope>,
        cx: &mut Context<'_>,
        step: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        if let Some(Queued(ticket, _)) = &self.ticket {
            scope.note_delay(ticket.since);
            if !ticket.is_called(cx.waker()) {
                return Poll::Pending;
            }
        }
        let (was_called, fair_queue) = (self.ticket.take().is_some(), scope.fair_queue());
        if !fair_queue.has_room() {
            let has_head_start = !self.spent.is_zero() && self.spent < HEAD_START;
            let stage = if has_head_start { Stage::Continuing } else { Stage::UnderWay };
            self.ticket = Some(Queued::new(scope, cx.waker(), stage, was_called));
            return Poll::Pending;
        }
        let before = scope.schedule.cost.get();
        let polled = scope.charged(|| step(cx));
        self.spent += scope.schedule.cost.get() - before;
        if was_called {
            fair_queue.call_next();
        }
        polled
    }
}
