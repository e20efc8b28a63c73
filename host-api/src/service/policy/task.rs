//! Runs a backend call as a task of its own, so that it makes progress whether or not its request is reading.
//!
//! A read stops when its last subscriber leaves. A write that has begun runs to its end.

use std::{
    cell::RefCell,
    pin::pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use super::{
    fallback, invalidate,
    loader::{Loader, PendingReply},
};
use crate::{
    Result, Value, budget, clock,
    rx::Subscription,
    scope::{BackgroundWork, Scope},
    service::{
        outgoing::Outgoing,
        output::CallOutput,
        pending::{
            call::{Completion, PendingCall, Waiter},
            ids::Ids,
        },
        reply::BackendReply,
        site::CallSite,
        transport::{Dispatch, Progress, Transport},
    },
    trace::{Outcome, SpanIndex},
};

/// Makes a backend call for this subscriber alone.
pub fn subscribe(
    backend: impl Transport,
    site: &Rc<CallSite>,
    args: &[Value],
    scope: &Rc<Scope>,
) -> Result<Subscription> {
    start(backend, site, args, scope).map(|waiter| subscription(waiter, site))
}

pub(super) fn start(backend: impl Transport, site: &Rc<CallSite>, args: &[Value], scope: &Rc<Scope>) -> Result<Waiter> {
    let pending = budget::uncharged(|| {
        let request = Outgoing::new(&site.call.settings, site.arguments(args), scope)?;
        scope.count_call()?;
        let pending = PendingCall::new(request.weight());
        let (task_pending, site) = (pending.clone(), site.clone());
        let write = (!site.call.settings.is_read).then(BackgroundWork::begin);
        let invalidations = invalidate::plan(&site.call, args);
        scope.spawn(async move {
            let pending = &task_pending;
            if write.is_some() {
                pending.run_to_its_end();
            }
            if let Some(completion) = pending.while_wanted(pin!(send(backend, &site, &request, None))).await {
                if write.is_some() {
                    // A new reading, which is later than the start of any read so far.
                    request.scope.calls().end_write(clock::now());
                }
                if !invalidations.is_empty() && completion.may_have_arrived {
                    Box::pin(invalidate::apply(&site.call, invalidations)).await;
                }
                pending.complete(&request.scope, completion);
            }
            drop(write);
        });
        Result::<_>::Ok(pending)
    })?;
    let span = pending.add_span(&site.label, scope);
    Ok(pending.add_waiter(span))
}

/// Sends a request, and counts it in the call's statistics.
pub(super) async fn send(
    backend: impl Transport,
    site: &CallSite,
    request: &Outgoing,
    ids: Option<&RefCell<Ids>>,
) -> Completion {
    let dispatch = Dispatch::new(site, request, ids, clock::recent());
    let mut count = CountOnDrop::start(&dispatch);
    let output = backend.send(&dispatch).await;
    count.outcome = CallOutput::outcome(&output);
    let (outcome, retries) = (count.outcome, dispatch.retries.get());
    let server = dispatch.tried.borrow().last().map_or(0, |address| address.url as u16);
    let may_have_arrived =
        retries > 0 || !matches!(dispatch.progress.get(), Progress::NoAddress | Progress::Unreachable);
    Completion {
        output,
        outcome,
        may_have_arrived,
        retries,
        server,
        span_id: dispatch.request.span_id,
        ended: dispatch.now(),
    }
}

/// Counts a call once, also if it is cancelled.
struct CountOnDrop<'a> {
    dispatch: &'a Dispatch<'a>,
    outcome: Outcome,
}

impl<'a> CountOnDrop<'a> {
    fn start(dispatch: &'a Dispatch<'a>) -> Self {
        dispatch.site.worker().counters.start();
        Self { dispatch, outcome: Outcome::Cancelled }
    }
}

impl Drop for CountOnDrop<'_> {
    fn drop(&mut self) {
        let Self { dispatch, outcome } = *self;
        let ended = if outcome == Outcome::Cancelled { dispatch.started } else { dispatch.now() };
        dispatch.site.worker().counters.end(outcome, ended - dispatch.started);
    }
}

/// What the subscriber who started a single call gets.
pub(super) fn subscription(mut waiter: Waiter, site: &Rc<CallSite>) -> Subscription {
    let site = site.clone();
    Subscription::later(move |cx| {
        let output = ready!(waiter.poll_output(cx));
        Poll::Ready(emit(output, &site, waiter.span, |stream| stream.into_subscription(&site.call, &site.site)))
    })
}

/// Sends a request with no task of its own: for a transport that runs script code, which needs the request's scope.
pub fn within_request(backend: impl Transport<Subscription>, site: &Rc<CallSite>, request: Outgoing) -> Subscription {
    let (site, started) = (site.clone(), clock::now());
    after(async move {
        let output = backend.send(&Dispatch::new(&site, &request, None, started)).await;
        emit(output, &site, SpanIndex::NONE, |items| items)
    })
}

#[inline]
fn emit<S>(
    output: Result<CallOutput<S>>,
    site: &CallSite,
    span: SpanIndex,
    read: impl FnOnce(S) -> Subscription,
) -> Subscription {
    match output {
        Ok(CallOutput::Stream(stream)) => stream.map_or_else(Subscription::empty, read),
        Ok(CallOutput::Whole(reply) | CallOutput::Items(reply, _)) => fallback::conclude(site, Ok(reply), span),
        Err(error) => fallback::conclude(site, Err(error), span),
    }
}

/// As [`Subscription::later`], for a future. It costs an allocation, so it is for the less usual paths.
pub(super) fn after(wait: impl Future<Output = Subscription> + 'static) -> Subscription {
    let mut wait = Box::pin(wait);
    Subscription::later(move |cx| wait.as_mut().poll(cx))
}

/// Fills each key of a cache with a backend call of its own.
#[derive(Clone, Copy)]
pub struct Single<T>(pub T);

impl<T: Transport + Copy> Loader for Single<T> {
    type Pending = Waiter;

    fn start(self, site: &Rc<CallSite>, args: &[Value], scope: &Rc<Scope>) -> Result<Waiter> {
        start(self.0, site, args, scope)
    }
}

impl PendingReply for Waiter {
    fn span(&self) -> SpanIndex {
        self.span
    }

    fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<Result<BackendReply>> {
        self.poll_output(cx).map_ok(|output| match output {
            CallOutput::Whole(reply) | CallOutput::Items(reply, _) => reply,
            CallOutput::Stream(_) => unreachable!("a stream is refused for a call with a cache"),
        })
    }
}
