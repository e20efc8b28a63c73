//! Our errors as Rhai's, and back.

use rhai::{Dynamic, EvalAltResult, Position};

use super::{RhaiResult, convert::Edge, handle::Handle};
use crate::{Error, Result, Site, Value, scope::log};

/// Lets a host error travel through Rhai as a thrown value.
pub trait OrThrow<T> {
    fn or_throw(self) -> RhaiResult<T>;
}

impl<T> OrThrow<T> for Result<T> {
    fn or_throw(self) -> RhaiResult<T> {
        self.map_err(|error| EvalAltResult::ErrorRuntime(Handle::wrap(error.into()), Position::NONE).into())
    }
}

/// An error that Rhai would have raised itself, had the value not been a handle.
pub fn mistake<T>(message: String) -> RhaiResult<T> {
    Err(EvalAltResult::ErrorArithmetic(message, Position::NONE).into())
}

/// `function` is where the function that failed is written.
pub fn to_error(mut error: EvalAltResult, edge: &Edge, function: Option<&Site>) -> Error {
    let mut at = error.take_position();
    while let EvalAltResult::ErrorInFunctionCall(_, _, inner, _) = error {
        error = *inner;
        at = error.take_position().or_else(at);
    }
    let error = match error {
        EvalAltResult::ErrorRuntime(value, _) | EvalAltResult::ErrorTerminated(value, _) => {
            error_in(&value).unwrap_or_else(|| edge.to_value(&value).map_or_else(|error| error, thrown))
        }
        EvalAltResult::ErrorFunctionNotFound(signature, _) => Error::script(not_found(&signature)),
        EvalAltResult::ErrorMismatchDataType(wanted, given, _) if wanted == "bool" => Error::script(format!(
            "a condition must be `true` or `false`, not a value of type `{given}`; compare it, as in `x != ()`"
        )),
        EvalAltResult::ErrorMismatchDataType(wanted, given, _) if wanted == "string" && given == "i64" => {
            Error::script("a map's key must be a string, not an integer; use `to_string()`")
        }
        other => Error::script(other.to_string()),
    };
    let Some(function) = function else { return error };
    error.at(&Site { line: at.line().map_or(function.line, |line| line as u32), ..function.clone() })
}

fn error_in(value: &Dynamic) -> Option<Error> {
    value.read_lock::<Handle>()?.0.as_opaque::<Error>().cloned()
}

fn thrown(value: Value) -> Error {
    let text = |value: &Value| value.as_str().map(String::from);
    let body = value.as_str().is_none().then(|| value.to_document().ok()).flatten();
    let message = (text(&value))
        .or_else(|| text(&value.as_map()?.get("message")?))
        .or_else(|| Some(body.as_ref()?.text().into()))
        .unwrap_or_else(|| format!("a value of type `{}` was thrown", value.type_name()));
    Error::script(message).with(|error| (error.body, error.is_thrown) = (body, true))
}

fn not_found(signature: &str) -> String {
    let signature = signature.replace("&str | ImmutableString | String", "string");
    match signature.split_once(" (") {
        Some((name, _)) if super::emit::is_generated(name) => "a closure got the wrong number of arguments".into(),
        Some((name @ ("to_int" | "to_float"), "string)")) => {
            format!("`{name}` does not work on (string): use `parse_int` or `parse_float`")
        }
        Some((name, types)) => format!("`{name}` does not work on ({types}"),
        None => signature,
    }
}

/// Runs first in each `catch`, on what it caught.
pub fn caught(value: &mut Dynamic, edge: &Edge, at: Site) -> RhaiResult<()> {
    if let Some(error) = error_in(value) {
        if !error.is_recoverable() {
            return Err(error).or_throw();
        }
        log::handled(&error);
        if error.is_thrown {
            *value = edge
                .to_dynamic(&error.body.as_ref().map_or_else(|| error.message.as_str().into(), |body| body.to_value()));
        }
    } else if let Ok(mut described) = value.as_map_mut()
        && let (Some(message), true) = (described.get("message"), described.contains_key("position"))
    {
        let line = described.get("line").and_then(|line| line.as_int().ok()).map_or(at.line, |line| line as u32);
        log::handled(&Error::script(message.to_string()).at(&Site { line, ..at }));
        described.insert("kind".into(), "script".into());
    }
    Ok(())
}
