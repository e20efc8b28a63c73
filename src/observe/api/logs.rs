//! `GET /api/apps/{app}/logs`.

use std::collections::BTreeMap;

use axum::{Json, extract::Path};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Gathered, Observed, Survey, bad_request};
use crate::{
    admin::ApiError,
    observe::log::{Line, RECENT},
};

#[derive(Deserialize)]
pub(super) struct Wanted {
    limit: Option<usize>,
    request: Option<String>,
    /// A JSON object with the time of the last line seen from each node, since their clocks differ.
    after: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct NodeLine {
    pub node: String,
    #[serde(flatten)]
    pub line: Line,
}

pub(super) async fn list(
    observer: Observed,
    Path(app): Path<String>,
    survey: Survey<Wanted>,
) -> Result<Json<Gathered<NodeLine>>, ApiError> {
    survey.caller.require_app(&app)?;
    let Wanted { limit, request, after } = &survey.query;
    let after: BTreeMap<String, Timestamp> = serde_json::from_str(after.as_deref().unwrap_or("{}"))
        .map_err(|error| bad_request(format!("`after` must be an object of times by node: {error}")))?;
    let limit = limit.unwrap_or(100);
    let is_wanted = |line: &Line| request.is_none() || line.field("request_id") == request.as_deref();
    let own = RECENT.lines(&app, after.get(&observer.node).copied(), limit, is_wanted).into_iter().map(|mut line| {
        line.fields.remove("node");
        NodeLine { node: observer.node.clone(), line }
    });
    let mut all = survey.gather(own.collect()).await;
    all.items.sort_by_key(|item| item.line.time);
    all.items.drain(..all.items.len().saturating_sub(limit));
    Ok(Json(all))
}
