//! Starts a node's releases: opens the store, serves what it holds, and spawns the tasks that follow changes.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use tokio::{
    sync::{mpsc, watch},
    time::timeout,
};

use super::{
    Crashed, NodeReport, Options, Releases,
    follow::follow,
    host_name,
    loader::Loader,
    mirror::Mirror,
    presence::Presence,
    publish::Publisher,
    record,
    select::Selector,
    state::StateFolder,
    store::{Disk, Etcd, Unusable},
    stored_config::ConfigCheck,
    watcher,
};
use crate::live::Live;

/// How long a starting node waits for etcd before it serves from its copy.
const START_TIMEOUT: Duration = Duration::from_secs(3);

impl Releases {
    /// Returns once `live` holds all that can be served, and keeps it current from then on.
    /// `admin_url` is where other nodes reach this one. Bind the listeners first.
    pub async fn start(
        options: Options,
        admin_url: &str,
        crashed: Option<Crashed>,
        live: Arc<Live>,
    ) -> Result<Arc<Self>> {
        let (config_checks, asked_checks) = mpsc::unbounded_channel();
        let node = Arc::new(Self::open(options, admin_url, live, config_checks).await?);
        // A fleet node's copy is as it was at the crash. What was deployed since is not to blame.
        let known = Some(node.head()).filter(|_| node.etcd.is_some());
        node.catch_up().await?;
        let known = known.unwrap_or_else(|| node.head());
        let crashed = crashed.and_then(|it| known.apps.get(&it.app).map(|record| (it, record.version)));

        let project = &node.options.project;
        let watches_scripts = node.etcd.is_none() || project.scripts.is_some();
        let snapshots = watcher::start(project.clone(), watches_scripts, node.stored_config_text.subscribe()).await?;
        let mut selector = Selector::new(node.clone(), snapshots, crashed).await?;
        let mut publisher = Publisher::new(node.clone());
        selector.pass().await;
        // The first round may activate a new config, and the second publishes the scripts that needed it.
        for _ in 0..2 {
            publisher.pass().await;
            selector.pass().await;
        }
        tokio::spawn(selector.run(asked_checks));
        tokio::spawn(publisher.run());
        if let Some(etcd) = node.etcd.clone() {
            node.clone().join(etcd).await;
        }
        Ok(node)
    }

    async fn open(
        options: Options,
        admin_url: &str,
        live: Arc<Live>,
        config_checks: mpsc::UnboundedSender<ConfigCheck>,
    ) -> Result<Self> {
        let name = options.node.clone().unwrap_or_else(|| default_name(admin_url));
        let etcd = options.is_fleet().then(|| Etcd::new(&options.fleet).map(Arc::new)).transpose()?;
        let (state, lock) = StateFolder::open(&options.state)?;
        let store_state = state.within(if etcd.is_some() { "fleet" } else { "lone" });
        let disk = Disk::open(store_state.within("store"))?;
        let mirror = match &etcd {
            Some(etcd) => Mirror::open(etcd.clone(), Some(disk)).await?,
            None => Mirror::open(Arc::new(disk), None).await?,
        };
        let report = watch::Sender::new(NodeReport {
            id: state.secret("node-id", 6),
            name,
            admin: admin_url.into(),
            weft_version: env!("CARGO_PKG_VERSION").into(),
            started: record::now(),
            ..NodeReport::default()
        });
        let (loader, publish_inputs, leave_signal) =
            (Loader::new()?, watch::Sender::default(), watch::Sender::default());
        Ok(Self {
            live,
            options,
            state,
            mirror,
            store_state,
            etcd,
            loader,
            publish_inputs,
            config_checks,
            stored_config_text: watch::Sender::default(),
            report,
            leave_signal,
            is_ready: false.into(),
            _lock: lock,
        })
    }

    async fn catch_up(&self) -> Result<()> {
        if self.etcd.is_none() {
            return self.mirror.refresh().await.map(drop).context("cannot use the state folder");
        }
        match timeout(START_TIMEOUT, self.mirror.refresh()).await {
            Ok(Err(error)) if error.is::<Unusable>() => return Err(error.context("cannot join the fleet")),
            Err(_) => self.mirror.report(&anyhow!("etcd has not answered within {START_TIMEOUT:?}")),
            Ok(_) => {}
        }
        Ok(())
    }

    /// Registers this node in etcd before it takes requests, so that deploys wait for it, and follows the store.
    async fn join(self: Arc<Self>, etcd: Arc<Etcd>) {
        let (mut presence, mut leave_signal) = (Presence::new(self.report.subscribe()), self.leave_signal.subscribe());
        if self.head().problem.is_none() {
            let _ = timeout(START_TIMEOUT, presence.announce(&etcd)).await;
        }
        tokio::spawn(async move {
            tokio::select! {
                () = follow(&self.mirror, &etcd) => {}
                () = self.vote_on_proposals(&etcd) => {}
                () = presence.keep_up(&etcd) => {}
                _ = leave_signal.changed() => {}
            }
            presence.leave(&etcd).await;
            drop(leave_signal);
        });
    }
}

fn default_name(admin_url: &str) -> String {
    let port = admin_url.parse::<http::Uri>().ok().and_then(|uri| uri.port_u16());
    port.map_or_else(host_name, |port| format!("{}:{port}", host_name()))
}
