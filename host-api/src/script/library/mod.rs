//! The functions that the host gives to scripts. Each is defined once, over [`Value`], and serves
//! both Rhai and lowered code.

mod args;
mod collections;
mod operators;
mod responses;
mod standard;
mod testing;

use std::{ops::RangeInclusive, sync::LazyLock};

pub use args::Args;

use crate::{Result, Value};

pub type Body = fn(Args<'_>) -> Result<Value>;

/// The most arguments that a `...rest` parameter allows in all.
pub(super) const MOST_ARGUMENTS: usize = 9;

pub struct HostFn {
    /// With its namespace, as in `log::info`.
    pub name: &'static str,
    pub params: Vec<Param>,
    pub returns: &'static str,
    pub doc: &'static str,
    pub arity: RangeInclusive<usize>,
    pub class: Class,
    body: Body,
}

pub struct Param {
    pub name: &'static str,
    pub type_name: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    /// Calling it twice is the same as once, so lowered code may call it.
    Pure,
    /// It logs, starts something, or reads the clock or a random source.
    Effect,
    /// An effect that only tests may have.
    Test,
}

#[derive(Default)]
pub struct Library {
    pub functions: Vec<HostFn>,
}

pub static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let mut library = Library::default();
    collections::define(&mut library);
    operators::define(&mut library);
    responses::define(&mut library);
    standard::define(&mut library);
    testing::define(&mut library);
    library
});

impl Library {
    /// Adds a function, from a signature such as `take(this: observable, n: int) -> observable`.
    ///
    /// `n?: int` is optional, and `...inputs: observable` stands for one or more. A first parameter
    /// called `this` makes it a method of the type with that [name](Value::type_name), so several
    /// functions may share a name. Other types are for readers: the body checks through [`Args`].
    pub fn pure(&mut self, signature: &'static str, doc: &'static str, body: Body) {
        self.add(signature, doc, Class::Pure, body);
    }

    pub fn effect(&mut self, signature: &'static str, doc: &'static str, body: Body) {
        self.add(signature, doc, Class::Effect, body);
    }

    pub fn test(&mut self, signature: &'static str, doc: &'static str, body: Body) {
        self.add(signature, doc, Class::Test, body);
    }

    fn add(&mut self, signature: &'static str, doc: &'static str, class: Class, body: Body) {
        let (name, rest) = signature.split_once('(').expect("a signature has parameters");
        let (params, returns) = rest.rsplit_once(')').expect("a signature has parameters");
        let params: Vec<Param> = (params.split(", ").filter(|param| !param.is_empty()))
            .map(|param| param.split_once(": ").expect("a parameter has a type"))
            .map(|(name, type_name)| Param { name, type_name })
            .collect();
        let least = params.iter().filter(|param| !param.name.ends_with('?')).count();
        let most = if params.iter().any(|param| param.name.starts_with("...")) { MOST_ARGUMENTS } else { params.len() };
        let returns = returns.strip_prefix(" -> ").unwrap_or("()");
        self.functions.push(HostFn { name, params, returns, doc, arity: least..=most, class, body });
    }
}

impl HostFn {
    /// The type that it is a method of.
    pub fn receiver(&self) -> Option<&'static str> {
        self.params.first().filter(|param| param.name == "this").map(|param| param.type_name)
    }

    /// How a call of it is written, as in `observable.take(n)`.
    pub fn usage(&self) -> String {
        let params: Vec<_> = self.params.iter().map(|param| param.name).filter(|name| *name != "this").collect();
        let receiver = self.receiver().map(|receiver| format!("{receiver}.")).unwrap_or_default();
        format!("{receiver}{}({})", self.name, params.join(", "))
    }

    #[inline]
    pub fn call(&'static self, values: &[Value]) -> Result<Value> {
        let result = (self.body)(Args { function: self, values })?;
        if let Value::Observable(observable) = &result {
            observable.holds(values);
        }
        Ok(result)
    }
}
