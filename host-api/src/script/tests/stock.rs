//! Stock Rhai as the judge: a program must give the same value on Weft, or fail on both.

use rhai::{Dynamic, Engine, EvalAltResult};

use super::*;
use crate::{script::names, value::Range};

/// Weft's own methods of the language's values, which Rhai cannot judge.
const ADDED: [(&str, usize); 8] = [
    ("take", 2),
    ("skip", 2),
    ("join", 2),
    ("flat_map", 2),
    ("sorted_by", 2),
    ("group_by", 2),
    ("to_map", 2),
    ("to_map", 3),
];

/// The functions that Rhai has too, in a fixed order.
pub fn functions() -> impl Iterator<Item = &'static names::Overloads> {
    let is_rhais = |named: &&names::Overloads| {
        named.host_functions().any(|function| function.is_of_language() && !function.yields)
            && !ADDED.contains(&(named.name, named.arity))
    };
    let mut all: Vec<_> = names::all().filter(is_rhais).collect();
    all.sort_by_key(|named| (named.name, named.arity));
    all.into_iter()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    SameValue,
    BothFail,
    /// The manual says that Weft differs here.
    Documented,
    /// Rhai's parser or Weft's checks refuse it, or it outgrows the judge's limits.
    NotRun,
}

pub struct Stock {
    engine: Engine,
    document: &'static str,
}

impl Stock {
    pub fn new(document: &'static str) -> Self {
        let mut engine = Engine::new();
        engine.set_max_operations(200_000).set_max_expr_depths(400, 400).set_max_call_levels(32);
        engine.set_max_string_size(1 << 16).set_max_array_size(1 << 14).set_max_map_size(1 << 14);
        Self { engine, document }
    }

    /// Runs `main(d)` on both. On Rhai `d` is a plain map, and on Weft a document.
    pub fn compare(&self, source: &str) -> Result<Verdict, String> {
        let Ok(ast) = self.engine.compile(source) else { return Ok(Verdict::NotRun) };
        let document = || Value::from(Json::parse(self.document.into()).unwrap());
        let expected =
            self.engine.call_fn::<Dynamic>(&mut rhai::Scope::new(), &ast, "main", (to_dynamic(&document()),));
        if expected.as_ref().is_err_and(|error| error.unwrap_inner().is_system_exception()) {
            return Ok(Verdict::NotRun);
        }
        let program = match load_with(Arc::default(), &[(MAIN, source)]) {
            Ok(program) => program,
            Err(_) if expected.is_err() => return Ok(Verdict::BothFail),
            Err(problems) if is_deliberate(&problems[0]) => return Ok(Verdict::NotRun),
            Err(problems) => return Err(format!("{source}\n    refused: {}", problems[0])),
        };
        let got = call_for(&program, "main", self.document, |value| Ok(format!("{:?}", to_dynamic(&value))));
        match (expected, got) {
            (Ok(expected), Ok(got)) if format!("{expected:?}") == got => Ok(Verdict::SameValue),
            (Err(_), Err(error)) if error.message != "the host panicked" => Ok(Verdict::BothFail),
            (Err(error), Ok(_)) if is_meant(&error, source) => Ok(Verdict::Documented),
            (Ok(_), Err(error)) if is_stricter(&error.message) => Ok(Verdict::Documented),
            (expected, got) => {
                let got = got.map_err(|error| error.to_string());
                Err(format!("{source}\n    stock: {expected:?}\n    ours:  {got:?}"))
            }
        }
    }
}

/// The checks at load that refuse what Rhai would run without a word.
fn is_deliberate(problem: &Diagnostic) -> bool {
    ["and returns `()`", "cannot change"].iter().any(|words| problem.message.contains(words))
}

/// Whether Rhai fails where Weft does what was meant.
fn is_meant(error: &EvalAltResult, source: &str) -> bool {
    match error.unwrap_inner() {
        EvalAltResult::ErrorFunctionNotFound(signature, _) => {
            let (name, types) = signature.split_once(" (").unwrap_or_default();
            let is_of_floats = names::named(name)
                .iter()
                .flat_map(|named| named.host_functions())
                .any(|function| function.topic == "Numbers" || name == "range");
            let takes_numbers = types.trim_end_matches(')').split(", ").all(|it| matches!(it, "i64" | "f64"));
            (is_of_floats && takes_numbers) || signature.contains("different types cannot be sorted")
        }
        EvalAltResult::ErrorDotExpr(message, _) => {
            source.contains("?.")
                || (message.contains("i64")
                    && names::all()
                        .any(|it| names::getter(it.name).is_some() && message.contains(&format!("'{}'", it.name))))
        }
        // Rhai's closures share what they capture, and Weft's have copies.
        EvalAltResult::ErrorDataRace(..) => true,
        _ => false,
    }
}

fn is_stricter(message: &str) -> bool {
    /// Rhai still lets these take a function's name for the function, which it has deprecated.
    const BY_NAME: [&str; 11] =
        ["all", "dedup", "drain", "filter", "index_of", "map", "reduce", "reduce_rev", "retain", "some", "sort"];
    let is_by_name = message.ends_with("not a value of type `string`")
        && BY_NAME.iter().any(|method| message.starts_with(&format!("`{method}`: ")));
    is_by_name
        || ["neither less nor greater than a number", "needs padding"].iter().any(|words| message.contains(words))
}

fn to_dynamic(value: &Value) -> Dynamic {
    match value {
        Value::Unit => Dynamic::UNIT,
        Value::Int(int) => (*int).into(),
        Value::Char(char) => char.get().into(),
        _ if let Some(flag) = value.as_bool() => flag.into(),
        _ if let Some(float) = value.as_float() => float.into(),
        _ if let Some(text) = value.as_str() => text.as_ref().into(),
        _ if let Some(items) = value.as_array() => {
            Dynamic::from_array(items.iter().map(|it| to_dynamic(&it)).collect())
        }
        _ if let Some(map) = value.as_map() => {
            Dynamic::from_map(map.entries().map(|(key, value)| (key.as_ref().into(), to_dynamic(&value))).collect())
        }
        _ if let Some(range) = value.as_opaque::<Range>() => match range.written_end() {
            end if range.is_inclusive() => Dynamic::from(range.start..=end),
            end => Dynamic::from(range.start..end),
        },
        _ => value.type_name().into(),
    }
}
