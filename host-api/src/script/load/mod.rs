//! From source text to a checked tree, or to every problem in it. Only this module sees Rhai's own tree.

mod constant_shapes;
mod constants;
mod discards;
mod hints;
mod imports;
mod lost_changes;
mod mutations;
mod rate_limits;
mod reads;
mod resolve;
mod source;
mod traps;
mod unawaited;
mod waits;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use imports::{imports, target as import_target};
pub use source::doc_above;
use source::{Problems, Source};

use super::{
    infer::{self, Entry, Inference},
    tree::{FunctionId, Tree},
};
use crate::{
    Diagnostic, Result,
    config::{Config, Limits},
    diagnostic::Severity,
    scope::{Origin, Scope},
};

/// Script text by its path from the scripts root, with `/` between folders.
pub type Files = BTreeMap<String, Arc<str>>;

pub struct Loaded {
    pub tree: Arc<Tree>,
    /// For each file, in the order that they are written.
    pub functions: BTreeMap<String, Vec<FunctionInfo>>,
    pub warnings: Vec<Diagnostic>,
    pub findings: Vec<Diagnostic>,
}

/// A named function of a file.
pub struct FunctionInfo {
    pub name: String,
    pub params: Vec<String>,
    pub line: u32,
    pub doc: String,
    /// The only properties of its first parameter that it can read; `None` if it may read any.
    pub reads: Option<Vec<String>>,
    pub(crate) id: FunctionId,
}

/// Why the text does not parse, if it does not.
pub fn syntax_error(path: &str, text: &str) -> Option<Diagnostic> {
    let source = Source::new(path, text);
    bounded(path, move || Ok(source.parse().err().map(|error| *error))).ok()?
}

/// Runs part of a load on a large stack, within limits that only a mistake can reach.
fn bounded<T: 'static>(app: &str, work: impl FnOnce() -> Result<T> + 'static) -> Result<T> {
    let limits = Limits { cpu: Duration::from_secs(20), memory: 1 << 30, ..Limits::default() };
    Scope::new(Origin::local(app, limits)).run_now(work)
}

pub fn app(app: &str, files: &Files, config: &Arc<Config>) -> Result<Loaded, Vec<Diagnostic>> {
    let loaded = despite_errors(app, files, config)?;
    if loaded.warnings.iter().any(|it| it.severity == Severity::Error) { Err(loaded.warnings) } else { Ok(loaded) }
}

/// Its errors are among its warnings. It must not be run.
pub fn despite_errors(app: &str, files: &Files, config: &Arc<Config>) -> Result<Loaded, Vec<Diagnostic>> {
    let (name, files, config) = (app.to_owned(), files.clone(), config.clone());
    let loaded = bounded(app, move || Ok(load(&name, &files, &config)));
    loaded.map_err(|error| vec![Diagnostic::error(app, format!("cannot be loaded: {}", error.message))])
}

/// With the names in the `watched` file, if there is one.
pub fn shapes(tree: &Arc<Tree>, files: &Files, entries: Vec<Entry>, watched: Option<usize>) -> Inference {
    let (tree, files) = (tree.clone(), files.clone());
    let inferred = bounded("", move || {
        let (mut inference, findings) = infer::infer(&tree, &entries, watched);
        // Inference finds these too, unless it gives up, and then it reports nothing.
        let findings = if findings.is_empty() { constant_shapes::check(&tree) } else { findings };
        if !findings.is_empty() {
            let sources = Vec::from_iter(files.iter().map(|(path, text)| Source::new(path, text)));
            let mut problems = Problems::new(&sources);
            findings.into_iter().for_each(|it| problems.finding(it.file, it.at, it.message, it.help));
            inference.findings = problems.findings;
        }
        Ok(inference)
    });
    inferred.unwrap_or_default()
}

fn load(app: &str, files: &Files, config: &Config) -> Loaded {
    let sources: Vec<Source> = files.iter().map(|(path, text)| Source::new(path, text)).collect();
    let mut problems = Problems::new(&sources);
    let resolve::Resolved { mut tree, initializers } = resolve::app(app, &sources, config, &mut problems);
    waits::mark(&mut tree, &mut problems);
    let changers = mutations::check(&tree, &mut problems);
    lost_changes::check(&tree, &changers, &mut problems);
    unawaited::check(&tree, &mut problems);
    traps::check(&tree, &mut problems);
    rate_limits::check(app, &tree, config, &mut problems);
    discards::check(&tree, &mut problems);
    let tree = Arc::new(tree);
    if !problems.has_errors() {
        constants::evaluate(app, &tree, &initializers, config.limits_of(app), &mut problems);
    }
    let mut findings = std::mem::take(&mut problems.findings);
    findings.sort_by_key(|found| (found.file.clone(), found.place.as_ref().map(|place| place.line)));
    findings.dedup_by(|a, b| a.file == b.file && a.place == b.place);
    let diagnostics = problems.into_sorted();
    let files = sources.iter().zip(&tree.files);
    let functions = files.map(|(source, ids)| (source.path.to_string(), named_functions(&tree, source, ids))).collect();
    Loaded { tree, functions, warnings: diagnostics, findings }
}

fn named_functions(tree: &Tree, source: &Source, ids: &[FunctionId]) -> Vec<FunctionInfo> {
    let info = |&id: &FunctionId| {
        let function = &tree.functions[id];
        let (name, params, line) = (function.name.clone()?, function.params.clone(), function.site.line);
        Some(FunctionInfo {
            name,
            params,
            line,
            doc: source.doc_above(line),
            reads: reads::of_first_param(tree, id),
            id,
        })
    };
    let mut functions: Vec<_> = ids.iter().filter_map(info).collect();
    functions.sort_by_key(|function| function.line);
    functions
}
