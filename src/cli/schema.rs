//! `weft schema`.

use std::{io::Write, process::ExitCode};

use weft_host_api::config::Config;

/// Print a JSON Schema for `weft.toml`, for editors
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        writeln!(std::io::stdout(), "{:#}", Config::schema())?;
        Ok(ExitCode::SUCCESS)
    }
}
