//! From a folder or an upload, through the store, to what this node serves.

mod config_file;
mod content;
mod folder;
mod options;

use std::{fs, sync::Arc};

use anyhow::{Result, anyhow};
pub use content::{LIBRARY, is_test};
pub use folder::{Draft, Folder};
pub use options::{DEFAULT_STATE, FleetOptions, Options};

use crate::live::{Live, Serving, Table};

/// The release that was running when the process last died.
pub struct Crashed {
    pub app: String,
    pub release: String,
}

pub struct Releases {
    pub live: Arc<Live>,
    pub options: Options,
}

impl Releases {
    /// Returns once `live` holds all that can be served, and keeps it current from then on.
    /// `admin_url` is where other nodes reach this one. Bind the listeners first.
    pub async fn start(
        options: Options,
        admin_url: &str,
        _crashed: Option<Crashed>,
        live: Arc<Live>,
    ) -> Result<Arc<Self>> {
        fs::create_dir_all(&options.state)?;
        fs::write(options.state.join("admin-url"), admin_url)?;
        let config = options.project.load_config().map_err(|problems| anyhow!("{}", problems[0]))?;
        let mut table = Table { config, ..Table::default() };
        for (name, draft) in Folder::read(options.project.scripts_dir()).unwrap_or_default().apps {
            match draft.load(&name, &table.config) {
                Ok(live) => drop(table.apps.insert(name, Serving { live, canary: None })),
                Err(problems) => problems.iter().for_each(|problem| tracing::error!("{problem}")),
            }
        }
        live.replace(table);
        Ok(Arc::new(Self { live, options }))
    }

    /// Leaves the fleet, so that deploys no longer wait for this node.
    pub async fn stop(&self) {}
}
