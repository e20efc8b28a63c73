//! `decode = "stream"`: a reply's body that a script can only pass on, and that is read as its client takes it.

use std::{
    cell::Cell,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header};

use super::{body::ReplyBody, error::invalid, head::ReplyHead};
use crate::{
    Result, Site, Value,
    compression::Compression,
    rx::Subscription,
    service::{
        output::EventDecoder,
        registry::Call,
        reply::{BackendReply, Payload, StreamEvent},
        state::bulkhead::BulkheadPermit,
    },
    value::Opaque,
};

/// What the script holds. Dropping it cancels the call.
pub struct DownloadHandle {
    /// The backend answered 206.
    pub is_partial: bool,
    download: Cell<Option<Box<Download>>>,
}

pub struct Download {
    head: ReplyHead,
    body: ReplyBody,
    /// Its call, and its place in the bulkhead, from when it is emitted.
    origin: Option<(Arc<Call>, Site, Option<BulkheadPermit>)>,
}

impl Opaque for DownloadHandle {
    fn type_name(&self) -> &'static str {
        "stream"
    }
}

impl DownloadHandle {
    /// It can be sent only once.
    pub fn take(&self) -> Option<Box<Download>> {
        self.download.take()
    }
}

impl Download {
    pub(super) fn new(head: ReplyHead, body: ReplyBody) -> Self {
        Self { head, body, origin: None }
    }

    /// Sets the headers without which its bytes would be misread.
    pub fn describe(&self, headers: &mut HeaderMap) {
        let content_type = self.head.stated_type();
        headers
            .insert(header::CONTENT_TYPE, content_type.unwrap_or(HeaderValue::from_static("application/octet-stream")));
        let coding = match &self.head.compression {
            Compression::None => None,
            Compression::Gzip => Some(HeaderValue::from_static("gzip")),
            Compression::Unsupported(name) => name.to_string().try_into().ok(),
        };
        headers.extend(coding.map(|coding| (header::CONTENT_ENCODING, coding)));
        let range =
            self.head.headers.as_ref().and_then(|all| all.to_value().property("content-range")?.as_str()?.parse().ok());
        headers.extend(range.map(|range: HeaderValue| (header::CONTENT_RANGE, range)));
    }

    /// Its whole length, if the backend stated it. Valid only before any of it is read.
    pub fn length(&self) -> Option<u64> {
        self.body.length().map(|length| length as u64)
    }

    /// All of it, if that came with the head.
    pub fn take_whole(&mut self) -> Option<Bytes> {
        self.body.take_whole()
    }

    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        self.body.poll_large_chunk(cx).map_err(|error| match &self.origin {
            Some((call, site, _)) => call.attribute(error).at(site),
            None => error,
        })
    }
}

/// To the policies it is a stream of one item, so each subscriber has its own and it keeps its place in the bulkhead.
impl EventDecoder for Download {
    fn poll_event(&mut self, _: &mut Context<'_>) -> Poll<Result<Option<StreamEvent>>> {
        Poll::Ready(Err(invalid("a body that is passed on cannot be shared")))
    }

    fn into_subscription(
        mut self: Box<Self>,
        call: Arc<Call>,
        site: Site,
        permit: Option<BulkheadPermit>,
    ) -> Subscription {
        let (status, headers) = (self.head.status, self.head.headers.clone());
        let full =
            call.settings.is_full.then(|| BackendReply { headers, ..BackendReply::bare(status, Payload::Empty) });
        self.origin = Some((call, site, permit));
        let body = Value::opaque(DownloadHandle { is_partial: status == 206, download: Cell::new(Some(self)) });
        Subscription::ready(Ok(match full {
            Some(reply) => reply.in_full(body),
            None => body,
        }))
    }
}
