//! Releases and their records in a store. Files are written first and the record last,
//! so a writer that dies leaves at worst files that nothing points to.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use weft_host_api::script::Files;

use super::{
    ChangeError, content,
    head::record_key,
    mirror::Mirror,
    record::{AppEvent, AppRecord, Stored},
    state::random_hex,
    store::{ABSENT, Store},
};

/// etcd takes at most 1.5 MiB in a request. A chunk that is shorter than this is the last.
const CHUNK: usize = 512 << 10;
/// Files that no record points to after this long will never be pointed to.
const ABANDONED_AFTER_SECONDS: i64 = 3600;
const MAX_CONFLICTS: u64 = 50;

/// An app's part of the store, or the config's.
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub mirror: &'a Mirror,
    pub app: &'a str,
}

impl Catalog<'_> {
    /// As this node last saw it.
    pub fn record(self) -> Arc<AppRecord> {
        self.mirror.head().record(self.app).cloned().unwrap_or_default()
    }

    /// Whether a release with this hash, as a whole or of its own files, was once here.
    pub async fn has_pruned(self, hash: &str) -> Result<bool> {
        Ok(self.mirror.store.get(&self.pruned_key(hash)).await?.is_some())
    }

    /// Applies `change` to the current record, again if another writer was faster.
    /// Returns `event` as it was logged, or `None` if `change` did not log it.
    /// The files of `upload` are deleted if the record does not come to point to them.
    pub async fn update(
        self,
        event: &AppEvent,
        upload: Option<&Stored>,
        change: impl Fn(&mut AppRecord) -> Result<(), ChangeError>,
    ) -> Result<Option<AppEvent>, ChangeError> {
        let (store, key) = (&self.mirror.store, record_key(self.app));
        let logged = |record: &AppRecord| record.history.iter().rfind(|other| other.nonce == event.nonce).cloned();
        for conflicts in 1..=MAX_CONFLICTS {
            let entry = store.get(&key).await?;
            let stored = entry.as_ref().and_then(|entry| serde_json::from_slice(&entry.value).ok());
            // If the stored record is missing or damaged, start from this node's copy.
            let before: AppRecord = stored.unwrap_or_else(|| AppRecord::clone(&self.record()));
            let mut record = before.clone();
            let outcome = if logged(&record).is_none() { change(&mut record) } else { Ok(()) };
            if outcome.is_err() {
                record = before.clone();
            } else if record != before {
                let pruned = record.prune();
                for key in Vec::from_iter(pruned.iter().flat_map(Stored::hashes).map(|hash| self.pruned_key(hash))) {
                    store.put(&key, Bytes::new(), None).await?;
                }
                let json = serde_json::to_vec(&record).map_err(anyhow::Error::from)?;
                if !store.put(&key, json.into(), Some(entry.map_or(ABSENT, |entry| entry.revision))).await? {
                    tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(..5 * conflicts))).await;
                    continue;
                }
            }
            // The change is decided, so a failure to refresh or to clean up does not fail it.
            let _ = self.mirror.refresh().await;
            if let Err(error) = self.sweep(&before, upload, &record).await {
                tracing::warn!(app = self.app, "cannot delete old releases: {error:#}");
            }
            return outcome.map(|()| logged(&record));
        }
        Err(anyhow!("too many others are changing `{}`", self.app).into())
    }

    pub async fn put_files(self, id: &Arc<str>, files: &Files) -> Result<Stored> {
        let blob = format!("{id}-{}-{}", jiff::Timestamp::now().as_second(), random_hex(4));
        let stored =
            Stored { id: id.clone(), blob, own: Some(content::own_id(self.app, files)).filter(|own| own != id) };
        for (key, chunk) in self.chunks(&stored, serde_json::to_vec(files)?.into()) {
            self.mirror.store.put(&key, chunk, None).await?;
        }
        Ok(stored)
    }

    /// `None` if they are missing, or are not the files that the release is named for.
    pub async fn files(self, stored: &Stored) -> Result<Option<Files>> {
        let Some(copy) = &self.mirror.copy else { return self.read(&*self.mirror.store, stored).await };
        if let Ok(Some(files)) = self.read(copy, stored).await {
            return Ok(Some(files));
        }
        if let Some(problem) = &self.mirror.head().problem {
            return Err(anyhow!("{problem}"));
        }
        let files = self.read(&*self.mirror.store, stored).await?;
        if let Some(files) = &files {
            for (key, chunk) in self.chunks(stored, serde_json::to_vec(files)?.into()) {
                self.mirror.keep_copy(&key, Some(chunk)).await;
            }
        }
        Ok(files)
    }

    /// Deletes files that were refused. If that fails, they go later as abandoned.
    pub async fn discard(self, upload: &Stored) {
        for (key, blob) in self.blobs(&*self.mirror.store).await.unwrap_or_default() {
            if blob == upload.blob {
                let _ = self.mirror.store.delete(&key).await;
            }
        }
    }

    /// Deletes from the local copy what the store has deleted.
    pub async fn sweep_copy(self) {
        let Some(copy) = &self.mirror.copy else { return };
        let sweep = async {
            let (blobs, record, head) = (self.blobs(copy).await?, self.record(), self.mirror.head());
            let is_proposed = |blob: &str| head.proposals.values().flat_map(|it| &it.stored).any(|it| it.blob == blob);
            for (key, _) in blobs.iter().filter(|(_, blob)| !points_to(&record, blob) && !is_proposed(blob)) {
                copy.delete(key).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = sweep.await {
            tracing::warn!("cannot delete old releases from the local copy: {error:#}");
        }
    }

    async fn read(self, store: &dyn Store, stored: &Stored) -> Result<Option<Files>> {
        let mut json = Vec::new();
        for index in 0.. {
            let Some(chunk) = store.get_immutable(&self.chunk_key(stored, index)).await? else { return Ok(None) };
            json.extend_from_slice(&chunk.value);
            if chunk.value.len() != CHUNK {
                break;
            }
        }
        Ok(serde_json::from_slice::<Files>(&json).ok().filter(|files| content::id(files) == stored.id))
    }

    async fn sweep(self, before: &AppRecord, upload: Option<&Stored>, after: &AppRecord) -> Result<()> {
        let cutoff = jiff::Timestamp::now().as_second() - ABANDONED_AFTER_SECONDS;
        let is_old =
            |blob: &str| blob.split('-').nth(1).and_then(|time| time.parse().ok()).is_some_and(|t: i64| t < cutoff);
        for (key, blob) in self.blobs(&*self.mirror.store).await? {
            let is_known = points_to(before, &blob) || upload.is_some_and(|upload| upload.blob == blob);
            if !points_to(after, &blob) && (is_known || is_old(&blob)) {
                self.mirror.store.delete(&key).await?;
            }
        }
        Ok(())
    }

    /// The key of every chunk, with its blob.
    async fn blobs(self, store: &dyn Store) -> Result<Vec<(String, String)>> {
        let prefix = format!("releases/{}/", self.app);
        let blob_of = |key: &str| Some(key.strip_prefix(&prefix)?.rsplit_once('.')?.0.to_owned());
        Ok(store.list(&prefix).await?.into_keys().filter_map(|key| blob_of(&key).map(|blob| (key, blob))).collect())
    }

    fn chunks(self, stored: &Stored, json: Bytes) -> Vec<(String, Bytes)> {
        let chunk = |index| json.slice(index * CHUNK..json.len().min((index + 1) * CHUNK));
        (0..=json.len() / CHUNK).map(|index| (self.chunk_key(stored, index), chunk(index))).collect()
    }

    fn chunk_key(self, stored: &Stored, index: usize) -> String {
        // The name comes from the store, and becomes a path in the state folder.
        format!("releases/{}/{}.{index}", self.app, stored.blob.replace('/', "_"))
    }

    fn pruned_key(self, id: &str) -> String {
        format!("pruned/{}/{id}", self.app)
    }
}

fn points_to(record: &AppRecord, blob: &str) -> bool {
    record.releases.iter().any(|stored| stored.blob == blob)
}
