//! `weft diff`.

use anyhow::{Result, bail};
use http::Method;
use serde_json::json;

use super::{Common, Subject, change::read_app};
use crate::{
    admin::{breaks, endpoints_document, model::Change},
    cli::{Project, check::load_apps},
    observe::text::Plain,
};

/// List what the local app would break for a client of the live one, and exit 1 if anything
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = crate::option_values::app)]
    app: String,
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    common: Common,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (app, client) = (&self.app, self.common.host.client()?);
        let files = read_app(self.project.scripts_dir(), app)?;
        let path = format!("{}/endpoints", Subject::App(app).path());
        // A local config comes with its own specs, whose changes reach clients too.
        let local = if self.project.config.is_some() || self.project.config_file().exists() {
            let Some(apps) = load_apps(&self.project.clone().with_placeholders(), |name| name == app)? else {
                bail!("`{app}` does not load")
            };
            endpoints_document(apps.iter().map(|app| &**app))
        } else {
            client.send(Method::POST, &path, &Change { files: Some(files), ..Change::default() }).await?
        };
        let breaks = breaks::between(client.get(&path).await?, local);
        let nothing = || format!("nothing in `{app}` would break a client of what is live");
        self.common
            .show(&json!({ "breaks": breaks }), || if breaks.is_empty() { nothing() } else { listed(&breaks) })?;
        match breaks.len() {
            0 => Ok(()),
            1 => bail!("1 change would break clients that do not update"),
            count => bail!("{count} changes would break clients that do not update"),
        }
    }
}

pub fn listed(breaks: &[String]) -> String {
    Vec::from_iter(breaks.iter().map(|line| format!("  {}", Plain(line)))).join("\n")
}
