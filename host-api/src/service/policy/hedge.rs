//! A retry that does not wait for a failure, because an address that never answers reports none.
//!
//! The first attempt goes on beside it, so a backend that is only slow keeps its whole timeout.

use std::pin::pin;

use futures_util::future::{Either, select};
use tokio::time::{Instant, timeout_at};

use super::{bulkhead::Permit, guard::outcome_of};
use crate::{
    Result,
    service::{
        Call, CallSite,
        http::{self, Awaited, Tried},
        outgoing::Outgoing,
        reply::Answer,
    },
    trace::Outcome,
};

/// Only reads: of two copies of a write, the slow one could land after the script's next write.
pub fn applies(call: &Call, now: Instant) -> bool {
    call.settings.is_read && call.upstream.addresses(now).list.len() > 1
}

/// One attempt, and a second if half of the time left passes in silence. The first good answer wins.
pub async fn send(
    site: &CallSite,
    request: &Outgoing,
    permit: Permit,
    tried: &mut Tried,
    deadline: Instant,
    retries: &mut u8,
) -> Result<Answer> {
    let (call, now, awaited, mut avoided) = (&*site.call, Instant::now(), Awaited::default(), Tried::new());
    let mut first = pin!(http::send(call, request, permit, tried, now, Some(&awaited)));
    if let Ok(answer) = timeout_at(now + (deadline - now) / 2, &mut first).await {
        return answer;
    }
    let Some(silent) = awaited.take() else { return first.await };
    let permit = call.bulkhead.enter(call.settings.max_concurrent);
    let Some(permit) = permit.filter(|_| call.service_state.retry_budget.withdraw()) else { return first.await };
    *retries += 1;
    site.local().counters.count(Outcome::Retried);
    avoided.push(silent.clone());
    let second = pin!(http::send(call, request, permit, &mut avoided, Instant::now(), None));
    match select(first, second).await {
        Either::Left((answer, other)) | Either::Right((answer, other)) if outcome_of(&answer).is_backend_fault() => {
            other.await
        }
        Either::Left((answer, _)) => answer,
        Either::Right((answer, _)) => {
            silent.health.failed();
            answer
        }
    }
}
