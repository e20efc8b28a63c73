//! What follows an HTTP/1.1 reply's head.

use std::{
    io,
    pin::{Pin, pin},
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, BufMut, Bytes};
use tokio::io::AsyncReadExt;

use super::{framing::Framing, idle::IdleSockets, input::poll_input, parse::BodyStart};
use crate::{
    Result,
    service::{http::error::connection_broke, upstream::BackendSocket},
};

/// The most that is read at once of a body that is passed on.
pub const LARGE_CHUNK: u64 = 256 << 10;

/// A reply's body. Its connection goes back to the pool at its end, and is closed if it is dropped before.
pub struct BodyReader {
    pub(super) socket: Option<Box<dyn BackendSocket>>,
    /// Where the connection goes back to, if it can be used again.
    pub(super) idle: Option<Rc<IdleSockets>>,
    pub(super) framing: Framing,
    pub(super) first: BodyStart,
    /// The rest of a request that was answered early. The body does not end until this has been sent.
    pub(super) unsent: Option<Box<Bytes>>,
    pub(super) is_json: bool,
}

impl BodyReader {
    /// Its whole length, if that is known. Valid only before any of it is read.
    pub fn length(&self) -> Option<u64> {
        self.framing.remaining().map(|remaining| remaining.saturating_add(self.first.len() as u64))
    }

    /// The whole body, if it came with the head.
    #[inline]
    pub fn take_whole(&mut self) -> Option<BodyStart> {
        self.socket.is_none().then(|| std::mem::take(&mut self.first))
    }

    /// Adds some more of the body to `out`, or returns `false` at its end.
    pub fn poll_append(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<Result<bool>> {
        if self.first.len() > 0 {
            out.append(&mut std::mem::take(&mut self.first).into_vec());
            return Poll::Ready(Ok(true));
        }
        let Some(socket) = &mut self.socket else { return Poll::Ready(Ok(false)) };
        // If the backend stops listening, its reply is still the call's answer.
        self.unsent.take_if(|unsent| poll_send_rest(&mut **socket, cx, unsent).is_ready());
        let is_all_used = match &mut self.framing {
            Framing::Length(0) if self.unsent.is_some() => return Poll::Pending,
            Framing::Length(0) => Ok(false),
            Framing::Malformed(error) => Err(error.clone()),
            // Where the caller has made room for the rest, it is read straight into place.
            Framing::Length(remaining) if (out.capacity() - out.len()) as u64 >= LARGE_CHUNK.min(*remaining) => {
                let count = ready!(pin!(socket.read_buf(&mut out.limit(*remaining as usize))).poll(cx));
                let count = count.map_err(|error| connection_broke(&error))?;
                *remaining -= count as u64;
                if count == 0 { self.framing.close() } else { Ok(true) }
            }
            framing => {
                let decode = |input: &mut Vec<u8>| {
                    if input.is_empty() { framing.close() } else { Ok(framing.decode(input, out)) }
                };
                match ready!(poll_input(&mut **socket, cx, decode)) {
                    Ok(decoded) => decoded,
                    // Many servers close without ending TLS, and so does a connection that is cut. Only JSON,
                    // unless it is a bare number, shows by itself whether it is whole.
                    Err(error)
                        if error.kind() == io::ErrorKind::UnexpectedEof
                            && self.is_json
                            && !out.last().is_some_and(u8::is_ascii_digit) =>
                    {
                        framing.close()
                    }
                    Err(error) => Err(connection_broke(&error)),
                }
            }
        }?;
        self.idle.take_if(|_| !is_all_used);
        self.release_if_done();
        Poll::Ready(Ok(true))
    }

    #[inline]
    pub(super) fn release_if_done(&mut self) {
        if self.framing.remaining() == Some(0)
            && self.unsent.is_none()
            && let (Some(socket), Some(idle)) = (self.socket.take(), self.idle.take())
        {
            idle.put(socket);
        }
    }
}

#[cold]
fn poll_send_rest(socket: &mut dyn BackendSocket, cx: &mut Context<'_>, unsent: &mut Bytes) -> Poll<io::Result<()>> {
    while !unsent.is_empty() {
        match ready!(Pin::new(&mut *socket).poll_write(cx, unsent))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            count => unsent.advance(count),
        }
    }
    Pin::new(socket).poll_flush(cx)
}
