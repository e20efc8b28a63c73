//! A host function's arguments, with errors that name the function, the parameter and the fix.

use std::{borrow::Cow, time::Duration};

use super::HostFn;
use crate::{
    Error, Result, Value,
    value::{ArrayRef, Func, MapRef, Opaque},
};

#[derive(Clone, Copy)]
pub struct Args<'a> {
    pub function: &'static HostFn,
    /// As many as the signature allows, with the receiver first.
    pub values: &'a [Value],
}

impl<'a> Args<'a> {
    /// An optional argument that was left out is `()`.
    #[inline]
    pub fn value(self, index: usize) -> &'a Value {
        const UNIT: &Value = &Value::Unit;
        self.values.get(index).unwrap_or(UNIT)
    }

    /// Reads an argument with one of the other methods, if it was given.
    pub fn optional<T>(self, index: usize, read: impl FnOnce(Self, usize) -> Result<T>) -> Result<Option<T>> {
        (index < self.values.len()).then(|| read(self, index)).transpose()
    }

    pub fn int(self, index: usize) -> Result<i64> {
        self.value(index).as_int().ok_or_else(|| self.wrong(index, "an integer"))
    }

    pub fn count(self, index: usize) -> Result<usize> {
        self.at_least(index, 0, "an integer of 0 or more")
    }

    pub fn positive(self, index: usize) -> Result<usize> {
        self.at_least(index, 1, "an integer of 1 or more")
    }

    pub fn millis(self, index: usize) -> Result<Duration> {
        self.at_least(index, 0, "whole milliseconds, 0 or more").map(duration)
    }

    pub fn positive_millis(self, index: usize) -> Result<Duration> {
        self.at_least(index, 1, "whole milliseconds, 1 or more").map(duration)
    }

    pub fn str(self, index: usize) -> Result<Cow<'a, str>> {
        self.value(index).as_str().ok_or_else(|| self.wrong(index, "a string"))
    }

    pub fn array(self, index: usize) -> Result<ArrayRef<'a>> {
        self.value(index).as_array().ok_or_else(|| self.wrong(index, "an array"))
    }

    pub fn map(self, index: usize) -> Result<MapRef<'a>> {
        self.value(index).as_map().ok_or_else(|| self.wrong(index, "a map"))
    }

    pub fn opaque<T: Opaque>(self, index: usize, expected: &str) -> Result<&'a T> {
        self.value(index).as_opaque().ok_or_else(|| self.wrong(index, expected))
    }

    /// A closure or function that takes `arity` arguments.
    #[inline]
    pub fn func(self, index: usize, arity: usize) -> Result<Func> {
        match self.value(index) {
            Value::Func(func) if func.arity().is_none_or(|takes| takes == arity) => Ok(func.clone()),
            other => Err(self.wrong_func(index, arity, other)),
        }
    }

    #[cold]
    fn wrong_func(self, index: usize, arity: usize, given: &Value) -> Error {
        let example = ["a", "b", "c", "d", "e", "f", "g", "h"][..arity.min(8)].join(", ");
        let plural = if arity == 1 { "" } else { "s" };
        let expected = format!("a closure with {arity} parameter{plural}, as in `|{example}| …`");
        match given {
            Value::Func(func) => {
                let (name, takes) = (self.function.name, func.arity().unwrap_or(0));
                func.misuse(format!("`{name}` needs {expected}, but this one has {takes}"))
            }
            // An array's `reduce` takes its seed last, and an observable's takes it first.
            _ if matches!(self.function.name, "reduce" | "scan")
                && self.values.iter().any(|value| matches!(value, Value::Func(_))) =>
            {
                self.error(format!("its arguments go in this order: `{}`", self.function.usage()))
            }
            _ => self.wrong(index, &expected),
        }
    }

    /// Says that an argument is not what it must be.
    #[cold]
    pub fn wrong(self, index: usize, expected: &str) -> Error {
        let params = &self.function.params;
        let param = params.get(index).or(params.last()).map_or("", |param| param.name.trim_matches(['.', '?']));
        let given = match self.value(index) {
            Value::Int(int) => int.to_string(),
            Value::Unit => "()".into(),
            other => format!("a value of type `{}`", other.type_name()),
        };
        self.error(format!("`{param}` must be {expected}, not {given}"))
    }

    pub fn error(self, problem: impl std::fmt::Display) -> Error {
        Error::script(format!("`{}`: {problem}", self.function.name))
    }

    #[inline]
    fn at_least(self, index: usize, least: usize, expected: &str) -> Result<usize> {
        let count = self.value(index).as_int().and_then(|int| usize::try_from(int).ok());
        count.filter(|count| *count >= least).ok_or_else(|| self.wrong(index, expected))
    }
}

/// At most ten years, so that adding it to the clock cannot overflow.
fn duration(millis: usize) -> Duration {
    Duration::from_millis(millis as u64).min(Duration::from_secs(10 * 365 * 24 * 3600))
}
