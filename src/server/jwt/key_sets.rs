//! Issuers' public keys, fetched from their JWKS addresses and kept current.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use arc_swap::ArcSwapOption;
use bytes::Bytes;
use dashmap::DashMap;
use http::{Request, header};
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header,
    jwk::{Jwk, PublicKeyUse},
};
use tokio::{sync::Mutex, time::Instant};
use weft_host_api::proxy::Proxy;

use crate::http_client::{HttpClient, open_through, read_body};

/// How long a key that was withdrawn may still be trusted, unless the issuer's `max-age` is less.
const LONGEST_LIFE: Duration = Duration::from_secs(300);
/// Between fetches, however many tokens name unknown keys.
const PAUSE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(3);
const LARGEST: usize = 1 << 20;

#[derive(Default)]
pub(in crate::server) struct KeySets(DashMap<String, Arc<KeySet>>);

struct KeySet {
    url: String,
    fetched: ArcSwapOption<Fetched>,
    fetcher: Mutex<Fetcher>,
}

struct Fetched {
    keys: Vec<(Jwk, DecodingKey)>,
    stale_at: Instant,
    has_failed: bool,
    is_replaced: AtomicBool,
}

/// Says for how long what was verified with one fetch's keys may be trusted: until they are stale or fetched again.
pub(super) struct KeyLease(Arc<Fetched>);

impl KeyLease {
    pub fn is_current(&self) -> bool {
        !self.0.is_replaced.load(Relaxed) && Instant::now() < self.0.stale_at
    }
}

#[derive(Default)]
struct Fetcher {
    client: Option<HttpClient>,
    last_ended: Option<Instant>,
}

impl KeySets {
    /// The keys that may have signed a token with this header. `None` if none is known and the issuer is down.
    pub(super) async fn keys_for(&self, url: &str, head: &Header) -> Option<(Vec<DecodingKey>, KeyLease)> {
        let set = self.0.get(url).map(|set| set.clone()).unwrap_or_else(|| {
            let new = KeySet { url: url.into(), fetched: ArcSwapOption::empty(), fetcher: Mutex::default() };
            self.0.entry(url.into()).or_insert(Arc::new(new)).clone()
        });
        let (now, known) = (Instant::now(), set.fetched.load_full());
        let keys = known.as_ref().map_or_else(Vec::new, |known| known.matching(head));
        match known.filter(|_| !keys.is_empty()) {
            Some(known) if now < known.stale_at => Some((keys, KeyLease(known))),
            // An issuer that is down must not slow every request, nor lock everybody out.
            Some(known) if known.has_failed || set.fetcher.try_lock().is_err() => {
                if set.fetcher.try_lock().is_ok() {
                    tokio::spawn(set.refresh(now));
                }
                Some((keys, KeyLease(known)))
            }
            _ => {
                // A task, so that it goes on for the others if this client leaves.
                let _ = tokio::spawn(set.clone().refresh(now)).await;
                let known = set.fetched.load_full()?;
                Some((known.matching(head), KeyLease(known.clone())))
                    .filter(|(keys, _)| !keys.is_empty() || !known.has_failed)
            }
        }
    }
}

impl Fetched {
    fn matching(&self, head: &Header) -> Vec<DecodingKey> {
        let fits = |(jwk, key): &&(Jwk, DecodingKey)| {
            key.family() == head.alg.family()
                && jwk.common.key_id.as_ref().zip(head.kid.as_ref()).is_none_or(|(id, wanted)| id == wanted)
                && jwk.common.key_algorithm.is_none_or(|algorithm| algorithm == head.alg.into())
        };
        self.keys.iter().filter(fits).map(|(_, key)| key.clone()).collect()
    }
}

impl KeySet {
    /// Fetches the keys, unless that has been done since they were `wanted`.
    async fn refresh(self: Arc<Self>, wanted: Instant) {
        let mut fetcher = self.fetcher.lock().await;
        match fetcher.last_ended {
            Some(ended) if ended > wanted => return,
            Some(ended) => tokio::time::sleep_until(ended + PAUSE).await,
            None => {}
        }
        let fetched = tokio::time::timeout(TIMEOUT, fetcher.fetch(&self.url)).await;
        let fetched =
            fetched.unwrap_or_else(|_| Err(anyhow!("no answer within {TIMEOUT:?}"))).unwrap_or_else(|error| {
                tracing::warn!("cannot fetch the keys at {}: {error:#}", self.url);
                let keys = self.fetched.load().as_ref().map_or_else(Vec::new, |known| known.keys.clone());
                Fetched { keys, stale_at: Instant::now() + PAUSE, has_failed: true, is_replaced: false.into() }
            });
        if let Some(old) = self.fetched.swap(Some(Arc::new(fetched))) {
            old.is_replaced.store(true, Relaxed);
        }
        fetcher.last_ended = Some(Instant::now());
    }
}

impl Fetcher {
    async fn fetch(&mut self, url: &str) -> Result<Fetched> {
        #[derive(serde::Deserialize)]
        struct Listing {
            keys: Vec<serde_json::Value>,
        }

        let client = match &mut self.client {
            Some(client) => client,
            none => {
                let needs_tls = !url.starts_with("http:");
                none.insert(tokio::task::spawn_blocking(move || HttpClient::new(needs_tls, None, None)).await??)
            }
        };
        let request = Request::get(url).header(header::ACCEPT, "application/json").header(header::USER_AGENT, "weft");
        let request = request.body(Bytes::new())?;
        let response = match Proxy::for_url(request.uri(), |name| std::env::var(name).ok()).map_err(|it| anyhow!(it))? {
            Some(proxy) => open_through(&proxy, request).await?,
            None => client.open(request).await?,
        };
        let (head, body) = response.into_parts();
        ensure!(head.status.is_success(), "the answer is {}", head.status);
        let body = read_body(body, LARGEST).await?;
        let max_age = head.headers.get(header::CACHE_CONTROL).and_then(|value| {
            value.to_str().ok()?.split(',').find_map(|part| part.trim().strip_prefix("max-age=")?.parse().ok())
        });
        Ok(Fetched {
            // One key of an unknown kind does not spoil the rest.
            keys: serde_json::from_slice::<Listing>(&body)?.keys.into_iter().filter_map(signing_key).collect(),
            stale_at: Instant::now() + max_age.map_or(LONGEST_LIFE, Duration::from_secs).clamp(PAUSE, LONGEST_LIFE),
            has_failed: false,
            is_replaced: false.into(),
        })
    }
}

fn signing_key(listed: serde_json::Value) -> Option<(Jwk, DecodingKey)> {
    let jwk: Jwk = serde_json::from_value(listed).ok()?;
    // Anybody can read the list, so a secret in it proves nothing.
    let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
    matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature)).then_some((jwk, key))
}
