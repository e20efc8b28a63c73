//! Reading from a socket, through the one buffer that a worker's connections share.

use std::{
    cell::Cell,
    io,
    pin::pin,
    task::{Context, Poll, Waker, ready},
};

use bytes::BufMut;
use tokio::{io::AsyncReadExt, task::coop::unconstrained};

use crate::{budget, service::upstream::BackendSocket};

const BUFFER: usize = 64 << 10;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Lends out the worker's buffer, empty.
#[inline]
pub fn with_buffer<T>(work: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let mut buffer = SPARE.take();
    buffer.clear();
    // If the last one was kept, the request that happens to be running must not pay for the next.
    budget::uncharged(|| buffer.reserve(BUFFER));
    let output = work(&mut buffer);
    SPARE.set(buffer);
    output
}

/// Gives `take` the bytes that have arrived, in a buffer that it may keep. No bytes means that the other end has closed.
#[inline]
pub fn poll_input<T>(
    socket: &mut dyn BackendSocket,
    cx: &mut Context<'_>,
    take: impl FnOnce(&mut Vec<u8>) -> T,
) -> Poll<io::Result<T>> {
    with_buffer(|buffer| {
        ready!(pin!(socket.read_buf(&mut (&mut *buffer).limit(BUFFER))).poll(cx))?;
        Poll::Ready(Ok(take(buffer)))
    })
}

/// Whether an idle connection is open and silent, as far as the runtime has seen.
pub fn is_quiet(socket: &mut dyn BackendSocket) -> bool {
    // Tokio makes every read pending for a task that has done many in a row, which would look like silence.
    pin!(unconstrained(socket.read(&mut [0]))).poll(&mut Context::from_waker(Waker::noop())).is_pending()
}
