//! The cache: one for each call on a node, with a front on each worker that needs no lock.
//!
//! A load belongs to no request. It runs to its end whoever leaves, and all who miss meanwhile
//! wait for it.

use std::{
    cell::RefCell,
    future::poll_fn,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
};

use foldhash::{HashMap, fast::RandomState};
use futures_util::{FutureExt, future::Shared};
use parking_lot::Mutex;
use quick_cache::{Weighter, unsync};
use tokio::{sync::oneshot, time::Instant};

use super::{batch, fallback, merge, timeout};
use crate::{
    Result, Value,
    rx::Subscription,
    scope::{Scope, budget},
    service::{
        CacheSettings, Call, CallSite,
        flight::{self, Ticket, after},
        key::Key,
        reply::{Answer, Reply},
        site::Args,
    },
    trace::{Outcome, SpanIndex},
};

/// A front holds the shared entries themselves, but may keep them after their eviction. So it may
/// hold only this part of the cache's size.
const FRONT_SHARE: usize = 4;

type Entries<T> = unsync::Cache<Key, Entry<T>, ByWeight, RandomState>;
type Load = Shared<oneshot::Receiver<Result<Reply>>>;

pub struct Cache {
    settings: CacheSettings,
    state: Mutex<State>,
}

struct State {
    entries: Entries<Reply>,
    loads: HashMap<Key, Load>,
}

pub struct Front(RefCell<Entries<Value>>);

#[derive(Clone)]
struct Entry<T> {
    content: T,
    fresh_until: Instant,
    weight: usize,
}

#[derive(Clone)]
struct ByWeight;

impl<T> Weighter<Key, Entry<T>> for ByWeight {
    fn weight(&self, key: &Key, entry: &Entry<T>) -> u64 {
        (entry.weight + key.weight() + size_of::<Entry<T>>()) as u64
    }
}

fn entries<T>(bytes: usize) -> Entries<T> {
    unsync::Cache::with(bytes as u64, ByWeight, RandomState::default(), Default::default())
}

impl Front {
    pub fn new(settings: CacheSettings) -> Self {
        Self(RefCell::new(entries(settings.max_size / FRONT_SHARE)))
    }
}

enum Found {
    Fresh(Entry<Reply>),
    Loading(Load),
    Missing(Load, Claim),
}

/// The duty to load one key. If it is dropped, those who wait make their own calls.
struct Claim {
    call: Arc<Call>,
    key: Key,
    sender: Option<oneshot::Sender<Result<Reply>>>,
}

/// A call to the backend, alone or in a batch.
enum Fetch {
    Single(Ticket),
    Batched(batch::Member),
}

impl Cache {
    pub fn new(settings: CacheSettings) -> Self {
        Self { settings, state: Mutex::new(State { entries: entries(settings.max_size), loads: HashMap::default() }) }
    }

    #[inline]
    pub fn subscribe(&self, site: &Rc<CallSite>, args: &Args, scope: &Rc<Scope>) -> Result<Subscription> {
        let (key, now) = (Key::across_requests(&site.call, site.arguments(args), &scope.origin.headers)?, scope.now());
        let front = &site.local().front.as_ref().expect("a call with a cache has fronts").0;
        if let Some(entry) = front.borrow().get(&key).filter(|entry| now < entry.fresh_until) {
            site.record(scope, now, Outcome::Cached);
            return Ok(Subscription::ready(Ok(entry.content.clone())));
        }
        let (load, span, is_own) = match budget::apart(|| self.look_up(&site.call, &key, now)) {
            Found::Fresh(Entry { content, fresh_until, weight }) => {
                site.record(scope, now, Outcome::Cached);
                return Ok(Subscription::ready(budget::apart(|| {
                    let content = content.into_item(&site.call)?;
                    front.borrow_mut().insert(key.clone(), Entry { content: content.clone(), fresh_until, weight });
                    Ok(content)
                })));
            }
            Found::Loading(load) => (load, site.record(scope, now, Outcome::Merged), false),
            Found::Missing(load, claim) => budget::apart(|| {
                let mut fetch = Fetch::start(site, args, scope)?;
                let span = fetch.span();
                tokio::task::spawn_local(async move { claim.settle(poll_fn(|cx| fetch.poll(cx)).await) });
                Result::<_>::Ok((load, span, true))
            })?,
        };
        let (site, args) = (site.clone(), args.clone());
        Ok(after(async move { site.started(wait_for(load, is_own, &site, &args, &key, span).await) }))
    }

    fn look_up(&self, call: &Arc<Call>, key: &Key, now: Instant) -> Found {
        let mut state = self.state.lock();
        if let Some(entry) = state.entries.get(key).filter(|entry| now < entry.fresh_until) {
            return Found::Fresh(entry.clone());
        }
        if let Some(load) = state.loads.get(key) {
            return Found::Loading(load.clone());
        }
        let (sender, receiver) = oneshot::channel();
        let load = receiver.shared();
        state.loads.insert(key.clone(), load.clone());
        Found::Missing(load, Claim { call: call.clone(), key: key.clone(), sender: Some(sender) })
    }

    fn stale(&self, key: &Key, now: Instant) -> Option<Reply> {
        let state = self.state.lock();
        let entry = state.entries.get(key).filter(|entry| now < entry.fresh_until + self.settings.stale_if_error)?;
        Some(entry.content.clone())
    }
}

async fn wait_for(
    load: Load,
    is_own: bool,
    site: &Rc<CallSite>,
    args: &[Value],
    key: &Key,
    mut span: SpanIndex,
) -> Result<Subscription> {
    // A cookie is for the one client whose call it came with, and so is a script's mistake.
    let is_for_all = |result: &Result<Reply>| {
        Reply::outcome(result) != Outcome::Cancelled && !result.as_ref().is_ok_and(|reply| reply.sets_cookie)
    };
    let loaded = if is_own {
        load.await.ok()
    } else {
        // Another request's batch leaves only when that request is idle, which may take long.
        let loaded = timeout::within(&site.call, Instant::now() + site.call.settings.timeout, load.map(Ok)).await;
        merge::end_wait(&Scope::current(), span);
        loaded.map_or_else(|late| Some(Err(late)), Result::ok).filter(is_for_all)
    };
    let mut result = match loaded {
        Some(result) => result,
        None => {
            let mut fetch = Fetch::start(site, args, &Scope::current())?;
            span = fetch.span();
            poll_fn(|cx| fetch.poll(cx)).await
        }
    };
    if Reply::outcome(&result).is_failure()
        && let Some(stale) = site.call.cache.as_ref().and_then(|cache| cache.stale(key, Instant::now()))
    {
        fallback::record_rescue(site, span, Outcome::Stale);
        result = Ok(stale);
    }
    Ok(fallback::conclude(site, result, span))
}

impl Claim {
    fn cache(&self) -> &Cache {
        self.call.cache.as_ref().expect("only a cache gives out claims")
    }

    fn settle(mut self, result: Result<Reply>) {
        let cache = self.cache();
        let mut state = cache.state.lock();
        match &result {
            Ok(reply @ Reply { status: 200..300, sets_cookie: false, .. }) => {
                let (fresh_until, weight) = (Instant::now() + cache.settings.ttl, reply.weight());
                state.entries.insert(self.key.clone(), Entry { content: reply.clone(), fresh_until, weight });
            }
            // The backend has had its say, so what it said before must not come back as stale.
            Ok(_) if !Reply::outcome(&result).is_failure() => drop(state.entries.remove(&self.key)),
            _ => {}
        }
        state.loads.remove(&self.key);
        drop(state);
        // It fails only if nobody waits any more.
        let _ = self.sender.take().map(|sender| sender.send(result));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.sender.is_some() {
            self.cache().state.lock().loads.remove(&self.key);
        }
    }
}

impl Fetch {
    fn start(site: &Rc<CallSite>, args: &[Value], scope: &Rc<Scope>) -> Result<Self> {
        match &site.call.settings.batch {
            Some(settings) => batch::join(site, settings, args, scope).map(Self::Batched),
            None => flight::start(site, args, scope).map(Self::Single),
        }
    }

    fn span(&self) -> SpanIndex {
        match self {
            Self::Single(ticket) | Self::Batched(batch::Member { ticket, .. }) => ticket.span,
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Reply>> {
        match self {
            Self::Batched(member) => member.poll_reply(cx),
            Self::Single(ticket) => ticket.poll_answer(cx).map_ok(|answer| match answer {
                Answer::Whole(reply) | Answer::Items(reply, _) => reply,
                Answer::Stream(_) => unreachable!("a stream is refused for a call with a cache"),
            }),
        }
    }
}
