//! The routes under `/api` for apps and their releases, and for what the nodes serve.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    body::Body,
    extract::{Path, Query, Request, State, rejection::QueryRejection},
    http::StatusCode,
    middleware::{self, Next},
    response::Response,
};
use schemars::JsonSchema;
use serde::Deserialize;
use weft_host_api::endpoint::{App, Route};

use super::{breakers, canary, config, tokens};
use crate::admin::{
    Admin, ApiError, Caller, breaks, endpoints,
    model::{
        AppDetail, AppStatus, Change, ConfigStatus, Deployed, Endpoint, History, NodeProgress, ReleaseFiles, Rollout,
        Status,
    },
    openapi::{Api, Document},
    progress::{is_replaced, progress},
    request::{AppRequest, Fields, bad_request, required},
};
use crate::release::{AppRecord, AppReport, Author, CONFIG, ChangeError, Changed, NodeReport, Releases, Share};

pub(super) type ApiResult<T> = Result<Json<T>, ApiError>;
pub(super) type Shared = State<Arc<Admin>>;

/// A read waits this long for etcd, and then answers from this node's last known state.
const READ_TIMEOUT: Duration = Duration::from_millis(2500);
const COMPARISON_TIMEOUT: Duration = Duration::from_secs(5);

const UPLOAD: Fields = Fields { required: &["files"], optional: &["canary", "rollout_ms", "expected_version"] };
pub(super) const ROLLBACK: Fields = Fields { required: &[], optional: &["release", "expected_version"] };
const PREVIEW: Fields = Fields { required: &["files"], optional: &[] };

pub(super) fn routes() -> Api {
    let mut api = Api::new();
    api.route("GET /api/status", "status", status).summary("What is live, and what each node serves");
    api.route("GET /api/apps/{app}", "app", app).summary("An app's history and endpoints");
    api.route("DELETE /api/apps/{app}", "remove", remove).summary("Stop serving an app").takes(Fields::VERSION);
    api.route("POST /api/apps/{app}/releases", "deploy", deploy)
        .summary("Check a release on every node, and make it live or the canary, or roll it out")
        .takes(UPLOAD);
    api.route("GET /api/apps/{app}/releases/{release}", "release", release).summary("A release's files");
    api.route("GET /api/apps/{app}/endpoints", "appEndpoints", live_endpoints)
        .summary("The live release's endpoints, as an OpenAPI description");
    api.route("POST /api/apps/{app}/endpoints", "previewEndpoints", preview_endpoints)
        .summary("The endpoints that these files would have; nothing is deployed")
        .takes(PREVIEW);
    api.route("POST /api/apps/{app}/rollback", "rollback", rollback)
        .summary("End the canary, or else go back one release, or go to the release named")
        .takes(ROLLBACK);
    api.route("GET /api/apps/{app}/rollout", "rollout", rollout).summary("How far a change has come");
    breakers::add_routes(&mut api);
    tokens::add_routes(&mut api);
    canary::add_routes(&mut api);
    config::add_routes(&mut api);
    api.router = api.router.route_layer(middleware::from_fn(run_to_completion));
    api
}

/// Runs the request in its own task, so that a client that disconnects cannot cancel a change halfway.
async fn run_to_completion(request: Request, next: Next) -> Result<Response, ApiError> {
    let finished = tokio::spawn(next.run(request)).await;
    finished
        .map_err(|_| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed; the node's log says why"))
}

/// Refreshes from the store, so that a change made through one node can be read at once through another.
pub(super) async fn catch_up(releases: &Releases) {
    if releases.head().problem.is_none() {
        let _ = tokio::time::timeout(READ_TIMEOUT, releases.mirror.refresh()).await;
    }
}

fn with_own(releases: &Releases, mut peers: Vec<NodeReport>) -> Vec<NodeReport> {
    peers.push(releases.report());
    peers.sort_by(|one, other| one.name.cmp(&other.name));
    peers
}

fn app_status(name: &str, record: &AppRecord) -> AppStatus {
    AppStatus { name: name.into(), version: record.version, live: record.live.clone(), canary: record.canary.clone() }
}

async fn status(State(admin): Shared, caller: Caller) -> Json<Status> {
    let releases = &admin.releases;
    let ((), peers, store_warning) =
        tokio::join!(catch_up(releases), releases.peers_within(READ_TIMEOUT), releases.store_warning(READ_TIMEOUT));
    let (head, store_problem) = (releases.head(), peers.as_ref().err().map(|error| format!("{error:#}")));
    let mut nodes = with_own(releases, peers.unwrap_or_default());
    let lost = if store_problem.is_none() { releases.lost_nodes(&nodes, READ_TIMEOUT).await } else { Ok(Vec::new()) };
    let store_problem = store_problem.or(lost.as_ref().err().map(|error| format!("{error:#}")));
    if let Some(app) = &caller.app {
        nodes = nodes.into_iter().map(|node| node.only(app)).collect();
    }
    let apps = head.apps.iter().filter(|(app, record)| record.live.is_some() && caller.may_access(app));
    let removed = head.apps.iter().filter(|(app, record)| record.live.is_none() && caller.may_access(app));
    let breakers = head.breakers.clone().into_iter().filter(|(_, it)| it.is_in_force() && caller.app.is_none());
    let status = Status {
        node: releases.report().name,
        fleet: releases.options.is_fleet(),
        store_problem,
        store_warning,
        apps: apps.map(|(app, record)| app_status(app, record)).collect(),
        removed: removed.map(|(app, _)| app.clone()).collect(),
        nodes,
        breakers: breakers.collect(),
        config: head.config.as_deref().map(ConfigStatus::of).unwrap_or_default(),
        lost: lost.unwrap_or_default(),
        attention: Vec::new(),
    };
    Json(Status { attention: status.needs_attention(), ..status })
}

async fn app(AppRequest { admin, app, .. }: AppRequest) -> ApiResult<AppDetail> {
    catch_up(&admin.releases).await;
    let (record, table) = (admin.releases.record(&app)?, admin.releases.live.table());
    let endpoint = |route: &Route| Endpoint {
        route: route.pattern.clone(),
        file: route.file.clone(),
        methods: route.handlers.iter().map(|handler| handler.method.to_string()).collect(),
    };
    Ok(Json(AppDetail {
        status: app_status(&app, &record),
        past: history_of(&record),
        endpoints: table.apps.get(&app).into_iter().flat_map(|serving| serving.live.routes()).map(endpoint).collect(),
    }))
}

pub(super) fn history_of(record: &AppRecord) -> History {
    History {
        rollback_to: record.rollback_target(None).ok().map(|stored| stored.id.clone()),
        releases: record.releases.iter().rev().map(|stored| stored.id.clone()).collect(),
        history: record.history.iter().rev().cloned().collect(),
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReleasePath {
    /// Its name, or the start of it.
    release: String,
}

async fn release(AppRequest { admin, app, .. }: AppRequest, path: Path<ReleasePath>) -> ApiResult<ReleaseFiles> {
    files_of(&admin.releases, &app, &path).await
}

pub(super) async fn files_of(releases: &Releases, app: &str, path: &ReleasePath) -> ApiResult<ReleaseFiles> {
    catch_up(releases).await;
    let record = releases.record(app)?;
    let stored = record.find(&path.release)?;
    Ok(Json(ReleaseFiles { id: stored.id.clone(), files: releases.files(app, stored).await? }))
}

async fn live_endpoints(AppRequest { admin, app, .. }: AppRequest) -> Json<Document> {
    let table = admin.releases.live.table();
    Json(Document(endpoints::document(table.apps.get(&app).map(|serving| &*serving.live))))
}

async fn preview_endpoints(request: AppRequest, body: Body) -> ApiResult<Document> {
    let files = required(read_upload(&request, body, PREVIEW).await?.0.files, "files")?;
    let app = request.admin.releases.preview(&request.app, files).await?;
    Ok(Json(Document(endpoints::document([&*app]))))
}

async fn read_upload(request: &AppRequest, body: Body, fields: Fields) -> Result<(Change, Author), ApiError> {
    let max_release = request.admin.releases.live.table().config.limits_of(&request.app).max_release;
    let refusal = format!("the upload is larger than `max_release`, which is {max_release} bytes");
    request.caller.upload(body, fields, max_release, refusal).await
}

async fn deploy(request: AppRequest, body: Body) -> ApiResult<Deployed> {
    let (change, author) = read_upload(&request, body, UPLOAD).await?;
    let AppRequest { admin, app, .. } = request;
    let share = match (change.canary, change.rollout_ms) {
        (None, None) => Share::All,
        (Some(percent), None) => Share::Canary(percent),
        (None, Some(millis)) => Share::Rollout(Duration::from_millis(millis)),
        _ => return Err(bad_request("a rollout sets the canary's share itself: give `canary` or `rollout_ms`")),
    };
    let old = admin.releases.live.table().apps.get(&app).map(|serving| serving.live.clone());
    let (change, new) = admin.releases.deploy(&app, required(change.files, "files")?, share, author).await?;
    Ok(Json(Deployed { change, breaks: breaks_of(&admin.releases, &app, old, new).await.unwrap_or_default() }))
}

/// The change is stored by now, so a comparison that fails or is slow must not keep its answer back.
async fn breaks_of(releases: &Releases, app: &str, old: Option<Arc<App>>, new: Arc<App>) -> Option<Vec<String>> {
    let old = old.filter(|old| old.release != new.release)?;
    let compare = move || Ok(breaks::between(endpoints::document([&*old]), endpoints::document([&*new])));
    tokio::time::timeout(COMPARISON_TIMEOUT, releases.loader.run(app, compare)).await.ok()?.ok()
}

async fn rollback(AppRequest { admin, caller, app }: AppRequest, body: Body) -> ApiResult<Changed> {
    let (change, author) = caller.change(body, ROLLBACK).await?;
    Ok(Json(admin.releases.roll_back(&app, change.release.as_deref(), author).await?))
}

async fn remove(AppRequest { admin, caller, app }: AppRequest, body: Body) -> ApiResult<Changed> {
    Ok(Json(admin.releases.remove(&app, caller.change(body, Fields::VERSION).await?.1).await?))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct RolloutQuery {
    /// That of the change's event; by default, the latest.
    version: Option<u64>,
}

pub(super) type VersionQuery = Result<Query<RolloutQuery>, QueryRejection>;

async fn rollout(AppRequest { admin, app, .. }: AppRequest, since: VersionQuery) -> ApiResult<Rollout> {
    progress_of(&admin.releases, &app, since).await
}

pub(super) async fn progress_of(releases: &Releases, app: &str, since: VersionQuery) -> ApiResult<Rollout> {
    let since = since.map_err(|refusal| bad_request(refusal.body_text()))?.version;
    let nodes = with_own(releases, releases.peers().await.map_err(ChangeError::Store)?);
    let record = releases.record(app)?;
    let version = since.unwrap_or(record.version);
    let progress = |mut node: NodeReport| {
        // A node of Weft 0.1 always uses its own file, which is all that removing the config asks of it.
        let own_file = || AppReport { version: record.version, ..AppReport::default() };
        let report =
            if app == CONFIG { Some(node.stored_config.unwrap_or_else(own_file)) } else { node.apps.remove(app) };
        let (state, problems) = progress(&record, version, report.unwrap_or_default());
        NodeProgress { name: node.name, state, problems }
    };
    let (superseded_by, replaced) = (record.events_after(version).last().cloned(), is_replaced(&record, version));
    Ok(Json(Rollout { nodes: nodes.into_iter().map(progress).collect(), superseded_by, replaced }))
}
