//! What one line of a script keeps for the call that it makes, on one worker.

use std::{
    cell::{OnceCell, RefCell},
    rc::{Rc, Weak},
    sync::Arc,
};

use foldhash::HashMap;
use tokio::time::Instant;

use super::{pending::batch::Batch, registry::Call, state::cache::WorkerCache, template::Arguments};
use crate::{
    Error, Result, Site, Value, budget,
    rx::Subscription,
    scope::Scope,
    trace::{Counters, Outcome, SpanIndex, SpanLabel},
    value::JsonParser,
};

/// A call as one line of a script makes it, on one worker.
pub struct CallSite {
    pub call: Arc<Call>,
    pub site: Site,
    pub(super) label: Arc<SpanLabel>,
    /// The batch that this line last joined. Its next call mostly joins the same, and then needs no key.
    pub(super) last_batch: RefCell<Weak<Batch>>,
    pub(super) parser: JsonParser,
    worker: OnceCell<Rc<WorkerState>>,
}

/// One worker's own state for a call, which all the lines that make the call share.
pub(super) struct WorkerState {
    pub counters: Arc<Counters>,
    pub cache: Option<WorkerCache>,
    pub fallback: OnceCell<Value>,
}

thread_local! {
    /// By the id of the call.
    static WORKER_STATES: RefCell<HashMap<u64, Weak<WorkerState>>> = RefCell::default();
}

impl CallSite {
    pub fn new(call: Arc<Call>, site: Site) -> Rc<Self> {
        let label = Arc::new(SpanLabel {
            service: call.service.clone(),
            call: call.name.clone(),
            site: site.clone(),
            target: call.settings.target(),
        });
        Rc::new(Self {
            call,
            site,
            label,
            last_batch: RefCell::default(),
            parser: JsonParser::default(),
            worker: OnceCell::new(),
        })
    }

    #[inline]
    pub(super) fn worker(&self) -> &WorkerState {
        self.worker.get_or_init(|| budget::uncharged(|| WorkerState::of(&self.call)))
    }

    #[inline]
    pub(super) fn arguments<'a>(&'a self, values: &'a [Value]) -> Arguments<'a> {
        Arguments { names: &self.call.settings.params, values, batched: None }
    }

    /// Counts and traces a call that needs no backend call of its own.
    #[inline]
    pub(super) fn record(&self, scope: &Scope, now: Instant, outcome: Outcome) -> SpanIndex {
        self.worker().counters.count(outcome);
        scope.trace().fold(&self.label, now, outcome)
    }

    /// Marks an error as coming from this call, on this line.
    #[cold]
    pub(super) fn attribute(&self, error: Error) -> Error {
        self.call.attribute(error).at(&self.site)
    }

    /// The subscription, or one that has failed because the call could not be made.
    #[inline]
    pub(super) fn or_failed(&self, started: Result<Subscription>) -> Subscription {
        started.unwrap_or_else(|error| Subscription::failed(self.attribute(error)))
    }
}

impl WorkerState {
    #[cold]
    fn of(call: &Call) -> Rc<Self> {
        WORKER_STATES.with_borrow_mut(|states| {
            states.get(&call.id).and_then(Weak::upgrade).unwrap_or_else(|| {
                let (counters, cache) = (call.stats.of_this_worker(), call.settings.cache.map(WorkerCache::new));
                let state = Rc::new(Self { counters, cache, fallback: OnceCell::new() });
                states.retain(|_, state| state.strong_count() > 0);
                states.insert(call.id, Rc::downgrade(&state));
                state
            })
        })
    }
}
