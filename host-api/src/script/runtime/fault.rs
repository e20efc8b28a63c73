//! Mistakes at run time, and what `throw` and `catch` make of them.

use std::fmt::Display;

use crate::{
    Error, Value,
    scope::{Scope, log},
    value::{Kind, error::Fault},
};

/// `name` is the one that Rhai has for this kind of mistake.
#[cold]
pub fn named(name: &'static str, message: impl Into<String>) -> Error {
    mark(Error::script(message), name)
}

pub fn mark(error: Error, name: &'static str) -> Error {
    error.with(|error| error.fault = Some(Fault { name, column: 0, bounds: None }))
}

#[cold]
pub fn arithmetic(message: impl Into<String>) -> Error {
    named("ErrorArithmetic", message)
}

#[cold]
pub fn mismatch(given: &Value, expected: &str) -> Error {
    let given = given.type_name();
    let message = match (given, expected) {
        (_, "bool") => {
            format!("a condition must be `true` or `false`, not a value of type `{given}`; compare it, as in `x != ()`")
        }
        ("i64", "string") => "a map's key must be a string, not an integer; use `to_string()`".into(),
        _ => format!("Data type incorrect: {given} (expecting {expected})"),
    };
    named("ErrorMismatchDataType", message)
}

/// For an index past the end of an array, a string or the bits of an integer.
#[cold]
pub fn out_of_bounds(kind: Kind, len: usize, index: i64) -> Error {
    let (name, title, whole, part) = match kind {
        Kind::Array => ("ErrorArrayBounds", "Array", "array", "element"),
        Kind::Str => ("ErrorStringBounds", "String", "string", "character"),
        _ => ("ErrorBitFieldBounds", "Bit-field", "bit-field", "bit"),
    };
    let size = match len {
        0 => format!("{whole} is empty"),
        1 => format!("only 1 {part} in {whole}"),
        _ => format!("only {len} {part}s in {whole}"),
    };
    Error::script(format!("{title} index {index} out of bounds: {size}"))
        .with(|error| error.fault = Some(Fault { name, column: 0, bounds: Some((len, index)) }))
}

/// For a function or an operator that takes no such arguments.
#[cold]
pub fn not_found<'a>(name: impl Display, args: impl IntoIterator<Item = &'a Value>, advice: Option<&str>) -> Error {
    let types: Vec<_> = args.into_iter().map(Value::type_name).collect();
    let advice = match advice {
        _ if types.contains(&"bigint") => {
            ": an integer beyond 64 bits can be passed on and compared for equality, no more"
        }
        Some(advice) => advice,
        None if types.contains(&"observable") => {
            ": an observable gives its item to `.await`, or to a closure, as in `.map(|item| …)`"
        }
        None => "",
    };
    named("ErrorFunctionNotFound", format!("`{name}` does not work on ({}){advice}", types.join(", ")))
}

/// The error that `throw value` raises.
#[cold]
pub fn thrown(value: Value) -> Error {
    if let Some(error) = value.as_opaque::<Error>() {
        return error.clone();
    }
    let text = |value: &Value| value.as_str().map(String::from);
    let body = value.as_str().is_none().then(|| value.to_document().ok()).flatten();
    let message = (text(&value))
        .or_else(|| text(&value.as_map()?.get("message")?))
        .or_else(|| Some(body.as_ref()?.text().into()))
        .unwrap_or_else(|| format!("a value of type `{}` was thrown", value.type_name()));
    let error = Error::script(message).with(|error| (error.body, error.is_thrown) = (body, true));
    if let Some(scope) = Scope::try_current() {
        scope.thrown.set(Some(Box::new((error.message.clone(), value))));
    }
    error
}

/// What a `catch` is given for an error.
#[cold]
pub fn caught(error: &Error) -> Value {
    log::handled(error);
    if error.was_awaited {
        return error.clone().into();
    }
    if error.is_thrown {
        // It stays in the scope, since `throw;` may raise the same error again.
        let kept = Scope::try_current().and_then(|scope| {
            let thrown = scope.thrown.take()?;
            let kept = thrown.downcast_ref::<(String, Value)>().cloned();
            scope.thrown.set(Some(thrown));
            kept
        });
        return match (kept, &error.body) {
            (Some(kept), _) if kept.0 == error.message => kept.1,
            (_, Some(body)) => body.to_value(),
            (_, None) => error.message.as_str().into(),
        };
    }
    let Some(Fault { name, column, bounds }) = error.fault else { return error.clone().into() };
    let mut fields = vec![
        ("kind", "script".into()),
        ("error", name.into()),
        ("message", error.message.as_str().into()),
        ("line", error.site.as_ref().map(|site| i64::from(site.line)).into()),
        ("position", i64::from(column).into()),
    ];
    fields.extend(
        bounds.into_iter().flat_map(|(len, index)| [("length", Value::Int(len as i64)), ("index", index.into())]),
    );
    Value::map(fields)
}
