//! An app's log, which its scripts and their pipelines write to at a bounded rate.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use dashmap::DashMap;
use tracing::Level;

use super::{Origin, Scope};
use crate::{Error, ErrorKind};

pub(crate) const LINES_PER_SECOND: u32 = 200;

static ALLOWANCES: LazyLock<DashMap<Arc<str>, Allowance>> = LazyLock::new(DashMap::new);

/// Logs a line for the running request.
pub fn write(level: Level, line: impl FnOnce() -> String) {
    if let Some(scope) = Scope::try_current() {
        write_for(&scope.origin, level, line);
    }
}

pub fn write_for(origin: &Origin, level: Level, line: impl FnOnce() -> String) {
    let (app, request_id) = (&*origin.tenant.name, origin.id.as_str());
    let verdict = ALLOWANCES.entry(origin.tenant.name.clone()).or_default().take(Instant::now());
    match (verdict, level) {
        (Verdict::Write, Level::INFO) => tracing::info!(target: "script", app, request_id, "{}", line()),
        (Verdict::Write, Level::WARN) => tracing::warn!(target: "script", app, request_id, "{}", line()),
        (Verdict::Write, _) => tracing::error!(target: "script", app, request_id, "{}", line()),
        (Verdict::Announce, _) => tracing::warn!(
            target: "script", app, request_id,
            "more than {LINES_PER_SECOND} log lines in a second; the rest of that second's are dropped"
        ),
        (Verdict::Drop, _) => {}
    }
}

/// Says that a handler has stopped an error. A mistake in a script is logged all the same, or a
/// fallback would hide it for good.
pub fn handled(error: &Error) {
    if error.kind == ErrorKind::Script && !error.is_thrown {
        write(Level::WARN, || format!("{error} (handled by the script)"));
    }
}

#[derive(Default)]
pub(crate) struct Allowance {
    second: Option<Instant>,
    lines: u32,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Write,
    /// The first line too many.
    Announce,
    Drop,
}

impl Allowance {
    pub(crate) fn take(&mut self, now: Instant) -> Verdict {
        if self.second.is_none_or(|start| now - start >= Duration::from_secs(1)) {
            *self = Self { second: Some(now), lines: 0 };
        }
        self.lines = self.lines.saturating_add(1);
        match self.lines.checked_sub(LINES_PER_SECOND + 1) {
            None => Verdict::Write,
            Some(0) => Verdict::Announce,
            Some(_) => Verdict::Drop,
        }
    }
}
