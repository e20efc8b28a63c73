//! A client's socket.

use std::{
    cell::RefCell,
    io::{self, IoSlice},
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use weft_host_api::tcp::Tcp;

use super::connection_state::ConnectionState;

const SMALL_WRITE: usize = 4 << 10;

thread_local! {
    static JOINED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// A socket, with or without TLS.
pub(super) trait ClientStream: AsyncRead + AsyncWrite + Unpin {
    fn tcp(&self) -> &TcpStream;
}

impl ClientStream for Socket {
    fn tcp(&self) -> &TcpStream {
        &self.stream.0
    }
}

impl ClientStream for tokio_rustls::server::TlsStream<Socket> {
    fn tcp(&self) -> &TcpStream {
        self.get_ref().0.tcp()
    }
}

/// A TCP stream that records its reads and writes in the connection's state.
pub(super) struct Socket {
    stream: Tcp,
    conn: Rc<ConnectionState>,
    is_shut: bool,
}

impl Socket {
    pub fn new(stream: TcpStream, conn: Rc<ConnectionState>) -> Self {
        Self { stream: Tcp(stream), conn, is_shut: false }
    }

    fn note_write(&self, polled: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.conn.is_write_blocked.set(polled.is_pending());
        if let Poll::Ready(Ok(count)) = polled {
            self.conn.written.update(|written| written.wrapping_add(count));
        }
        polled
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.conn.must_reset.get() {
            // It fails only if the connection is gone already.
            let _ = self.stream.0.set_zero_linger();
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.conn.has_input.set(true);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.note_write(polled)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // Joining a head and a small body for one `write` costs less than `writev`.
        let size = parts.iter().map(|part| part.len()).sum::<usize>();
        if size <= SMALL_WRITE {
            return JOINED.with_borrow_mut(|joined| {
                joined.clear();
                parts.iter().for_each(|part| joined.extend_from_slice(part));
                self.poll_write(cx, joined)
            });
        }
        let polled = Pin::new(&mut self.stream).poll_write_vectored(cx, parts);
        self.note_write(polled)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Closing with input unread resets the connection, and the client loses the answer that tells
    /// it why it was refused. So the rest is read and dropped, until the client's time is up.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.is_shut {
            ready!(Pin::new(&mut self.stream).poll_shutdown(cx))?;
            self.is_shut = true;
        }
        let mut space = [std::mem::MaybeUninit::uninit(); 16 << 10];
        while self.conn.has_input.get() {
            let mut buffer = ReadBuf::uninit(&mut space);
            ready!(Pin::new(&mut self.stream).poll_read(cx, &mut buffer))?;
            self.conn.has_input.set(!buffer.filled().is_empty());
        }
        Poll::Ready(Ok(()))
    }
}
