//! Observables and their operators, as scripts call them.

mod combine;
mod errors;
mod filter;
mod sources;
mod time;
mod transform;

use super::{Args, Library};
use crate::{
    Result, Value,
    rx::{self, Observable},
    value::Func,
};

pub(super) fn define(library: &mut Library) {
    sources::define(library);
    transform::define(library);
    filter::define(library);
    time::define(library);
    combine::define(library);
    errors::define(library);
}

impl Args<'_> {
    /// An observable, or an array or range that stands for one.
    #[inline]
    pub fn observable(self, index: usize) -> Result<Observable> {
        rx::from(self.value(index)).ok_or_else(|| self.wrong(index, "an observable or an array, such as `just(x)`"))
    }

    /// The receiver of an operator.
    #[inline]
    fn this(self) -> Result<Observable> {
        match self.value(0) {
            Value::Observable(observable) => Ok(observable.clone()),
            _ => Err(self.wrong(0, "an observable")),
        }
    }

    /// A closure of one parameter, if it was given.
    fn optional_func(self, index: usize) -> Result<Option<Func>> {
        self.optional(index, |args, index| args.func(index, 1))
    }

    /// A value to emit as it is. A closure here is a mix-up with the operator that takes one.
    fn item(self, index: usize, instead: &str) -> Result<Value> {
        match self.value(index) {
            Value::Func(_) => {
                Err(self.error(format!("it takes the value itself, not a closure; to compute one, use {instead}")))
            }
            item => Ok(item.clone()),
        }
    }
}
