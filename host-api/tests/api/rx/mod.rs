//! The operators, as scripts use them.

mod awaiting;
mod bad_input;
mod conformance;
mod fine_points;
mod scale;
mod timelines;

use std::sync::Arc;

use serde_json::Value as Json;
use weft_host_api::{
    Result,
    config::Config,
    script::{Files, Program},
    testing::Test,
};

const FILE: &str = "t/t.test.rhai";
/// Calls for scripts to mock.
const CONFIG: &str = r#"
[services.note]
url = "http://127.0.0.1:9"
calls.put = { method = "POST", path = "/" }
calls.get = { path = "/{id}" }
"#;

fn program(text: &str, config: &str) -> Arc<Program> {
    let config = Config::parse("weft.toml".as_ref(), config, None).unwrap_or_else(|found| panic!("{}", found[0]));
    let files = Files::from([(FILE.to_owned(), text.into())]);
    Program::check("t", files, config).unwrap_or_else(|found| panic!("{}", found[0]))
}

/// What each `test_` function of a file returns.
fn run(text: &str, config: &str) -> Vec<(String, Result<Json>)> {
    let tests = Test::all_in(&program(text, config), FILE);
    assert!(!tests.is_empty());
    let outcome = |test: &Test| Ok(serde_json::from_str(&test.run("t", &Arc::default())?.to_json_string()?).unwrap());
    tests.iter().map(|test| (test.name.clone(), outcome(test))).collect()
}

/// Runs a file of script tests.
fn assert_all_pass(text: &str, config: &str) {
    let outcomes = run(text, config).into_iter();
    let failures: Vec<_> = outcomes.filter_map(|(name, outcome)| Some(format!("{name}: {}", outcome.err()?))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
