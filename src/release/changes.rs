//! The changes that people and rollouts ask for: deploy, roll back, promote and remove.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weft_host_api::{endpoint::App, scope::Tenant, script::Files};

use super::{
    ChangeError, ProblemKind, ReleaseProblem, Releases, content,
    head::{CONFIG, REFILL},
    loader::Loaded,
    record::{Action, AppEvent, AppRecord, Author, Stored},
    rollout::{Decision, Figures, RolloutStep},
    stored_config::StoredConfig,
};

/// Which requests a new release gets.
#[derive(Clone, Copy)]
pub enum Share {
    All,
    /// In percent.
    Canary(u8),
    Rollout(Duration),
}

/// A change that is in the store.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    #[serde(flatten)]
    pub event: AppEvent,
    /// A sentence for each node that has not said whether it can load it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<String>,
}

impl Releases {
    /// Also gives the release, as this node has loaded it.
    pub async fn deploy(
        &self,
        app: &str,
        upload: Files,
        share: Share,
        author: Author,
    ) -> Result<(Changed, Arc<App>), ChangeError> {
        if matches!(share, Share::Canary(0 | 101..)) {
            return Err(ChangeError::Invalid("a canary's share is a percentage from 1 to 100".into()));
        }
        let files = self.cleaned(app, upload)?;
        let start = Instant::now();
        let loaded = self.validate(app, &content::id(&files), &files, App::publishable).await?;

        let event = AppEvent::new(Action::Deploy, &author);
        let change = |record: &mut AppRecord, stored: Stored| match share {
            Share::Canary(percent) => record.set_canary(stored, &event.as_canary(percent)),
            // With no other release to compare it with, there is nothing to roll out.
            Share::Rollout(duration) if record.live_release().is_some_and(|live| *live != stored.id) => {
                let step = RolloutStep::first(record.version + 1, duration, Timestamp::now());
                record.set_canary(stored, &event.as_step(step))
            }
            _ => {
                record.promote(stored, &event);
                Ok(())
            }
        };
        Ok((self.upload(app, &files, start.elapsed(), &event, &author, change).await?, loaded))
    }

    /// Loads an upload as a deploy would, and keeps nothing.
    pub async fn preview(&self, app: &str, upload: Files) -> Result<Arc<App>, ChangeError> {
        let (files, config, tenant) = (self.cleaned(app, upload)?, self.live.table().config.clone(), Tenant::new(app));
        let loaded = self.loader.run(app, move || content::load(tenant, content::id(&files), files, config)).await;
        loaded
            .and_then(App::publishable)
            .map_err(|problems| ChangeError::DoesNotLoad(format!("`{app}` does not load"), problems))
    }

    fn cleaned(&self, app: &str, upload: Files) -> Result<Files, ChangeError> {
        content::check_app_name(app).map_err(ChangeError::Invalid)?;
        if let Some(path) = upload.keys().find(|path| !content::may_hold(app, path)) {
            return Err(ChangeError::Invalid(format!(
                "the path `{}` is outside the app, or is no script: a release of `{app}` holds only `{app}.rhai` and \
                 `.rhai` files under `{app}/` and `_lib/`, without tests, dotfiles or `..`",
                path.escape_debug()
            )));
        }
        if !upload.keys().any(|path| content::owner(path) == app) {
            return Err(ChangeError::Invalid(format!("the upload holds no file of `{app}`")));
        }
        let files: Files = upload.into_iter().map(|(path, text)| (path, content::clean(&text))).collect();
        if let Some(problem) = content::excess(app, &files, &self.live.table().config) {
            return Err(ChangeError::TooLarge(format!("{}: {}", problem.file, problem.message)));
        }
        Ok(files)
    }

    /// `app` may be [`CONFIG`].
    pub async fn roll_back(&self, app: &str, release: Option<&str>, author: Author) -> Result<Changed, ChangeError> {
        let event = AppEvent::new(Action::Rollback, &author);
        self.go_to(app, event, &author, |record| record.rollback_target(release).cloned(), AppRecord::roll_back).await
    }

    /// `figures` are those that the caller has judged, so no other canary than theirs is promoted.
    pub async fn promote(&self, app: &str, figures: Figures, author: Author) -> Result<Changed, ChangeError> {
        let judged = figures.canary.release.clone();
        let event = AppEvent { figures: Some(figures.into()), ..AppEvent::new(Action::Promote, &author) };
        self.go_to(app, event, &author, |record| record.promotion_target(Some(&judged)).cloned(), AppRecord::promote)
            .await
    }

    /// Ends the step of a rollout that `canary` began. It is a conflict if another node has been faster.
    pub async fn end_step(
        &self,
        app: &str,
        canary: &AppEvent,
        decision: Decision,
        figures: Figures,
    ) -> Result<(), ChangeError> {
        let author = Author { by: canary.by.clone(), message: canary.message.clone(), expected_version: None };
        let (rollout, release) = (canary.rollout.clone(), figures.canary.release.clone());
        let event = AppEvent { rollout, figures: Some(figures.into()), ..AppEvent::new(Action::Promote, &author) };
        let change = |record: &mut AppRecord| {
            if record.canary.as_ref().map(|current| &current.nonce) != Some(&canary.nonce) {
                return Err(ChangeError::Conflict("the step has ended already".into()));
            }
            let stored = record.promotion_target(None)?.clone();
            match &decision {
                Decision::Widen(step) => record.set_canary(stored, &event.as_step(step.clone()))?,
                Decision::Promote => record.promote(stored, &event),
                Decision::Withdraw(why) => {
                    let (by, message) = ("the rollout".into(), format!("release {release} is withdrawn: {why}"));
                    let event = AppEvent { action: Action::Rollback, by, message, ..event.clone() };
                    record.roll_back(record.rollback_target(None)?.clone(), &event);
                }
            }
            Ok(())
        };
        self.change(app, &event, &author, None, change).await.map(drop)
    }

    /// Removing [`CONFIG`] returns each node to its own file.
    pub async fn remove(&self, app: &str, author: Author) -> Result<Changed, ChangeError> {
        self.mirror.refresh().await?;
        let removed = || ChangeError::Conflict(format!("{} is already removed", subject(app)));
        self.record(app)?.live.as_ref().ok_or_else(removed)?;
        let (start, mut unchecked) = (Instant::now(), Vec::new());
        if app == CONFIG {
            self.validate_config(None, false).await?;
            unchecked = self.stage(app, None, false, start.elapsed()).await?.agreed("its own config file")?;
        }
        let event = AppEvent::new(Action::Remove, &author);
        let change = |record: &mut AppRecord| {
            record.live.as_ref().ok_or_else(removed)?;
            record.remove(&event);
            Ok(())
        };
        Ok(Changed { event: self.change(app, &event, &author, None, change).await?, unchecked })
    }

    /// As this node last saw it.
    pub fn record(&self, app: &str) -> Result<Arc<AppRecord>, ChangeError> {
        self.head().record(app).cloned().ok_or_else(|| {
            ChangeError::NotFound(match app {
                CONFIG => "the store holds no config; `weft config deploy` puts one there".into(),
                _ => format!("there is no app `{app}`"),
            })
        })
    }

    pub async fn files(&self, app: &str, stored: &Stored) -> Result<Files, ChangeError> {
        let damaged = || ChangeError::Conflict(ReleaseProblem::new(&stored.id, ProblemKind::Damaged).message);
        self.catalog(app).files(stored).await?.ok_or_else(damaged)
    }

    /// Stores files that this node has loaded in `load_time`, and makes `change` if no other node objects to them.
    pub(super) async fn upload(
        &self,
        app: &str,
        files: &Files,
        load_time: Duration,
        event: &AppEvent,
        author: &Author,
        change: impl Fn(&mut AppRecord, Stored) -> Result<(), ChangeError>,
    ) -> Result<Changed, ChangeError> {
        let catalog = self.catalog(app);
        let stored = catalog.put_files(&content::id(files), files).await?;
        let agreed = self.stage(app, Some(&stored), false, load_time).await?.agreed(&describe(app, &stored.id));
        if agreed.is_err() {
            catalog.discard(&stored).await;
        }
        let unchecked = agreed?;
        let event = self.change(app, event, author, Some(&stored), |record| change(record, stored.clone())).await?;
        // Somebody deploys to this store, so it is a new fleet's, and new nodes need not wait for a refill.
        if self.head().refill_time_left().is_some() {
            let _ = self.mirror.write(REFILL, None::<&()>).await;
        }
        Ok(Changed { event, unchecked })
    }

    /// Makes a stored release live, if it still loads on every node.
    async fn go_to(
        &self,
        app: &str,
        event: AppEvent,
        author: &Author,
        choose: impl Fn(&AppRecord) -> Result<Stored, ChangeError>,
        go: impl Fn(&mut AppRecord, Stored, &AppEvent),
    ) -> Result<Changed, ChangeError> {
        self.mirror.refresh().await?;
        let seen = self.record(app)?;
        author.check_version(&subject(app), seen.version)?;
        let (target, mut unchecked) = (choose(&seen)?, Vec::new());
        // Ending a canary must always work.
        if seen.live_release() != Some(&target.id) {
            let (files, start) = (self.files(app, &target).await?, Instant::now());
            match app {
                CONFIG => self.validate_config(Some(StoredConfig { id: target.id.clone(), files }), true).await?,
                _ => drop(self.validate(app, &target.id, &files, Ok).await?),
            }
            unchecked =
                self.stage(app, Some(&target), true, start.elapsed()).await?.agreed(&describe(app, &target.id))?;
        }
        let change = |record: &mut AppRecord| {
            if choose(record)? != target {
                let why = format!("someone has just changed {}; look, and try again", subject(app));
                return Err(ChangeError::Conflict(why));
            }
            go(record, target.clone(), &event);
            Ok(())
        };
        Ok(Changed { event: self.change(app, &event, author, None, change).await?, unchecked })
    }

    async fn validate(
        &self,
        app: &str,
        id: &Arc<str>,
        files: &Files,
        accept: fn(Arc<App>) -> Loaded,
    ) -> Result<Arc<App>, ChangeError> {
        self.check(app, id, files, accept, |blocking| blocking == [app]).await.map_err(|problems| {
            let (release, node) = (describe(app, id), &self.report.borrow().name);
            let place = if self.etcd.is_some() { format!(" on node {node}") } else { String::new() };
            ChangeError::DoesNotLoad(format!("{release} does not load{place}, so nothing has changed"), problems)
        })
    }

    /// Loads a release to see whether it may go live. If it loads, `accept` may still refuse it.
    /// It may suit the pending config instead, if it `unblocks` that, given the apps that block it.
    pub(super) async fn check(
        &self,
        app: &str,
        id: &Arc<str>,
        files: &Files,
        accept: fn(Arc<App>) -> Loaded,
        unblocks: impl Fn(&[String]) -> bool,
    ) -> Loaded {
        if let Some(serving) = self.live.table().apps.get(app).filter(|serving| serving.live.release == *id) {
            return Ok(serving.live.clone());
        }
        let publish_inputs = self.publish_inputs.borrow().clone();
        let loaded = self.loader.validate(app, id, files, &publish_inputs.config).await.and_then(accept);
        match publish_inputs.waiting.filter(|waiting| loaded.is_err() && unblocks(&waiting.blocking_apps)) {
            Some(waiting) => self.loader.validate(app, id, files, &waiting.config).await.and_then(accept).or(loaded),
            None => loaded,
        }
    }

    async fn change(
        &self,
        app: &str,
        event: &AppEvent,
        author: &Author,
        upload: Option<&Stored>,
        change: impl Fn(&mut AppRecord) -> Result<(), ChangeError>,
    ) -> Result<AppEvent, ChangeError> {
        let change =
            |record: &mut AppRecord| author.check_version(&subject(app), record.version).and_then(|()| change(record));
        let logged = self.catalog(app).update(event, upload, change).await?;
        let event = logged.expect("every change that succeeds logs its event");
        let why = Some(&*event.message).filter(|message| !message.is_empty());
        tracing::info!(app, by = event.by, release = event.release.as_deref(), why, "{}", event.action.name());
        Ok(event)
    }
}

fn subject(app: &str) -> String {
    if app == CONFIG { "the config".into() } else { format!("`{app}`") }
}

pub(super) fn describe(app: &str, release: &str) -> String {
    format!("release {release} of {}", subject(app))
}
