//! The admin API's routes, a file to a topic. Adding a route to the `Api` serves it and describes it.

mod breakers;
mod canary;
mod config;
mod fleet;
mod logs;
mod metrics;
mod releases;
mod send;
mod services;
mod shedding;
mod tokens;
mod traces;
mod traffic;

use std::sync::Arc;

use axum::{Extension, Json, extract::State, http::StatusCode};
pub use fleet::FleetItems;
use fleet::FleetQuery;
pub use logs::NodeLine;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Admin, ApiError, Caller, Routes, assets, endpoints, openapi::Document, request::bad_request};
use crate::{observe::Observer, server::WorkerHandle};

type Observed = Extension<Arc<Observer>>;

#[derive(Serialize, JsonSchema)]
struct ConsoleInfo {
    node: String,
    /// Null for the root token.
    app: Option<String>,
    demo: bool,
}

/// `worker` answers the requests that the console sends.
pub fn routes(observer: Arc<Observer>, worker: WorkerHandle, is_demo: bool) -> Routes {
    let console = move |observer: Observed, caller: Caller| async move {
        Json(ConsoleInfo { node: observer.node.clone(), app: caller.app, demo: is_demo })
    };
    let description = async |_: Caller, Extension(document): Extension<Arc<Document>>| Json(document);

    let mut api = releases::routes();
    api.route("GET /healthz", "health", async || "ok\n").summary("Whether the process runs").response(200, "Yes.");
    api.route("GET /readyz", "readiness", readiness)
        .summary("Whether the node should be sent requests")
        .response(200, "Yes.")
        .response(503, "It is draining, or does not yet have the store's config and releases.");
    api.route("GET /metrics", "metrics", metrics::scrape)
        .summary("Metrics for Prometheus")
        .response(200, "The current figures.");
    api.route("GET /hystrix.stream", "hystrix", services::hystrix_stream)
        .summary("A HystrixCommand event for each backend call, summed over the fleet, twice a second")
        .response(200, "The current figures.");
    api.route("GET /api/openapi.json", "description", description).summary("This description");
    api.route("GET /api/endpoints", "endpoints", list_endpoints)
        .summary("The endpoints that this node serves, as an OpenAPI description of their own");
    api.route("GET /api/console", "console", console).summary("The node's name, and the app that this token is for");
    api.route("GET /api/services", "services", services::of_this_node)
        .summary("Each backend call's last ten seconds on this node");
    api.route("GET /api/calls", "calls", services::of_fleet)
        .summary("Each backend call's last ten seconds, summed over the fleet");
    api.route("GET /api/traffic", "traffic", traffic::list)
        .summary("Requests, errors and latency of the releases being served");
    api.route("GET /api/shedding", "shedding", shedding::list)
        .summary("How much of each app's work the nodes have refused since they started, and why");
    api.route("GET /api/traces", "traces", traces::list)
        .summary("Requests with their calls, the latest or the slowest first");
    api.route("GET /api/apps/{app}/logs", "logs", logs::list).summary("An app's recent log lines, oldest first");
    api.route("POST /api/send", "send", send::send).summary("Send a request to an endpoint on this node");

    let (router, document) = api.finish();
    let router = router.layer((Extension(observer), Extension(worker), Extension(Arc::new(document))));
    router.merge(assets::routes()).fallback(unknown)
}

async fn readiness(State(admin): State<Arc<Admin>>) -> (StatusCode, &'static str) {
    if admin.releases.live.is_draining() {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    } else if !admin.releases.is_ready() {
        (StatusCode::SERVICE_UNAVAILABLE, "this node does not yet have the store's config and releases\n")
    } else {
        (StatusCode::OK, "ready\n")
    }
}

/// The live releases of the apps that the caller may see.
async fn list_endpoints(State(admin): State<Arc<Admin>>, caller: Caller) -> Json<Document> {
    let table = admin.releases.live.table();
    let apps = table.apps.iter().filter(|(name, _)| caller.may_access(name)).map(|(_, serving)| &*serving.live);
    Json(Document(endpoints::document(apps)))
}

/// The fallback. Under `/api/`, a caller without a token gets 401 and learns nothing of which paths exist.
async fn unknown(uri: axum::http::Uri, caller: Result<Caller, ApiError>) -> ApiError {
    let not_found = ApiError::new(StatusCode::NOT_FOUND, "the admin address has no such path");
    caller.err().filter(|_| uri.path().starts_with("/api/")).unwrap_or(not_found)
}
