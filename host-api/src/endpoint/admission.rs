//! Whether a node takes on one more request for an app.

use std::{
    hash::BuildHasher,
    net::IpAddr,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::Bytes;
use foldhash::quality::FixedState;

use super::{Body, Exchange, Problem, limit_failures::PAUSE};
use crate::{
    ErrorKind,
    scope::{Holding, MEMORY_STEP, ShedReason, Tenant},
};

/// Headers that distinguish the clients behind one proxy.
const CLIENT_HEADERS: [&str; 5] = ["authorization", "cookie", "x-api-key", "x-forwarded-for", "forwarded"];

/// A place among an app's requests in flight, given back on drop.
pub struct Admission {
    exchange: Exchange,
    /// A hash of the peer's address and the body, once the request may run.
    content: Option<u64>,
    /// The place has gone to the answer's bytes.
    is_handed_over: bool,
}

/// Bytes that a connection has yet to send, which count towards their app's memory.
struct Unsent {
    bytes: Bytes,
    _holding: Holding<Arc<Tenant>>,
    /// The app whose place in flight they hold, if they are a whole answer.
    place: Option<Arc<Tenant>>,
}

impl Exchange {
    pub fn admit(&self) -> Result<Admission, Problem> {
        let origin = &self.scope().origin;
        let in_flight = origin.tenant.in_flight.fetch_add(1, Relaxed);
        let admission = Admission { exchange: self.clone(), content: None, is_handed_over: false };
        let admitted = if in_flight < origin.limits.max_in_flight {
            admission.check_memory()
        } else {
            origin.tenant.count_shed(ShedReason::InFlight);
            Err(Problem::shed(ErrorKind::Rejected, "the app has too many requests in flight (limits.max_in_flight)"))
        };
        admitted.map(|()| admission).inspect_err(|_| self.scope().note_turned_away())
    }

    /// Does costly work that comes before admission, such as checking a signature, once the worker has time for it.
    pub async fn in_turn<T>(&self, work: impl FnOnce() -> T) -> Result<T, Problem> {
        self.scope().begin_with(work).await.ok_or_else(|| self.waited_too_long())
    }

    fn waited_too_long(&self) -> Problem {
        self.scope().origin.tenant.count_shed(ShedReason::Queue);
        Problem::shed(ErrorKind::Rejected, "the app has more requests than this node can serve in time")
    }
}

impl Admission {
    #[inline]
    fn tenant(&self) -> &Arc<Tenant> {
        &self.exchange.scope().origin.tenant
    }

    #[inline]
    fn check_memory(&self) -> Result<(), Problem> {
        if self.tenant().is_short_of_memory() {
            self.tenant().count_shed(ShedReason::Memory);
            return Err(Problem::short_of_memory());
        }
        Ok(())
    }

    /// Waits until the worker has time for the request, which must then run at once. Refuses it if that takes too long.
    pub async fn wait_for_turn(&self) -> Result<(), Problem> {
        if !self.exchange.scope().begin().await {
            return Err(self.exchange.waited_too_long());
        }
        self.check_memory()
    }

    /// Keeps a large answer among the app's memory and requests in flight until its last byte has been sent.
    #[inline]
    pub fn hold_answer(&mut self, body: &mut Body) {
        if let Some(bytes) = body.as_full().filter(|bytes| bytes.len() >= MEMORY_STEP) {
            self.is_handed_over = true;
            *body = Body::full(self.hold(bytes.clone(), Some(self.tenant().clone())));
        }
    }

    /// Keeps a large chunk of a stream among the app's memory until it has been sent.
    #[inline]
    pub fn hold_chunk(&self, chunk: Bytes) -> Bytes {
        if chunk.len() < MEMORY_STEP || self.is_handed_over { chunk } else { self.hold(chunk, None) }
    }

    fn hold(&self, bytes: Bytes, place: Option<Arc<Tenant>>) -> Bytes {
        Bytes::from_owner(Unsent { _holding: Holding::of(self.tenant().clone(), bytes.len()), bytes, place })
    }

    /// Refuses a request that this client has sent many times, and that has ended in `limit` each time.
    pub fn check_repetition(&mut self, peer: Option<IpAddr>, body: &[u8]) -> Result<(), Problem> {
        let content = FixedState::default().hash_one((peer, body));
        if self.exchange.handler().is_some_and(|handler| handler.limit_failures.is_paused(|| self.fingerprint(content)))
        {
            self.tenant().count_shed(ShedReason::Repeated);
            let problem = Problem::shed(ErrorKind::Limit, "this request keeps exceeding its limits, and is paused");
            return Err(problem.retry_after(PAUSE));
        }
        self.content = Some(content);
        Ok(())
    }

    /// Records how the request ended: a `limit` error extends its streak of failures, and a success clears it.
    pub fn judge(&self, problem: Option<&Problem>) {
        let Some((content, handler)) = self.content.zip(self.exchange.handler()) else { return };
        match problem.map(|problem| problem.error.as_ref().map(|error| error.kind)) {
            Some(Some(ErrorKind::Limit)) => handler.limit_failures.add(self.fingerprint(content)),
            // A request that never ran, or that timed out waiting for its turn, proves nothing.
            Some(None | Some(ErrorKind::Timeout | ErrorKind::Rejected)) => {}
            _ => handler.limit_failures.clear(|| self.fingerprint(content)),
        }
    }

    fn fingerprint(&self, content: u64) -> u64 {
        let headers = &self.exchange.scope().origin.headers;
        let client = CLIENT_HEADERS.map(|name| Vec::from_iter(headers.get_all(name)));
        FixedState::default().hash_one((content, self.exchange.uri(), client))
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        if !self.is_handed_over {
            self.tenant().in_flight.fetch_sub(1, Relaxed);
        }
    }
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        if let Some(tenant) = &self.place {
            tenant.in_flight.fetch_sub(1, Relaxed);
        }
    }
}
