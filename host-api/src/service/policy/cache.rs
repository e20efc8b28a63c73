//! The cache: answers from what is kept, and makes one backend call for all who miss the same key at once.
//!
//! That call, a load, belongs to no request. It runs to its end whoever leaves.

use std::{future::poll_fn, rc::Rc, sync::Arc};

use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use super::{
    fallback,
    loader::{Loader, PendingReply},
    task::after,
    timeout::timed_out,
};
use crate::{
    Result, Value, budget,
    rx::Subscription,
    scope::Scope,
    service::{
        key::Key,
        registry::Call,
        reply::BackendReply,
        site::CallSite,
        state::{
            cache::{CacheEntry, Load, Loaded, Lookup, NodeCache, WorkerCache},
            invalidations::{ArgumentHashes, hash_argument},
        },
        template::Args,
    },
    trace::{Outcome, SpanIndex},
};

/// Where the reply to a miss comes from.
enum Miss {
    /// The load that this call has started.
    Started(Load),
    /// A load that another call has started.
    Joined(Load),
    /// A backend call of its own, whose reply is not kept.
    Bypassed,
}

#[inline]
pub fn subscribe(loader: impl Loader, site: &Rc<CallSite>, args: &Args, scope: &Rc<Scope>) -> Result<Subscription> {
    let key = Key::across_requests(&site.call.settings, site.arguments(args), &scope.origin.headers)?;
    let now = scope.now();
    if let Some(item) = worker_cache(site).fresh(&key, now, node_cache(&site.call).version()) {
        site.record(scope, now, Outcome::Cached);
        return Ok(Subscription::ready(Ok(item)));
    }
    let hashes = argument_hashes(&site.call, args);
    let (miss, span) = match budget::uncharged(|| node_cache(&site.call).look_up(&key, &hashes, now)) {
        Lookup::Fresh(entry) => {
            site.record(scope, now, Outcome::Cached);
            return Ok(Subscription::ready(budget::uncharged(|| keep_on_worker(site, &key, entry))));
        }
        Lookup::Loading(_, began) if scope.calls().has_written_since(began) => (Miss::Bypassed, SpanIndex::NONE),
        Lookup::Loading(load, _) => (Miss::Joined(load), site.record(scope, now, Outcome::Merged)),
        Lookup::Missing { load, sender, version, last_invalidated } => budget::uncharged(|| {
            // The load must not join a batch that this request sent before another request's write.
            if let Some(when) = last_invalidated.filter(|_| site.call.settings.batch.is_some()) {
                scope.calls().end_write(when);
            }
            let guard = LoadGuard { call: site.call.clone(), key: key.clone(), version, sender: Some(sender) };
            let mut pending = loader.start(site, args, scope)?;
            let span = pending.span();
            tokio::task::spawn_local(async move {
                let result = poll_fn(|cx| pending.poll_reply(cx)).await;
                guard.finish(result, pending.may_have_failed_for_another());
            });
            Result::<_>::Ok((Miss::Started(load), span))
        })?,
    };
    let (site, args) = (site.clone(), args.clone());
    Ok(after(async move { site.or_failed(wait_for(miss, loader, &site, &args, &key, span).await) }))
}

#[inline]
fn worker_cache(site: &CallSite) -> &WorkerCache {
    site.worker().cache.as_ref().expect("only a call with `cache` is cached")
}

#[inline]
fn node_cache(call: &Call) -> &NodeCache {
    call.cache.as_ref().expect("only a call with `cache` is cached")
}

/// None for a cache that no write has touched, which needs none.
fn argument_hashes(call: &Call, args: &[Value]) -> ArgumentHashes {
    if node_cache(call).version() == 0 { ArgumentHashes::new() } else { args.iter().map(hash_argument).collect() }
}

fn keep_on_worker(site: &CallSite, key: &Key, entry: CacheEntry<BackendReply>) -> Result<Value> {
    let CacheEntry { content, fresh_until, weight, version } = entry;
    let mut item = site.call.item_of(content)?;
    let weight = weight + if let Value::Json(json) = &mut item { json.remember_fields() } else { 0 };
    worker_cache(site).insert(key.clone(), CacheEntry { content: item.clone(), fresh_until, weight, version });
    Ok(item)
}

/// Makes a backend call of its own if no load gives it a result that it may use.
async fn wait_for(
    miss: Miss,
    loader: impl Loader,
    site: &Rc<CallSite>,
    args: &[Value],
    key: &Key,
    mut span: SpanIndex,
) -> Result<Subscription> {
    let loaded = match miss {
        Miss::Started(load) => load.await.ok().map(|loaded| loaded.result),
        Miss::Joined(load) => {
            // Another request's batch is sent only when that request is idle, which may take long.
            let loaded = timeout(site.call.settings.timeout, load).await;
            Scope::current().end_span(span);
            loaded.map_or_else(|_| Some(Err(timed_out(&site.call))), |loaded| for_other_requests(loaded.ok()?))
        }
        Miss::Bypassed => None,
    };
    let mut result = match loaded {
        Some(result) => result,
        None => {
            let mut pending = loader.start(site, args, &Scope::current())?;
            span = pending.span();
            poll_fn(|cx| pending.poll_reply(cx)).await.map(|reply| apply_ignore_cookies(&site.call, reply))
        }
    };
    if BackendReply::outcome(&result).is_failure()
        && let Some(stale) = node_cache(&site.call).stale(key, &argument_hashes(&site.call, args), Instant::now())
    {
        fallback::record_rescue(site, span, Outcome::Stale);
        result = Ok(stale);
    }
    Ok(fallback::conclude(site, result, span))
}

/// A cookie is only for the client whose call it came with, and so is an error of that client's script.
fn for_other_requests(Loaded { result, is_inconclusive }: Loaded) -> Option<Result<BackendReply>> {
    let sets_cookie = result.as_ref().is_ok_and(|reply| reply.sets_cookie);
    let is_private = sets_cookie || BackendReply::outcome(&result) == Outcome::Cancelled;
    (!is_private && !is_inconclusive).then_some(result)
}

fn apply_ignore_cookies(call: &Call, reply: BackendReply) -> BackendReply {
    if node_cache(call).settings.ignore_cookies { reply.without_cookies() } else { reply }
}

/// Ends a load, whatever becomes of it. If it is dropped unfinished, those who wait make their own calls.
struct LoadGuard {
    call: Arc<Call>,
    key: Key,
    version: u64,
    sender: Option<oneshot::Sender<Loaded>>,
}

impl LoadGuard {
    fn finish(mut self, result: Result<BackendReply>, is_inconclusive: bool) {
        let (cache, result) = (node_cache(&self.call), result.map(|reply| apply_ignore_cookies(&self.call, reply)));
        if matches!(result, Ok(BackendReply { status: 200..300, sets_cookie: true, .. })) && cache.note_cookie() {
            let advice = "`cache.ignore_cookies = true` keeps it without the cookie";
            tracing::warn!(call = %self.call, "a reply that sets a cookie is not cached; {advice}");
        }
        let loaded = Loaded { result, is_inconclusive };
        cache.finish(&self.key, self.version, &loaded);
        // It fails only if nobody waits any more.
        let _ = self.sender.take().map(|sender| sender.send(loaded));
    }
}

impl Drop for LoadGuard {
    fn drop(&mut self) {
        if self.sender.is_some() {
            node_cache(&self.call).abandon(&self.key, self.version);
        }
    }
}
