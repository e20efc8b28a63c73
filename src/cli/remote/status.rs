//! `weft status`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use weft_host_api::Diagnostic;

use super::{Common, Subject, breaker, table};
use crate::{
    admin::{
        client::Client,
        model::{AppStatus, Comparison, Status},
    },
    observe::text::Plain,
    release::{AppEvent, AppReport, LostNode, NodeReport, ProblemKind, listed},
};

/// Show what is live, how it is doing, and what each node serves
#[derive(clap::Args)]
pub struct Args {
    /// Only this app
    #[arg(value_parser = crate::option_values::app)]
    app: Option<String>,
    /// Exit with 1 if anything needs attention
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    status: Status,
    traffic: Traffic,
}

#[derive(Default, Serialize, Deserialize)]
struct Traffic {
    items: Vec<Usage>,
    /// Why some nodes' requests are not counted.
    unreachable: Vec<String>,
}

/// A release's requests on all nodes, since each began to serve it.
#[derive(Serialize, Deserialize)]
struct Usage {
    app: String,
    release: String,
    requests: u64,
    errors: u64,
    p50_ms: f64,
    p99_ms: f64,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let client = self.common.host.client()?;
        let (status, traffic) = tokio::join!(client.get::<Status>("/api/status"), client.get("/api/traffic"));
        let no_traffic = |error| Traffic { unreachable: vec![format!("{error:#}")], ..Traffic::default() };
        let mut report = Report { status: status?, traffic: traffic.unwrap_or_else(no_traffic) };
        if let Some(app) = &self.app {
            report.status.apps.retain(|other| other.name == *app);
            report.status.nodes = report.status.nodes.into_iter().map(|node| node.only(app)).collect();
            report.traffic.items.retain(|usage| usage.app == *app);
            let is_known = |node: &NodeReport| !node.apps.is_empty() || !node.folder_problems.is_empty();
            let Status { apps, nodes, .. } = &report.status;
            ensure!(!apps.is_empty() || nodes.iter().any(is_known), "there is no app `{app}` that this token can see");
        }
        let mut attention = report.status.needs_attention();
        attention.extend(report.traffic.unreachable.iter().cloned());
        attention.extend(
            join_all(report.status.apps.iter().map(|app| worse_canary(&client, app))).await.into_iter().flatten(),
        );
        report.status.attention = attention;
        self.common.show(&report, || report.text(self.app.as_deref()))?;
        ensure!(!self.check || report.status.attention.is_empty(), "something needs attention");
        Ok(())
    }
}

async fn worse_canary(client: &Client, app: &AppStatus) -> Option<String> {
    app.canary.as_ref()?;
    let comparison: Comparison = client.get(&format!("{}/canary", Subject::App(&app.name).path())).await.ok()?;
    Some(format!("{}: the canary does clearly worse: {}", app.name, comparison.figures?.worse?))
}

impl Report {
    fn text(&self, only: Option<&str>) -> String {
        let Status { node, store_problem, store_warning, apps, nodes, breakers, config, lost, attention, .. } =
            &self.status;
        let header = ["APP", "ROLE", "RELEASE", "NODES", "REQUESTS", "ERRORS", "P50", "P99", "SINCE", "WHO"];
        let releases =
            apps.iter().flat_map(|app| app.live.iter().chain(&app.canary).map(|it| self.release_row(app, it)));
        let nothing = only.map_or("no app is live".into(), |app| format!("`{app}` is not live"));
        let mut parts = vec![
            if apps.is_empty() { nothing } else { table(header, releases) },
            table(["NODE", "CONFIG", "ADMIN", "SERVES"], nodes.iter().map(node_row).chain(lost.iter().map(lost_row))),
        ];
        parts.extend(config.live.iter().map(|AppEvent { release, at, by, .. }| {
            format!(
                "the config is release {} of the store, since {at}, by {}",
                release.as_deref().unwrap_or("-"),
                Plain(by)
            )
        }));
        parts.extend(breakers.iter().map(|(service, forced)| breaker::describe(service, forced)));
        parts.extend(store_problem.iter().map(|problem| {
            format!("the store is unavailable, so this is only what {} knows: {}", Plain(node), Plain(problem))
        }));
        parts.extend(store_warning.iter().map(|warning| Plain(warning).to_string()));
        if !self.traffic.unreachable.is_empty() {
            parts.push("some requests are not counted, since not every node has answered".into());
        }
        parts.extend(problems(nodes, config.live.is_some()));
        if !attention.is_empty() {
            parts.push(
                attention.iter().fold("needs attention:".into(), |all, line| format!("{all}\n  {}", Plain(line))),
            );
        }
        parts.join("\n\n")
    }

    fn release_row(&self, app: &AppStatus, event: &AppEvent) -> [String; 10] {
        let (release, nodes) = (event.release.as_deref().unwrap_or("-"), &self.status.nodes);
        let serves = |it: &AppReport| event.release == *if event.percent.is_some() { &it.canary } else { &it.live };
        let serving = nodes.iter().filter(|node| node.apps.get(&app.name).is_some_and(serves)).count();
        let usage = self.traffic.items.iter().find(|it| it.app == app.name && it.release == release && it.requests > 0);
        let time = |millis: fn(&Usage) -> f64| usage.map_or("-".into(), |usage| format!("{:.1} ms", millis(usage)));
        [
            app.name.clone(),
            event.percent.map_or("live".into(), |percent| {
                format!("{} {percent}%", if event.rollout.is_some() { "rollout" } else { "canary" })
            }),
            release.into(),
            format!("{serving}/{}", nodes.len()),
            usage.map_or(0, |usage| usage.requests).to_string(),
            usage.map_or(0, |usage| usage.errors).to_string(),
            time(|usage| usage.p50_ms),
            time(|usage| usage.p99_ms),
            event.at.clone(),
            event.by.clone(),
        ]
    }
}

fn node_row(node: &NodeReport) -> [String; 4] {
    let served = node.apps.iter().filter_map(|(app, report)| {
        let canary = report.canary.as_ref().map_or(String::new(), |canary| format!("+{canary}"));
        Some(format!("{app}={}{canary}", report.live.as_ref()?))
    });
    [node.name.clone(), node.config_name().into(), node.admin.clone(), served.collect::<Vec<_>>().join(" ")]
}

fn lost_row(node: &LostNode) -> [String; 4] {
    [node.name.clone(), "-".into(), node.admin.clone(), format!("lost, last seen {}", node.last_seen)]
}

/// A problem that many nodes have is shown once.
fn problems(nodes: &[NodeReport], is_config_stored: bool) -> impl Iterator<Item = String> {
    let mut nodes_by_problem = BTreeMap::<String, Vec<&str>>::new();
    for node in nodes {
        let mut add = |what: String, why: &[Diagnostic]| {
            nodes_by_problem.entry(format!("{}{}", Plain(&what), listed(why))).or_default().push(&node.name);
        };
        if !node.config_problems.is_empty() {
            let config = if is_config_stored { "the store's config" } else { "the config file" };
            add(format!("{config} is refused"), &node.config_problems);
        }
        let of_stored_config = node.stored_config.iter().flat_map(|config| &config.problems);
        for problem in of_stored_config.filter(|problem| problem.kind != ProblemKind::DoesNotLoad) {
            add(format!("the store's config is not in use: {}", problem.message), &[]);
        }
        for (app, diagnostics) in &node.folder_problems {
            add(format!("{app}: what the folder holds does not load"), diagnostics);
        }
        for (app, report) in &node.apps {
            report.problems.iter().for_each(|it| add(format!("{app}: {}", it.message), &it.diagnostics));
            if !report.findings.is_empty() {
                add(format!("{app}: the release is served, but could not be published today"), &report.findings);
            }
        }
    }
    nodes_by_problem.into_iter().map(|(problem, nodes)| format!("on {}: {problem}", Plain(&nodes.join(", "))))
}
