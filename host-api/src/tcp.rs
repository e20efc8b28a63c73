//! A TCP stream that makes its system calls itself.
//!
//! tokio's go through the C library, which in a program with threads makes each a point of cancellation. It also writes
//! several parts with `writev`, which takes the longer way through the system's code for files.

use std::{
    io::{self, ErrorKind, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use rustix::{
    io::Errno,
    net::{RecvFlags, SendAncillaryBuffer, SendFlags, recv, send, sendmsg},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, Interest, ReadBuf},
    net::TcpStream,
};

pub struct Tcp(pub TcpStream);

impl Tcp {
    /// Makes `call` once the socket is ready. A count under `room`, other than 0, shows that it is ready no longer, which
    /// saves the call that would find that out.
    #[inline(always)]
    fn poll_call(
        &self,
        cx: &mut Context<'_>,
        interest: Interest,
        room: usize,
        mut call: impl FnMut() -> Result<usize, Errno>,
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(if interest.is_readable() { self.0.poll_read_ready(cx) } else { self.0.poll_write_ready(cx) })?;
            let mut result = Err(Errno::AGAIN);
            let _ = self.0.try_io(interest, || {
                result = call();
                let is_spent = result.map_or_else(|error| error == Errno::AGAIN, |count| (1..room).contains(&count));
                if is_spent { Err(ErrorKind::WouldBlock.into()) } else { Ok(()) }
            });
            if result != Err(Errno::AGAIN) {
                return Poll::Ready(Ok(result?));
            }
        }
    }
}

impl AsyncRead for Tcp {
    #[inline(always)]
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // SAFETY: `recv` only writes bytes there, and says how many.
        unsafe {
            let space = buffer.unfilled_mut();
            let count = ready!(self.poll_call(cx, Interest::READABLE, space.len(), || {
                recv(&self.0, &mut *space, RecvFlags::empty()).map(|((filled, _), _)| filled.len())
            }))?;
            buffer.assume_init(count);
            buffer.advance(count);
        }
        Poll::Ready(Ok(()))
    }
}

/// A write to a closed connection raises `SIGPIPE`, which Rust's programs ignore.
impl AsyncWrite for Tcp {
    #[inline(always)]
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_call(cx, Interest::WRITABLE, 0, || send(&self.0, bytes, SendFlags::empty()))
    }

    #[inline(always)]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let call = || sendmsg(&self.0, parts, &mut SendAncillaryBuffer::default(), SendFlags::empty());
        self.poll_call(cx, Interest::WRITABLE, 0, call)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    async fn pair() -> (Tcp, Tcp) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (Tcp(near), Tcp(listener.accept().await.unwrap().0))
    }

    #[tokio::test]
    async fn more_than_a_socket_holds_arrives_whole_in_pieces_of_any_size() {
        let ((mut near, mut far), mut dice) = (pair().await, fastrand::Rng::with_seed(1));
        let sent = Vec::from_iter(0..=250_u8).repeat(64 << 10);
        let (mut other_dice, mut received) = (dice.fork(), Vec::new());
        let write = async {
            let mut rest = &sent[..];
            while !rest.is_empty() {
                let piece = &rest[..rest.len().min(1 + (dice.usize(..4 << 20) >> dice.u8(..20)))];
                let parts = <[_; 2]>::from(piece.split_at(piece.len() / 3)).map(IoSlice::new);
                let count = if dice.bool() { near.write(piece).await } else { near.write_vectored(&parts).await };
                rest = &rest[count.unwrap()..];
            }
            near.shutdown().await.unwrap();
        };
        let read = async {
            let mut space = vec![0; 1 << 20];
            while let count @ 1.. = far.read(&mut space[..1 << other_dice.u8(..=20)]).await.unwrap() {
                received.extend_from_slice(&space[..count]);
            }
        };
        tokio::join!(write, read);
        assert!(received == sent);
    }

    #[tokio::test]
    async fn a_reset_is_an_error_for_reads_and_writes() {
        let (mut near, far) = pair().await;
        far.0.set_zero_linger().unwrap();
        drop(far);
        assert_eq!(near.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert_eq!(near.write(b"late").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}
