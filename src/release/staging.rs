//! Asks every node whether it can load a release, before any node serves it.
//!
//! The node that takes a change puts a proposal under `head/`, which all nodes follow. Each loads the release, keeps
//! it ready, and votes. Proposal and votes share a lease, so they go even if the proposer dies.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use weft_host_api::Diagnostic;

use super::{
    ChangeError, NodeReport, Releases,
    head::{CONFIG, PROPOSALS, Proposal},
    record::Stored,
    report::abridge,
    state::random_hex,
    store::Etcd,
    stored_config::StoredConfig,
};

const VOTES: &str = "votes/";
const LEASE: Duration = Duration::from_secs(60);
/// How long a node may be silent, beside the time to load. One whose watch has stalled lists the store within it.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_PATIENCE: Duration = Duration::from_secs(8);
/// Ending the lease wakes every node, which should not compete with the change itself.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Vote {
    node: String,
    /// Empty if it can load the release.
    problems: Vec<Diagnostic>,
}

/// What the other nodes have said of a release.
#[derive(Default)]
pub struct Answers {
    /// Says of each node that has not checked it, why not.
    pub unchecked: Vec<String>,
    pub objections: Vec<(NodeReport, Vec<Diagnostic>)>,
}

impl Answers {
    /// The nodes that have not checked `what`, unless one cannot load it.
    pub fn agreed(&self, what: &str) -> Result<Vec<String>, ChangeError> {
        if self.objections.is_empty() {
            return Ok(self.unchecked.clone());
        }
        let mut causes: Vec<(&Diagnostic, Vec<&str>)> = Vec::new();
        for (node, problems) in &self.objections {
            for problem in problems {
                match causes.iter_mut().find(|(known, _)| *known == problem) {
                    Some((_, nodes)) => nodes.push(&node.name),
                    None => causes.push((problem, vec![&node.name])),
                }
            }
        }
        let named = |(problem, nodes): (&Diagnostic, Vec<&str>)| Diagnostic {
            message: format!("on node {}: {}", nodes.join(", "), problem.message),
            ..problem.clone()
        };
        let nodes = Vec::from_iter(self.objections.iter().map(|(node, _)| &*node.name)).join(", ");
        let why = format!("{what} does not load on node {nodes}, so nothing has changed");
        Err(ChangeError::DoesNotLoad(why, causes.into_iter().map(named).collect()))
    }
}

impl Releases {
    /// `stored` is `None` to propose that nodes use their own config files. `load_time` is what this node needed.
    pub(super) async fn stage(
        &self,
        app: &str,
        stored: Option<&Stored>,
        is_rollback: bool,
        load_time: Duration,
    ) -> Result<Answers> {
        let (Some(etcd), mut answers) = (&self.etcd, Answers::default()) else { return Ok(Answers::default()) };
        let (voters, earlier): (Vec<_>, Vec<_>) = self.peers().await?.into_iter().partition(NodeReport::votes);
        for node in earlier {
            if app == CONFIG && stored.is_some() {
                let problem = Diagnostic::error("weft.toml", "this version of Weft reads only its own config file");
                answers.objections.push((node, vec![problem.help("upgrade every node first".to_owned())]));
            } else {
                answers
                    .unchecked
                    .push(format!("node {} runs an earlier Weft, which checks no release in advance", node.name));
            }
        }
        if voters.is_empty() || !answers.objections.is_empty() {
            return Ok(answers);
        }

        let (id, lease, proposer) = (random_hex(8), etcd.grant(LEASE).await?, self.report.borrow().key());
        let proposal = Proposal { app: app.into(), stored: stored.cloned(), is_rollback, proposer, lease };
        etcd.put_leased(&format!("{PROPOSALS}{id}"), &serde_json::to_vec(&proposal)?, &proposal.lease).await?;
        let votes = collect_votes(etcd, &id, &voters, (PATIENCE + 3 * load_time).min(MAX_PATIENCE)).await;
        let etcd = etcd.clone();
        tokio::spawn(async move {
            sleep(LINGER).await;
            let _ = etcd.revoke(&proposal.lease).await;
        });

        let mut votes = votes?;
        for node in voters {
            match votes.remove(&node.key()) {
                Some(problems) if problems.is_empty() => {}
                Some(problems) => answers.objections.push((node, problems)),
                None => {
                    answers.unchecked.push(format!("node {} is silent, so it has not checked the change", node.name))
                }
            }
        }
        Ok(answers)
    }

    /// Votes on the other nodes' proposals, for ever.
    pub(super) async fn vote_on_proposals(self: &Arc<Self>, etcd: &Arc<Etcd>) {
        let (mut heads, mut known, own) = (self.mirror.changes(), BTreeMap::new(), self.report.borrow().key());
        loop {
            let open = heads.borrow_and_update().proposals.clone();
            for (id, proposal) in open.iter().filter(|(id, it)| !known.contains_key(*id) && it.proposer != own) {
                let (node, etcd, id, proposal) = (self.clone(), etcd.clone(), id.clone(), proposal.clone());
                tokio::spawn(async move {
                    if let Err(error) = node.vote(&etcd, &id, &proposal).await {
                        tracing::debug!("cannot vote on a change: {error}");
                    }
                });
            }
            let ended = std::mem::replace(&mut known, open).into_iter().filter(|(id, _)| !known.contains_key(id));
            for app in BTreeSet::from_iter(ended.map(|(_, proposal)| proposal.app)) {
                self.catalog(&app).sweep_copy().await;
            }
            let _ = heads.changed().await;
        }
    }

    async fn vote(&self, etcd: &Etcd, id: &str, proposal: &Proposal) -> Result<(), ChangeError> {
        let Proposal { app, stored, is_rollback, lease, .. } = proposal;
        let release = match stored {
            Some(stored) => Some((stored.id.clone(), self.files(app, stored).await?)),
            None => None,
        };
        let mut problems = match release {
            Some((id, files)) if app != CONFIG => {
                self.check(app, &id, &files, Ok, |blocking| blocking.contains(app)).await.err().unwrap_or_default()
            }
            config => self.check_config(config.map(|(id, files)| StoredConfig { id, files }), *is_rollback).await,
        };
        abridge(&mut problems, 3);
        if stored.is_none() {
            // The lines of a node's own file may hold secrets.
            problems.iter_mut().for_each(|problem| problem.place = None);
        }
        let node = self.report.borrow().key();
        let key = format!("{VOTES}{id}/{node}");
        let vote = serde_json::to_vec(&Vote { node, problems }).map_err(anyhow::Error::from)?;
        Ok(etcd.put_leased(&key, &vote, lease).await?)
    }
}

/// Each node's problems, once all have voted or `patience` is up.
async fn collect_votes(
    etcd: &Etcd,
    id: &str,
    voters: &[NodeReport],
    patience: Duration,
) -> Result<BTreeMap<String, Vec<Diagnostic>>> {
    let (start, prefix) = (Instant::now(), format!("{VOTES}{id}/"));
    loop {
        sleep((start.elapsed() / 8).clamp(Duration::from_millis(4), Duration::from_millis(100))).await;
        // Judged before the reading, so that the time that etcd itself is down makes no node silent.
        let is_late = start.elapsed() >= patience;
        let votes = etcd.values(&prefix).await?;
        let votes = votes.iter().filter_map(|json| serde_json::from_slice::<Vote>(json).ok());
        let votes = BTreeMap::from_iter(votes.map(|vote| (vote.node, vote.problems)));
        if is_late || voters.iter().all(|node| votes.contains_key(&node.key())) {
            return Ok(votes);
        }
    }
}
