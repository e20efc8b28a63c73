//! A request's calls that differ only in their id go out as one.
//!
//! A batch's task first waits until the batch is full, or its request has nothing else to run.

use std::{
    future::poll_fn,
    pin::pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use super::{
    fallback,
    loader::{Loader, PendingReply},
    task,
};
use crate::{
    ErrorKind, Result, Value,
    budget::{self, Charge},
    clock,
    rx::Subscription,
    scope::Scope,
    service::{
        key::Key,
        outgoing::{BatchRequest, Outgoing},
        output::CallOutput,
        pending::{
            batch::{Batch, BatchGroup},
            call::{Completion, PendingCall, Waiter},
            ids::{Id, Ids},
        },
        reply::{BackendReply, Payload},
        settings::BatchSettings,
        site::CallSite,
        template::Arguments,
        transport::Transport,
    },
    trace::{Outcome, SpanIndex},
};

/// One call's part in a batch.
pub struct BatchMember {
    waiter: Waiter,
    batch: Rc<Batch>,
    slot: u32,
    /// For the batch's copy of the id.
    _charge: Charge,
}

#[inline(always)]
pub fn subscribe(
    backend: impl Transport,
    site: &Rc<CallSite>,
    args: &[Value],
    scope: &Rc<Scope>,
) -> Result<Subscription> {
    join(backend, site, args, scope).map(|member| member.subscription(site))
}

#[inline(always)]
fn join(backend: impl Transport, site: &Rc<CallSite>, values: &[Value], scope: &Rc<Scope>) -> Result<BatchMember> {
    let settings = settings_of(site);
    let args = Arguments { batched: Some(settings.param), ..site.arguments(values) };
    let last = site.last_batch.borrow().upgrade().filter(|batch| batch.surely_takes(args, scope));
    let (batch, slot, id_bytes) = budget::uncharged(|| {
        let (id, is_quoted) = Id::of_argument(args, settings.param)?;
        let (slot, batch) = match last {
            Some(batch) => (batch.add(&id, is_quoted, settings.max), batch),
            None => find_batch(backend, site, args, scope, &id, is_quoted)?,
        };
        Result::<_>::Ok((batch, slot, id.weight()))
    })?;
    site.worker().counters.count(Outcome::Batched);
    let waiter = batch.call.add_waiter(batch.span_of(&site.label, scope));
    Ok(BatchMember { waiter, batch, slot, _charge: Charge::new(id_bytes as usize) })
}

#[inline(always)]
fn settings_of(site: &CallSite) -> &BatchSettings {
    site.call.settings.batch.as_ref().expect("only a call with `batch` is batched")
}

/// Gives the id a slot in one of the request's batches, or in a new one.
#[inline(never)]
fn find_batch(
    backend: impl Transport,
    site: &Rc<CallSite>,
    args: Arguments<'_>,
    scope: &Rc<Scope>,
    id: &Id,
    is_quoted: bool,
) -> Result<(u32, Rc<Batch>)> {
    let (key, max) = (Key::within_request(site.call.id, &site.call.settings, args)?, settings_of(site).max);
    let mut groups = scope.calls().batches.borrow_mut();
    let known = groups.get_mut(&key);
    let is_first = known.is_none();
    let (batch, slot) = match known.and_then(|group| group.place(id, is_quoted, max, scope)) {
        Some(place) => place,
        None => {
            let batch = start(backend, site, args, scope, is_first)?;
            let group = groups.entry(key, BatchGroup::is_pending).or_insert_with(|| BatchGroup::new(batch.clone()));
            group.move_on_to(batch.clone());
            (batch.clone(), batch.add(id, is_quoted, max))
        }
    };
    site.last_batch.replace(Rc::downgrade(&batch));
    Ok((slot, batch))
}

fn start(
    backend: impl Transport,
    site: &Rc<CallSite>,
    args: Arguments<'_>,
    scope: &Rc<Scope>,
    is_first: bool,
) -> Result<Rc<Batch>> {
    let settings = settings_of(site);
    let request = BatchRequest::new(&site.call.settings, settings, args, scope)?;
    scope.count_call()?;
    let batch = Batch::new(PendingCall::new(request.request.weight()), settings.max, args, scope, is_first);
    let (task_batch, site, scope) = (batch.clone(), site.clone(), scope.clone());
    tokio::task::spawn_local(async move {
        let work = pin!(send_when_ready(backend, &task_batch, &site, &scope, request));
        if let Some(completion) = task_batch.call.while_wanted(work).await {
            task_batch.call.complete(&scope, completion);
        }
    });
    Ok(batch)
}

async fn send_when_ready(
    backend: impl Transport,
    batch: &Batch,
    site: &CallSite,
    scope: &Scope,
    request: BatchRequest,
) -> Completion {
    let mut idle = pin!(scope.idle());
    poll_fn(|cx| if batch.is_closed.get() { Poll::Ready(()) } else { idle.as_mut().poll(cx) }).await;
    batch.is_closed.set(true);
    let (request, count) = with_ids(request, &batch.ids.borrow(), settings_of(site));
    batch.sent.set(Some((clock::now(), count)));
    batch.call.update_spans(scope, |span| span.batch_size = count);
    match request {
        Ok(request) => task::send(backend, site, &request, Some(&batch.ids)).await,
        Err(error) => Completion::unsent(site.call.attribute(error)),
    }
}

/// Also gives the number of ids.
fn with_ids(batch: BatchRequest, ids: &Ids, settings: &BatchSettings) -> (Result<Outgoing>, u32) {
    if let Some(grpc) = &settings.grpc {
        let (mut request, body) = (batch.request, ids.wanted().map(|(_, id)| id.to_value()));
        let sent = grpc.complete(&request.body, body).map(|body| request.body = body.into());
        return (sent.map(|()| request), ids.wanted().count() as u32);
    }
    let placeholder = batch.placeholder.as_ref().expect("the config has checked that the ids have a place");
    let (at, (text, count)) = (placeholder.at, ids.write(placeholder));
    (batch.complete(at, &text), count)
}

impl BatchMember {
    #[inline]
    fn subscription(mut self, site: &Rc<CallSite>) -> Subscription {
        let site = site.clone();
        Subscription::later(move |cx| {
            let (slot, is_full) = (self.slot as usize, site.call.settings.is_full);
            let item = ready!(self.waiter.poll(cx, |output| match output {
                Ok(CallOutput::Items(..)) if is_full => None,
                Ok(CallOutput::Items(_, items)) if self.batch.ids.borrow().has_one_member(self.slot) =>
                    items[slot].take(),
                Ok(CallOutput::Items(_, items)) => items[slot].clone(),
                _ => None,
            }));
            Poll::Ready(match item {
                Some(item) => Subscription::ready(Ok(item)),
                None => fallback::conclude(&site, ready!(self.poll_reply(cx)), self.waiter.span),
            })
        })
    }
}

impl PendingReply for BatchMember {
    fn span(&self) -> SpanIndex {
        self.waiter.span
    }

    /// Whether the backend refused or garbled a batch that had other ids too. One of those may be the cause.
    fn may_have_failed_for_another(&self) -> bool {
        let has_failed = self.batch.call.peek(|output| match output {
            Ok(output) => matches!(output, CallOutput::Whole(_)),
            Err(error) => error.kind == ErrorKind::InvalidResponse,
        });
        has_failed == Some(true) && self.batch.sent.get().is_some_and(|(_, count)| count > 1)
    }

    /// What a single call for its id would have got. It does not keep the batch's reply alive.
    fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<Result<BackendReply>> {
        let slot = self.slot as usize;
        let found = ready!(self.waiter.poll(cx, |output| match output {
            Ok(CallOutput::Items(reply, items)) if items[slot].is_some() => Ok((reply.clone(), items[slot].clone())),
            Ok(CallOutput::Items(..) | CallOutput::Stream(_)) => Ok((BackendReply::bare(404, Payload::Empty), None)),
            Ok(CallOutput::Whole(reply)) => Ok((reply.clone(), None)),
            Err(error) => Err(error.clone()),
        }));
        Poll::Ready(found.and_then(|(reply, item)| match item {
            Some(item) => Ok(BackendReply { body: Payload::Json(item.to_document()?.detached()), ..reply }),
            None => Ok(reply),
        }))
    }
}

impl Drop for BatchMember {
    #[inline]
    fn drop(&mut self) {
        self.batch.ids.borrow_mut().leave(self.slot);
    }
}

/// Fills the keys of a cache in batches.
#[derive(Clone, Copy)]
pub struct Batched<T>(pub T);

impl<T: Transport + Copy> Loader for Batched<T> {
    type Pending = BatchMember;

    fn start(self, site: &Rc<CallSite>, args: &[Value], scope: &Rc<Scope>) -> Result<BatchMember> {
        join(self.0, site, args, scope)
    }
}
