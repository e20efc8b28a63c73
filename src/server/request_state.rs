//! The state of one request in progress. Dropping it records the request's outcome.

use std::rc::Rc;

use http::StatusCode;
use tokio::time::Instant;
use weft_host_api::{
    clock,
    endpoint::{Admission, Exchange, Problem},
};

use super::{Worker, connection_state::OpenRequest, lifetime::StreamEnd};
use crate::observe::traces::Ended;

/// What proxies commonly record for a client that left before its answer.
const CLIENT_LEFT: u16 = 499;

/// Dropped once the answer's last byte is handed to the connection, or the client has left.
pub(super) struct RequestState {
    pub worker: Rc<Worker>,
    /// Has the app, route, method, path and scope. `None` if the path belongs to no app.
    pub exchange: Option<Exchange>,
    pub started: Instant,
    /// For a stream, when its headers were ready.
    pub streaming_since: Option<Instant>,
    /// `None` if the client left before the answer began.
    pub status: Option<StatusCode>,
    /// What the answer reports, or what ended its stream.
    pub problem: Option<Problem>,
    pub open: Option<OpenRequest>,
    pub admission: Option<Admission>,
    /// Whether the whole body was read; `None` if reading has not been tried.
    pub has_read_body: Option<bool>,
    /// For a stream.
    pub stream_end: Option<StreamEnd>,
}

impl RequestState {
    pub fn begin(worker: Rc<Worker>, exchange: Option<Exchange>, open: Option<OpenRequest>) -> Self {
        Self {
            worker,
            exchange,
            started: clock::now(),
            streaming_since: None,
            status: None,
            problem: None,
            open,
            admission: None,
            has_read_body: None,
            stream_end: None,
        }
    }

    /// For a stream, tells the connection whether it is waiting for the client.
    pub fn set_unread(&mut self, is_unread: bool) {
        if let (Some(open), Some(_)) = (&mut self.open, self.streaming_since) {
            open.set_unread(is_unread);
        }
    }
}

impl Drop for RequestState {
    fn drop(&mut self) {
        self.worker.ended.update(|ended| ended.saturating_add(1));
        if let Some(admission) = self.admission.as_ref().filter(|_| self.status.is_some()) {
            admission.judge(self.problem.as_ref());
        }
        let Some(exchange) = &self.exchange else { return self.worker.recorder.record_unrouted() };
        self.worker.recorder.record(&Ended {
            exchange,
            status: self.status.map_or(CLIENT_LEFT, |status| status.as_u16()),
            problem: self.problem.as_ref(),
            start: self.started,
            streaming_since: self.streaming_since,
        });
    }
}
