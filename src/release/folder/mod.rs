//! A scripts folder, read into what each app would release.

mod walk;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result};
pub use walk::{Reader, WatchList};
use weft_host_api::{
    Diagnostic,
    config::Config,
    endpoint::App,
    scope::Tenant,
    script::{self, Files},
};

use super::content::{self, LIBRARY};

const ROOT_MIDDLEWARE: &str = "_middleware.rhai";

#[derive(Clone, Default, PartialEq)]
pub struct Folder {
    pub apps: BTreeMap<String, DraftApp>,
    /// `_lib/`, which is no app, but may have tests and problems.
    pub library: DraftApp,
    /// What was skipped, such as a circular link.
    pub warnings: Vec<Diagnostic>,
}

/// An app as the folder has it.
#[derive(Clone, Default, PartialEq)]
pub struct DraftApp {
    /// Its own files, without its tests, and all that they import. Empty if it has only tests.
    pub files: Files,
    /// Its `*.test.rhai` files, and what they import beyond `files`.
    pub tests: Files,
    /// Why some of `files` could not be read. With any, the app must not be released.
    pub problems: Vec<Diagnostic>,
    /// Why some of `tests` could not be read.
    pub test_problems: Vec<Diagnostic>,
}

/// One file of the folder.
struct Script {
    text: Arc<str>,
    imports: Vec<String>,
}

type Scripts = BTreeMap<String, Result<Arc<Script>, Diagnostic>>;

pub fn unreadable(root: &Path) -> String {
    format!("cannot read the scripts folder {}", root.display())
}

impl Folder {
    /// Parses the files to find their imports, so it needs the stack that checking needs.
    pub fn read(root: &Path) -> Result<Self> {
        Reader::default().read(root, &mut ()).with_context(|| unreadable(root))
    }

    fn of(scripts: &Scripts, warnings: Vec<Diagnostic>) -> Self {
        let mut owned: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for path in scripts.keys() {
            owned.entry(content::owner(path)).or_default().push(path);
        }
        let library = DraftApp::of(LIBRARY, owned.remove(LIBRARY).unwrap_or_default(), scripts);
        let apps = owned.into_iter().filter(|(app, _)| !app.starts_with('_'));
        Self {
            apps: apps.map(|(app, own)| (app.to_owned(), DraftApp::of(app, own, scripts))).collect(),
            library,
            warnings,
        }
    }
}

impl DraftApp {
    fn of<'a>(app: &str, own: Vec<&'a str>, scripts: &'a Scripts) -> Self {
        let (tests, code) = own.into_iter().partition(|path| content::is_test(path));
        let mut seen = BTreeSet::new();
        let mut gather = |mut pending: Vec<&'a str>| {
            let (mut files, mut problems) = (Files::new(), Vec::new());
            while let Some(path) = pending.pop() {
                // An import that is missing or not allowed is left for the check to point at.
                match scripts.get(path).filter(|_| seen.insert(path)) {
                    Some(Ok(script)) => {
                        files.insert(path.to_owned(), script.text.clone());
                        let imports = script.imports.iter().map(String::as_str);
                        pending.extend(imports.filter(|path| content::may_hold(app, path)));
                    }
                    Some(Err(problem)) => problems.push(problem.clone()),
                    None => {}
                }
            }
            (files, problems)
        };
        let ((files, mut problems), (tests, test_problems)) = (gather(code), gather(tests));
        // Its author expects it to guard every app, so none may go live without it.
        if scripts.contains_key(ROOT_MIDDLEWARE) && !files.is_empty() {
            let help = "put one in each app's folder; they can share code from `_lib/`".to_owned();
            problems
                .push(Diagnostic::error(ROOT_MIDDLEWARE, "a middleware runs only within an app's folder").help(help));
        }
        Self { files, tests, problems, test_problems }
    }

    /// Whether there is nothing to release, as when an app has only tests.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.problems.is_empty()
    }

    /// A file with all that it imports, and no more, so that one broken file stops no other.
    pub fn with_imports(&self, path: &str) -> Files {
        let (mut files, mut pending) = (Files::new(), vec![path.to_owned()]);
        while let Some(path) = pending.pop() {
            if let Some(text) = self.tests.get(&path).or(self.files.get(&path)).filter(|_| !files.contains_key(&path)) {
                pending.extend(script::imports(&path, text));
                files.insert(path, text.clone());
            }
        }
        files
    }

    /// Loads it as a node would, for commands that run without one.
    pub fn load(&self, app: &str, config: &Arc<Config>) -> Result<Arc<App>, Vec<Diagnostic>> {
        if !self.problems.is_empty() {
            return Err(self.problems.clone());
        }
        content::load(Tenant::new(app), content::id(&self.files), self.files.clone(), config.clone())?.publishable()
    }
}
