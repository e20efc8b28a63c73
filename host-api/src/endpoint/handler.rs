//! Which of a file's functions answer which methods.

use std::sync::Arc;

use http::Method;

use super::{limit_failures::LimitFailures, middleware, request::Field};
use crate::{
    Diagnostic, Site,
    script::{FunctionId, FunctionInfo, Program},
};

const METHODS: [Method; 6] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::OPTIONS];

pub struct Handler {
    pub method: Method,
    pub site: Site,
    /// Its place among its file's functions.
    pub function: usize,
    /// Its middleware, outermost first, and then itself.
    pub(super) layers: Arc<[FunctionId]>,
    /// The parts of `req` that any of these can read.
    pub(super) fields: Vec<Field>,
    pub(super) limit_failures: LimitFailures,
}

impl Handler {
    pub(super) fn all_in(program: &Program, file: &Arc<str>, problems: &mut Vec<Diagnostic>) -> Vec<Self> {
        let (functions, source) = (program.functions(file), &*program.files[&**file]);
        let (mut handlers, known_problems) = (Vec::new(), problems.len());
        for (index, function) in functions.iter().enumerate() {
            if let Some((message, help)) = mistake(function, functions) {
                problems.push(Diagnostic::error(&**file, message).at(source, name_span(source, function)).help(help));
            } else if let Some(method) = method_named(&function.name) {
                let layers = Vec::from_iter(middleware::around(program, file).chain([function]));
                let reads: Option<Vec<_>> = layers.iter().map(|layer| layer.reads.clone()).collect();
                handlers.push(Self {
                    method,
                    site: Site { file: file.clone(), line: function.line },
                    function: index,
                    fields: Field::among(reads.map(|reads| reads.concat()).as_deref()),
                    layers: layers.iter().map(|layer| layer.id).collect(),
                    limit_failures: LimitFailures::default(),
                });
            }
        }
        if handlers.is_empty() && problems.len() == known_problems {
            let help = "add `fn GET(req) { … }`, or start the file's name with `_` to make it a module".to_owned();
            let span = functions.first().map_or(0..0, |first| name_span(source, first));
            problems.push(Diagnostic::error(&**file, "this file has no handler").at(source, span).help(help));
        }
        handlers.sort_by_key(|handler| METHODS.iter().position(|method| method == handler.method));
        handlers
    }
}

fn method_named(name: &str) -> Option<Method> {
    METHODS.into_iter().find(|method| method == name)
}

/// What is wrong with a function that was meant as a handler, and how to mend it.
fn mistake(function: &FunctionInfo, all: &[FunctionInfo]) -> Option<(String, String)> {
    let (name, upper) = (&function.name, function.name.to_uppercase());
    if name == "HEAD" {
        return Some(("`HEAD` cannot be a handler".into(), "HEAD requests are answered from `GET`".into()));
    }
    method_named(&upper)?;
    if *name == upper {
        let message = format!("a handler takes one parameter, and `{name}` has {}", function.params.len());
        return (function.params.len() != 1).then(|| (message, format!("write `fn {name}(req)`")));
    }
    // A helper may well be called `post` or `delete`.
    let takes_request = matches!(&function.params[..], [only] if only.trim_start_matches('_').starts_with("req"));
    let is_meant = !all.iter().any(|other| other.name == upper)
        && (takes_request || !all.iter().any(|other| method_named(&other.name).is_some()));
    is_meant
        .then(|| (format!("`{name}` is not a handler: their names are upper case"), format!("write `fn {upper}(req)`")))
}

fn name_span(source: &str, function: &FunctionInfo) -> std::ops::Range<usize> {
    let lines_before = source.split_inclusive('\n').take(function.line.saturating_sub(1) as usize);
    let line_start: usize = lines_before.map(str::len).sum();
    let start = line_start + source[line_start..].find(&function.name).unwrap_or(0);
    start..start + function.name.len()
}
