//! The store's `head/` keys: the small values that say what the fleet should serve.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weft_host_api::service;

use super::{
    record::{AppRecord, Stored},
    store::Lease,
};
use crate::schema;

pub const HEAD: &str = "head/";
pub const FORMAT_KEY: &str = "head/format";
pub const APPS: &str = "head/apps/";
pub const TOKENS: &str = "head/tokens/";
pub const BREAKERS: &str = "head/breakers/";
pub const PROPOSALS: &str = "head/proposals/";
/// Holds the time until which new nodes wait for the others to put back what the store has lost.
pub const REFILL: &str = "head/refill";
pub const REFILL_WAIT: Duration = Duration::from_secs(3);
const CONFIG_KEY: &str = "head/config";
/// Stands for the config where an app's name is taken. No app can have it.
pub const CONFIG: &str = "_config";

pub fn record_key(app: &str) -> String {
    if app == CONFIG { CONFIG_KEY.into() } else { format!("{APPS}{app}") }
}

pub fn is_record(key: &str) -> bool {
    key == CONFIG_KEY || key.starts_with(APPS)
}

/// Whether a key is of no use after a restart.
pub fn is_transient(key: &str) -> bool {
    key == REFILL || key.starts_with(PROPOSALS)
}

#[derive(Clone, Default)]
pub struct StoreHead {
    pub config: Option<Arc<AppRecord>>,
    pub(super) proposals: BTreeMap<String, Proposal>,
    pub(super) refill_ends: Option<Instant>,
    pub apps: BTreeMap<String, Arc<AppRecord>>,
    pub tokens: BTreeMap<String, Token>,
    pub breakers: BTreeMap<String, ForcedBreakers>,
    /// Whether it has been read at all, from the store or from the local copy.
    pub is_known: bool,
    /// Why it may be out of date.
    pub problem: Option<String>,
}

impl StoreHead {
    pub fn record(&self, app: &str) -> Option<&Arc<AppRecord>> {
        if app == CONFIG { self.config.as_ref() } else { self.apps.get(app) }
    }

    pub(super) fn refill_time_left(&self) -> Option<Duration> {
        self.refill_ends?.checked_duration_since(Instant::now())
    }

    pub(super) fn set(&mut self, key: &str, value: Option<&[u8]>) -> Result<()> {
        fn set<T: serde::de::DeserializeOwned>(
            map: &mut BTreeMap<String, T>,
            name: &str,
            value: Option<&[u8]>,
        ) -> Result<()> {
            match value {
                Some(json) => map.insert(name.to_owned(), serde_json::from_slice(json)?),
                None => map.remove(name),
            };
            Ok(())
        }
        if let Some(app) = key.strip_prefix(APPS) {
            if value.is_none() && self.apps.contains_key(app) {
                // Weft never deletes a record, even to remove its app: the store has lost data.
                bail!("it is gone, so deploy the app again");
            }
            super::content::check_app_name(app).map_err(anyhow::Error::msg)?;
            set(&mut self.apps, app, value)
        } else if key == CONFIG_KEY {
            self.config = Some(serde_json::from_slice(value.context("it is gone, so deploy the config again")?)?);
            Ok(())
        } else if let Some(id) = key.strip_prefix(PROPOSALS) {
            set(&mut self.proposals, id, value)
        } else if key == REFILL {
            let end = value.map(serde_json::from_slice).transpose()?;
            self.refill_ends = end.map(|end| Instant::now() + time_until(end).min(REFILL_WAIT));
            Ok(())
        } else if let Some(id) = key.strip_prefix(TOKENS) {
            set(&mut self.tokens, id, value)
        } else if let Some(service) = key.strip_prefix(BREAKERS) {
            set(&mut self.breakers, service, value)
        } else {
            Ok(())
        }
    }
}

fn time_until(end: jiff::Timestamp) -> Duration {
    jiff::Timestamp::now().duration_until(end).try_into().unwrap_or_default()
}

/// A release that nodes are asked to load, before it is made live.
#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub app: String,
    /// `None` for each node's own config file.
    pub stored: Option<Stored>,
    pub is_rollback: bool,
    pub proposer: String,
    /// Votes are put under it.
    pub lease: Lease,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Forced")]
pub struct ForcedBreakers {
    /// Differs for each change. Breakers that are not forced are at version 0.
    #[serde(default = "first_version")]
    pub version: u64,
    #[schemars(with = "schema::ForcedState")]
    pub state: service::Forced,
    /// In RFC 3339. Without it, the state holds until it is set to `auto`.
    #[schemars(with = "Option<schema::DateTime>")]
    pub until: Option<String>,
    pub by: String,
    #[schemars(with = "schema::DateTime")]
    pub at: String,
    pub message: String,
}

fn first_version() -> u64 {
    1
}

impl ForcedBreakers {
    pub(super) fn time_left(&self) -> Option<Duration> {
        self.until.as_ref()?.parse().ok().map(time_until)
    }

    pub fn is_in_force(&self) -> bool {
        self.time_left() != Some(Duration::ZERO)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    #[serde(flatten)]
    pub info: TokenInfo,
    /// The hash of the whole token, which is too random to need a slow hash.
    pub(super) sha256: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Token")]
pub struct TokenInfo {
    pub id: String,
    pub app: String,
    pub by: String,
    #[schemars(with = "schema::DateTime")]
    pub at: String,
    pub message: String,
}
