//! From a release's files to HTTP answers: the one path that `serve`, `check`, `test`, `run` and
//! `deploy` share. Knows `http` types, and no sockets.

use std::sync::Arc;

use crate::{
    Diagnostic,
    config::Config,
    scope::Tenant,
    script::{Files, Program},
};

/// One release of an app, checked against one config and ready to serve on any worker.
pub struct App {
    pub tenant: Arc<Tenant>,
    pub release: Arc<str>,
    pub program: Arc<Program>,
}

impl App {
    /// `files` are the app's own, without its tests, and all that they import.
    pub fn load(
        tenant: Arc<Tenant>,
        release: Arc<str>,
        files: Files,
        config: Arc<Config>,
    ) -> Result<Arc<App>, Vec<Diagnostic>> {
        let program = Program::check(&tenant.name, files, config)?;
        Ok(Arc::new(Self { tenant, release, program }))
    }
}
