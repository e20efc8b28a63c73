//! Selects the config and the releases that this node serves, from the store and the config file. Nothing else writes
//! `Live`.

mod config_source;
mod configs;
mod release_cache;
mod saved;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::Result;
use configs::Configs;
use futures_util::future::join_all;
use release_cache::{Choice, ReleaseCache, Target};
use saved::SelectState;
use tokio::{
    sync::{mpsc, watch},
    time::sleep,
};
use weft_host_api::{Diagnostic, config::Config};

use super::{
    AppReport, Crashed, ProblemKind, ReleaseProblem, Releases, breakers,
    head::{CONFIG, StoreHead},
    publish_inputs::{PendingConfig, PublishInputs},
    report::listed,
    stored_config::ConfigCheck,
    watcher::Snapshot,
};
use crate::live::{LiveTable, Serving};

const RETRY: Duration = Duration::from_secs(1);

pub struct Selector {
    node: Arc<Releases>,
    heads: watch::Receiver<Arc<StoreHead>>,
    snapshots: watch::Receiver<Snapshot>,
    configs: Configs,
    caches: BTreeMap<String, ReleaseCache>,
    saved: SelectState,
    /// Whether this node had served no app before this process.
    is_new: bool,
    /// Whether the last pass served no app for want of the store's config.
    lacked_config: bool,
    /// How soon to run another pass even if nothing changes.
    next_pass: Option<Duration>,
}

impl Selector {
    /// `crashed` comes with the version that its app's record had at the time.
    pub async fn new(
        node: Arc<Releases>,
        snapshots: watch::Receiver<Snapshot>,
        crashed: Option<(Crashed, u64)>,
    ) -> Result<Self> {
        let mut saved: SelectState = node.store_state.load_json(saved::FILE).unwrap_or_default();
        if let Some((Crashed { app, release }, version)) = crashed {
            saved.entry(app).or_default().quarantined.insert(release.into(), version);
            node.store_state.save_json(saved::FILE, &saved).await;
        }
        let file = snapshots.borrow().config.clone();
        let apps = exposed_apps(&node.head(), &snapshots.borrow());
        let configs = Configs::start(&node, &file, apps).await?;
        Ok(Self {
            heads: node.mirror.changes(),
            node,
            snapshots,
            configs,
            caches: BTreeMap::new(),
            is_new: !has_served(&saved),
            lacked_config: false,
            saved,
            next_pass: None,
        })
    }

    pub async fn run(mut self, mut checks: mpsc::UnboundedReceiver<ConfigCheck>) {
        loop {
            tokio::select! {
                _ = self.heads.changed() => {}
                Ok(()) = self.snapshots.changed() => {}
                Some(check) = checks.recv() => self.check(check).await,
                () = sleep(self.next_pass.unwrap_or_default()), if self.next_pass.is_some() => {}
            }
            self.pass().await;
        }
    }

    async fn check(&mut self, ConfigCheck { config, is_rollback, answer }: ConfigCheck) {
        // It is judged against the latest config and releases.
        let (head, snapshot) = self.pass().await;
        let apps = exposed_apps(&head, &snapshot);
        let problems = match self.configs.stage(&self.node, config, &snapshot.config, is_rollback, apps).await {
            Ok(config) => self.blocking_apps(&head, &config).await.into_values().flatten().collect(),
            Err(problems) => problems,
        };
        let _ = answer.send(problems);
    }

    /// Returns what it has acted on.
    pub async fn pass(&mut self) -> (Arc<StoreHead>, Snapshot) {
        let snapshot = self.snapshots.borrow_and_update().clone();
        let (head, last_saved) = (self.heads.borrow_and_update().clone(), self.saved.clone());
        self.configs.offer(&self.node, &head, &snapshot.config).await;
        for (app, record) in &head.apps {
            self.caches.entry(app.clone()).or_default();
            self.saved.entry(app.clone()).or_default().lift_quarantine(record);
        }

        let (mut waiting, mut config_problems) = (None, self.configs.problems.clone());
        let mut is_new_config = false;
        let lifted = self.configs.lifted_protections(&self.node, || exposed_apps(&head, &snapshot));
        if !lifted.is_empty() {
            if self.node.report.borrow().config_problems != lifted {
                tracing::error!("the config is refused, and the last good one stays in use{}", listed(&lifted));
            }
            config_problems = lifted;
        } else if let Some(candidate) = self.configs.waiting.clone() {
            let blocking_apps = match self.lacks_config(&head) {
                true => BTreeMap::new(),
                false => self.blocking_apps(&head, &candidate.config).await,
            };
            is_new_config = blocking_apps.is_empty();
            if is_new_config {
                self.configs.activate(candidate);
            } else {
                config_problems = blocking_apps.values().flatten().cloned().collect();
                waiting = Some(PendingConfig {
                    config: candidate.config,
                    blocking_apps: blocking_apps.into_keys().collect(),
                });
            }
        }

        let config = self.configs.active.config.clone();
        let lacks_config = self.lacks_config(&head);
        if lacks_config && !self.lacked_config {
            tracing::error!("no app is served without the store's config, since it may protect them");
        }
        self.lacked_config = lacks_config;
        let choices = self.choose(&head, &config, |_| !lacks_config).await;
        let problems = choices.values().flat_map(|it| &it.problems).chain(&self.configs.unfetched);
        let is_incomplete = problems.map(|it| it.kind).any(|kind| kind == ProblemKind::Unavailable);
        let refill_left = head.refill_time_left();
        let timers = [breakers::apply(&head, &config), self.configs.staged_time_left(), refill_left];
        self.next_pass = timers.into_iter().flatten().chain(is_incomplete.then_some(RETRY)).min();
        // Saved before serving, so that a node that is killed never restarts on something older than it served.
        if is_new_config {
            self.configs.save(&self.node).await;
        }
        self.save(&head, &choices, &last_saved).await;
        self.serve(&config, &choices);
        // A node that has served before is of more use with an app missing than out of service.
        if head.is_known && !lacks_config && (!self.is_new || !is_incomplete && refill_left.is_none()) {
            self.node.is_ready.store(true, Ordering::Relaxed);
        }
        self.caches.values_mut().for_each(|cache| cache.evict_unused(|config| self.configs.includes(config)));

        if is_new_config {
            tracing::info!("config {} is in use", config.hash);
        } else if waiting.is_some() && self.node.report.borrow().config_problems != config_problems {
            tracing::error!("the config is refused while live releases fail against it{}", listed(&config_problems));
        }
        let changed = self.report(&head, &config, config_problems, choices);
        self.node.publish_inputs.send_replace(PublishInputs { config, waiting, scripts: snapshot.scripts.clone() });
        for app in changed {
            self.node.catalog(&app).sweep_copy().await;
        }
        (head, snapshot)
    }

    /// While the store has a config, which may protect the apps, a node serves with its own file only if that is what
    /// it last served with. A new node does not, nor one that has lost its copy of a stored config.
    fn lacks_config(&self, head: &StoreHead) -> bool {
        let is_stored = head.config.as_ref().is_some_and(|record| record.live.is_some());
        let used_stored = self.saved.get(CONFIG).is_some_and(|config| config.served.is_some());
        is_stored && self.configs.active.release().is_none() && (used_stored || !has_served(&self.saved))
    }

    fn config_report(&self, head: &StoreHead, diagnostics: &[Diagnostic]) -> AppReport {
        let (live, record) = (self.configs.active.release(), head.config.as_deref());
        let wanted = record.and_then(|record| record.live_release());
        let refused = wanted.or(live).filter(|_| wanted != live && !diagnostics.is_empty()).map(|release| {
            let mut problem = ReleaseProblem::new(release, ProblemKind::DoesNotLoad);
            match wanted {
                Some(_) => problem.diagnostics = diagnostics.to_vec(),
                None => problem.message = format!("its own config file is refused, so it keeps release {release}"),
            }
            problem
        });
        AppReport {
            version: record.map_or(0, |record| record.version),
            live: live.cloned(),
            problems: Vec::from_iter(self.configs.unfetched.clone().or(refused)),
            ..AppReport::default()
        }
    }

    async fn choose(
        &mut self,
        head: &StoreHead,
        config: &Arc<Config>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> BTreeMap<String, Choice> {
        let mut choosing = Vec::new();
        for (app, cache) in self.caches.iter_mut().filter(|(app, _)| is_wanted(app)) {
            let target = Target { node: &self.node, app, record: &head.apps[app], saved: &self.saved[app] };
            choosing.push(async move { (app.clone(), cache.choose(target, config).await) });
        }
        join_all(choosing).await.into_iter().collect()
    }

    /// The apps that would lose a release or fail a check with `candidate` but not with the config in use, and why.
    async fn blocking_apps(&mut self, head: &StoreHead, candidate: &Arc<Config>) -> BTreeMap<String, Vec<Diagnostic>> {
        let (mut with_new, active) = (self.choose(head, candidate, |_| true).await, self.configs.active.config.clone());
        with_new.retain(|_, choice| !choice.problems.is_empty() || !choice.findings().is_empty());
        let with_old = self.choose(head, &active, |app| with_new.contains_key(app)).await;
        with_new.retain(|app, new| {
            let (old, has_wanted) = (&with_old[app], new.live_release() == head.apps[app].live_release());
            let loses_live = !has_wanted && old.live.is_some() && old.live_release() != new.live_release();
            let (known, found) = (old.findings(), new.findings());
            loses_live
                || found.iter().any(|finding| !known.contains(finding))
                || old.canary.is_some() && new.canary.is_none()
        });
        let diagnostics = |(app, choice): (String, Choice)| {
            let mut diagnostics = choice.findings();
            diagnostics.extend(choice.problems.into_iter().flat_map(|it| it.diagnostics));
            if diagnostics.is_empty() {
                diagnostics.push(Diagnostic::error(&app, "the release that this node serves fails against the config"));
            }
            (app, diagnostics)
        };
        with_new.into_iter().map(diagnostics).collect()
    }

    async fn save(&mut self, head: &StoreHead, choices: &BTreeMap<String, Choice>, last_saved: &SelectState) {
        for (app, choice) in choices {
            if choice.live.is_some() || head.apps[app].live.is_none() {
                self.saved.entry(app.clone()).or_default().served = choice.live_release().cloned();
            }
        }
        let config = self.configs.active.release().cloned();
        if config.is_some() || head.config.as_ref().is_some_and(|record| record.live.is_none()) {
            self.saved.entry(CONFIG.into()).or_default().served = config;
        }
        if self.saved != *last_saved {
            self.node.store_state.save_json(saved::FILE, &self.saved).await;
        }
    }

    fn serve(&self, config: &Arc<Config>, choices: &BTreeMap<String, Choice>) {
        let serving = |(app, choice): (&String, &Choice)| {
            Some((app.clone(), Serving { live: choice.live.clone()?, canary: choice.canary.clone() }))
        };
        let new = LiveTable { config: config.clone(), apps: choices.iter().filter_map(serving).collect() };
        let identity = |it: &Serving| {
            (
                Arc::as_ptr(&it.live),
                it.canary.as_ref().map(|canary| (Arc::as_ptr(&canary.app), canary.percent, canary.version)),
            )
        };
        let old = self.node.live.table();
        let is_same = Arc::ptr_eq(&old.config, config)
            && old.apps.len() == new.apps.len()
            && new.apps.iter().all(|(app, serving)| old.apps.get(app).map(identity) == Some(identity(serving)));
        if !is_same {
            self.node.live.replace(new);
        }
    }

    /// Logs what is new, and returns the apps that have changed.
    fn report(
        &self,
        head: &StoreHead,
        config: &Config,
        config_problems: Vec<Diagnostic>,
        choices: BTreeMap<String, Choice>,
    ) -> Vec<String> {
        let mut changed = Vec::new();
        let stored_config = Some(self.config_report(head, &config_problems));
        self.node.report.send_modify(|report| {
            if report.stored_config != stored_config {
                report.stored_config = stored_config;
                changed.push(CONFIG.into());
            }
            (report.config, report.config_problems) = (config.hash.clone(), config_problems);
            for (app, choice) in choices {
                let (record, live) = (&head.apps[&app], choice.live_release().cloned());
                let (findings, canary) = (choice.findings(), choice.canary.map(|canary| canary.app.release.clone()));
                let new = AppReport { version: record.version, live, canary, problems: choice.problems, findings };
                let old = report.apps.entry(app.clone()).or_default();
                if *old != new {
                    log_change(&app, old, &new);
                    *old = new;
                    changed.push(app);
                }
            }
        });
        changed
    }
}

fn has_served(saved: &SelectState) -> bool {
    saved.iter().any(|(name, app)| name != CONFIG && app.served.is_some())
}

/// The apps that a config would apply to at once: those that are live, and those that the folder may publish.
/// `None` while the store is unknown.
fn exposed_apps(head: &StoreHead, snapshot: &Snapshot) -> Option<BTreeSet<String>> {
    let live = head.apps.iter().filter(|(_, record)| record.live.is_some()).map(|(app, _)| app);
    let saved = snapshot.scripts.iter().flat_map(|scripts| scripts.apps.keys());
    head.is_known.then(|| live.chain(saved).cloned().collect())
}

fn log_change(app: &str, old: &AppReport, new: &AppReport) {
    for problem in new.problems.iter().filter(|problem| !old.problems.contains(problem)) {
        tracing::error!(app, "{}{}", problem.message, listed(&problem.diagnostics));
    }
    if !new.findings.is_empty() && new.findings != old.findings {
        tracing::warn!(app, "the release is served, but could not be published today{}", listed(&new.findings));
    }
    match &new.live {
        _ if new.live == old.live => {}
        Some(release) => tracing::info!(app, "serving release {release}"),
        None => tracing::info!(app, "no longer served"),
    }
    if let Some(release) = new.canary.as_ref().filter(|_| new.canary != old.canary) {
        tracing::info!(app, "serving canary {release}");
    }
}
