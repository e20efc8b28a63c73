//! HTTP/2, over h2. One connection carries all of a worker's calls to an address.

use std::{
    cell::Cell,
    future::poll_fn,
    io,
    rc::Rc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use h2::{Ping, PingPong, RecvStream, client::SendRequest};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, header::CONTENT_LENGTH, uri::PathAndQuery};
use smallvec::SmallVec;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until, timeout},
};

use super::{
    error::{SendError, connection_broke},
    head::{ReplyHead, as_json},
};
use crate::{
    Error, Result, budget,
    service::{outgoing::Outgoing, settings::BaseUrl, upstream::BackendSocket},
    value::Json,
};

const PING_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Sender {
    /// While the backend has no stream free, calls wait for this lock, where they can give up without a trace.
    streams: Mutex<SendRequest<Bytes>>,
    is_closed: Cell<bool>,
    last_heard: LastHeard,
}

/// When the backend last sent anything. Each open stream holds a clone.
type LastHeard = Rc<Cell<Instant>>;

/// What follows a reply's status.
pub struct Http2Reply {
    pub headers: HeaderMap,
    /// Empty until the body has ended.
    pub trailers: HeaderMap,
    /// Of the whole body, if the backend has stated it.
    pub(super) length: Option<u64>,
    body: RecvStream,
    last_heard: LastHeard,
}

pub async fn open(socket: Box<dyn BackendSocket>, is_grpc: bool) -> io::Result<Rc<Sender>> {
    // A gRPC server closes a connection that is pinged more often than every five minutes.
    let ping_interval = Duration::from_secs(if is_grpc { 330 } else { 5 });
    let handshake = h2::client::Builder::new()
        .enable_push(false)
        .max_header_list_size(16 << 10)
        // Until the backend has said how many it takes.
        .initial_max_send_streams(100)
        .initial_window_size(512 << 10)
        // Streams that nobody reads must not use up the window of the others.
        .initial_connection_window_size(1 << 30)
        .handshake(socket);
    let (streams, mut connection) = handshake.await.map_err(io::Error::other)?;
    let pings = connection.ping_pong().expect("it is asked for once");
    let last_heard = Rc::new(Cell::new(Instant::now()));
    let sender = Rc::new(Sender { streams: streams.into(), is_closed: false.into(), last_heard: last_heard.clone() });
    let owner = Rc::downgrade(&sender);
    tokio::task::spawn_local(async move {
        let has_streams = || Rc::strong_count(&last_heard) > 1 + usize::from(owner.strong_count() > 0);
        tokio::select! {
            biased;
            _ = connection => {}
            () = until_dead(pings, ping_interval, &last_heard, has_streams) => {}
        }
        owner.upgrade().inspect(|sender| sender.is_closed.set(true));
    });
    Ok(sender)
}

/// Pings a backend that has been silent for `interval` with calls under way. Ends when that gets no answer.
async fn until_dead(mut pings: PingPong, interval: Duration, last_heard: &LastHeard, has_streams: impl Fn() -> bool) {
    loop {
        let heard = last_heard.get();
        sleep_until(heard + interval).await;
        if last_heard.get() != heard {
            continue;
        }
        if has_streams()
            && timeout(PING_TIMEOUT, pings.ping(Ping::opaque())).await.is_err()
            && last_heard.get() == heard
        {
            return;
        }
        last_heard.set(Instant::now());
    }
}

impl Sender {
    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    pub async fn send(
        &self,
        url: &BaseUrl,
        request: &Outgoing,
        is_full: bool,
    ) -> Result<(ReplyHead, Http2Reply), SendError> {
        let (last_heard, has_body) = (self.last_heard.clone(), !request.body.is_empty());
        let closed = |error: h2::Error, is_unsent| {
            self.is_closed.set(true);
            SendError { is_unsent, error: connection_broke(&error) }
        };
        let mut streams = self.streams.lock().await;
        poll_fn(|cx| streams.poll_ready(cx)).await.map_err(|error| closed(error, true))?;
        let message = message(url, request).map_err(|error| Error::script(format!("its URL is not valid: {error}")))?;
        let (response, mut upload) = streams.send_request(message, !has_body).map_err(|error| closed(error, true))?;
        // It may have to wait for a stream. Until then at most its head is sent, which the backend cannot act on if a
        // body is to follow, and which does no harm if the method is safe.
        let opened = poll_fn(|cx| streams.poll_ready(cx)).await;
        drop(streams);
        self.is_closed.update(|is_closed| is_closed || opened.is_err());
        match opened {
            Err(error) if has_body || request.method.is_safe() => return Err(closed(error, true)),
            // If this fails, the response says why.
            _ if has_body => drop(upload.send_data(request.body.clone(), true)),
            _ => {}
        }
        drop(upload);
        let failed = |error| SendError { is_unsent: was_refused_unread(&error), error: connection_broke(&error) };
        let (parts, body) = response.await.map_err(failed)?.into_parts();
        last_heard.set(Instant::now());
        let fields = SmallVec::<[_; 16]>::from_iter(fields(&parts.headers));
        let head = ReplyHead::of(parts.status.as_u16(), fields.iter().copied(), is_full);
        drop(fields);
        let length = match request.method {
            Method::HEAD => Some(0),
            _ if body.is_end_stream() => Some(0),
            _ => parts.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()),
        };
        Ok((head, Http2Reply { headers: parts.headers, trailers: HeaderMap::new(), length, body, last_heard }))
    }
}

fn fields(headers: &HeaderMap) -> impl Iterator<Item = (&str, &[u8])> {
    headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()))
}

/// The backend says that it has not acted on the request, as when it retires a connection (RFC 9113, 8.7).
#[cold]
fn was_refused_unread(error: &h2::Error) -> bool {
    let harmless = if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
    error.is_remote() && error.reason() == Some(harmless)
}

fn message(url: &BaseUrl, request: &Outgoing) -> http::Result<Request<()>> {
    let (mut authority, mut headers) = (Ok(url.authority.clone()), HeaderMap::with_capacity(12));
    request.for_each_header(b"", |name, value| match name {
        "host" => authority = value.try_into(),
        _ => {
            let field = HeaderName::try_from(name).ok().zip(HeaderValue::from_bytes(value).ok());
            let (name, mut value) = field.expect("a request's headers are checked when it is made");
            // This keeps a value that never comes again out of the connection's table of headers.
            value.set_sensitive(matches!(name.as_str(), "traceparent" | "x-request-id"));
            headers.insert(name, value);
        }
    });
    let target = match url.prefix_for(&request.target) {
        [] => request.target.clone(),
        prefix => [prefix, &request.target].concat().into(),
    };
    let uri = Uri::builder().scheme(url.scheme()).authority(authority?);
    let mut message = Request::new(());
    *message.uri_mut() = uri.path_and_query(PathAndQuery::from_maybe_shared(target)?).build()?;
    (*message.method_mut(), *message.headers_mut()) = (request.method.clone(), headers);
    Ok(message)
}

impl Http2Reply {
    /// Adds some more of the body to `out`, or returns `false` at its end.
    pub fn poll_append(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<Result<bool>> {
        let Some(data) = ready!(self.body.poll_data(cx)).transpose().map_err(|error| connection_broke(&error))? else {
            let trailers = ready!(self.body.poll_trailers(cx)).map_err(|error| connection_broke(&error))?;
            trailers.into_iter().for_each(|trailers| self.trailers = trailers);
            return Poll::Ready(Ok(false));
        };
        // It fails only once the stream is closed.
        let _ = self.body.flow_control().release_capacity(data.len());
        self.last_heard.set(Instant::now());
        out.extend_from_slice(&data);
        // The connection's task allocated the frame, so freeing it must not lower this request's memory count.
        budget::uncharged(|| drop(data));
        Poll::Ready(Ok(true))
    }

    /// Its headers and trailers together, as a script gets them.
    pub fn metadata(&self) -> Json {
        as_json(fields(&self.headers).chain(fields(&self.trailers)), false)
    }
}
