//! A store in the state folder, a file for each key: a lone node's own, or a fleet node's copy.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    sync::Arc,
};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;

use super::{ABSENT, Entry, Revision, Store};
use crate::release::state::{StateFolder, if_found, off_thread};

#[derive(Clone)]
pub struct Disk {
    folder: StateFolder,
    /// No other process writes here, so revisions need not be on disk. Held while a file is swapped or opened.
    index: Arc<Mutex<Index>>,
}

#[derive(Default)]
struct Index {
    revisions: BTreeMap<String, Revision>,
    last: Revision,
}

impl Index {
    fn touch(&mut self, key: String) {
        self.last += 1;
        self.revisions.insert(key, self.last);
    }

    fn add_folder(&mut self, folder: &StateFolder, prefix: &str) -> io::Result<()> {
        let Some(entries) = if_found(fs::read_dir(folder.path(prefix)))? else { return Ok(()) };
        for entry in entries {
            let entry = entry?;
            let key = format!("{prefix}{}", entry.file_name().display());
            if entry.file_type()?.is_dir() { self.add_folder(folder, &format!("{key}/"))? } else { self.touch(key) }
        }
        Ok(())
    }
}

impl Disk {
    pub fn open(folder: StateFolder) -> Result<Self> {
        let mut index = Index::default();
        index.add_folder(&folder, "").with_context(|| format!("cannot read {}", folder.path("").display()))?;
        Ok(Self { folder, index: Arc::new(Mutex::new(index)) })
    }

    fn with_file<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(Self, String) -> io::Result<T> + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let (disk, key, path) = (self.clone(), key.to_owned(), self.folder.path(key));
        off_thread(move || work(disk, key)).map(move |result| result.context(path.display().to_string())).boxed()
    }
}

impl Store for Disk {
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Entry>>> {
        self.with_file(key, |disk, key| {
            let mut index = disk.index.lock();
            let Some(&revision) = index.revisions.get(&key) else { return Ok(None) };
            let Some(mut file) = if_found(File::open(disk.folder.path(&key)))? else {
                index.revisions.remove(&key);
                return Ok(None);
            };
            drop(index);
            let mut value = Vec::new();
            file.read_to_end(&mut value)?;
            Ok(Some(Entry { value: value.into(), revision }))
        })
    }

    fn list<'a>(&'a self, prefix: &'a str) -> BoxFuture<'a, Result<BTreeMap<String, Revision>>> {
        Box::pin(async move {
            let index = self.index.lock();
            let entries = index.revisions.range(prefix.to_owned()..).take_while(|(key, _)| key.starts_with(prefix));
            Ok(entries.map(|(key, revision)| (key.clone(), *revision)).collect())
        })
    }

    fn put<'a>(&'a self, key: &'a str, value: Bytes, expected: Option<Revision>) -> BoxFuture<'a, Result<bool>> {
        self.with_file(key, move |disk, key| {
            let staged = disk.folder.stage(&value)?;
            let mut index = disk.index.lock();
            if expected.is_some_and(|expected| expected != index.revisions.get(&key).copied().unwrap_or(ABSENT)) {
                return Ok(false);
            }
            disk.folder.place(staged, &key)?;
            index.touch(key.clone());
            drop(index);
            disk.folder.flush(&key).map(|()| true)
        })
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<()>> {
        self.with_file(key, |disk, key| {
            let mut index = disk.index.lock();
            if index.revisions.contains_key(&key) {
                if_found(fs::remove_file(disk.folder.path(&key)))?;
                index.revisions.remove(&key);
                drop(index);
                if_found(disk.folder.flush(&key))?;
            }
            Ok(())
        })
    }
}
