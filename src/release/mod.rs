//! From a folder or an upload, through the store, to what this node serves.
//!
//! An upload goes `changes` → `staging` → store → `mirror` → `select`. A folder's change goes `watcher` → `select` →
//! `publish`, and then on from `staging`. It passes through selection first, to be paired with the config that it must
//! suit.

mod breakers;
mod catalog;
mod changes;
mod content;
mod error;
mod folder;
mod follow;
mod head;
mod loader;
mod mirror;
mod options;
mod presence;
mod project;
mod publish;
mod publish_inputs;
mod record;
mod recovery;
mod report;
pub mod rollout;
mod select;
mod staging;
mod start;
mod state;
mod store;
mod stored_config;
mod tokens;
mod watcher;

use std::{
    fs::File,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, anyhow, bail};
use catalog::Catalog;
pub use changes::{Changed, Share};
pub use content::{LIBRARY, is_test, owner};
pub use error::ChangeError;
pub use folder::{DraftApp, Folder, Reader as FolderReader};
use head::StoreHead;
pub use head::{CONFIG, ForcedBreakers, TokenInfo};
use loader::Loader;
pub use loader::STACK_SIZE;
use mirror::Mirror;
use options::FleetOptions;
pub use options::{DEFAULT_STATE, Options};
pub use presence::LostNode;
pub use project::Project;
use publish_inputs::PublishInputs;
pub use record::{Action, AppEvent, AppRecord, Author};
pub use report::{AppReport, NodeReport, ProblemKind, ReleaseProblem, listed};
use state::StateFolder;
pub use state::{ADMIN_TOKEN, ADMIN_URL};
use store::Etcd;
use stored_config::ConfigCheck;
pub use stored_config::{CONFIG_FILE, MAX_CONFIG_RELEASE};
pub use tokens::is_same_secret;
use tokio::{
    sync::{mpsc, watch},
    time::timeout,
};
pub use watcher::on_each_save;

use crate::live::Live;

/// The release whose code crashed the last process.
pub struct Crashed {
    pub app: String,
    pub release: String,
}

pub struct Releases {
    pub live: Arc<Live>,
    pub options: Options,
    pub state: StateFolder,
    pub mirror: Mirror,
    pub loader: Loader,
    /// The part of the state folder that belongs to the store in use: the node's own, or the fleet's.
    store_state: StateFolder,
    etcd: Option<Arc<Etcd>>,
    publish_inputs: watch::Sender<PublishInputs>,
    config_checks: mpsc::UnboundedSender<ConfigCheck>,
    /// Tells the watcher whose secrets and certificates to watch.
    stored_config_text: watch::Sender<Option<Arc<str>>>,
    report: watch::Sender<NodeReport>,
    /// Sending asks the node to leave the fleet. The receiver is dropped once it has.
    leave_signal: watch::Sender<()>,
    is_ready: AtomicBool,
    _lock: File,
}

impl Releases {
    /// Leaves the fleet, so that deploys no longer wait for this node.
    pub async fn stop(&self) {
        self.leave_signal.send_replace(());
        self.leave_signal.closed().await;
    }

    pub fn head(&self) -> Arc<StoreHead> {
        self.mirror.head()
    }

    pub fn report(&self) -> NodeReport {
        self.report.borrow().clone()
    }

    /// Every other node that holds a lease.
    pub async fn peers(&self) -> Result<Vec<NodeReport>> {
        let Some(etcd) = &self.etcd else { return Ok(Vec::new()) };
        let (mut nodes, own) = (presence::nodes(etcd).await?, self.report.borrow());
        nodes.retain(|node| (&node.name, &node.id) != (&own.name, &own.id));
        Ok(nodes)
    }

    /// Like [`peers`](Self::peers), but fails after `time_limit`, or at once if etcd is known to be down.
    pub async fn peers_within(&self, time_limit: Duration) -> Result<Vec<NodeReport>> {
        if let Some(problem) = &self.head().problem {
            bail!("{problem}");
        }
        within(time_limit, self.peers()).await
    }

    /// The nodes that went without a goodbye in the last hour, and are not among `present`.
    pub async fn lost_nodes(&self, present: &[NodeReport], time_limit: Duration) -> Result<Vec<LostNode>> {
        let Some(etcd) = &self.etcd else { return Ok(Vec::new()) };
        within(time_limit, presence::lost(etcd, present)).await
    }

    /// What an operator must do before etcd refuses changes, or so that it takes them again.
    pub async fn store_warning(&self, time_limit: Duration) -> Option<String> {
        let etcd = self.etcd.as_ref().filter(|_| self.head().problem.is_none())?;
        timeout(time_limit, etcd.space_warning()).await.ok()?
    }

    /// False only for a new node that has not yet had the store's releases, and for one that lacks the store's config.
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    fn catalog<'a>(&'a self, app: &'a str) -> Catalog<'a> {
        Catalog { mirror: &self.mirror, app }
    }
}

async fn within<T>(time_limit: Duration, etcd_call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(time_limit, etcd_call).await.map_err(|_| anyhow!("etcd has not answered within {time_limit:?}"))?
}

pub fn host_name() -> String {
    let system = rustix::system::uname();
    let name = system.nodename();
    if name.is_empty() { "localhost".into() } else { name.to_string_lossy().into_owned() }
}
