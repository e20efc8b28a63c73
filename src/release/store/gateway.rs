//! Requests to etcd's JSON gateway: signing in, and moving on when a member does not answer.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http::{Request, StatusCode, header::AUTHORIZATION};
use hyper::body::Incoming;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::timeout};

use super::Unusable;
use crate::{http_client::HttpClient, release::FleetOptions};

/// How long a member gets at first. It is longer than an election takes with etcd's defaults.
const PATIENCE: Duration = Duration::from_secs(2);
/// Tries after every member has had one. Each waits a little first, and is more patient.
const EXTRA_ATTEMPTS: usize = 2;
const PAUSE: Duration = Duration::from_millis(200);

pub struct Gateway {
    http: HttpClient,
    endpoints: Vec<String>,
    current: AtomicUsize,
    credentials: Option<Value>,
    token: Mutex<Option<String>>,
}

impl Gateway {
    pub fn new(options: &FleetOptions) -> Result<Self> {
        let needs_tls = options.endpoints.iter().any(|url| url.starts_with("https:"));
        let identity = options.fleet_cert.as_deref().zip(options.fleet_key.as_deref());
        ensure!(
            options.fleet_ca.is_none() && identity.is_none()
                || options.endpoints.iter().all(|url| url.starts_with("https:")),
            "--fleet-ca and --fleet-cert need every --fleet endpoint to start with https://"
        );
        let credentials = options.fleet_user.as_ref().zip(options.fleet_password.as_ref());
        Ok(Self {
            http: HttpClient::new(needs_tls, options.fleet_ca.as_deref(), identity)?,
            endpoints: options.endpoints.clone(),
            current: fastrand::usize(..options.endpoints.len()).into(),
            credentials: credentials.map(|(name, password)| json!({ "name": name, "password": password })),
            token: Mutex::default(),
        })
    }

    /// The request may be carried out more than once.
    pub async fn call<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        let (body, members) = (Bytes::from(body.to_string()), self.endpoints.len());
        let mut attempts = 0;
        loop {
            let member = self.current.load(Ordering::Relaxed);
            let endpoint = &self.endpoints[member];
            let patience = if attempts < members { PATIENCE } else { PATIENCE * 2 };
            let attempt =
                async { self.post(endpoint, path, body.clone(), self.token(endpoint).await?, patience).await };
            let error = match attempt.await {
                Ok(answer) => return Ok(answer),
                Err(error) => error.context(format!("etcd at {endpoint}")),
            };
            let _ = self.current.compare_exchange(member, (member + 1) % members, Ordering::Relaxed, Ordering::Relaxed);
            attempts += 1;
            if error.is::<Unusable>() || attempts == members + EXTRA_ATTEMPTS {
                return Err(error);
            } else if error.is::<StaleToken>() {
                *self.token.lock().await = None;
            } else if attempts >= members {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    /// Opens a stream on the member that last answered.
    pub async fn open(&self, path: &str, body: Value) -> Result<Incoming> {
        let endpoint = &self.endpoints[self.current.load(Ordering::Relaxed)];
        let request = request(endpoint, path, body.to_string().into(), self.token(endpoint).await?)?;
        let response = timeout(PATIENCE, self.http.open(request)).await??;
        ensure!(response.status().is_success(), "etcd at {endpoint} answered {}", response.status());
        Ok(response.into_body())
    }

    async fn token(&self, endpoint: &str) -> Result<Option<String>> {
        let Some(credentials) = &self.credentials else { return Ok(None) };
        let mut token = self.token.lock().await;
        if token.is_none() {
            let body = credentials.to_string().into();
            let answer: Value = self.post(endpoint, "/v3/auth/authenticate", body, None, PATIENCE * 2).await?;
            *token = answer["token"].as_str().map(str::to_owned);
        }
        Ok(token.clone())
    }

    async fn post<T: DeserializeOwned>(
        &self,
        endpoint: &str,
        path: &str,
        body: Bytes,
        token: Option<String>,
        patience: Duration,
    ) -> Result<T> {
        let response = self.http.fetch(request(endpoint, path, body, token)?, patience).await?;
        if !response.status().is_success() {
            return Err(refusal(response.status(), response.body()));
        }
        serde_json::from_slice(response.body()).context("its answer is not etcd's")
    }
}

fn request(endpoint: &str, path: &str, body: Bytes, token: Option<String>) -> Result<Request<Bytes>> {
    let request = Request::post(format!("{endpoint}{path}"));
    Ok(token.into_iter().fold(request, |request, token| request.header(AUTHORIZATION, token)).body(body)?)
}

#[derive(Debug)]
struct StaleToken;

impl std::fmt::Display for StaleToken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it no longer accepts this node's sign-in")
    }
}

fn refusal(status: StatusCode, body: &[u8]) -> anyhow::Error {
    let message = match serde_json::from_slice::<Value>(body) {
        Ok(json) => json["message"].as_str().or(json["error"]["message"].as_str()).unwrap_or_default().to_owned(),
        Err(_) => String::from_utf8_lossy(&body[..body.len().min(200)]).trim().to_owned(),
    };
    let says = |words| message.contains(words);
    if says("invalid auth token") || says("revision of auth store is old") {
        anyhow!(StaleToken)
    } else if says("user name is empty") || says("authentication") || says("permission denied") {
        Unusable(format!("{message}; check --fleet-user and --fleet-password")).into()
    } else {
        anyhow!("{status}: {message}")
    }
}
