//! `weft.toml`: the services that scripts may call, the apps, and the limits.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use crate::{Diagnostic, service::Services, value::Json};

#[derive(Default)]
pub struct Config {
    /// Names this content, so that nodes can be compared.
    pub hash: String,
    pub limits: Limits,
    pub services: Services,
    /// If there are any, an app without an entry is refused.
    pub apps: BTreeMap<String, AppConfig>,
    pub warnings: Vec<Diagnostic>,
}

impl Config {
    /// Reads the text of the file at `path`, beside which the files that it names are looked for.
    /// Services that `previous` has unchanged keep their state and connections.
    pub fn parse(_path: &Path, _text: &str, _previous: Option<&Config>) -> Result<Arc<Config>, Vec<Diagnostic>> {
        todo!()
    }

    pub fn limits_of(&self, app: &str) -> Limits {
        self.apps.get(app).map_or(self.limits, |app| app.limits)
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
    /// `[limits]`, with the app's own laid over them.
    pub limits: Limits,
}

#[derive(Clone)]
pub struct Cors {
    pub origins: Vec<String>,
}

#[derive(Clone)]
pub struct Jwt {
    pub keys: JwtKeys,
    pub issuer: Option<String>,
    pub audience: Option<String>,
    pub except: Vec<String>,
}

#[derive(Clone)]
pub enum JwtKeys {
    JwksUrl(String),
    Secret(Arc<str>),
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub request_timeout: Duration,
    pub detach_timeout: Duration,
    pub cpu: Duration,
    pub memory: usize,
    pub calls: usize,
    pub max_in_flight: usize,
    /// `None` is 80% of what the machine or cgroup allows.
    pub node_memory: Option<usize>,
    pub max_body: usize,
    pub max_release: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_timeout: Duration::from_secs(10),
            detach_timeout: Duration::from_secs(30),
            cpu: Duration::from_millis(250),
            memory: 64 << 20,
            calls: 2000,
            max_in_flight: 4096,
            node_memory: None,
            max_body: 2 << 20,
            max_release: 8 << 20,
        }
    }
}
