//! Keeps this node's copy of the store's `head/` keys up to date.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicBool},
};

use anyhow::{Result, bail};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, watch};

use super::{
    head::{FORMAT_KEY, HEAD, StoreHead, is_transient},
    recovery::{Listing, Recovery},
    state::FORMAT,
    store::{ABSENT, Disk, Entry, Store, Unusable},
};

/// Keys with what they now hold, which is `None` if they have been deleted.
pub(super) type Changes = BTreeMap<String, Option<Entry>>;

pub struct Mirror {
    pub(super) store: Arc<dyn Store>,
    /// A fleet node's copy of the store, to restart from.
    pub(super) copy: Option<Disk>,
    head: watch::Sender<Arc<StoreHead>>,
    /// Held while changes are read and applied, so that an older reading never replaces a newer one.
    revisions: Mutex<Listing>,
    was_empty: AtomicBool,
}

impl Mirror {
    pub(super) async fn open(store: Arc<dyn Store>, copy: Option<Disk>) -> Result<Self> {
        let (mut head, mut revisions) = (StoreHead::default(), BTreeMap::new());
        if let Some(copy) = &copy {
            for key in copy.list(HEAD).await?.into_keys() {
                if let Err(error) = head.set(&key, copy.get(&key).await?.as_ref().map(|entry| &*entry.value)) {
                    tracing::warn!("ignoring the local copy of {key}: {error}");
                }
                head.is_known = true;
                revisions.insert(key, ABSENT);
            }
        }
        Ok(Self {
            store,
            copy,
            head: watch::Sender::new(Arc::new(head)),
            revisions: Mutex::new(revisions),
            was_empty: false.into(),
        })
    }

    pub fn head(&self) -> Arc<StoreHead> {
        self.head.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Arc<StoreHead>> {
        self.head.subscribe()
    }

    /// Catches up with the store, and says whether anything had changed.
    pub async fn refresh(&self) -> Result<bool> {
        let mut known = self.revisions.lock().await;
        let changes = self.read_changes(&known).await.inspect_err(|error| self.report(error))?;
        self.apply(&mut known, &changes).await;
        Ok(!changes.is_empty())
    }

    /// Applies what `find` makes of the known revisions, without asking the store. Returns `false` if it cannot tell
    /// what has changed, or if this copy may be out of date.
    pub(super) async fn update(&self, find: impl FnOnce(&Listing) -> Option<Changes>) -> bool {
        let mut known = self.revisions.lock().await;
        let Some(changes) = find(&known).filter(|_| self.head().problem.is_none()) else { return false };
        self.apply(&mut known, &changes).await;
        true
    }

    async fn apply(&self, known: &mut Listing, changes: &Changes) {
        let before = self.head();
        if changes.is_empty() && before.problem.is_none() {
            return;
        }
        if before.problem.is_some() {
            tracing::info!("the store is available again");
        }
        let mut head = StoreHead { is_known: true, problem: None, ..StoreHead::clone(&before) };
        let mut copies = Vec::new();
        for (key, entry) in changes {
            let value = entry.as_ref().map(|entry| entry.value.clone());
            match head.set(key, value.as_deref()) {
                Ok(()) if is_transient(key) => {}
                Ok(()) => copies.push(self.keep_copy(key, value)),
                Err(error) => tracing::error!("keeping what this node knew of the store's {key}: {error}"),
            }
        }
        futures_util::future::join_all(copies).await;
        for (key, entry) in changes {
            match entry {
                Some(entry) => known.insert(key.clone(), entry.revision),
                None => known.remove(key),
            };
        }
        self.head.send_replace(Arc::new(head));
    }

    /// Sets or deletes a key under `head/`, without compare-and-set.
    pub(super) async fn write(&self, key: &str, value: Option<&impl serde::Serialize>) -> Result<()> {
        match value {
            Some(value) => self.store.put(key, serde_json::to_vec(value)?.into(), None).await.map(drop)?,
            None => self.store.delete(key).await?,
        }
        // It is written, whether or not this node can read it back at once.
        let _ = self.refresh().await;
        Ok(())
    }

    pub(super) fn report(&self, error: &anyhow::Error) {
        self.head.send_if_modified(|head| {
            let is_new = head.problem.is_none();
            // A new node that the store refuses exits with the reason, so it needs no warning.
            if is_new && (head.is_known || !error.is::<Unusable>()) {
                tracing::warn!("the store is unavailable, so this node serves what it has: {error:#}");
            }
            Arc::make_mut(head).problem = Some(format!("{error:#}"));
            is_new
        });
    }

    async fn read_changes(&self, known: &Listing) -> Result<Changes> {
        let (mut listed, head) = (self.store.list(HEAD).await?, self.head());
        if !listed.contains_key(FORMAT_KEY) {
            self.store.put(FORMAT_KEY, FORMAT.into(), Some(ABSENT)).await?;
            listed = self.store.list(HEAD).await?;
        }
        let recovery = (self.copy.as_ref()).map(|copy| Recovery {
            store: &*self.store,
            copy,
            head: &head,
            known,
            listed: &listed,
            was_empty: &self.was_empty,
        });
        // A store that was wiped or restored can have other values at the same revisions.
        let must_reread_all = head.problem.is_some() || recovery.as_ref().is_some_and(Recovery::is_new_store);
        if must_reread_all || known.get(FORMAT_KEY) != listed.get(FORMAT_KEY) {
            self.check_format().await?;
        }
        if let Some(recovery) = recovery
            && recovery.run().await?
        {
            listed = self.store.list(HEAD).await?;
        }
        let changed = listed.iter().filter(|(key, revision)| must_reread_all || known.get(*key) != Some(revision));
        let keys: Vec<String> = changed.map(|(key, _)| key.clone()).collect();
        let read = |key: String| async move { self.store.get(&key).await.map(|entry| (key, entry)) };
        let mut changes: Changes = stream::iter(keys).map(read).buffered(16).try_collect().await?;
        changes.extend(known.keys().filter(|key| !listed.contains_key(*key)).map(|key| (key.clone(), None)));
        Ok(changes)
    }

    async fn check_format(&self) -> Result<()> {
        if let Some(entry) = self.store.get(FORMAT_KEY).await?
            && entry.value.trim_ascii() != FORMAT.as_bytes()
        {
            let format = entry.value.escape_ascii();
            bail!(Unusable(format!("the store has format {format}, and this version of Weft reads format {FORMAT}")));
        }
        Ok(())
    }

    /// A node whose disk is full still follows the fleet.
    pub(super) async fn keep_copy(&self, key: &str, value: Option<Bytes>) {
        let Some(copy) = &self.copy else { return };
        let result = match value {
            Some(value) => copy.put(key, value, None).await.map(drop),
            None => copy.delete(key).await,
        };
        if let Err(error) = result {
            tracing::error!("cannot keep a local copy of the store: {error:#}");
        }
    }
}
