//! Watches the scripts folder and the config file, on a thread of its own, and says what they hold once settled.

mod hints;
mod saves;
mod settle;

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use hints::Hints;
pub use saves::on_each_save;
use serde::{Deserialize, Serialize};
use settle::{STEADY, Settler};
use tokio::sync::{oneshot, watch};
use weft_host_api::{Diagnostic, config::Config, script::Files};

use super::{
    Project, STACK_SIZE, content,
    folder::{DraftApp, Folder, Reader, WatchList, unreadable},
};

/// A pause in the events this long ends a save.
const QUIET: Duration = Duration::from_millis(15);
/// One file that is written all the time must not hold up the rest.
const MAX_WAIT_FOR_QUIET: Duration = Duration::from_millis(40);
/// Some file systems raise no events, so the folder is polled too, at intervals of this many times a read's duration.
const POLL_SHARE: u32 = 1000;
const POLL_SHARE_WITHOUT_EVENTS: u32 = 20;

#[derive(Clone)]
pub struct Snapshot {
    pub config: ConfigFile,
    /// `None` until a folder has been seen. One that vanishes stays as it was.
    pub scripts: Option<Arc<Scripts>>,
}

#[derive(Clone, PartialEq)]
pub struct ConfigFile {
    pub text: Result<Option<Arc<str>>, Box<Diagnostic>>,
    /// The inode and change time of each file that it names, such as a secret or a certificate.
    named: Vec<Stamp>,
}

#[derive(Clone, PartialEq)]
pub struct Scripts {
    pub root: RootId,
    path: PathBuf,
    pub apps: BTreeMap<String, Arc<Candidate>>,
    /// The apps whose deleted files were put back here, because the whole folder turned out to be being deleted.
    pub restored: BTreeSet<String>,
}

/// Tells a folder from another that has taken its place.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RootId(u64, Option<SystemTime>);

/// What the folder would release for one app.
#[derive(PartialEq, Eq)]
pub struct Candidate {
    pub id: Arc<str>,
    /// A hash of the app's own files, without what they import.
    pub own: Arc<str>,
    pub files: Files,
    pub problems: Vec<Diagnostic>,
}

impl Candidate {
    fn of(app: &str, DraftApp { files, problems, .. }: DraftApp) -> Self {
        Self { id: content::id(&files), own: content::own_id(app, &files), files, problems }
    }
}

/// A file's inode and time of change, if it is there.
type Stamp = Option<(u64, i64, i64)>;

struct Watcher {
    project: Project,
    watches_scripts: bool,
    /// The text of the store's config, whose files are watched in place of those that the config file names.
    stored_config: watch::Receiver<Option<Arc<str>>>,
    hints: Hints,
    reader: Reader,
    settler: Settler,
    /// What has been logged about the folder.
    logged_warnings: Vec<String>,
    /// The config's text, the files that it names, and their stamps from before it was parsed.
    named_files: (Arc<str>, Vec<PathBuf>, Vec<Stamp>),
}

/// Returns after the first reading. The thread ends when nobody listens.
pub async fn start(
    project: Project,
    watches_scripts: bool,
    stored_config: watch::Receiver<Option<Arc<str>>>,
) -> Result<watch::Receiver<Snapshot>> {
    let (ready, first) = oneshot::channel();
    let watch = move || {
        let mut watcher = Watcher::new(project, watches_scripts, stored_config);
        let (config, scripts) = watcher.read();
        watcher.settler.see(scripts, true, Instant::now(), || 0);
        let (snapshots, receiver) = watch::channel(Snapshot { config, scripts: watcher.settler.settled.clone() });
        let _ = ready.send(receiver);
        watcher.run(&snapshots);
    };
    std::thread::Builder::new().name("weft-watcher".into()).stack_size(STACK_SIZE).spawn(watch)?;
    first.await.context("cannot read the scripts folder")
}

impl Watcher {
    fn new(project: Project, watches_scripts: bool, stored_config: watch::Receiver<Option<Arc<str>>>) -> Self {
        let (reader, settler, logged_warnings, named_files) = Default::default();
        Self {
            project,
            watches_scripts,
            stored_config,
            hints: Hints::new(),
            reader,
            settler,
            logged_warnings,
            named_files,
        }
    }

    fn run(&mut self, snapshots: &watch::Sender<Snapshot>) {
        let (mut pause, mut has_new_events, mut is_settling) = (Duration::from_secs(2), false, false);
        let mut last_config = snapshots.borrow().config.clone();
        while !snapshots.is_closed() {
            let is_hinted = has_new_events || self.hints.wait(pause);
            // A poll may catch a change half done, so it counts as quiet only on a second read.
            let was_quiet = if is_hinted { self.wait_for_quiet() } else { is_settling };
            let start = Instant::now();
            let (config, scripts) = self.read();
            let cost = start.elapsed();
            has_new_events = self.hints.wait(Duration::ZERO);
            let is_quiet = was_quiet && !has_new_events;

            let mut again = self.settler.see(scripts, is_quiet, Instant::now(), || self.hints.count_ignored());
            if self.hints.take_root_deletion() {
                self.settler.undo_losses(Instant::now());
            }
            let is_steady = is_quiet || config == last_config;
            let mut files = self.named_files.1.iter().map(PathBuf::as_path).chain([self.project.config_file()]);
            let is_whole = is_steady && !files.any(|path| self.hints.is_being_written(path));
            snapshots.send_if_modified(|snapshot| {
                let is_new_config = snapshot.config != config;
                if is_new_config && is_whole {
                    snapshot.config = config.clone();
                } else if is_new_config {
                    again = Some(STEADY);
                }
                let old = std::mem::replace(&mut snapshot.scripts, self.settler.settled.clone());
                is_new_config && is_whole || old.as_ref().map(Arc::as_ptr) != snapshot.scripts.as_ref().map(Arc::as_ptr)
            });
            (last_config, is_settling) = (config, again.is_some());
            pause = again.unwrap_or(match self.hints.must_poll {
                true => (cost * POLL_SHARE_WITHOUT_EVENTS).clamp(Duration::from_millis(100), Duration::from_secs(5)),
                false => (cost * POLL_SHARE).clamp(Duration::from_secs(2), Duration::from_secs(20)),
            });
        }
    }

    fn wait_for_quiet(&self) -> bool {
        let start = Instant::now();
        while self.hints.wait(QUIET) {
            if start.elapsed() > MAX_WAIT_FOR_QUIET {
                return false;
            }
        }
        true
    }

    fn read(&mut self) -> (ConfigFile, Option<Scripts>) {
        let config = self.read_config();
        let (scripts, logged_warnings) = match self.watches_scripts.then(|| self.read_scripts()) {
            None => (None, Vec::new()),
            Some(Ok((scripts, warnings))) => (Some(scripts), warnings.iter().map(Diagnostic::to_string).collect()),
            Some(Err(error)) => {
                let is_expected = error.kind() == ErrorKind::NotFound
                    && self.project.scripts.is_none()
                    && self.settler.settled.is_none();
                let cause = unreadable(self.project.scripts_dir());
                let warning = format!("{cause}, so the store's releases stay: {error}");
                (None, Vec::from_iter((!is_expected).then_some(warning)))
            }
        };
        logged_warnings.iter().filter(|it| !self.logged_warnings.contains(it)).for_each(|it| tracing::warn!("{it}"));
        self.logged_warnings = logged_warnings;
        self.hints.forget_unvisited();
        (config, scripts)
    }

    fn read_config(&mut self) -> ConfigFile {
        self.hints.link(self.project.config_file());
        let (text, mut named) = (self.project.config_text(), self.stamp_named_files());
        let in_use = self.stored_config.borrow().clone().or(text.clone().ok().flatten());
        // A changed spec may import other files than before.
        if let Some(in_use) = in_use
            && (in_use != self.named_files.0 || named != self.named_files.2)
        {
            let files = Config::files_named_by(self.project.config_file(), &in_use);
            self.named_files = (in_use, files, named);
            named = self.stamp_named_files();
        }
        ConfigFile { text, named }
    }

    fn stamp_named_files(&mut self) -> Vec<Stamp> {
        let stamp = |path: &PathBuf| {
            self.hints.link(path);
            path.metadata().ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
        };
        self.named_files.1.iter().map(stamp).collect()
    }

    fn read_folder(&mut self) -> io::Result<Folder> {
        tracing::debug!("reading the folder");
        self.hints.ignored.clear();
        self.reader.read(self.project.scripts_dir(), &mut self.hints)
    }

    fn read_scripts(&mut self) -> io::Result<(Scripts, Vec<Diagnostic>)> {
        let (folder, named) = (self.read_folder()?, self.project.scripts_dir());
        let known = self.settler.settled.as_ref().map(|scripts| &scripts.apps);
        let candidate = |(app, draft): (String, DraftApp)| {
            let is_same = |known: &&Arc<Candidate>| known.files == draft.files && known.problems == draft.problems;
            let same = known.and_then(|apps| apps.get(&app)).filter(is_same).cloned();
            let candidate = same.unwrap_or_else(|| Arc::new(Candidate::of(&app, draft)));
            (app, candidate)
        };
        let apps = folder.apps.into_iter().filter(|(_, draft)| !draft.is_empty()).map(candidate).collect();
        let (root, path) = (RootId::of(&named.metadata()?), named.canonicalize()?);
        self.hints.set_root(&path);
        Ok((Scripts { root, path, apps, restored: BTreeSet::new() }, folder.warnings))
    }
}
