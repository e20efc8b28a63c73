//! From source text to a checked program, or to every problem in it.

mod constants;
mod discards;
mod hints;
mod imports;
mod mutations;
mod obstacles;
mod reads;
mod resolve;
mod source;
mod traps;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use imports::imports;
use source::{Problems, Source};

use super::{
    Explanation, Files, FunctionInfo, Program,
    program::Outline,
    tree::{FunctionId, Tree},
};
use crate::{
    Diagnostic, Result,
    config::{Config, Limits},
    diagnostic::Severity,
    scope::{Origin, Scope},
};

/// Runs part of a load on a large stack, within limits that only a mistake can reach.
fn bounded<T: 'static>(app: &str, work: impl FnOnce() -> Result<T> + 'static) -> Result<T> {
    let limits = Limits { cpu: Duration::from_secs(20), memory: 1 << 30, ..Limits::default() };
    Scope::new(Origin::local(app, limits)).run_now(work)
}

pub fn program(app: &str, files: Files, config: Arc<Config>, is_lowering: bool) -> Result<Program, Vec<Diagnostic>> {
    let name = app.to_owned();
    let loaded = bounded(app, move || Ok(load(&name, files, config, is_lowering)));
    loaded.unwrap_or_else(|error| Err(vec![Diagnostic::error(app, format!("cannot be loaded: {}", error.message))]))
}

fn load(app: &str, files: Files, config: Arc<Config>, is_lowering: bool) -> Result<Program, Vec<Diagnostic>> {
    let sources: Vec<Source> = files.iter().map(|(path, text)| Source::new(path, text)).collect();
    let mut problems = Problems::new(&sources);
    let resolve::Resolved { mut tree, initializers } = resolve::app(app, &sources, &config, &mut problems);
    mutations::check(&tree, &mut problems);
    traps::check(&tree, &mut problems);
    discards::check(&tree, &mut problems);
    let obstacles = obstacles::find(&tree, is_lowering);
    for (function, obstacle) in tree.functions.iter_mut().zip(&obstacles) {
        function.is_lowered = obstacle.is_none();
    }
    let tree = Arc::new(tree);
    if !problems.has_errors() {
        constants::evaluate(app, &tree, &initializers, config.limits_of(app), &mut problems);
    }
    let diagnostics = problems.into_sorted();
    if diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
        return Err(diagnostics);
    }
    let mut is_initializer = vec![false; tree.functions.len()];
    initializers.iter().for_each(|initializer| is_initializer[initializer.function] = true);
    let outlines: BTreeMap<_, _> = (sources.iter().zip(&tree.files))
        .map(|(source, ids)| {
            let ids = ids.iter().copied().filter(|id| !is_initializer[*id]);
            (source.path.to_string(), outline(&tree, source, ids.collect(), &obstacles))
        })
        .collect();
    Ok(Program { files, config, warnings: diagnostics, tree, outlines })
}

fn outline(tree: &Tree, source: &Source, mut ids: Vec<FunctionId>, obstacles: &[obstacles::Obstacle]) -> Outline {
    ids.sort_by_key(|id| tree.functions[*id].site.line);
    let mut outline = Outline::default();
    for id in ids {
        let function = &tree.functions[id];
        let line = function.site.line;
        let name = function.name.clone().unwrap_or_else(|| format!("|{}|", function.params.join(", ")));
        outline.explanations.push(Explanation { name: name.clone(), line, obstacle: obstacles[id].clone() });
        if function.name.is_some() {
            let (params, doc, reads) =
                (function.params.clone(), source.doc_above(line), reads::of_first_param(tree, id));
            outline.functions.push(FunctionInfo { name, params, line, doc, reads, id });
        }
    }
    outline
}
