//! The timeout, over a whole call and its retries.

use std::{future::poll_fn, pin::pin, task::Poll};

use futures_util::FutureExt;

use crate::{
    Error, ErrorKind, Result,
    scope::Deadline,
    service::{
        output::CallOutput,
        registry::Call,
        transport::{Dispatch, Transport},
    },
};

#[derive(Clone, Copy)]
pub struct Timeout<T>(pub T);

impl<S, T: Transport<S>> Transport<S> for Timeout<T> {
    async fn send(self, dispatch: &Dispatch<'_>) -> Result<CallOutput<S>> {
        let (mut attempts, mut deadline) = (pin!(self.0.send(dispatch)), Deadline::at(dispatch.deadline()));
        let output = poll_fn(|cx| match attempts.as_mut().poll(cx) {
            Poll::Pending => deadline.poll_unpin(cx).map(|()| Err(out_of_time(dispatch))),
            ready => ready,
        })
        .await;
        // The breaker and the statistics take this as the time at which the call ended.
        dispatch.catch_up();
        // The balancer is cancelled, so it cannot take note of this itself.
        if output.as_ref().is_err_and(|error| error.kind == ErrorKind::Timeout)
            && let Some(address) = dispatch.tried.borrow().last()
        {
            address.health.failed();
        }
        output
    }
}

/// A backend is not to blame if the node itself has used up much of the call's time.
#[cold]
fn out_of_time(dispatch: &Dispatch<'_>) -> Error {
    let (call, delay) = (dispatch.call(), dispatch.request.scope.delay_since(dispatch.started));
    if delay <= call.settings.timeout / 4 {
        return timed_out(call);
    }
    let message = format!("no answer within {:?}, of which it waited {delay:.0?} on this node", call.settings.timeout);
    call.attribute(Error::new(ErrorKind::Rejected, message))
}

#[cold]
pub(super) fn timed_out(call: &Call) -> Error {
    call.attribute(Error::new(ErrorKind::Timeout, format!("no answer within {:?}", call.settings.timeout)))
}
