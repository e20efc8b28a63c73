//! Shows a rollout's steps until it ends. The fleet takes them, whether or not this command stays.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::time::{Instant, sleep};

use super::{Common, Subject, progress, say};
use crate::{
    admin::{
        client::Client,
        model::{AppDetail, Status},
    },
    observe::text::Plain,
    release::{Action, AppEvent, rollout::ReleaseFigures},
};

const PAUSE: Duration = Duration::from_millis(250);
/// After this, another node is asked.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// `time_limit` is for the nodes to follow the last change, and for some node to answer meanwhile.
pub async fn follow(client: Client, app: &str, first: AppEvent, time_limit: Duration, common: &Common) -> Result<()> {
    let (subject, tell) = (Subject::App(app), |line: String| (!common.json).then(|| say(line)));
    tell(progress::headline(subject, &first));
    let (mut hosts, mut told) = (Hosts::of(client).await, first.version);
    let is_own = |event: &AppEvent| event.rollout.as_ref().is_some_and(|step| step.started == first.version);
    let last = loop {
        sleep(PAUSE).await;
        let AppDetail { status, past, .. } = hosts.detail(subject, first.version, time_limit).await?;
        let events = Vec::from_iter(past.history.into_iter().rev().filter(|event| event.version > first.version));
        for event in events.iter().filter(|event| event.version > told && is_own(event)) {
            if let Some(figures) = &event.figures {
                tell(format!("  canary: {}\n  live:   {}", describe(&figures.canary), describe(&figures.live)));
            }
            if event.action == Action::Canary {
                tell(progress::headline(subject, event));
            }
        }
        told = told.max(status.version);
        if !status.canary.as_ref().is_some_and(is_own) {
            let end = events.iter().find(|event| is_own(event) && event.action != Action::Canary);
            match end.or(events.last()) {
                Some(end) => break end.clone(),
                None => bail!("the rollout is no longer in the store"),
            }
        }
    };

    let followed = progress::follow(hosts.current(), subject, &last, time_limit, common).await;
    if last.action != Action::Canary && last.release == first.release {
        followed
    } else if is_own(&last) {
        bail!("{}", Plain(&last.message))
    } else {
        bail!("{} has ended the rollout: {}", Plain(&last.by), progress::headline(subject, &last))
    }
}

fn describe(ReleaseFigures { requests, errors, client_errors, p50_ms, p99_ms, .. }: &ReleaseFigures) -> String {
    format!("{requests} requests, {errors} 5xx, {client_errors} 4xx, p50 {p50_ms} ms, p99 {p99_ms} ms")
}

/// The host that was named, and the other nodes, since a rollout may outlast any one of them.
struct Hosts(Vec<Client>);

impl Hosts {
    async fn of(mut client: Client) -> Self {
        client.timeout = ANSWER_TIMEOUT;
        let nodes = client.get::<Status>("/api/status").await.map_or(Vec::new(), |status| status.nodes);
        let others = Vec::from_iter(nodes.iter().filter(|node| node.votes()).filter_map(|node| client.at(&node.admin)));
        Self([client].into_iter().chain(others).collect())
    }

    fn current(&self) -> &Client {
        &self.0[0]
    }

    /// From a node that has at least this version. One with less is behind, or the store has gone back to a backup.
    async fn detail(&mut self, subject: Subject<'_>, version: u64, time_limit: Duration) -> Result<AppDetail> {
        let start = Instant::now();
        loop {
            let error = match self.current().get::<AppDetail>(&subject.path()).await {
                Ok(detail) if detail.status.version >= version => return Ok(detail),
                Ok(_) => anyhow!("no node has the rollout, so the store may have lost it; `weft releases` tells"),
                Err(error) => error.context("the rollout goes on, but how it ends is unknown; `weft releases` tells"),
            };
            if start.elapsed() >= time_limit {
                return Err(error);
            }
            self.0.rotate_left(1);
            sleep(PAUSE).await;
        }
    }
}
