//! What lies between the policies and a backend.

use std::{
    cell::{Cell, Ref, RefCell},
    sync::Arc,
    time::Duration,
};

use smallvec::SmallVec;
use tokio::time::Instant;

use super::{
    outgoing::Outgoing,
    output::{CallOutput, EventStream},
    pending::ids::Ids,
    protobuf::GrpcMethod,
    registry::Call,
    site::CallSite,
    upstream::Address,
};
use crate::{Result, clock, trace::Outcome};

/// Sends a request, and gives the reply whatever its status. A policy that wraps a transport is one too.
///
/// One that uses the network sends to [`Dispatch::address`], and reports its [`Progress`]. A protocol with statuses
/// of its own maps them to HTTP's. `S` is the form that its streams take.
pub trait Transport<S = EventStream>: 'static {
    fn send(self, dispatch: &Dispatch<'_>) -> impl Future<Output = Result<CallOutput<S>>>;
}

/// One backend call on its way through the policies, with what they tell each other about it.
pub struct Dispatch<'a> {
    pub site: &'a CallSite,
    pub request: &'a Outgoing,
    /// If it is a batch.
    pub ids: Option<&'a RefCell<Ids>>,
    pub started: Instant,
    pub retries: Cell<u8>,
    pub max_retries: Cell<u8>,
    /// The addresses that it has gone to, in order.
    pub tried: RefCell<SmallVec<[Arc<Address>; 2]>>,
    pub progress: Cell<Progress>,
    /// Whether there is another address to try, if this one cannot be reached.
    pub has_other_addresses: Cell<bool>,
    /// The time of its latest step, which saves each policy from reading the clock.
    now: Cell<Instant>,
}

/// How far the current attempt has got.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    NoAddress,
    AwaitingReply,
    /// There was no connection, so nothing was sent.
    Unreachable,
    Replying,
}

impl<'a> Dispatch<'a> {
    #[inline]
    pub fn new(site: &'a CallSite, request: &'a Outgoing, ids: Option<&'a RefCell<Ids>>, started: Instant) -> Self {
        Self {
            site,
            request,
            ids,
            started,
            retries: Cell::new(0),
            max_retries: Cell::new(site.call.settings.retries),
            tried: RefCell::default(),
            progress: Cell::new(Progress::NoAddress),
            has_other_addresses: Cell::new(false),
            now: Cell::new(started),
        }
    }

    #[inline]
    pub fn call(&self) -> &'a Call {
        &self.site.call
    }

    /// The method that it goes to, if it speaks gRPC.
    pub fn grpc_method(&self) -> Option<&'a GrpcMethod> {
        let settings = &self.call().settings;
        let batch = settings.batch.as_ref().filter(|_| self.ids.is_some()).and_then(|batch| batch.grpc.as_ref());
        batch.map(|batch| &batch.method).or(settings.grpc.as_ref())
    }

    #[inline]
    pub fn deadline(&self) -> Instant {
        self.started + self.call().settings.timeout
    }

    /// When the clock was last read for this call.
    #[inline]
    pub fn now(&self) -> Instant {
        self.now.get()
    }

    /// Call it after a wait, so that [`now`](Self::now) is right for what follows.
    #[inline]
    pub fn read_clock(&self) -> Instant {
        self.now.set(clock::now());
        self.now()
    }

    /// As [`read_clock`](Self::read_clock), where a [recent](clock::recent) reading will do.
    #[inline]
    pub fn catch_up(&self) {
        self.now.set(clock::recent());
    }

    #[inline]
    pub fn may_retry(&self) -> bool {
        self.retries.get() < self.max_retries.get()
    }

    pub fn count_retry(&self) {
        self.retries.update(|count| count + 1);
        self.site.worker().counters.count(Outcome::Retried);
    }

    /// Where the current attempt goes.
    #[inline]
    pub fn address(&self) -> Ref<'_, Arc<Address>> {
        Ref::map(self.tried.borrow(), |tried| tried.last().expect("the balancer has picked an address"))
    }

    /// An address that never accepts a connection must leave time for another.
    pub fn connect_timeout(&self) -> Option<Duration> {
        self.has_other_addresses.get().then(|| self.call().settings.timeout / 3)
    }
}
