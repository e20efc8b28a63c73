//! What a node serves right now. `release` writes it, and the workers and the admin side read it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use tokio::sync::watch;
use weft_host_api::{config::Config, endpoint::App};

/// Replaced as a whole, so that a request sees a config and releases that belong together.
#[derive(Clone, Default)]
pub struct LiveTable {
    pub config: Arc<Config>,
    pub apps: HashMap<String, Serving>,
}

#[derive(Clone)]
pub struct Serving {
    pub live: Arc<App>,
    pub canary: Option<Canary>,
}

#[derive(Clone)]
pub struct Canary {
    pub app: Arc<App>,
    pub percent: u8,
    /// That of the event that set it. Each event begins a new comparison with the live release.
    pub version: u64,
}

impl Serving {
    /// The live release, and the canary if there is one.
    pub fn releases(&self) -> impl Iterator<Item = &Arc<App>> {
        std::iter::once(&self.live).chain(self.canary.as_ref().map(|canary| &canary.app))
    }
}

#[derive(Default)]
pub struct Live {
    table: ArcSwap<LiveTable>,
    changes: watch::Sender<()>,
    is_draining: AtomicBool,
}

impl Live {
    pub fn table(&self) -> arc_swap::Guard<Arc<LiveTable>> {
        self.table.load()
    }

    pub fn replace(&self, table: LiveTable) {
        self.table.store(Arc::new(table));
        self.changes.send_replace(());
    }

    /// The node is shutting down, and should be sent no more requests.
    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    pub fn start_draining(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    /// Signals each replacement.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}
