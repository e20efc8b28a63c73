//! The bulkhead: a bound on the calls under way. A call may wait briefly for a place.

use std::{cell::RefMut, sync::Arc};

use tokio::time::timeout_at;

use crate::{
    Error, ErrorKind, Result,
    scope::{LONGEST_WAIT, ShedReason, WAIT_WHEN_OVERLOADED},
    service::{
        output::CallOutput,
        request::BulkheadUse,
        state::bulkhead::BulkheadPermit,
        transport::{Dispatch, Transport},
    },
};

/// The share of its timeout that a call may spend waiting.
const WAITING_SHARE: f64 = 0.7;

#[derive(Clone, Copy)]
pub struct Bulkhead<T>(pub T);

impl<T: Transport> Transport for Bulkhead<T> {
    async fn send(self, dispatch: &Dispatch<'_>) -> Result<CallOutput> {
        let (call, counted) = (dispatch.call(), Counted::new(dispatch));
        let permit = match call.bulkhead.enter(call.settings.max_concurrent) {
            Some(permit) => permit,
            None => Box::pin(wait_for_place(&counted)).await.ok_or_else(|| rejected(dispatch))?,
        };
        counted.usage().has_had_place = true;
        let mut output = self.0.send(dispatch).await;
        if let Ok(CallOutput::Stream(Some(stream))) = &mut output {
            stream.permit = Some(permit);
        }
        output
    }
}

/// Counts a call among those that its request has in a bulkhead, or waiting for it.
struct Counted<'a> {
    dispatch: &'a Dispatch<'a>,
    index: usize,
}

impl<'a> Counted<'a> {
    #[inline]
    fn new(dispatch: &'a Dispatch<'a>) -> Self {
        let id = Arc::as_ptr(&dispatch.call().bulkhead).addr();
        let mut uses = dispatch.request.scope.calls().bulkheads.borrow_mut();
        let index = uses.iter().position(|usage| usage.id == id).unwrap_or_else(|| {
            uses.push(BulkheadUse { id, ..BulkheadUse::default() });
            uses.len() - 1
        });
        uses[index].calls += 1;
        Self { dispatch, index }
    }

    #[inline]
    fn usage(&self) -> RefMut<'_, BulkheadUse> {
        RefMut::map(self.dispatch.request.scope.calls().bulkheads.borrow_mut(), |uses| &mut uses[self.index])
    }
}

impl Drop for Counted<'_> {
    #[inline]
    fn drop(&mut self) {
        self.usage().calls -= 1;
    }
}

async fn wait_for_place(counted: &Counted<'_>) -> Option<BulkheadPermit> {
    let (dispatch, call) = (counted.dispatch, counted.dispatch.call());
    let (bulkhead, most, began) = (&call.bulkhead, call.settings.max_concurrent, dispatch.read_clock());
    let mut place = {
        let mut usage = counted.usage();
        // A request that alone asks for more than there is would only queue behind itself.
        if usage.calls as usize > most || !(usage.has_had_place || call.settings.new_requests_wait) {
            return None;
        }
        bulkhead.wait(most, (!usage.has_had_place).then(|| &*usage.newcomer.get_or_insert_default()))?
    };
    let deadline = (began + LONGEST_WAIT).min(dispatch.started + call.settings.timeout.mul_f64(WAITING_SHARE));
    loop {
        let until = if place.keeps_time { deadline.min(dispatch.now() + WAIT_WHEN_OVERLOADED) } else { deadline };
        let waited = timeout_at(until, &mut place.permit).await;
        let now = dispatch.read_clock();
        if let Ok(permit) = waited {
            dispatch.request.scope.note_delay(began);
            return permit.ok();
        }
        if now >= deadline {
            bulkhead.note_refusal();
            return None;
        }
        bulkhead.serve();
    }
}

#[cold]
fn rejected(dispatch: &Dispatch<'_>) -> Error {
    let call = dispatch.call();
    dispatch.request.scope.origin.tenant.count_shed(ShedReason::Bulkhead);
    let message = format!("{} calls are under way already (max_concurrent)", call.settings.max_concurrent);
    call.attribute(Error::new(ErrorKind::Rejected, message))
}
