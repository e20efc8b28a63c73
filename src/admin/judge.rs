//! Compares canaries with live releases over the whole fleet, and takes rollouts from step to step.
//!
//! Every node judges, so that none is missed if it dies. A step ends by compare-and-set, so it ends once.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{Admin, Caller, FleetItems, PEER_TIMEOUT, client::encode, model::Comparison};
use crate::{
    observe::Observer,
    release::{
        AppRecord, ChangeError, NodeReport, ProblemKind,
        rollout::{Purpose, Trial},
    },
};

const LOOK: Duration = Duration::from_millis(500);

impl Admin {
    pub(super) async fn compare(
        &self,
        observer: &Observer,
        caller: &Caller,
        app: &str,
        record: &AppRecord,
        purpose: Purpose,
    ) -> Comparison {
        let mut comparison = Comparison { version: record.version, figures: None, unreachable: Vec::new() };
        let (Some(event), Some(canary), Some(live)) = (&record.canary, record.canary_release(), record.live_release())
        else {
            return comparison;
        };
        let answers = self.ask_peers(caller, &format!("/api/apps/{}/canary/counts?local=true", encode(app))).await;
        let all = FleetItems::of(Vec::from_iter(observer.trial(app)), answers);
        let mut sum = Trial::default();
        all.items.iter().filter(|trial| trial.version == event.version).for_each(|trial| sum.merge(trial));
        (comparison.figures, comparison.unreachable) =
            (Some(sum.figures(live, canary, &record.earlier_steps(), purpose)), all.unreachable);
        comparison
    }

    /// Runs for ever.
    pub async fn judge_rollouts(self: Arc<Self>, observer: Arc<Observer>) {
        let (mut next_look, mut heads) = (Instant::now(), self.releases.mirror.changes());
        let is_rolling_out = |record: &AppRecord| record.canary.as_ref().is_some_and(|it| it.rollout.is_some());
        loop {
            let _ = heads.wait_for(|head| head.apps.values().any(|record| is_rolling_out(record))).await;
            sleep(LOOK).await;
            let head = self.releases.head();
            let apps = Vec::from_iter(head.apps.iter().filter(|(_, record)| is_rolling_out(record)));
            if apps.is_empty() || Instant::now() < next_look {
                continue;
            }
            let Ok(mut nodes) = self.releases.peers_within(PEER_TIMEOUT).await else { continue };
            // The first node looks often. The others take turns, so that their cost does not grow as nodes squared.
            let own = self.releases.report();
            if nodes.iter().any(|node| node.votes() && (&node.name, &node.id) < (&own.name, &own.id)) {
                next_look = Instant::now() + (LOOK * nodes.len() as u32).mul_f64(1.0 + fastrand::f64());
            }
            nodes.push(own);
            join_all(apps.into_iter().map(|(app, record)| self.judge(&observer, app, record, &nodes))).await;
        }
    }

    async fn judge(&self, observer: &Observer, app: &str, record: &AppRecord, nodes: &[NodeReport]) -> Option<()> {
        let canary = record.canary.as_ref()?;
        let mut figures = self.compare(observer, &self.root(), app, record, Purpose::Rollout).await.figures?;
        // A release that has crashed a node, or that a new node cannot load, has no answers there to be judged by.
        let unserved = nodes.iter().find_map(|node| {
            let mut problems = node.apps.get(app).filter(|it| it.version == record.version)?.problems.iter();
            let problem =
                problems.find(|it| it.release == figures.canary.release && it.kind != ProblemKind::Unavailable)?;
            Some(format!("on node {}, {}", node.name, problem.message))
        });
        figures.worse = figures.worse.or(unserved);
        let decision = canary.rollout.as_ref()?.decide(&figures, Timestamp::now())?;
        match self.releases.end_step(app, canary, decision, figures).await {
            Ok(()) | Err(ChangeError::Conflict(_)) => {}
            Err(error) => tracing::warn!(app, "the rollout cannot go on yet: {error}"),
        }
        Some(())
    }
}
