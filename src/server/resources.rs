//! Keeps the process within `node_memory` and its limit on open files.
//!
//! Idle connections to backends go first. For memory, the node then refuses the app that holds most.

use std::{fs, os::fd::AsRawFd, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit};
use weft_host_api::{
    scope::{self, Tenant},
    service,
};

use super::WorkerHandle;
use crate::{live::Live, system};

const PERIOD: Duration = Duration::from_millis(50);
/// A process that has used less processor time than this since the last check cannot have grown much.
const LEAST_WORK: Duration = Duration::from_millis(1);
/// An app that holds less is not the cause, and refusing it would free nothing.
const NEGLIGIBLE: usize = 1 << 20;

/// Any app may grow by this fraction of the limit between two checks, since freed memory may still be resident.
const LEAST_GROWTH: usize = 16;
/// The replies that one app is reading may take this fraction of the limit.
const REPLY_ROOM: usize = 4;

/// Runs on its own thread, so that it checks on time however busy the workers are.
pub(super) fn watch(live: Arc<Live>, workers: Vec<WorkerHandle>) -> Result<()> {
    let default_limit = system::allowed_bytes() / 5 * 4;
    let mut refused: Option<Arc<Tenant>> = None;
    let monitor = move || {
        loop {
            let found = share_out_memory(&live, default_limit);
            if found.is_some() || is_short_of_descriptors() {
                workers.iter().for_each(|worker| worker.run(async |_| service::close_idle_connections()));
            }
            if let Some(tenant) = &found {
                workers.iter().for_each(|worker| worker.run(async |_| scope::return_free_memory()));
                if !tenant.must_free_memory() {
                    let app = &*tenant.name;
                    tracing::warn!(app, "the node is past limits.node_memory, and refuses this app, which holds most");
                }
                tenant.set_must_free_memory(true);
            }
            if let Some(last) = refused.filter(|last| found.as_ref().is_none_or(|found| !Arc::ptr_eq(found, last))) {
                last.set_must_free_memory(false);
            }
            refused = found;
            let checked_at = system::processor_time();
            std::thread::sleep(PERIOD);
            while refused.is_none() && system::processor_time().saturating_sub(checked_at) < LEAST_WORK {
                std::thread::sleep(PERIOD);
            }
        }
    };
    std::thread::Builder::new().name("resources".into()).spawn(monitor).context("cannot start a thread")?;
    Ok(())
}

/// Tells each app how far it may grow until the next check. If the node is past its limit, returns the app to refuse.
fn share_out_memory(live: &Live, default_limit: usize) -> Option<Arc<Tenant>> {
    let table = live.table();
    let tenants = || table.apps.values().map(|serving| &serving.live.tenant);
    let used = system::private_bytes().unwrap_or(0).max(tenants().map(|tenant| tenant.held_bytes()).sum());
    let limit = table.config.limits.node_memory.unwrap_or(default_limit);
    let growth = limit.saturating_sub(used).max(limit / LEAST_GROWTH).max(NEGLIGIBLE);
    for tenant in tenants() {
        tenant.allow_growth(growth);
        tenant.set_reply_room(limit / REPLY_ROOM);
    }
    let largest = tenants().max_by_key(|tenant| tenant.held_bytes());
    largest.filter(|tenant| used > limit && tenant.held_bytes() >= NEGLIGIBLE).cloned()
}

/// A new descriptor gets the lowest free number, which tells how many are in use without counting them.
fn is_short_of_descriptors() -> bool {
    let Some(limit) = getrlimit(Resource::Nofile).current else { return false };
    match fs::File::open("/dev/null") {
        Ok(file) => file.as_raw_fd() as u64 >= limit - limit / 8,
        Err(error) => matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)),
    }
}
