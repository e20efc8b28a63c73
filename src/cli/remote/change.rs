//! `weft deploy`, `rollback`, `promote` and `remove`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use http::Method;
use weft_host_api::{diagnostic::did_you_mean, script::Files};

use super::{Common, Reason, Subject, diff, progress, rollout, say};
use crate::{
    admin::model::{Change, Deployed},
    observe::text::Plain,
    option_values::duration,
    release::{Changed, Folder, listed},
};

#[derive(clap::Args)]
pub struct AppChange {
    #[arg(value_parser = crate::option_values::app)]
    app: String,
    #[command(flatten)]
    options: ChangeOptions,
}

#[derive(clap::Args)]
pub struct ChangeOptions {
    /// How long to wait for the nodes
    #[arg(long, env = "WEFT_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = duration)]
    timeout: Duration,
    /// Refuse if another change came first, so that the version is no longer this one
    #[arg(long, value_name = "N")]
    expect_version: Option<u64>,
    #[command(flatten)]
    reason: Reason,
    #[command(flatten)]
    common: Common,
}

/// Upload an app, and wait until every node serves it
#[derive(clap::Args)]
pub struct Deploy {
    /// The folder of scripts
    #[arg(long, env = "WEFT_SCRIPTS", value_name = "DIR", default_value = "./scripts")]
    scripts: PathBuf,
    /// Give it only this share of the requests, until it is promoted or rolled back
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    canary: Option<u8>,
    /// Give it 5%, 25% and 50% of the requests over this time, then all; withdraw it if it does clearly worse
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "canary")]
    rollout: Option<Duration>,
    #[command(flatten)]
    change: AppChange,
}

/// End an app's canary, or else go back to the release before
#[derive(clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    change: AppChange,
    /// The release to go to, or the start of its name
    #[arg(help_heading = None::<&str>)]
    release: Option<String>,
}

/// Make an app's canary its live release, unless it does clearly worse
#[derive(clap::Args)]
pub struct Promote {
    #[command(flatten)]
    change: AppChange,
    /// The release that the canary must be, or the start of its name
    #[arg(help_heading = None::<&str>)]
    release: Option<String>,
    /// Promote it even if it does clearly worse than the live release
    #[arg(long, help_heading = None::<&str>)]
    force: bool,
}

fn percent(text: &str) -> Result<u8, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|percent| (1..=100).contains(percent)).ok_or("expected a whole number from 1 to 100")
}

pub(super) fn read_app(scripts: &Path, app: &str) -> Result<Files> {
    let mut folder = Folder::read(scripts)?;
    let Some(draft) = folder.apps.remove(app).filter(|draft| !draft.is_empty()) else {
        let hint = did_you_mean(app, folder.apps.keys()).map_or(String::new(), |hint| format!("; {hint}"));
        bail!("{} holds no app `{app}`{hint}", scripts.display());
    };
    if !draft.problems.is_empty() {
        bail!("`{app}` cannot be read, so nothing has changed{}", listed(&draft.problems));
    }
    Ok(draft.files)
}

impl Deploy {
    pub async fn run(self) -> Result<()> {
        let files = read_app(&self.scripts, &self.change.app)?;
        // The host checks the code, since only it has the config that the code must suit.
        let rollout_ms = self.rollout.map(|duration| duration.as_millis().try_into()).transpose()?;
        let change = Change { files: Some(files), canary: self.canary, rollout_ms, ..Change::default() };
        self.change.make(Method::POST, "/releases", change).await
    }
}

impl Rollback {
    pub async fn run(self) -> Result<()> {
        self.change.make(Method::POST, "/rollback", Change { release: self.release, ..Change::default() }).await
    }
}

impl Promote {
    pub async fn run(self) -> Result<()> {
        let change = Change { release: self.release, force: self.force.then_some(true), ..Change::default() };
        self.change.make(Method::POST, "/promote", change).await
    }
}

impl AppChange {
    pub async fn remove(self) -> Result<()> {
        self.make(Method::DELETE, "", Change::default()).await
    }

    async fn make(&self, method: Method, action: &str, change: Change) -> Result<()> {
        self.options.make(Subject::App(&self.app), method, action, change).await
    }
}

impl ChangeOptions {
    pub(super) async fn make(&self, subject: Subject<'_>, method: Method, action: &str, change: Change) -> Result<()> {
        let mut client = self.common.host.client()?;
        // Even with a short --timeout, the host needs time to stage the change and report why it failed.
        client.timeout = self.timeout.max(Duration::from_secs(20));
        let Change { message, user, .. } = self.reason.change();
        let change = Change { message, user, expected_version: self.expect_version, ..change };
        // Other changes are answered like a deploy that breaks nothing.
        let Deployed { change: Changed { event, unchecked }, breaks } =
            client.send(method, &format!("{}{action}", subject.path()), &change).await?;
        if !breaks.is_empty() {
            let text = format!("This release breaks clients that do not update:\n{}", diff::listed(&breaks));
            if self.common.json { eprintln!("{text}") } else { say(text) }
        }
        unchecked.iter().for_each(|why| eprintln!("note: {}", Plain(why)));
        if event.rollout.is_some() {
            return rollout::follow(client, subject.name(), event, self.timeout, &self.common).await;
        } else if change.rollout_ms.is_some() {
            eprintln!("note: no other release is live to compare it with, so it goes live at once");
        }
        progress::follow(&client, subject, &event, self.timeout, &self.common).await
    }
}
