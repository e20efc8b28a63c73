//! `weft openapi`.

use std::{io::Write, process::ExitCode};

use super::{Project, check::load_apps};

/// Print the endpoints as an OpenAPI document, with their doc comments
#[derive(clap::Args)]
pub struct Args {
    /// Only these apps
    apps: Vec<String>,
    #[command(flatten)]
    project: Project,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let wanted = |app: &str| self.apps.is_empty() || self.apps.iter().any(|named| named == app);
        let Some(apps) = load_apps(&self.project.clone().with_placeholders(), wanted)? else {
            return Ok(ExitCode::FAILURE);
        };
        if let Some(missing) = self.apps.iter().find(|named| apps.iter().all(|app| *app.tenant.name != **named)) {
            anyhow::bail!("{} has no app `{missing}`", self.project.scripts_dir().display());
        }
        // As one text, since stdout would make a system call for each line.
        let text = serde_json::to_string_pretty(&crate::admin::endpoints_document(apps.iter().map(|app| &**app)))?;
        writeln!(std::io::stdout(), "{text}")?;
        Ok(ExitCode::SUCCESS)
    }
}
