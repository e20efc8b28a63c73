//! Loading one release of an app.

use std::sync::Arc;

use http::HeaderValue;

use super::{
    Route, middleware,
    routes::{self, Routes},
};
use crate::{
    Diagnostic,
    config::{AppConfig, Config},
    diagnostic::did_you_mean,
    scope::Tenant,
    script::{Files, Program},
};

/// One release of an app, checked against one config and ready to serve on any worker.
pub struct App {
    pub tenant: Arc<Tenant>,
    pub release: Arc<str>,
    pub program: Arc<Program>,
    settings: Option<Arc<AppConfig>>,
    pub(super) routes: Routes,
    pub(super) release_header: HeaderValue,
}

impl App {
    /// `files` are the app's own, without its tests, and all that they import.
    pub fn load(
        tenant: Arc<Tenant>,
        release: Arc<str>,
        files: Files,
        config: Arc<Config>,
    ) -> Result<Arc<App>, Vec<Diagnostic>> {
        let mut problems = Vec::from_iter(unlisted(&tenant.name, &files, &config));
        let mut routes = Routes::of(&files, &mut problems);
        let program = Program::check(&tenant.name, files, config).map_err(|found| [&problems[..], &found].concat())?;
        routes.find_handlers(&program, &mut problems);
        if !problems.is_empty() {
            return Err(problems);
        }
        // Now, on the thread that loads, rather than on whichever first asks for the findings.
        program.inference();
        let release_header = HeaderValue::from_str(&release).unwrap_or(HeaderValue::from_static(""));
        let settings = program.config.apps.get(&*tenant.name).cloned();
        Ok(Arc::new(Self { tenant, release, program, settings, routes, release_header }))
    }

    /// Mistakes that refuse a new release or config. A release that is stored already is served despite them.
    pub fn findings(&self) -> Vec<Diagnostic> {
        let of_shapes = self.program.inference().findings.clone();
        [self.program.findings.clone(), of_shapes, middleware::findings(&self.program), self.ambiguous_exceptions()]
            .concat()
    }

    /// For a release that is yet to be published, which must have no [findings](Self::findings).
    pub fn publishable(self: Arc<Self>) -> Result<Arc<Self>, Vec<Diagnostic>> {
        let findings = self.findings();
        if findings.is_empty() { Ok(self) } else { Err(findings) }
    }

    /// Its table under `[apps]`.
    pub fn settings(&self) -> Option<&AppConfig> {
        self.settings.as_deref()
    }

    /// In the order of their files.
    pub fn routes(&self) -> &[Route] {
        &self.routes.all
    }
}

fn unlisted(app: &str, files: &Files, config: &Config) -> Option<Diagnostic> {
    if config.apps.is_empty() || config.apps.contains_key(app) {
        return None;
    }
    let file = files.keys().find(|path| routes::is_route(path)).map_or(app, String::as_str);
    let help = match did_you_mean(app, config.apps.keys()) {
        Some(suggestion) => format!("add `[apps.{app}]` to the config, or {suggestion}"),
        None => format!("add `[apps.{app}]` to the config"),
    };
    Some(Diagnostic::error(file, format!("the config lists its apps, and `{app}` is not among them")).help(help))
}
