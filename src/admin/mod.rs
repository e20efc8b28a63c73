//! The admin address: health checks, metrics, the console, and the API behind a bearer token.

mod api;
mod assets;
mod attention;
mod auth;
pub mod breaks;
pub mod client;
mod endpoints;
mod error;
mod judge;
mod listener;
pub mod model;
mod openapi;
mod progress;
mod request;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
pub use api::{FleetItems, NodeLine, routes};
pub use auth::Caller;
use axum::Router;
use client::Client;
pub use endpoints::document as endpoints_document;
pub use error::ApiError;
use futures_util::future::join_all;
pub use listener::{Listener, Options};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use crate::{
    http_client::HttpClient,
    release::{NodeReport, Releases},
};

/// How long another node gets to answer.
const PEER_TIMEOUT: Duration = Duration::from_secs(2);

/// Routes to serve on the admin address. A handler that takes a [`Caller`] needs a token.
pub type Routes = Router<Arc<Admin>>;

pub struct Admin {
    releases: Arc<Releases>,
    pub root_token: String,
    peer_ca: Option<PathBuf>,
    /// One client for nodes without TLS and one for nodes with it, each made on first use.
    peer_clients: [OnceCell<HttpClient>; 2],
}

impl Admin {
    /// GETs `path` from every other node of the fleet as `caller`, and gives each node's name and answer.
    async fn ask_peers<T: DeserializeOwned>(&self, caller: &Caller, path: &str) -> Vec<(String, Result<T>)> {
        let ask = |node: NodeReport| async move { (node.name, self.ask(node.admin, caller, path).await) };
        match self.releases.peers_within(PEER_TIMEOUT).await {
            Ok(peers) => join_all(peers.into_iter().map(ask)).await,
            Err(error) => vec![("list in etcd".into(), Err(error))],
        }
    }

    async fn ask<T: DeserializeOwned>(&self, url: String, caller: &Caller, path: &str) -> Result<T> {
        let needs_tls = url.starts_with("https:");
        let make = || async { HttpClient::new(needs_tls, self.peer_ca.as_deref(), None) };
        let http = self.peer_clients[usize::from(needs_tls)].get_or_try_init(make).await?.clone();
        Client { http, url, token: Some(caller.token.clone()), timeout: PEER_TIMEOUT }.get(path).await
    }
}
