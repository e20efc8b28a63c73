//! The specs that a config names, such as `.proto` files. They hold no secrets, so they may travel with its text.

use std::{
    collections::BTreeMap,
    io,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use toml::{Table, Value};

use super::{
    Config, Environment, Strictness,
    reader::{ConfigProblem, Reader},
};
use crate::Diagnostic;

/// The keys of a service that say which specs it reads. Its calls do not inherit them.
pub const KEYS: [&str; 4] = ["openapi", "proto", "proto_include", "grpc_service"];

/// The text of each spec, by its path from the config's folder.
pub type Specs = BTreeMap<String, Arc<str>>;

impl Config {
    /// The specs that a config names, with what they import. It fails only for one that is there and cannot be read.
    pub fn specs_named_by(path: &Path, text: &str) -> Result<Specs, Vec<Diagnostic>> {
        // The other keys may need variables and secrets that only the nodes have.
        let mut root = text.parse::<Table>().unwrap_or_default();
        root.retain(|key, _| key == "services");
        let services = root.get_mut("services").and_then(Value::as_table_mut).into_iter().flatten();
        for service in services.filter_map(|(_, service)| service.as_table_mut()) {
            service.retain(|key, _| KEYS.contains(&key));
        }
        let (config, _) = Self::read(&Environment::default(), path, &root.to_string(), None, Strictness::Full);
        let unreadable = |path: &PathBuf| {
            let error = std::fs::read_to_string(path).err().filter(|error| error.kind() != io::ErrorKind::NotFound)?;
            Some(Diagnostic::error(path.display().to_string(), format!("cannot read {}: {error}", path.display())))
        };
        let problems = Vec::from_iter(config.files.iter().filter_map(unreadable));
        if problems.is_empty() { Ok(config.specs) } else { Err(problems) }
    }
}

impl Reader<'_> {
    /// `path` is relative to the config. The text has no byte order mark.
    pub fn read_spec(&mut self, path: &str) -> Result<Arc<str>, ConfigProblem> {
        self.find_spec(path)?.ok_or_else(|| format!("cannot read {path}: there is no such file").into())
    }

    /// As [`read_spec`](Self::read_spec), with `None` if there is no such file.
    pub fn find_spec(&mut self, path: &str) -> Result<Option<Arc<str>>, ConfigProblem> {
        let name = normalized(path);
        let text = match &self.environment.specs {
            Some(given) => given.get(&name).cloned(),
            None => match self.read_watched(path) {
                Ok(bytes) => {
                    let text = String::from_utf8(bytes).map_err(|_| format!("{path} is not UTF-8 text"))?;
                    Some(text.trim_start_matches('\u{feff}').into())
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                Err(error) => return Err(format!("cannot read {path}: {error}").into()),
            },
        };
        self.specs.extend(text.clone().map(|text| (name, text)));
        Ok(text)
    }
}

/// Without `.` and doubled slashes, so that a file has one name.
pub fn normalized(path: &str) -> String {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    PathBuf::from_iter(parts).display().to_string()
}
