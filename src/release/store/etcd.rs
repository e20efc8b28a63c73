//! The fleet's store, and what only a shared store needs: watches and leases.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    Entry, Revision, Store,
    gateway::{Gateway, RANGE},
    space,
};
use crate::release::FleetOptions;

pub struct Etcd {
    gateway: Gateway,
    /// Ends with a slash.
    root: String,
}

/// Keys that are put with it go when it ends.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lease(String);

/// What a watch tells, in the order in which it happened.
pub enum Event {
    /// Of what happened before this, the watch tells nothing.
    Begun,
    Put(String, Entry),
    Deleted(String),
}

// The gateway writes bytes in base64 and integers as strings, and leaves out whatever is empty.
#[derive(Deserialize)]
struct Range {
    /// Tells etcd's answer from that of some other server, which must not pass for an empty store.
    #[serde(rename = "header")]
    _header: IgnoredAny,
    #[serde(default)]
    kvs: Vec<KeyValue>,
}

#[derive(Deserialize)]
struct KeyValue {
    key: String,
    #[serde(default)]
    value: String,
    mod_revision: String,
}

#[derive(Deserialize)]
struct WatchLine {
    result: Option<WatchResult>,
}

#[derive(Deserialize)]
struct WatchResult {
    #[serde(default)]
    canceled: bool,
    #[serde(default)]
    created: bool,
    #[serde(default)]
    events: Vec<WatchEvent>,
}

#[derive(Deserialize)]
struct WatchEvent {
    #[serde(default, rename = "type")]
    kind: String,
    kv: KeyValue,
}

impl KeyValue {
    fn entry(&self) -> Result<Entry> {
        Ok(Entry { value: STANDARD.decode(&self.value)?.into(), revision: self.mod_revision.parse()? })
    }
}

impl Etcd {
    pub fn new(options: &FleetOptions) -> Result<Self> {
        let root = format!("{}/", options.fleet_prefix.as_deref().unwrap_or("/weft").trim_end_matches('/'));
        Ok(Self { gateway: Gateway::new(options)?, root })
    }

    fn key(&self, key: &str) -> String {
        STANDARD.encode(format!("{}{key}", self.root))
    }

    fn key_of(&self, pair: &KeyValue) -> Result<String> {
        let key = STANDARD.decode(&pair.key)?;
        Ok(String::from_utf8_lossy(key.get(self.root.len()..).unwrap_or_default()).into_owned())
    }

    fn span(&self, prefix: &str) -> Value {
        // No UTF-8 text holds this byte, so it sorts after every key with the prefix.
        let end = [self.root.as_bytes(), prefix.as_bytes(), &[0xff]].concat();
        json!({ "key": self.key(prefix), "range_end": STANDARD.encode(end) })
    }

    async fn range(&self, request: Value) -> Result<Vec<KeyValue>> {
        Ok(self.gateway.call::<Range>(RANGE, request).await?.kvs)
    }

    /// A `serializable` read is answered by one member, which may be behind, without asking the others.
    async fn entry(&self, key: &str, serializable: bool) -> Result<Option<Entry>> {
        let request = json!({ "key": self.key(key), "serializable": serializable });
        self.range(request).await?.first().map(KeyValue::entry).transpose()
    }

    pub async fn values(&self, prefix: &str) -> Result<Vec<Bytes>> {
        self.range(self.span(prefix)).await?.iter().map(|pair| Ok(pair.entry()?.value)).collect()
    }

    /// Tells of each change under `prefix`, until the watch breaks. It begins at the present, so compaction cannot
    /// touch it.
    pub async fn watch(&self, prefix: &str, tell: impl Fn(Event)) -> Result<()> {
        let mut body = self.gateway.open("/v3/watch", json!({ "create_request": self.span(prefix) })).await?;
        let mut pending = Vec::new();
        while let Some(frame) = body.frame().await {
            pending.extend_from_slice(&frame?.into_data().unwrap_or_default());
            while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                let line: WatchLine = serde_json::from_slice(&pending[..end])?;
                let result = line.result.filter(|result| !result.canceled).context("etcd ended the watch")?;
                pending.drain(..=end);
                if result.created {
                    tell(Event::Begun);
                }
                for WatchEvent { kind, kv } in result.events {
                    let key = self.key_of(&kv)?;
                    tell(if kind == "DELETE" { Event::Deleted(key) } else { Event::Put(key, kv.entry()?) });
                }
            }
        }
        Ok(())
    }

    pub async fn space_warning(&self) -> Option<String> {
        let alarms = self.gateway.try_call("/v3/maintenance/alarm", json!({ "action": "GET" }));
        let (alarms, metrics) = tokio::join!(alarms, self.gateway.metrics());
        let alarms = alarms.unwrap_or_default();
        let has_alarm = alarms["alarms"].as_array().into_iter().flatten().any(|alarm| alarm["alarm"] == "NOSPACE");
        space::warning(has_alarm, &metrics.unwrap_or_default())
    }

    pub async fn grant(&self, life: Duration) -> Result<Lease> {
        match self.gateway.call::<Value>("/v3/lease/grant", json!({ "TTL": life.as_secs() })).await?["ID"].take() {
            Value::String(id) => Ok(Lease(id)),
            _ => bail!("etcd granted no lease"),
        }
    }

    /// False if the lease has run out.
    pub async fn renew(&self, lease: &Lease) -> Result<bool> {
        let answer: Value = self.gateway.call("/v3/lease/keepalive", json!({ "ID": lease.0 })).await?;
        ensure!(answer["result"].is_object(), "etcd did not renew the lease: {}", answer["error"]["message"]);
        Ok(answer["result"]["TTL"].as_str().is_some_and(|seconds| seconds != "0"))
    }

    /// `None` if the lease has ended.
    pub async fn time_left(&self, lease: &Lease) -> Result<Option<Duration>> {
        let answer: Value = self.gateway.call("/v3/lease/timetolive", json!({ "ID": lease.0 })).await?;
        Ok(answer["TTL"].as_str().and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs))
    }

    pub async fn revoke(&self, lease: &Lease) -> Result<()> {
        self.gateway.call("/v3/lease/revoke", json!({ "ID": lease.0 })).await.map(|IgnoredAny| ())
    }

    pub async fn put_leased(&self, key: &str, value: &[u8], lease: &Lease) -> Result<()> {
        let request = json!({ "key": self.key(key), "value": STANDARD.encode(value), "lease": lease.0 });
        self.gateway.call("/v3/kv/put", request).await.map(|IgnoredAny| ())
    }
}

impl Store for Etcd {
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Entry>>> {
        Box::pin(self.entry(key, false))
    }

    fn get_immutable<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Entry>>> {
        Box::pin(async move {
            match self.entry(key, true).await? {
                None => self.get(key).await,
                found => Ok(found),
            }
        })
    }

    fn list<'a>(&'a self, prefix: &'a str) -> BoxFuture<'a, Result<BTreeMap<String, Revision>>> {
        Box::pin(async move {
            let mut request = self.span(prefix);
            request["keys_only"] = true.into();
            self.range(request).await?.iter().map(|pair| Ok((self.key_of(pair)?, pair.entry()?.revision))).collect()
        })
    }

    fn put<'a>(&'a self, key: &'a str, value: Bytes, expected: Option<Revision>) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let key = self.key(key);
            let unchanged =
                |revision| json!({ "key": key, "target": "MOD", "result": "EQUAL", "mod_revision": revision });
            let request = json!({
                "compare": Vec::from_iter(expected.map(unchanged)),
                "success": [{ "request_put": { "key": key, "value": STANDARD.encode(value) } }],
            });
            Ok(self.gateway.call::<Value>("/v3/kv/txn", request).await?["succeeded"] == true)
        })
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.gateway.call("/v3/kv/deleterange", json!({ "key": self.key(key) })).await.map(|IgnoredAny| ())
        })
    }
}
