//! The JSON of the admin API, for the server and the client. Doc comments here become the API's description.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weft_host_api::{script::Files, service};

use crate::release::{
    AppEvent, AppRecord, Changed, ForcedBreakers, LostNode, NodeReport, ReleaseProblem, TokenInfo, rollout::Figures,
};
use crate::schema;

pub(super) const MAX_MESSAGE: usize = 1000;
pub(super) const MAX_USER: usize = 100;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// The node that answered.
    pub node: String,
    pub fleet: bool,
    /// Why the store is unavailable, in which case this is only what that node last knew.
    pub store_problem: Option<String>,
    /// A warning that etcd is full or nearly so, and how to free space.
    pub store_warning: Option<String>,
    pub apps: Vec<AppStatus>,
    /// The apps that have a history and no live release. A rollback brings one back.
    #[serde(default)]
    pub removed: Vec<String>,
    pub nodes: Vec<NodeReport>,
    /// By service.
    pub breakers: BTreeMap<String, ForcedBreakers>,
    #[serde(default)]
    pub config: ConfigStatus,
    /// The nodes that went without a goodbye in the last hour.
    #[serde(default)]
    pub lost: Vec<LostNode>,
    /// A line for each thing here that needs somebody's attention.
    #[serde(default)]
    pub attention: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct ConfigStatus {
    /// Counts the stored config's events.
    pub version: u64,
    /// Null if each node uses its own file.
    pub live: Option<AppEvent>,
}

impl ConfigStatus {
    pub(super) fn of(record: &AppRecord) -> Self {
        Self { version: record.version, live: record.live.clone() }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Config")]
pub struct ConfigDetail {
    #[serde(flatten)]
    pub status: ConfigStatus,
    #[serde(flatten)]
    pub past: History,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AppStatus {
    pub name: String,
    /// Counts the app's events.
    pub version: u64,
    pub live: Option<AppEvent>,
    pub canary: Option<AppEvent>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "App")]
pub struct AppDetail {
    #[serde(flatten)]
    pub status: AppStatus,
    #[serde(flatten)]
    pub past: History,
    /// Of the release that the answering node serves.
    pub endpoints: Vec<Endpoint>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct History {
    /// Where a rollback would lead.
    pub rollback_to: Option<Arc<str>>,
    /// All that are kept, the most recently used first.
    pub releases: Vec<Arc<str>>,
    /// The newest first.
    pub history: Vec<AppEvent>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    /// The app's.
    pub version: u64,
    /// Since the canary's share was last set. Null if there is no canary.
    pub figures: Option<Figures>,
    /// Each node whose requests are not counted, and why.
    pub unreachable: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    pub route: Arc<str>,
    pub file: Arc<str>,
    pub methods: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReleaseFiles {
    pub id: Arc<str>,
    /// Each file's text, by its path from the scripts root or from the config.
    pub files: Files,
}

/// The body of every request that changes something. Each request allows only the fields that it uses.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Change {
    /// Each file's text, by its path from the scripts root or from the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Files>,
    /// The share of requests, in percent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub canary: Option<u8>,
    /// Rolls it out in steps over this long, and withdraws it if it does clearly worse.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout_ms: Option<u64>,
    /// Promotes a canary even if it does clearly worse.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force: Option<bool>,
    /// The change is refused with 409 if what it changes is at another `version`. What does not exist is at 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_version: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::ForcedState>")]
    pub state: Option<service::Forced>,
    /// How long; by default, until set to auto.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// Why, for the record.
    #[schemars(length(max = MAX_MESSAGE))]
    pub message: Option<String>,
    /// Who the client says it is. This is not verified, so the history shows the token beside it.
    #[schemars(length(max = MAX_USER))]
    pub user: Option<String>,
}

impl Change {
    pub fn given_fields(&self) -> impl Iterator<Item = &'static str> {
        let Self {
            files,
            canary,
            rollout_ms,
            force,
            expected_version,
            release,
            state,
            for_ms,
            app,
            message: _,
            user: _,
        } = self;
        let fields = [
            ("files", files.is_some()),
            ("canary", canary.is_some()),
            ("rollout_ms", rollout_ms.is_some()),
            ("force", force.is_some()),
            ("expected_version", expected_version.is_some()),
            ("release", release.is_some()),
            ("state", state.is_some()),
            ("for_ms", for_ms.is_some()),
            ("app", app.is_some()),
        ];
        fields.into_iter().filter_map(|(name, is_given)| is_given.then_some(name))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Deployed {
    #[serde(flatten)]
    pub change: Changed,
    /// A sentence for each thing that it breaks for a client of the release that was live.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breaks: Vec<String>,
}

/// How far a change has come.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rollout {
    pub nodes: Vec<NodeProgress>,
    /// The latest change to the app, if that is a later one.
    pub superseded_by: Option<AppEvent>,
    /// Whether later changes have taken this one's release out of service.
    #[serde(default)]
    pub replaced: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NodeProgress {
    pub name: String,
    pub state: Progress,
    pub problems: Vec<ReleaseProblem>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    Pending,
    Done,
    Failed,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    #[serde(flatten)]
    pub info: TokenInfo,
    /// It cannot be had again.
    pub token: String,
}
