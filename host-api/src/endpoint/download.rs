//! A backend's body on its way to the client. No script runs for it, so it is read outside the request's scope.

use std::task::{Context, Poll, ready};

use bytes::Bytes;

use super::{Exchange, Problem};
use crate::{scope::TurnTaker, service::Download};

pub(super) struct Downloading {
    exchange: Exchange,
    /// Absent after the end.
    source: Option<Box<Download>>,
    turns: TurnTaker,
    /// The bytes that are still to come, if the backend stated a length.
    pub remaining: Option<u64>,
    /// Why it broke off.
    pub problem: Option<Problem>,
}

impl Downloading {
    pub fn new(exchange: Exchange, source: Box<Download>) -> Self {
        Self { exchange, remaining: source.length(), source: Some(source), turns: TurnTaker::default(), problem: None }
    }

    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let Some(source) = &mut self.source else { return Poll::Ready(None) };
        match ready!(self.turns.poll(self.exchange.scope(), cx, |cx| source.poll_chunk(cx))) {
            Ok(Some(chunk)) => {
                self.remaining = self.remaining.map(|remaining| remaining.saturating_sub(chunk.len() as u64));
                Poll::Ready(Some(chunk))
            }
            Ok(None) => {
                self.source = None;
                Poll::Ready(None)
            }
            Err(error) => {
                (self.source, self.problem) = (None, Some(self.exchange.fail(error)));
                // A connection drops what it has not sent when its body fails, so it first gets a turn to send that.
                cx.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }
}
