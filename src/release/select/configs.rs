//! The config in use, and the newer one that may be waiting for releases that suit it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use tokio::time::Instant;
use weft_host_api::{
    Diagnostic,
    config::{Config, Protections, Strictness},
};

use super::config_source::{Source, Version};
use crate::release::{
    ProblemKind, ReleaseProblem, Releases,
    head::{CONFIG, StoreHead},
    report::listed,
    stored_config::StoredConfig,
    watcher::ConfigFile,
};

/// Present once the last good config has passed the checks that came after Weft 0.1.
const CHECKED: &str = "config-checked.json";
/// How long a config that has been checked is kept ready for its deploy.
const STAGED_FOR: Duration = Duration::from_secs(20);

pub struct Configs {
    pub active: Version,
    /// Valid, and not yet shown to suit the live releases.
    pub waiting: Option<Version>,
    /// Why the config that is wanted is not valid.
    pub problems: Vec<Diagnostic>,
    /// Why the store's config could not be read.
    pub unfetched: Option<ReleaseProblem>,
    /// Checked for a deploy, so that the releases compiled for it can be served at once.
    staged: Option<(Version, Instant)>,
    seen_file: ConfigFile,
    seen_stored: Option<StoredConfig>,
}

impl Configs {
    /// A config that was refused before a restart is refused after it, in favour of the same last good one.
    /// A file that only an earlier version of Weft accepted also gives way to the last good one.
    /// `apps` are as for [`Self::lifted_protections`].
    pub async fn start(node: &Releases, file: &ConfigFile, apps: Option<BTreeSet<String>>) -> Result<Self> {
        let last_saved = Source::last_good(node);
        let last_stored = last_saved.as_ref().and_then(Source::stored);
        let stored = fetch(node, &node.head(), last_stored).await.unwrap_or_else(|_| last_stored.cloned());
        let source = Source::of(stored.clone(), file).map_err(|problems| failure(&problems))?;
        let strictness =
            if node.state.load_json(CHECKED) == Some(true) { Strictness::AtStart } else { Strictness::Inherited };
        let last_good = match last_saved.clone() {
            Some(last_good) => last_good.adopt(node, None, strictness).await.ok(),
            None => None,
        };
        let parsed = source.adopt(node, last_good.as_ref(), Strictness::AtStart).await;
        let with = |active| Self {
            active,
            waiting: None,
            problems: Vec::new(),
            unfetched: None,
            staged: None,
            seen_file: file.clone(),
            seen_stored: stored.clone(),
        };
        let mut configs = match (last_good, &parsed) {
            (Some(last_good), Ok(new)) if last_good.source != new.source => with(last_good),
            (Some(last_good), Err(_)) => with(last_good),
            _ => {
                let active = parsed.map_err(|problems| failure(&problems))?;
                // The last good config may fail for a missing variable. Refuse to start rather than unprotect an app.
                let old = Protections::of(last_saved.as_ref().map_or("", |source| source.text()));
                let lifted = lifted(node, &old, &active, apps);
                if stored.is_none() && !lifted.is_empty() {
                    return Err(failure(&lifted));
                }
                let configs = with(active);
                configs.save(node).await;
                return Ok(configs);
            }
        };
        configs.consider(parsed);
        Ok(configs)
    }

    /// The protections, such as `jwt`, that the waiting file would drop from `apps`, or from any app if `None`.
    /// A stored config had this check when it was deployed, and this node may have missed the one that waived them.
    pub fn lifted_protections(
        &self,
        node: &Releases,
        apps: impl FnOnce() -> Option<BTreeSet<String>>,
    ) -> Vec<Diagnostic> {
        let file = self.waiting.as_ref().filter(|waiting| waiting.release().is_none());
        file.map_or_else(Vec::new, |waiting| lifted(node, &self.active.protections, waiting, apps()))
    }

    /// Considers the store's config, or if it has none, the file.
    pub async fn offer(&mut self, node: &Releases, head: &StoreHead, file: &ConfigFile) {
        self.staged.take_if(|(_, end)| *end <= Instant::now() || self.seen_file != *file);
        let fetched = fetch(node, head, self.seen_stored.as_ref()).await;
        let unfetched = fetched.as_ref().err().cloned();
        if let Some(problem) = unfetched.as_ref().filter(|_| unfetched != self.unfetched) {
            tracing::error!("the store's config is not in use: {}", problem.message);
        }
        self.unfetched = unfetched;
        let Ok(stored) = fetched else { return };
        node.stored_config_text.send_replace(stored.as_ref().map(|stored| Source::text_of(stored).into()));
        if (&self.seen_file, &self.seen_stored) == (file, &stored) {
            return;
        }
        if stored.is_some() && self.seen_file.text != file.text {
            tracing::warn!(
                "the config file has changed, but the store's config is in use; `weft config deploy` replaces it"
            );
        }
        (self.seen_file, self.seen_stored) = (file.clone(), stored.clone());
        let parsed = match Source::of(stored, file) {
            Ok(source) => match self.staged.take_if(|(staged, _)| staged.source == source) {
                Some((staged, _)) => Ok(staged),
                None => source.adopt(node, Some(&self.active), Strictness::Full).await,
            },
            Err(problems) => Err(problems),
        };
        self.consider(parsed);
    }

    /// Parses a config that is about to be deployed. A rollback leads to one that has passed the later checks before.
    pub async fn stage(
        &mut self,
        node: &Releases,
        stored: Option<StoredConfig>,
        file: &ConfigFile,
        is_rollback: bool,
        apps: Option<BTreeSet<String>>,
    ) -> Result<Arc<Config>, Vec<Diagnostic>> {
        let strictness = if is_rollback { Strictness::Inherited } else { Strictness::Full };
        let version = Source::of(stored, file)?.parse(node, Some(&self.active), strictness).await?;
        let lifted = lifted(node, &self.active.protections, &version, apps);
        if !is_rollback && !lifted.is_empty() {
            return Err(lifted);
        }
        Ok(self.staged.insert((version, Instant::now() + STAGED_FOR)).0.config.clone())
    }

    /// How long until the staged config is dropped.
    pub fn staged_time_left(&self) -> Option<Duration> {
        self.staged.as_ref().map(|(_, end)| end.saturating_duration_since(Instant::now()))
    }

    pub fn activate(&mut self, version: Version) {
        // The staged one shares its services' state with the config that is being replaced.
        (self.active, self.waiting, self.staged) = (version, None, None);
    }

    fn consider(&mut self, parsed: Result<Version, Vec<Diagnostic>>) {
        (self.waiting, self.problems) = match parsed {
            Ok(new) if new.source == self.active.source && new.config.hash == self.active.config.hash => {
                (None, Vec::new())
            }
            Ok(new) => (Some(new), Vec::new()),
            Err(problems) => {
                tracing::error!("the config is refused, and the last good one stays in use{}", listed(&problems));
                (None, problems)
            }
        };
    }

    pub async fn save(&self, node: &Releases) {
        self.active.config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.active.source.save_as_last_good(node).await;
        if node.state.load_json(CHECKED) != Some(true) {
            node.state.save_json(CHECKED, &true).await;
        }
    }

    pub fn includes(&self, config: &Arc<Config>) -> bool {
        let staged = self.staged.as_ref().map(|(version, _)| version);
        self.waiting.iter().chain(staged).chain([&self.active]).any(|version| Arc::ptr_eq(&version.config, config))
    }
}

/// The config that the store says to use, which may be the one that is `known` already.
async fn fetch(
    node: &Releases,
    head: &StoreHead,
    known: Option<&StoredConfig>,
) -> Result<Option<StoredConfig>, ReleaseProblem> {
    // A record is never deleted, so its absence does not mean that the config was removed.
    let Some(record) = &head.config else { return Ok(known.cloned()) };
    let Some(id) = record.live_release() else { return Ok(None) };
    if known.is_some_and(|known| known.id == *id) {
        return Ok(known.cloned());
    }
    let damaged = || ReleaseProblem::new(id, ProblemKind::Damaged);
    let files = node.catalog(CONFIG).files(record.stored(id).ok_or_else(damaged)?).await;
    let files = files.map_err(|_| ReleaseProblem::new(id, ProblemKind::Unavailable))?.ok_or_else(damaged)?;
    Ok(Some(StoredConfig { id: id.clone(), files }))
}

fn lifted(node: &Releases, old: &Protections, new: &Version, apps: Option<BTreeSet<String>>) -> Vec<Diagnostic> {
    let file = node.options.project.config_file().display().to_string();
    let apps = apps.unwrap_or_else(|| old.apps().cloned().collect());
    apps.iter().flat_map(|app| old.lifted_by(&new.protections, &file, app)).collect()
}

fn failure(problems: &[Diagnostic]) -> anyhow::Error {
    match problems {
        [Diagnostic { file, message, place: None, help: None, .. }] => anyhow!("{file}: {message}"),
        _ => anyhow!("the config is invalid{}", listed(problems)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::release::{Action, AppEvent, AppRecord, Author, Options, Project, watcher};

    #[tokio::test]
    async fn a_staged_config_expires_while_the_stored_one_cannot_be_fetched() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let path = |name: &str| folder.path().join(name);
        std::fs::write(path("weft.toml"), "")?;
        let project = Project { scripts: Some(path("scripts")), config: Some(path("weft.toml")), allows_unset: false };
        let options = Options { project: project.clone(), state: path("state"), node: None, fleet: Default::default() };
        let node = Releases::start(options, "http://127.0.0.1:1", None, Arc::default()).await?;
        let snapshots = watcher::start(project, false, node.stored_config_text.subscribe()).await?;
        let file = snapshots.borrow().config.clone();
        let mut configs = Configs::start(&node, &file, None).await?;

        let live = AppEvent { release: Some("missing".into()), ..AppEvent::new(Action::Deploy, &Author::default()) };
        let record = AppRecord { live: Some(live), ..AppRecord::default() };
        let head = StoreHead { config: Some(Arc::new(record)), ..StoreHead::default() };
        configs.staged = Some((configs.active.clone(), Instant::now()));
        configs.offer(&node, &head, &file).await;

        // With no time left instead, selection would pass again at once, for ever.
        assert_eq!(configs.staged_time_left(), None);
        assert_eq!(configs.unfetched.map(|problem| problem.kind), Some(ProblemKind::Damaged));
        Ok(())
    }
}
