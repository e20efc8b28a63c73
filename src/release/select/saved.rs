//! What a node remembers, across restarts, of the releases that it has served.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::release::record::AppRecord;

pub const FILE: &str = "serving.json";

/// By app. Under `_config` is the stored config that was last in use, so that the loss of its copy is noticed.
pub type SelectState = BTreeMap<String, AppSelectState>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AppSelectState {
    /// The last good release.
    pub served: Option<Arc<str>>,
    /// Releases that crashed the process, each with the record's version at the time.
    #[serde(rename = "aside", skip_serializing_if = "BTreeMap::is_empty")]
    pub quarantined: BTreeMap<Arc<str>, u64>,
}

impl AppSelectState {
    /// A release stays quarantined until another is made live, or until it is made the canary again.
    pub fn lift_quarantine(&mut self, record: &AppRecord) {
        let live_since = record.live.as_ref().map_or(0, |live| live.version);
        self.served.take_if(|served| self.quarantined.contains_key(served));
        self.quarantined.retain(|id, since| {
            let canary = record.canary.as_ref().filter(|canary| canary.release.as_ref() == Some(id));
            // A record with fewer events has started again, after the store lost data.
            (live_since..=record.version).contains(since) && canary.is_none_or(|canary| canary.version <= *since)
        });
    }
}
