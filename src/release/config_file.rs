//! Reading the config file.

use std::{fs, io::ErrorKind, sync::Arc};

use weft_host_api::{Diagnostic, config::Config};

use super::content;
use crate::cli::Project;

impl Project {
    pub fn load_config(&self) -> Result<Arc<Config>, Vec<Diagnostic>> {
        let text = self.config_text().map_err(|problem| vec![*problem])?;
        Config::parse(self.config_file(), text.as_deref().unwrap_or(""), None)
    }

    /// `None` if no file was named and the usual one is not there.
    pub(super) fn config_text(&self) -> Result<Option<Arc<str>>, Box<Diagnostic>> {
        let name = self.config_file().display().to_string();
        match fs::read(self.config_file()) {
            Ok(bytes) => content::decode(&name, &bytes).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound && self.config.is_none() => Ok(None),
            Err(error) => Err(Diagnostic::error(name, format!("cannot read the config: {error}")).into()),
        }
    }
}
