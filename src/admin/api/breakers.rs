//! The route that forces a service's breakers. It needs the root token.

use std::time::Duration;

use axum::{
    Json,
    body::Body,
    extract::{Path, State},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::releases::{ApiResult, Shared};
use crate::{
    admin::{
        Caller,
        openapi::Api,
        request::{Fields, required},
    },
    release::ForcedBreakers,
};

const BREAKERS: Fields = Fields { required: &["state"], optional: &["for_ms", "expected_version"] };

pub(super) fn add_routes(api: &mut Api) {
    api.route("PUT /api/breakers/{service}", "forceBreakers", force_breakers)
        .summary("Force a service's breakers (root token)")
        .takes(BREAKERS);
}

#[derive(Deserialize, JsonSchema)]
struct ServicePath {
    /// As the config names it.
    service: String,
}

async fn force_breakers(
    State(admin): Shared,
    caller: Caller,
    path: Path<ServicePath>,
    body: Body,
) -> ApiResult<ForcedBreakers> {
    caller.require_root()?;
    let (change, author) = caller.change(body, BREAKERS).await?;
    let (state, duration) = (required(change.state, "state")?, change.for_ms.map(Duration::from_millis));
    Ok(Json(admin.releases.force_breakers(&path.service, state, duration, author).await?))
}
