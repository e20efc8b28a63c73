//! The commands that change or show what a host serves.

mod breaker;
mod change;
mod config;
mod diff;
mod history;
mod progress;
mod rollout;
mod status;
mod token;

use std::{fmt::Display, io::Write, process::ExitCode};

use anyhow::Result;
use serde::Serialize;

use crate::{
    admin::{
        client::{HostOptions, encode},
        model::Change,
    },
    observe::text::Plain,
    release::host_name,
};

#[derive(clap::Subcommand)]
pub enum Command {
    Deploy(change::Deploy),
    Diff(diff::Args),
    Status(status::Args),
    Releases(history::Args),
    Rollback(change::Rollback),
    Promote(change::Promote),
    /// Stop serving an app; a rollback brings it back
    Remove(change::AppChange),
    Config(config::Args),
    Breaker(breaker::Args),
    Token(token::Args),
}

#[derive(clap::Args)]
pub struct Common {
    /// Print the result as JSON
    #[arg(long, env = "WEFT_JSON", global = true)]
    json: bool,
    #[command(flatten)]
    host: HostOptions,
}

#[derive(clap::Args)]
pub struct Reason {
    /// Why, for the record
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Who, for the record [default: USER@HOST]
    #[arg(long, env = "WEFT_USER", value_name = "NAME")]
    user: Option<String>,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let runtime = crate::server::local_runtime()?;
        let result = runtime.block_on(async {
            match self {
                Self::Deploy(args) => args.run().await,
                Self::Diff(args) => args.run().await,
                Self::Status(args) => args.run().await,
                Self::Releases(args) => args.run().await,
                Self::Rollback(args) => args.run().await,
                Self::Promote(args) => args.run().await,
                Self::Remove(args) => args.remove().await,
                Self::Config(args) => args.run().await,
                Self::Breaker(args) => args.run().await,
                Self::Token(args) => args.run().await,
            }
        });
        runtime.shutdown_background();
        result.map(|()| ExitCode::SUCCESS)
    }
}

impl Common {
    /// Prints `value` for a program, or else `text` for a person.
    fn show(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        say(if self.json { serde_json::to_string_pretty(value)? } else { text() });
        Ok(())
    }
}

impl Reason {
    fn change(&self) -> Change {
        let login = || std::env::var("USER").ok().map(|user| format!("{user:.32}@{:.64}", host_name()));
        Change { message: self.message.clone(), user: self.user.clone().or_else(login), ..Change::default() }
    }
}

/// What has releases and a history.
#[derive(Clone, Copy)]
enum Subject<'a> {
    App(&'a str),
    Config,
}

impl<'a> Subject<'a> {
    fn name(self) -> &'a str {
        if let Self::App(app) = self { app } else { "config" }
    }

    fn path(self) -> String {
        if let Self::App(app) = self { format!("/api/apps/{}", encode(app)) } else { "/api/config".into() }
    }
}

/// A closed pipe, as with `| head`, is not an error.
fn say(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// Aligns the columns. Control characters in cells are escaped, since cells hold users' text.
fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| Plain(&cell).to_string()));
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        // `format!` panics at a width past 65,535, which a node's list of apps can have.
        let padded = |(cell, width): (&String, usize)| format!("{cell}{}", " ".repeat(width - cell.chars().count()));
        let cells: Vec<_> = row.iter().zip(widths).map(padded).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_table_aligns_cells_of_any_length() {
        let apps = "x".repeat(70_000);
        let table = super::table(["NODE", "SERVES"], [["é".into(), apps.clone()]]);
        assert!(table == format!("NODE  SERVES\né     {apps}"));
    }
}
