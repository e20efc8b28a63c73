//! One client's connection: TLS if there is any, then HTTP/1.1 or HTTP/2.

use std::{convert::Infallible, future::poll_fn, io, pin::pin, rc::Rc, task::Poll};

use futures_util::FutureExt;
use hyper::service::service_fn;
use hyper_util::{rt::TokioIo, server::conn::auto::Builder};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::{
    Worker,
    connection_state::Directive,
    half_close::HalfClose,
    socket::{ClientStream, Socket},
};

/// The limit on a request's head. hyper also buffers about this much of a stream for a slow client.
const LARGEST_HEAD: usize = 64 << 10;
const MOST_STREAMS: u32 = 256;
/// Requests that a client may cancel before the worker has seen them. A proxy does so for all that time out in a stall.
const MOST_EARLY_RESETS: usize = 8 * MOST_STREAMS as usize;

/// Runs HTTP/2 requests on their connection's worker.
#[derive(Clone)]
struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, task: F) {
        tokio::task::spawn_local(task);
    }
}

pub(super) async fn serve(stream: std::net::TcpStream, tls: Option<TlsAcceptor>, worker: Rc<Worker>) {
    if let Err(error) = try_serve(stream, tls, worker).await {
        tracing::debug!("a client's connection failed: {error}");
    }
}

async fn try_serve(stream: std::net::TcpStream, tls: Option<TlsAcceptor>, worker: Rc<Worker>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let conn = worker.add_connection(stream.peer_addr().ok().map(|address| address.ip()));
    let socket = Socket::new(TcpStream::from_std(stream)?, conn.clone());
    let stream: Box<dyn ClientStream> = match tls {
        Some(tls) => {
            Box::new(tokio::time::timeout(worker.node.timeouts.client_timeout, Box::pin(tls.accept(socket))).await??)
        }
        None => Box::new(socket),
    };
    let service = service_fn({
        let conn = conn.clone();
        move |request| worker.clone().respond_on(request, Some(conn.open_request())).map(Ok::<_, Infallible>)
    });
    let mut builder = Builder::new(LocalExecutor);
    builder.http1().max_buf_size(LARGEST_HEAD).header_read_timeout(None);
    builder.http2().max_header_list_size(LARGEST_HEAD as u32).max_concurrent_streams(MOST_STREAMS);
    builder.http2().max_pending_accept_reset_streams(MOST_EARLY_RESETS);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(HalfClose::new(stream, conn.clone())), service));
    let mut applied = None;
    poll_fn(|cx| {
        loop {
            // Poll first, so that a connection whose request has just arrived is not closed as idle.
            let polled = connection.as_mut().poll(cx);
            if polled.is_ready() || applied.replace(conn.directive()) == Some(conn.directive()) {
                return polled.map_err(io::Error::other);
            }
            conn.wake_on_directive(cx);
            match conn.directive() {
                Directive::Serve => return Poll::Pending,
                Directive::Close => connection.as_mut().graceful_shutdown(),
                Directive::Drop => return Poll::Ready(Err(io::ErrorKind::TimedOut.into())),
            }
        }
    })
    .await
}
