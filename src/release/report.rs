//! A node's report of its state, for `weft status` and for commands that wait for a deploy.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weft_host_api::Diagnostic;

use crate::schema;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Node")]
pub struct NodeReport {
    /// Kept in its state folder, so that two nodes with one name are still told apart.
    pub id: String,
    pub name: String,
    /// The URL of its admin address.
    pub admin: String,
    pub weft_version: String,
    #[schemars(with = "schema::DateTime")]
    pub started: String,
    /// The hash of the config in use.
    pub config: String,
    /// How it follows the store's config. A node of Weft 0.1 has none, and takes no part in staging.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "AppReport")]
    pub stored_config: Option<AppReport>,
    /// Why the store's config, or without one the file as it is now, is not in use.
    #[schemars(with = "Vec<schema::Diagnostic>")]
    pub config_problems: Vec<Diagnostic>,
    pub apps: BTreeMap<String, AppReport>,
    /// By app: why its files in the watched folder are not published.
    #[schemars(with = "BTreeMap<String, Vec<schema::Diagnostic>>")]
    pub folder_problems: BTreeMap<String, Vec<Diagnostic>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AppReport {
    /// The version of the app's record that the node has acted on.
    pub version: u64,
    pub live: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub canary: Option<Arc<str>>,
    /// Why it does not serve what the record says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<ReleaseProblem>,
    /// Checks that its served releases would fail, if they were published now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<schema::Diagnostic>")]
    pub findings: Vec<Diagnostic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub struct ReleaseProblem {
    pub release: Arc<str>,
    pub kind: ProblemKind,
    pub message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<schema::Diagnostic>")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    DoesNotLoad,
    Damaged,
    /// It could not be fetched, and will be tried again.
    Unavailable,
    SetAside,
}

impl ReleaseProblem {
    pub fn new(release: &Arc<str>, kind: ProblemKind) -> Self {
        let why = match kind {
            ProblemKind::DoesNotLoad => "does not load",
            ProblemKind::Damaged => "is damaged: its stored files are missing or do not match its hash",
            ProblemKind::Unavailable => "cannot be fetched from the store",
            ProblemKind::SetAside => "is set aside: its code crashed the process",
        };
        Self { release: release.clone(), kind, message: format!("release {release} {why}"), diagnostics: Vec::new() }
    }
}

impl NodeReport {
    /// Tells it from every other node.
    pub(super) fn key(&self) -> String {
        format!("{}/{}", self.name, self.id)
    }

    /// Whether it checks proposed releases, and judges rollouts.
    pub fn votes(&self) -> bool {
        self.stored_config.is_some()
    }

    /// The store's config that it uses, if any.
    pub fn config_release(&self) -> Option<&Arc<str>> {
        self.stored_config.as_ref()?.live.as_ref()
    }

    /// The stored config's release, since its hash differs with each node's secrets; or else the hash of its file.
    pub fn config_name(&self) -> &str {
        self.config_release().map_or(&self.config, |release| release)
    }

    /// Small enough for etcd, and without lines of the config, which may hold secrets.
    pub fn abridged(mut self) -> Self {
        self.config_problems.iter_mut().for_each(|problem| problem.place = None);
        let of_releases = (self.stored_config.iter_mut().chain(self.apps.values_mut()))
            .flat_map(|app| app.problems.iter_mut().map(|it| &mut it.diagnostics).chain([&mut app.findings]));
        let mut room = 200;
        for list in [&mut self.config_problems].into_iter().chain(of_releases).chain(self.folder_problems.values_mut())
        {
            abridge(list, room.min(3));
            room -= list.len();
        }
        self
    }

    /// What the holder of an app's token may see.
    pub fn only(mut self, app: &str) -> Self {
        self.apps.retain(|name, _| name == app);
        self.folder_problems.retain(|name, _| name == app);
        self.config_problems.clear();
        self.stored_config.iter_mut().for_each(|config| config.problems.clear());
        self
    }
}

/// Keeps the first few, without any long text.
pub(super) fn abridge(diagnostics: &mut Vec<Diagnostic>, most: usize) {
    diagnostics.truncate(most);
    for diagnostic in diagnostics {
        diagnostic.message.truncate(diagnostic.message.floor_char_boundary(500));
        diagnostic.help.take_if(|help| help.len() > 500);
        diagnostic.place.take_if(|place| place.text.len() > 500);
    }
}

/// Formats the first few diagnostics, each on a new line.
pub fn listed(diagnostics: &[Diagnostic]) -> String {
    const MOST: usize = 10;
    let shown = diagnostics.iter().take(MOST).map(|diagnostic| format!("\n{diagnostic}"));
    let more = (diagnostics.len() > MOST).then(|| format!("\nand {} more", diagnostics.len() - MOST));
    shown.chain(more).collect()
}
