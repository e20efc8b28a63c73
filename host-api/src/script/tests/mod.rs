mod diagnostics;
mod documents;
mod language;
mod lowering;

use std::sync::Arc;

use super::{Files, Program};
use crate::{
    Diagnostic, Result, Value,
    config::{Config, Limits},
    scope::{Origin, Scope},
    value::Json,
};

const MAIN: &str = "app/index.rhai";

fn load_with(config: Arc<Config>, files: &[(&str, &str)], is_lowering: bool) -> Result<Arc<Program>, Vec<Diagnostic>> {
    let files: Files = files.iter().map(|(path, text)| (path.to_string(), (*text).into())).collect();
    Program::check_with("app", files, config, is_lowering)
}

fn load(files: &[(&str, &str)], is_lowering: bool) -> Arc<Program> {
    load_with(Arc::default(), files, is_lowering).unwrap_or_else(|problems| panic!("{files:?}\n{}", problems[0]))
}

/// The JSON that the function called `name` makes of a document.
fn call(program: &Arc<Program>, name: &str, document: &str) -> Result<String> {
    let index = program.functions(MAIN).iter().position(|function| function.name == name).unwrap();
    let (program, document) = (program.clone(), Json::parse(document.to_owned().into()).unwrap());
    // Unoptimised code is slow, and these tests are not about time.
    let limits = Limits { cpu: std::time::Duration::from_secs(20), ..Limits::default() };
    Scope::new(Origin::local("app", limits))
        .run_now(move || program.function(MAIN, index)?.call(&[Value::from(document)])?.to_json_string())
}

/// Runs `main(d)` both ways, which must agree. An error comes as its text.
fn run_files(files: &[(&str, &str)], document: &str) -> Result<String, String> {
    let [lowered, interpreted] =
        [true, false].map(|on| call(&load(files, on), "main", document).map_err(|error| error.to_string()));
    assert_eq!(lowered, interpreted, "lowered and interpreted differ for {files:?} on {document}");
    lowered
}

fn run(body: &str, document: &str) -> Result<String, String> {
    run_files(&[(MAIN, &format!("fn main(d) {{ {body} }}"))], document)
}
