//! A finished request, as it is kept: with no query, header or body.

use std::{sync::Arc, time::Duration};

use compact_str::CompactString;
use http::Method;
use jiff::Timestamp;
use tokio::time::Instant;
use weft_host_api::{
    clock,
    endpoint::{Exchange, Problem},
    trace::{Span, TraceContext},
};

use crate::observe::text::shortened;

const LONGEST_PATH: usize = 256;
const LONGEST_MESSAGE: usize = 1024;

/// A request whose answer is complete, or whose client has left.
pub struct Ended<'a> {
    pub exchange: &'a Exchange,
    pub status: u16,
    pub problem: Option<&'a Problem>,
    pub start: Instant,
    /// For a stream, when its headers went out.
    pub streaming_since: Option<Instant>,
}

#[derive(Clone)]
pub struct Record {
    pub id: CompactString,
    pub endpoint: Arc<EndpointKey>,
    pub method: &'static str,
    pub path: CompactString,
    pub status: u16,
    /// Its kind and its message.
    pub error: Option<Box<(&'static str, String)>>,
    pub start: Instant,
    /// Until its answer began.
    pub latency: Duration,
    /// Until its answer ended, which differs for a stream.
    pub duration: Duration,
    pub script_time: Duration,
    pub context: Option<TraceContext>,
    pub spans: Vec<Span>,
    pub spans_left_out: u32,
}

/// One route of one release.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct EndpointKey {
    pub app: Arc<str>,
    pub release: Arc<str>,
    /// Empty for the requests that matched none.
    pub route: Arc<str>,
}

impl EndpointKey {
    pub fn of(exchange: &Exchange) -> Arc<Self> {
        let (app, route) = (exchange.app(), exchange.route().map(|route| route.pattern.clone()));
        Arc::new(Self { app: app.tenant.name.clone(), release: app.release.clone(), route: route.unwrap_or_default() })
    }
}

impl Record {
    /// Takes the request's spans.
    #[inline]
    pub fn new(ended: &Ended<'_>, endpoint: Arc<EndpointKey>) -> Self {
        let Ended { exchange, status, problem, start, streaming_since } = *ended;
        let (scope, path, end) = (exchange.scope(), exchange.uri().path(), clock::recent());
        let spans = scope.trace().take();
        Self {
            id: scope.origin.id.clone(),
            endpoint,
            method: method_name(exchange.method()),
            path: path[..path.floor_char_boundary(LONGEST_PATH)].into(),
            status,
            error: problem.map(describe),
            start,
            latency: streaming_since.unwrap_or(end) - start,
            duration: end - start,
            script_time: scope.script_time(),
            // A trace context is made on demand, and a request that made no calls has not needed one.
            context: (!spans.is_empty()).then(|| *scope.trace_context()),
            spans,
            spans_left_out: scope.trace().left_out(),
        }
    }

    /// Whether it is the host's, a script's or a backend's failure, and not the client's.
    #[inline]
    pub fn has_failed(&self) -> bool {
        // A stream that fails has sent its 200 already.
        self.status >= 500 || (self.error.is_some() && self.status < 400)
    }

    pub fn end(&self) -> Instant {
        self.start + self.duration
    }

    /// A call that outlives the request is shown up to the request's end.
    pub fn end_of(&self, span: &Span) -> Instant {
        if span.outcome.is_some() { span.start + span.duration } else { self.end().max(span.start) }
    }

    #[inline]
    pub fn weight(&self) -> usize {
        let message = self.error.as_ref().map_or(0, |error| error.1.len());
        size_of::<Self>() + self.id.len() + self.path.len() + message + self.spans.capacity() * size_of::<Span>()
    }

    #[cfg(test)]
    pub fn example(start: Instant, millis: u64, status: u16) -> Self {
        Self {
            id: "r1".into(),
            endpoint: Arc::new(EndpointKey { app: "tv".into(), release: "abc".into(), route: "/tv/{user}".into() }),
            method: "GET",
            path: "/tv/1".into(),
            status,
            error: None,
            start,
            latency: Duration::from_millis(millis),
            duration: Duration::from_millis(millis),
            script_time: Duration::from_micros(120),
            context: None,
            spans: Vec::new(),
            spans_left_out: 0,
        }
    }
}

/// Clients can make up any number of methods, and labels must stay few.
#[inline]
fn method_name(method: &Method) -> &'static str {
    let known = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
    known.into_iter().find(|name| *name == method.as_str()).unwrap_or("OTHER")
}

#[cold]
fn describe(problem: &Problem) -> Box<(&'static str, String)> {
    let message = problem.error.as_ref().map_or_else(|| problem.detail.to_string(), ToString::to_string);
    Box::new((problem.kind, shortened(message, LONGEST_MESSAGE)))
}

/// Workers read only the monotonic clock. The time of day is worked out when it is wanted.
pub fn time_of(instant: Instant) -> Timestamp {
    // In this order, a pause between the two clocks cannot make it earlier than it was.
    let (elapsed, now) = (instant.elapsed(), Timestamp::now());
    now.checked_sub(elapsed).unwrap_or(now)
}
