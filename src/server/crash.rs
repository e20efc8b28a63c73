//! Leaves word of the script that is running, in case the process dies under it.
//!
//! The file has a slot for each thread. A slot is written when a script has run for long, which
//! covers being killed, and by the handler of a fatal signal, which covers the rest.

use std::{
    fs::{self, File},
    io::{Cursor, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::{Context, Result};
use weft_host_api::scope::{self, Origin, Scope};

use crate::release::Crashed;

const FILE_NAME: &str = "running";
const SLOT: usize = 512;

static FILE: OnceLock<File> = OnceLock::new();

/// The release that was running when the last process with this state folder died.
pub fn last(state: &Path) -> Option<Crashed> {
    let slots = fs::read_to_string(state.join(FILE_NAME)).ok()?;
    let (release, app) = slots.split('\0').find_map(|slot| slot.split_once(' '))?;
    Some(Crashed { app: app.into(), release: release.into() })
}

/// Forgets the last crash, and watches for the next until it is dropped.
pub struct Watch(PathBuf);

impl Watch {
    pub fn start(state: &Path) -> Result<Self> {
        let path = state.join(FILE_NAME);
        let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        FILE.get_or_init(|| file);
        scope::set_witness(record);
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT] {
            // SAFETY: all zeroes is a valid `sigaction`, and the handler neither allocates nor locks.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                action.sa_sigaction = on_fatal_signal as *const () as usize;
                // The stack that overflowed is no use, and the second time the signal must kill.
                action.sa_flags = libc::SA_ONSTACK | libc::SA_RESETHAND;
                libc::sigaction(signal, &raw const action, std::ptr::null_mut());
            }
        }
        Ok(Self(path))
    }
}

/// A script that a shutdown cuts off is not to blame, so the file must not outlast it.
impl Drop for Watch {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

extern "C" fn on_fatal_signal(signal: libc::c_int) {
    if let Some(scope) = Scope::try_current() {
        record(Some(&scope.origin));
    }
    // SAFETY: it may be called from a handler, and the signal's own action is back in place.
    unsafe { libc::raise(signal) };
}

fn record(running: Option<&Origin>) {
    static THREADS: AtomicU64 = AtomicU64::new(0);
    thread_local! {
        static PLACE: u64 = THREADS.fetch_add(1, Ordering::Relaxed) * SLOT as u64;
    }
    let mut slot = [0; SLOT];
    // Loading a script is not serving a release.
    if let Some(origin) = running.filter(|origin| !origin.release.is_empty()) {
        _ = write!(Cursor::new(&mut slot[..SLOT - 1]), "{} {}", origin.release, origin.tenant.name);
    }
    if let Some(file) = FILE.get() {
        _ = file.write_all_at(&slot, PLACE.with(|place| *place));
    }
}
