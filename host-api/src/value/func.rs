//! Functions as values, whatever runs them.

use std::any::Any;

use super::{Pair, Thin, Value};
use crate::{Error, Result, Site};

pub trait Callable: Any {
    fn call(&self, args: &[Value]) -> Result<Value>;

    /// Only for [`Func::call`].
    fn call_for_pair(&self, args: &[Value]) -> Pair<Result<Value>> {
        Pair::of(self.call(args))
    }

    /// One step of a fold: as `call`, with the total first. What it gives may be in a form of its
    /// own, which is good only as the next step's total and for [`end_fold`](Self::end_fold).
    fn fold(&self, args: &[Value]) -> Result<Value> {
        self.call(args)
    }

    fn end_fold(&self, total: Value) -> Result<Value> {
        Ok(total)
    }

    /// How many arguments it takes, if that is fixed.
    fn arity(&self) -> Option<usize> {
        None
    }

    /// Where it is written.
    fn site(&self) -> Option<&Site> {
        None
    }

    /// See [`Value::depth`].
    fn depth(&self) -> u16 {
        0
    }
}

#[derive(Clone)]
pub struct Func(Thin<dyn Callable>);

impl Func {
    #[inline(always)]
    pub fn new(callable: impl Callable) -> Self {
        Self(Thin::new(callable, |callable| callable as &dyn Callable))
    }

    pub fn native(function: impl Fn(&[Value]) -> Result<Value> + 'static) -> Self {
        struct Native<F>(F);

        impl<F: Fn(&[Value]) -> Result<Value> + 'static> Callable for Native<F> {
            fn call(&self, args: &[Value]) -> Result<Value> {
                self.0(args)
            }
        }

        Self::new(Native(function))
    }

    #[inline(always)]
    pub fn call(&self, args: &[Value]) -> Result<Value> {
        self.0.call_for_pair(args).open()
    }

    #[inline(always)]
    pub fn call_one(&self, arg: &Value) -> Result<Value> {
        self.call(std::slice::from_ref(arg))
    }

    /// An error for a result that its caller cannot use, placed at the function's line.
    pub fn misuse(&self, message: String) -> Error {
        Error::script(message).with(|error| error.site = self.site().cloned())
    }

    pub fn downcast<T: Callable>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}

impl std::ops::Deref for Func {
    type Target = dyn Callable;

    #[inline]
    fn deref(&self) -> &dyn Callable {
        &*self.0
    }
}
