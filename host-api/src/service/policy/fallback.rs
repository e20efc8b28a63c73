//! The last step of every call: its item, its error, or what the config says to do on failure.

use crate::{
    Result,
    rx::Subscription,
    scope::{Scope, budget},
    service::{CallSite, OnFailure, reply::Reply},
    trace::{Outcome, SpanIndex},
    value::Json,
};

#[inline]
pub fn conclude(site: &CallSite, result: Result<Reply>, span: SpanIndex) -> Subscription {
    let on_failure = &site.call.settings.on_failure;
    if matches!(on_failure, OnFailure::Error) || !Reply::outcome(&result).is_failure() {
        let item = result.and_then(|reply| reply.into_item(&site.call));
        return Subscription::ready(item.map_err(|error| error.at(&site.site)));
    }
    record_rescue(site, span, Outcome::Fallback);
    let OnFailure::Fallback(json) = on_failure else { return Subscription::empty() };
    let parse = || Json::parse(json.clone().into()).expect("the config has checked it").into();
    Subscription::ready(Ok(site.local().fallback.get_or_init(|| budget::apart(parse)).clone()))
}

pub fn record_rescue(site: &CallSite, span: SpanIndex, rescue: Outcome) {
    site.local().counters.count(rescue);
    Scope::current().trace().update(span, |span| span.rescue = Some(rescue));
}
