//! The routes of the apps' tokens. They need the root token.

use axum::{
    Json,
    body::Body,
    extract::{Path, State},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::releases::{ApiResult, Shared, catch_up};
use crate::{
    admin::{
        Caller,
        model::NewToken,
        openapi::Api,
        request::{Fields, required},
    },
    release::TokenInfo,
};

const NEW_TOKEN: Fields = Fields { required: &["app"], optional: &[] };

pub(super) fn add_routes(api: &mut Api) {
    api.route("GET /api/tokens", "tokens", tokens).summary("List the apps' tokens (root token)");
    api.route("POST /api/tokens", "createToken", create_token)
        .summary("Make a token for an app (root token)")
        .takes(NEW_TOKEN);
    api.route("DELETE /api/tokens/{id}", "revokeToken", revoke_token).summary("Revoke a token (root token)");
}

async fn tokens(State(admin): Shared, caller: Caller) -> ApiResult<Vec<TokenInfo>> {
    caller.require_root()?;
    catch_up(&admin.releases).await;
    let mut tokens: Vec<_> = admin.releases.head().tokens.values().map(|token| token.info.clone()).collect();
    tokens.sort_by(|one, other| (&one.app, &one.at).cmp(&(&other.app, &other.at)));
    Ok(Json(tokens))
}

async fn create_token(State(admin): Shared, caller: Caller, body: Body) -> ApiResult<NewToken> {
    caller.require_root()?;
    let (change, author) = caller.change(body, NEW_TOKEN).await?;
    let (info, token) = admin.releases.mirror.create_token(&required(change.app, "app")?, author).await?;
    Ok(Json(NewToken { info, token }))
}

#[derive(Deserialize, JsonSchema)]
struct TokenPath {
    /// The token's id.
    id: String,
}

async fn revoke_token(State(admin): Shared, caller: Caller, path: Path<TokenPath>) -> ApiResult<TokenInfo> {
    caller.require_root()?;
    Ok(Json(admin.releases.mirror.revoke_token(&path.id).await?))
}
