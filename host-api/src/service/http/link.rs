//! One connection to a backend.
//!
//! An HTTP/1.1 connection has no task: whoever uses it polls it, which saves two wake-ups a call.

use std::{
    error::Error as _,
    future::poll_fn,
    io,
    pin::{Pin, pin},
    task::Context,
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;

use super::{Address, Socket, Upstream};
use crate::{Error, ErrorKind};

pub type Message = Request<Full<Bytes>>;
type Connection = http1::Connection<TokioIo<Box<dyn Socket>>, Full<Bytes>>;

pub enum Link {
    Http1(Box<Http1>),
    Http2(Box<http2::SendRequest<Full<Bytes>>>),
}

pub struct Http1 {
    sender: http1::SendRequest<Full<Bytes>>,
    /// Until it ends.
    connection: Option<Connection>,
}

pub struct Broken {
    pub error: hyper::Error,
    /// None of the request has left.
    pub is_unsent: bool,
}

#[derive(Clone)]
struct ThisWorker;

impl<F: Future + 'static> hyper::rt::Executor<F> for ThisWorker {
    fn execute(&self, future: F) {
        tokio::task::spawn_local(future);
    }
}

impl Link {
    pub async fn open(upstream: &Upstream, address: &Address, patience: Option<Duration>) -> io::Result<Self> {
        let connecting = upstream.network.connect(address.socket);
        let mut socket = match patience {
            Some(patience) => tokio::time::timeout(patience, connecting).await??,
            None => connecting.await?,
        };
        let (url, mut is_http2) = (&upstream.settings.urls[address.url], upstream.settings.http2 == Some(true));
        if let Some(config) = upstream.tls.clone().filter(|_| url.is_tls) {
            let name = ServerName::try_from(url.host.clone()).map_err(io::Error::other)?;
            let secured = TlsConnector::from(config).connect(name, socket).await?;
            is_http2 |= secured.get_ref().1.alpn_protocol() == Some(b"h2");
            socket = Box::new(secured);
        }
        let link = if is_http2 { Self::http2(socket).await } else { Self::http1(socket).await };
        link.map_err(io::Error::other)
    }

    async fn http1(socket: Box<dyn Socket>) -> hyper::Result<Self> {
        let handshake = http1::Builder::new().writev(false).max_buf_size(256 << 10).handshake(TokioIo::new(socket));
        let (sender, connection) = handshake.await?;
        Ok(Self::Http1(Box::new(Http1 { sender, connection: Some(connection) })))
    }

    async fn http2(socket: Box<dyn Socket>) -> hyper::Result<Self> {
        let handshake = http2::Builder::new(ThisWorker)
            .timer(TokioTimer::new())
            .keep_alive_interval(Duration::from_secs(5))
            .keep_alive_timeout(Duration::from_secs(5))
            .initial_stream_window_size(512 << 10)
            // Streams that nobody reads must not use up the window of the others.
            .initial_connection_window_size(1 << 30)
            .handshake(TokioIo::new(socket));
        let (sender, connection) = handshake.await?;
        tokio::task::spawn_local(connection);
        Ok(Self::Http2(Box::new(sender)))
    }

    pub fn is_http2(&self) -> bool {
        matches!(self, Self::Http2(_))
    }

    /// Another handle to it, if it can carry many calls at once.
    pub fn share(&self) -> Option<Self> {
        match self {
            Self::Http2(sender) if !sender.is_closed() => Some(Self::Http2(sender.clone())),
            _ => None,
        }
    }

    /// Whether it can carry a call now, as far as is known.
    pub fn is_ready(&self) -> bool {
        match self {
            Self::Http1(link) => link.sender.is_ready(),
            Self::Http2(sender) => !sender.is_closed(),
        }
    }

    /// Lets it read and write. Its errors reach the call through the response or its body.
    #[inline]
    pub fn drive(&mut self, cx: &mut Context<'_>) {
        if let Self::Http1(link) = self
            && link.connection.as_mut().is_some_and(|connection| Pin::new(connection).poll(cx).is_ready())
        {
            link.connection = None;
        }
    }

    pub async fn send(&mut self, message: Message) -> Result<Response<Incoming>, Broken> {
        let sent = match self {
            Self::Http2(sender) => Box::pin(sender.try_send_request(message)).await,
            Self::Http1(link) => {
                let mut response = pin!(link.sender.try_send_request(message));
                poll_fn(|cx| {
                    self.drive(cx);
                    response.as_mut().poll(cx)
                })
                .await
            }
        };
        sent.map_err(|error: TrySendError<_>| Broken {
            is_unsent: error.message().is_some(),
            error: error.into_error(),
        })
    }
}

#[cold]
pub fn error_of(error: &hyper::Error) -> Error {
    let causes: Vec<_> = std::iter::successors(error.source(), |cause| (*cause).source()).collect();
    let io_error = causes.iter().find_map(|cause| cause.downcast_ref::<io::Error>());
    // TLS reports its alerts as invalid data too.
    let is_bad_framing = io_error.is_some_and(|error| {
        matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput)
            && !error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>())
    });
    let (kind, message) = match error.is_parse() || is_bad_framing {
        true => (ErrorKind::InvalidResponse, "the reply is not valid HTTP"),
        false => (ErrorKind::Unavailable, "the connection broke"),
    };
    let cause = causes.iter().fold(error.to_string(), |all, cause| format!("{all}: {cause}"));
    Error::new(kind, message).with(|error| error.cause = Some(cause))
}
