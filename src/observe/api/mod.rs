//! This module's part of the admin address.

mod logs;
mod send;
mod services;
mod traces;
mod traffic;

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{FromRequestParts, Query},
    http::{StatusCode, Uri, header, request::Parts},
    routing::{get, post},
};
pub use logs::NodeLine;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Observer, assets, metrics};
use crate::{
    admin::{Admin, ApiError, Caller, Routes},
    server::WorkerHandle,
};

type Observed = Extension<Arc<Observer>>;

/// `worker` answers the requests that the console sends.
pub fn routes(observer: Arc<Observer>, worker: WorkerHandle, is_demo: bool) -> Routes {
    let about = async move |observer: Observed, caller: Caller| {
        Json(json!({ "node": observer.node, "app": caller.app, "demo": is_demo }))
    };
    let metrics =
        async |observer: Observed| ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(&observer));
    (assets::routes().route("/metrics", get(metrics)))
        .route("/hystrix.stream", get(services::hystrix_stream))
        .route("/api/console", get(about))
        .route("/api/services", get(services::list))
        .route("/api/traffic", get(traffic::list))
        .route("/api/traces", get(traces::list))
        .route("/api/apps/{app}/logs", get(logs::list))
        .route("/api/send", post(send::send).layer(Extension(worker)))
        .layer(Extension(observer))
}

/// What the nodes of a fleet have, together.
#[derive(Serialize, Deserialize)]
pub struct Gathered<T> {
    pub items: Vec<T>,
    /// Each node that did not answer, and why.
    pub unreachable: Vec<String>,
}

/// A question that every node answers for itself, with the parameters `Q`.
struct Survey<Q> {
    admin: Arc<Admin>,
    caller: Caller,
    query: Q,
    /// What to ask the other nodes; `None` if this one was asked about itself alone.
    relayed: Option<String>,
}

#[derive(Deserialize)]
struct Reach {
    #[serde(default)]
    local: bool,
}

impl<Q: DeserializeOwned + Send> FromRequestParts<Arc<Admin>> for Survey<Q> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, admin: &Arc<Admin>) -> Result<Self, ApiError> {
        let (caller, uri) = (Caller::from_request_parts(request, admin).await?, &request.uri);
        let others = uri.query().unwrap_or("").split('&').filter(|pair| !pair.starts_with("local="));
        let relayed = others.fold(format!("{}?local=true", uri.path()), |all, pair| all + "&" + pair);
        let relayed = (!parameters::<Reach>(uri)?.local).then_some(relayed);
        Ok(Self { admin: admin.clone(), caller, query: parameters(uri)?, relayed })
    }
}

fn parameters<Q: DeserializeOwned>(uri: &Uri) -> Result<Q, ApiError> {
    Query::try_from_uri(uri).map(|query| query.0).map_err(|refusal| bad_request(refusal.body_text()))
}

fn bad_request(why: impl Into<String>) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, why)
}

impl<Q> Survey<Q> {
    /// Adds the other nodes' items to this one's.
    async fn gather<T: DeserializeOwned>(&self, items: Vec<T>) -> Gathered<T> {
        let mut all = Gathered { items, unreachable: Vec::new() };
        let Some(path) = &self.relayed else { return all };
        for (node, answer) in self.admin.ask_peers::<Gathered<T>>(&self.caller, path).await {
            match answer {
                Ok(theirs) => all.items.extend(theirs.items),
                Err(error) => all.unreachable.push(format!("the node {node} did not answer: {error:#}")),
            }
        }
        all
    }
}
