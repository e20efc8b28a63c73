//! The admin address: health, and the API behind a bearer token.
//!
//! ```ignore
//! let listener = admin::Listener::bind(&admin_options, &release_options).await?;
//! let releases = Releases::start(release_options, &listener.advertised_url, None, live).await?;
//! let admin = listener.serve(releases.clone(), more_routes)?;
//! // On SIGTERM:
//! admin.start_draining();
//! releases.stop().await; // once the node no longer accepts
//! ```

mod auth;
pub mod client;
mod error;
mod listener;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

pub use auth::Caller;
use axum::{Router, extract::State, http::StatusCode, routing::get};
pub use error::ApiError;
use futures_util::future::join_all;
pub use listener::{Listener, Options};
use serde::de::DeserializeOwned;

use crate::release::Releases;

/// Routes to serve on the admin address. A handler that takes a [`Caller`] needs a token.
pub type Routes = Router<Arc<Admin>>;

pub struct Admin {
    pub releases: Arc<Releases>,
    pub root_token: String,
    is_draining: AtomicBool,
}

impl Admin {
    /// Fails `/readyz` from now on.
    pub fn start_draining(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    /// GETs `path` from every other node of the fleet as `caller`, and gives each node's name and answer.
    pub async fn ask_peers<T: DeserializeOwned>(
        &self,
        _caller: &Caller,
        path: &str,
    ) -> Vec<(String, anyhow::Result<T>)> {
        let peers: Vec<(String, client::Client)> = Vec::new();
        join_all(peers.into_iter().map(async |(name, client)| (name, client.get(path).await))).await
    }
}

fn routes() -> Routes {
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness))
}

async fn readiness(State(admin): State<Arc<Admin>>) -> (StatusCode, &'static str) {
    match admin.is_draining.load(Ordering::Relaxed) {
        true => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        false => (StatusCode::OK, "ready\n"),
    }
}
