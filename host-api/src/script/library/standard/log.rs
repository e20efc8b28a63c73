//! A script's only output besides its answer: bounded in rate and length, and free of secrets.

use std::{
    fmt::{self, Write},
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use dashmap::DashMap;
use tracing::Level;

use super::{Args, Library};
use crate::{Result, Value, scope::Scope, scope::budget};

pub(super) const LINES_PER_SECOND: u32 = 200;
pub(super) const LONGEST_LINE: usize = 4096;

static ALLOWANCES: LazyLock<DashMap<Arc<str>, Allowance>> = LazyLock::new(DashMap::new);

pub(super) fn define(library: &mut Library) {
    library.effect("log::info(...values: any)", "Logs the values as one line.", |args| log(args, Level::INFO));
    library.effect("log::warn(...values: any)", "Logs the values as a warning.", |args| log(args, Level::WARN));
    library.effect("log::error(...values: any)", "Logs the values as an error.", |args| log(args, Level::ERROR));
}

fn log(args: Args<'_>, level: Level) -> Result<Value> {
    budget::spend(64)?;
    let scope = Scope::current();
    let (app, request_id) = (&*scope.origin.tenant.name, scope.origin.id.as_str());
    let verdict = ALLOWANCES.entry(scope.origin.tenant.name.clone()).or_default().take(Instant::now());
    match (verdict, level) {
        (Verdict::Write, Level::INFO) => tracing::info!(target: "script", app, request_id, "{}", line(args.values)),
        (Verdict::Write, Level::WARN) => tracing::warn!(target: "script", app, request_id, "{}", line(args.values)),
        (Verdict::Write, _) => tracing::error!(target: "script", app, request_id, "{}", line(args.values)),
        (Verdict::Announce, _) => tracing::warn!(
            target: "script", app, request_id,
            "more than {LINES_PER_SECOND} log lines in a second; the rest of that second's are dropped"
        ),
        (Verdict::Drop, _) => {}
    }
    Ok(Value::Unit)
}

#[derive(Default)]
pub(super) struct Allowance {
    second: Option<Instant>,
    lines: u32,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Write,
    /// The first line too many.
    Announce,
    Drop,
}

impl Allowance {
    pub(super) fn take(&mut self, now: Instant) -> Verdict {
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

/// Strings as they are, and the rest like JSON, with spaces between.
pub(super) fn line(values: &[Value]) -> String {
    let mut line = Line(String::new());
    let written = line.each(values, " ", |line, value| match value.as_str() {
        Some(text) => line.write_str(&text),
        None => line.describe(value),
    });
    line.0 + if written.is_ok() { "" } else { "…" }
}

/// Fails once it is full, which ends the walk over a large value early.
struct Line(String);

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fitting = text.floor_char_boundary(LONGEST_LINE - self.0.len());
        self.0.push_str(&text[..fitting]);
        if fitting == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

impl Line {
    fn describe(&mut self, value: &Value) -> fmt::Result {
        match value {
            Value::Json(json) => self.write_str(json.text()),
            Value::Str(text) => self.quote(text),
            Value::Opaque(object) if let Some(data) = object.as_data() => self.describe(&data),
            _ if let Some(array) = value.as_array() => {
                self.write_char('[')?;
                self.each(array.iter(), ",", |line, item| line.describe(&item))?;
                self.write_char(']')
            }
            _ if let Some(map) = value.as_map() => {
                self.write_char('{')?;
                self.each(map.entries(), ",", |line, (key, value)| {
                    line.quote(&key)?;
                    line.write_char(':')?;
                    line.describe(&value)
                })?;
                self.write_char('}')
            }
            // What is not data, such as a secret, shows its type alone.
            _ => write!(self, "{value:?}"),
        }
    }

    fn quote(&mut self, text: &str) -> fmt::Result {
        write!(self, "{}", serde_json::Value::from(&text[..text.floor_char_boundary(LONGEST_LINE)]))
    }

    fn each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        between: &str,
        write: impl Fn(&mut Self, T) -> fmt::Result,
    ) -> fmt::Result {
        items.into_iter().enumerate().try_for_each(|(index, item)| {
            self.write_str(if index == 0 { "" } else { between })?;
            write(self, item)
        })
    }
}
