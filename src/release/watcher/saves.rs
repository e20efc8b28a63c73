//! Follows a project's files for a developer's command, which wants each save, tests too.

use std::time::Duration;

use anyhow::Result;

use super::Watcher;
use crate::release::{Folder, Project, folder::unreadable};

/// For file systems that raise no events.
const POLL: Duration = Duration::from_millis(500);

/// Calls `act` now, and after each save that changes something, until it fails.
/// It gets the scripts folder, or why that cannot be read.
pub fn on_each_save<T>(project: &Project, mut act: impl FnMut(&Result<Folder, String>) -> Result<()>) -> Result<T> {
    let (_, no_stored_config) = tokio::sync::watch::channel(None);
    let (mut watcher, mut seen) = (Watcher::new(project.clone(), true, no_stored_config), None);
    loop {
        let folder = watcher.read_folder().map_err(|error| format!("{}: {error}", unreadable(project.scripts_dir())));
        let files = (watcher.read_config(), folder);
        watcher.hints.forget_unvisited();
        if seen.as_ref() != Some(&files) {
            act(&seen.insert(files).1)?;
        }
        if watcher.hints.wait(POLL) {
            watcher.wait_for_quiet();
        }
    }
}
