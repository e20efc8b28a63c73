//! `weft.toml`: the services that scripts may call, the apps, and the limits.
//!
//! The text is parsed to a tree with source positions (`reader`), its strings are filled in
//! (`fill`), each table is read into the types of `file`, and those are checked and resolved.

mod apps;
mod batch;
mod call;
mod cluster;
mod file;
mod fill;
mod invalidates;
mod jwt;
mod key_types;
mod names;
mod openapi;
mod places;
mod protections;
mod proto;
mod rate_limits;
mod reader;
mod services;
mod specs;
mod units;
mod upstream;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use self::reader::Reader;
pub use self::{
    jwt::{Exception, Jwt, JwtKeys},
    places::place_of,
    protections::Protections,
    specs::Specs,
};
pub use crate::limits::Limits;
use crate::{
    Diagnostic,
    rate_limit::RateLimits,
    service::{Network, Services, SystemNetwork},
    value::Json,
};

#[derive(Default)]
pub struct Config {
    /// A hash of the config and its `files`, so that nodes can be compared.
    pub hash: String,
    pub limits: Limits,
    pub services: Services,
    /// If there are any, an app without an entry is refused.
    pub apps: BTreeMap<String, Arc<AppConfig>>,
    /// `cluster.valkey`, which may hold a password.
    pub valkey_url: Option<String>,
    pub warnings: Vec<Diagnostic>,
    /// The files that it read or looked for on disk: `${file:…}`, certificates and specs.
    pub files: Vec<PathBuf>,
    /// The specs that it read, from disk or from its [`Environment`].
    pub specs: Specs,
    /// What `${…}` put into the calls' paths, headers and bodies.
    sent_variables: Vec<String>,
}

/// Which of the mistakes that Weft 0.1 accepted are errors. The rest are warnings, so that an upgrade keeps no node down.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Strictness {
    /// None, for the config that the node ran with before its upgrade.
    Inherited,
    /// Those that are unsafe to run with.
    AtStart,
    /// All, for `weft check` and a save.
    Full,
}

/// What a config takes from outside its files.
#[derive(Clone)]
pub struct Environment {
    /// Values for `${NAME}` that come before the environment's.
    pub variables: BTreeMap<String, String>,
    pub network: Arc<dyn Network>,
    /// If given, these are all the specs that there are, and none is read from disk.
    pub specs: Option<Specs>,
    /// A variable that is not set gets a placeholder. For commands that reach no backend.
    pub allows_unset: bool,
}

impl Default for Environment {
    fn default() -> Self {
        Self { variables: BTreeMap::new(), network: Arc::new(SystemNetwork), specs: None, allows_unset: false }
    }
}

impl Environment {
    fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned().or_else(|| std::env::var(name).ok())
    }
}

impl Config {
    /// Reads the text of the file at `path`, beside which the files that it names are looked for.
    /// Services that `previous` has unchanged keep their state and connections.
    pub fn parse(path: &Path, text: &str, previous: Option<&Config>) -> Result<Arc<Config>, Vec<Diagnostic>> {
        Self::parse_in(&Environment::default(), path, text, previous)
    }

    pub fn parse_in(
        environment: &Environment,
        path: &Path,
        text: &str,
        previous: Option<&Config>,
    ) -> Result<Arc<Config>, Vec<Diagnostic>> {
        Self::parse_with(Strictness::Full, environment, path, text, previous)
    }

    pub fn parse_with(
        strictness: Strictness,
        environment: &Environment,
        path: &Path,
        text: &str,
        previous: Option<&Config>,
    ) -> Result<Arc<Config>, Vec<Diagnostic>> {
        let (config, errors) = Self::read(environment, path, text, previous, strictness);
        if errors.is_empty() { Ok(Arc::new(config)) } else { Err(errors) }
    }

    /// The files that a config names, also if it is invalid or they are missing.
    pub fn files_named_by(path: &Path, text: &str) -> Vec<PathBuf> {
        Self::read(&Environment::default(), path, text, None, Strictness::Full).0.files
    }

    /// A JSON Schema for the file.
    pub fn schema() -> serde_json::Value {
        key_types::schema()
    }

    /// The texts that must not be shown.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let of_apps = self.apps.values().flat_map(|app| app.secrets.values()).map(|secret| &**secret);
        of_apps.chain(self.sent_variables.iter().map(String::as_str))
    }

    pub fn limits_of(&self, app: &str) -> Limits {
        self.apps.get(app).map_or(self.limits, |app| app.limits)
    }

    /// Whether `[apps]` lets this app make the call.
    pub fn may_call(&self, app: &str, service: &str, call: &str) -> bool {
        let allowed = self.apps.get(app).and_then(|app| app.services.as_ref());
        allowed.is_none_or(|all| all.iter().any(|it| it == service || it.split_once("::") == Some((service, call))))
    }

    fn read(
        environment: &Environment,
        path: &Path,
        text: &str,
        previous: Option<&Config>,
        strictness: Strictness,
    ) -> (Self, Vec<Diagnostic>) {
        let text = crate::text::clean(text);
        let mut reader = Reader::new(environment, path, &text, strictness);
        let mut config = Self::default();
        if let Some(root) = reader.parse() {
            reader.read::<file::Root>(&root.without(&["defaults", "services", "apps", "limits", "cluster"]));
            let limits = root.get("limits").and_then(|table| reader.read::<file::Limits>(&table));
            config.limits = limits.unwrap_or_default().over(Limits::default());
            config.valkey_url = cluster::read(&mut reader, &root);
            let previous_apps = previous.map(|previous| &previous.apps);
            let previous = previous.map_or(&config.services, |previous| &previous.services);
            config.services = services::read(&mut reader, &root, previous);
            config.apps = apps::read(&mut reader, &root, &config.services, config.limits, previous_apps);
        }
        let problems = reader.finish(&mut config);
        (config, problems)
    }
}

#[derive(Clone, Default)]
pub struct AppConfig {
    /// All that it may call, as `service` or `service::call`; `None` allows everything.
    pub services: Option<Vec<String>>,
    pub vars: BTreeMap<String, Json>,
    pub secrets: BTreeMap<String, Arc<str>>,
    pub cors: Option<Cors>,
    pub jwt: Option<Jwt>,
    pub rate_limits: Option<Arc<RateLimits>>,
    /// `[limits]`, with the app's own laid over them.
    pub limits: Limits,
}

#[derive(Clone)]
pub struct Cors {
    pub origins: Vec<String>,
}
