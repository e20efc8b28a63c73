//! The state that one request's calls share.

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::Rc,
};

use bytes::Bytes;
use http::{
    HeaderName, HeaderValue,
    header::{CONTENT_TYPE, COOKIE},
};
use smallvec::SmallVec;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

use super::{
    key::Key,
    pending::{batch::BatchGroup, call::PendingCall, table::PendingTable},
    registry::Call,
    state::bulkhead::Newcomer,
};
use crate::{Value, clock, rx::Observable, scope::Scope, trace::SpanIndex};

/// Stands in for the length of a large reply that states none. Its limit would let far too few be read at once.
const GUESSED_LENGTH: usize = 2 << 20;

/// What stands in for the backends in a script's test.
pub trait Mocks {
    /// The backend's answer to one call. An `abort` error stands for that status.
    fn answer(&self, call: &Call, args: &[Value]) -> Observable;
}

#[derive(Default)]
pub struct RequestCalls {
    pub(super) mocks: OnceCell<Rc<dyn Mocks>>,
    /// The reads under way, each with the time at which it began.
    pub(super) reads: RefCell<PendingTable<Key, (Rc<PendingCall>, Instant)>>,
    pub(super) batches: RefCell<PendingTable<Key, BatchGroup>>,
    pub(super) bulkheads: RefCell<SmallVec<[BulkheadUse; 4]>>,
    /// A permit for each KiB; see [`Scope::room_to_receive`].
    receive_room: OnceCell<Semaphore>,
    trace_headers: OnceCell<Vec<(&'static str, HeaderValue)>>,
    /// The client's body, if the script has it as a string.
    upload: OnceCell<Bytes>,
    /// When the latest of its writes ended.
    last_write: Cell<Option<Instant>>,
    /// The time, and the value of `Scope::polls` when it was read.
    clock: Cell<Option<(Instant, u32)>>,
}

/// One request's use of one bulkhead.
#[derive(Default)]
pub(super) struct BulkheadUse {
    /// The bulkhead's address.
    pub id: usize,
    /// Those that have a place, and those that wait for one.
    pub calls: u32,
    pub has_had_place: bool,
    pub newcomer: Option<Newcomer>,
}

impl RequestCalls {
    /// Sends this request's calls to `mocks`, under each call's timeout and fallback. The first
    /// mocks that a request is given stay.
    pub fn use_mocks(&self, mocks: Rc<dyn Mocks>) {
        self.mocks.get_or_init(|| mocks);
    }

    pub(crate) fn set_upload(&self, body: &Bytes) {
        self.upload.get_or_init(|| body.clone());
    }

    pub(super) fn end_write(&self, now: Instant) {
        self.last_write.set(self.last_write.get().max(Some(now)));
    }

    /// Whether one of its writes has ended since `then`. A read that began before that may lack what was written, so no
    /// new read may join it.
    #[inline]
    pub(super) fn has_written_since(&self, then: Instant) -> bool {
        self.last_write.get().is_some_and(|write| write > then)
    }
}

impl Scope {
    #[inline]
    pub(crate) fn calls(&self) -> &RequestCalls {
        self.extension.get()
    }

    /// What every call sends beside `traceparent`.
    #[inline]
    pub(super) fn trace_headers(&self) -> &[(&'static str, HeaderValue)] {
        self.calls().trace_headers.get_or_init(|| {
            let value = |name: &'static HeaderName| Some((name.as_str(), self.client_header(name)?));
            self.trace_context().passed_on().iter().filter_map(value).collect()
        })
    }

    /// All of the client's lines of one header, as one.
    pub(super) fn client_header(&self, name: &HeaderName) -> Option<HeaderValue> {
        let separator: &[u8] = if name == COOKIE { b"; " } else { b", " };
        self.origin.headers.get_all(name).iter().cloned().reduce(|all, next| {
            HeaderValue::from_bytes(&[all.as_bytes(), separator, next.as_bytes()].concat())
                .expect("its parts are valid")
        })
    }

    /// The client's content type, if `text` is exactly the client's body.
    pub(super) fn content_type_of(&self, text: &str) -> Option<&HeaderValue> {
        self.calls().upload.get().filter(|upload| *upload == text)?;
        self.origin.headers.get(CONTENT_TYPE)
    }

    /// Waits until a large reply may be read, as far as the request and then its app are concerned. A reply counts against
    /// the request's memory limit only once it is whole, so those that are still being read must fit in that limit too.
    pub(super) async fn room_to_receive(
        &self,
        length: Option<usize>,
        limit: usize,
    ) -> [Option<SemaphorePermit<'_>>; 2] {
        let all = u32::try_from(self.origin.limits.memory >> 10).unwrap_or(u32::MAX);
        let room = self.calls().receive_room.get_or_init(|| Semaphore::new(all as usize));
        let own = room.acquire_many((length.unwrap_or(limit) >> 10).min(all as usize) as u32).await.ok();
        [own, self.take_reply_room(length.unwrap_or(GUESSED_LENGTH)).await]
    }

    /// Ends the span of a call that waited for another's reply.
    pub(super) fn end_span(&self, span: SpanIndex) {
        let now = self.now();
        self.trace().update(span, |span| span.duration = now.duration_since(span.start));
    }

    /// The time, which stands still while the request runs: for one time slice at most.
    #[inline]
    pub(super) fn now(&self) -> Instant {
        if let Some((now, _)) = self.calls().clock.get().filter(|(_, poll)| *poll == self.polls()) {
            return now;
        }
        let now = clock::recent();
        self.calls().clock.set(Some((now, self.polls())));
        now
    }
}
