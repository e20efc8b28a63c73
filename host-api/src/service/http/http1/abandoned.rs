//! Saves the connection of a call that was cancelled, by reading a reply that comes soon and dropping it.
//!
//! Closing it would take its port out of use for a minute, and under load the node would run out of ports.

use std::{cell::Cell, future::poll_fn, rc::Rc, time::Duration};

use http::Method;

use super::{BodyReader, IdleSockets, input::poll_input, parse::read_head};
use crate::service::{http::head::Media, upstream::BackendSocket};

const LONGEST_WAIT: Duration = Duration::from_millis(200);
/// Reading more would cost more than a new connection.
const LARGEST_BODY: usize = 64 << 10;
const MOST_ON_A_WORKER: usize = 512;

thread_local! {
    static ABANDONED: Cell<usize> = const { Cell::new(0) };
}

/// A connection whose reply has not begun. If it is dropped once the request is sent, the reply is still read.
pub struct AwaitingReply<'a> {
    pub socket: Option<Box<dyn BackendSocket>>,
    /// As much of the head as has come.
    pub partial: Vec<u8>,
    pub is_sent: bool,
    pub method: &'a Method,
    pub idle: &'a Rc<IdleSockets>,
}

impl Drop for AwaitingReply<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(socket) = self.socket.take().filter(|_| self.is_sent) {
            abandon(socket, std::mem::take(&mut self.partial), self.method.clone(), self.idle.clone());
        }
    }
}

#[cold]
fn abandon(socket: Box<dyn BackendSocket>, partial: Vec<u8>, method: Method, idle: Rc<IdleSockets>) {
    if ABANDONED.get() < MOST_ON_A_WORKER && tokio::runtime::Handle::try_current().is_ok() {
        ABANDONED.set(ABANDONED.get() + 1);
        tokio::task::spawn_local(async move {
            let _ = tokio::time::timeout(LONGEST_WAIT, discard_reply(socket, partial, method, idle)).await;
            ABANDONED.set(ABANDONED.get() - 1);
        });
    }
}

/// Returns `None` if it gives up, which closes the connection.
async fn discard_reply(
    mut socket: Box<dyn BackendSocket>,
    mut partial: Vec<u8>,
    method: Method,
    idle: Rc<IdleSockets>,
) -> Option<()> {
    let (head, framing, first, is_reusable) = loop {
        let read = |cx: &mut std::task::Context<'_>| {
            poll_input(&mut *socket, cx, |input| read_head(input, &mut partial, &method, &idle, None))
        };
        if let Some(start) = poll_fn(read).await.ok()?.ok()? {
            break start;
        }
    };
    if !is_reusable || matches!(head.media, Media::Stream(_)) || framing.remaining() > Some(LARGEST_BODY as u64) {
        return None;
    }
    let mut reader =
        BodyReader { socket: Some(socket), idle: Some(idle), framing, first, unsent: None, is_json: false };
    reader.release_if_done();
    let mut body = Vec::new();
    while poll_fn(|cx| reader.poll_append(cx, &mut body)).await.ok()? {
        (body.len() <= LARGEST_BODY).then_some(())?;
    }
    Some(())
}
