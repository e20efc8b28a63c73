//! What the store knows of one app. It is one value, so that every change is one compare-and-set.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ChangeError,
    rollout::{Figures, RolloutStep},
    state::random_hex,
};
use crate::schema;

/// How many releases are kept, apart from the live one and the canary.
const KEPT_RELEASES: usize = 100;
const KEPT_EVENTS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AppRecord {
    /// The number of events so far.
    pub version: u64,
    /// The event that made the current release live.
    pub live: Option<AppEvent>,
    pub canary: Option<AppEvent>,
    /// The releases that successive rollbacks would restore, the next one last.
    pub trail: Vec<Arc<str>>,
    /// The most recently used last.
    pub releases: Vec<Stored>,
    /// The newest last.
    pub history: Vec<AppEvent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub id: Arc<str>,
    /// Names its files in the store. It is unique to each upload, so that pruning one never deletes another's.
    pub blob: String,
    /// A hash of the app's own files, if it has imports too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
// Nodes of Weft 0.1 cannot read a record with any other action. They ignore fields that they do not know.
pub enum Action {
    /// A watched folder's files changed.
    Publish,
    /// A watched folder's files went.
    Delete,
    Deploy,
    Canary,
    Promote,
    Rollback,
    Remove,
}

impl Action {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Event")]
pub struct AppEvent {
    pub version: u64,
    pub action: Action,
    /// What is live after it, or for `canary` the canary.
    pub release: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u8")]
    pub percent: Option<u8>,
    pub by: String,
    /// In RFC 3339.
    #[schemars(with = "schema::DateTime")]
    pub at: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// For `publish`: a hash of the app's own files, without what they import.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub own: Option<Arc<str>>,
    /// On each event of a rollout: the step that it begins, or for `promote` and `rollback`, ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "RolloutStep")]
    pub rollout: Option<RolloutStep>,
    /// How the canary did in the span that it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Figures")]
    pub figures: Option<Arc<Figures>>,
    /// Lets a writer whose answer was lost see that its write went through.
    pub nonce: String,
}

/// Who makes a change, why, and to which version.
#[derive(Clone, Default)]
pub struct Author {
    pub by: String,
    pub message: String,
    pub expected_version: Option<u64>,
}

impl Author {
    pub fn check_version(&self, subject: &str, version: u64) -> Result<(), ChangeError> {
        match self.expected_version {
            Some(expected) if expected != version => Err(ChangeError::Conflict(format!(
                "another change came first: {subject} is at version {version}, not {expected}; look, and try again"
            ))),
            _ => Ok(()),
        }
    }
}

pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

impl Stored {
    pub fn hashes(&self) -> impl Iterator<Item = &Arc<str>> {
        self.own.iter().chain([&self.id])
    }
}

impl AppEvent {
    pub fn new(action: Action, author: &Author) -> Self {
        Self {
            version: 0,
            action,
            release: None,
            percent: None,
            by: author.by.clone(),
            at: now(),
            message: author.message.clone(),
            own: None,
            rollout: None,
            figures: None,
            nonce: random_hex(6),
        }
    }

    pub(super) fn as_canary(&self, percent: u8) -> Self {
        Self { action: Action::Canary, percent: Some(percent), ..self.clone() }
    }

    pub(super) fn as_step(&self, step: RolloutStep) -> Self {
        let event = self.as_canary(step.percent());
        Self { rollout: Some(step), ..event }
    }

    pub fn is_by_folder(&self) -> bool {
        matches!(self.action, Action::Publish | Action::Delete)
    }
}

impl AppRecord {
    pub fn live_release(&self) -> Option<&Arc<str>> {
        self.live.as_ref()?.release.as_ref()
    }

    pub fn canary_release(&self) -> Option<&Arc<str>> {
        self.canary.as_ref()?.release.as_ref()
    }

    pub fn stored(&self, id: &str) -> Option<&Stored> {
        self.releases.iter().find(|stored| *stored.id == *id)
    }

    /// Whether a release that is kept has this hash, as a whole or of its own files.
    pub(super) fn holds(&self, hash: &str) -> bool {
        self.releases.iter().flat_map(Stored::hashes).any(|held| **held == *hash)
    }

    /// The hash of the live release's own files, if a folder made it live.
    pub(super) fn published_own(&self) -> Option<&Arc<str>> {
        self.live.as_ref()?.own.as_ref()
    }

    /// The one release whose name begins with `start`.
    pub fn find(&self, start: &str) -> Result<&Stored, ChangeError> {
        let mut matches = self.releases.iter().filter(|stored| stored.id.starts_with(start));
        match (matches.next(), matches.next()) {
            (Some(stored), None) if !start.is_empty() => Ok(stored),
            (None, _) => Err(ChangeError::NotFound(format!(
                "there is no release `{start}`; `weft releases` and `weft config history` list them"
            ))),
            _ => Err(ChangeError::Invalid(format!("`{start}` is too short to name one release"))),
        }
    }

    /// The figures of the steps that the running rollout has ended.
    pub fn earlier_steps(&self) -> Vec<Arc<Figures>> {
        let Some(step) = self.canary.as_ref().and_then(|canary| canary.rollout.as_ref()) else { return Vec::new() };
        self.events_after(step.started).filter_map(|event| event.figures.clone()).collect()
    }

    pub fn events_after(&self, version: u64) -> impl Iterator<Item = &AppEvent> {
        self.history.iter().filter(move |event| event.version > version)
    }

    /// Whether it is `earlier` with more events.
    pub(super) fn continues(&self, earlier: &Self) -> bool {
        earlier.version < self.version
            && earlier.history.last().is_some_and(|last| self.history.iter().any(|event| event.nonce == last.nonce))
    }

    /// Makes `stored` live, and leaves any canary as it is.
    pub(super) fn set_live(&mut self, stored: Stored, event: &AppEvent) {
        self.trail.extend(self.live_release().filter(|id| **id != stored.id).cloned());
        self.live = Some(self.log(Some(stored), event));
    }

    /// Makes `stored` live, and ends any canary.
    pub(super) fn promote(&mut self, stored: Stored, event: &AppEvent) {
        self.canary = None;
        self.set_live(stored, event);
    }

    pub(super) fn set_canary(&mut self, stored: Stored, event: &AppEvent) -> Result<(), ChangeError> {
        let why = match self.live_release() {
            None => "a canary needs a live release beside it; deploy without --canary first".into(),
            Some(id) if *id == stored.id => format!("release {id} is already live, so it cannot be a canary"),
            Some(_) => {
                self.canary = Some(self.log(Some(stored), event));
                return Ok(());
            }
        };
        Err(ChangeError::Conflict(why))
    }

    /// The canary, if its name begins with `named`.
    pub fn promotion_target(&self, named: Option<&str>) -> Result<&Stored, ChangeError> {
        match (self.canary_release(), named) {
            (None, _) => Err(ChangeError::Conflict("this app has no canary to promote".into())),
            (Some(canary), Some(named)) if named.is_empty() || !canary.starts_with(named) => Err(
                ChangeError::Conflict(format!("the canary is release {canary}, not `{named}`, so nothing has changed")),
            ),
            (Some(canary), _) => self.find(canary),
        }
    }

    /// A canary is the latest step, so with one, the first rollback ends it and leaves the live release.
    pub fn rollback_target(&self, named: Option<&str>) -> Result<&Stored, ChangeError> {
        let live = self.live_release();
        // The trail ends with the live release if that was removed and then deployed again.
        let unnamed = if self.canary.is_some() { live } else { self.trail.iter().rfind(|id| Some(*id) != live) };
        let nothing = || ChangeError::Conflict("there is no earlier release to roll back to".into());
        self.find(named.or(unnamed.map(|id| &**id)).ok_or_else(nothing)?)
    }

    pub(super) fn roll_back(&mut self, target: Stored, event: &AppEvent) {
        self.canary = None;
        let is_live = self.live_release() == Some(&target.id);
        if let Some(step) = self.trail.iter().rposition(|id| *id == target.id).filter(|_| !is_live) {
            self.trail.truncate(step);
            self.live = None;
        }
        self.set_live(target, event);
    }

    /// Stops serving the app. A rollback brings it back.
    pub(super) fn remove(&mut self, event: &AppEvent) {
        self.trail.extend(self.live.take().and_then(|live| live.release));
        self.canary = None;
        self.log(None, event);
    }

    fn log(&mut self, stored: Option<Stored>, event: &AppEvent) -> AppEvent {
        self.version += 1;
        let release = stored.as_ref().map(|stored| stored.id.clone());
        self.releases.retain(|other| Some(&other.id) != release.as_ref());
        self.releases.extend(stored);
        let event = AppEvent { version: self.version, release, ..event.clone() };
        self.history.push(event.clone());
        event
    }

    /// Forgets the oldest releases and events, and returns those releases.
    pub(super) fn prune(&mut self) -> Vec<Stored> {
        let in_use = [self.live_release().cloned(), self.canary_release().cloned()];
        let is_idle = |stored: &Stored| !in_use.contains(&Some(stored.id.clone()));
        let excess = self.releases.iter().filter(|stored| is_idle(stored)).count().saturating_sub(KEPT_RELEASES);
        let pruned: Vec<_> = self.releases.extract_if(.., |stored| is_idle(stored)).take(excess).collect();
        self.trail.retain(|id| pruned.iter().all(|stored| stored.id != *id));
        self.trail.dedup();
        self.trail.drain(..self.trail.len().saturating_sub(KEPT_EVENTS));
        self.history.drain(..self.history.len().saturating_sub(KEPT_EVENTS));
        pruned
    }
}
