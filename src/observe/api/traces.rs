//! `GET /api/traces`.

use axum::Json;

use super::{Gathered, Observed, Survey};
use crate::{
    admin::ApiError,
    observe::traces::{Kind, Search, Trace},
};

pub(super) async fn list(observer: Observed, survey: Survey<Search>) -> Result<Json<Gathered<Trace>>, ApiError> {
    let mut search = survey.query.clone();
    match &search.app {
        Some(app) => survey.caller.require_app(app)?,
        None => search.app = survey.caller.app.clone(),
    }
    let mut all = survey.gather(observer.traces(&search)).await;
    match search.kind {
        Kind::Slow => all.items.sort_by(|a, b| b.latency_ms.total_cmp(&a.latency_ms)),
        Kind::Recent | Kind::Failed => all.items.sort_by_key(|trace| std::cmp::Reverse(trace.time)),
    }
    all.items.truncate(search.limit());
    Ok(Json(all))
}
