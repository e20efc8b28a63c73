//! Script functions as values, and the choice between the two ways to run one.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{
    interpreter, lowered,
    tree::{Function, FunctionId},
    unit::Unit,
};
use crate::{
    Error, Result, Site, Value,
    scope::dry_run,
    value::{Callable, Func, depth_around},
};

pub struct Closure {
    pub unit: Rc<Unit>,
    pub id: FunctionId,
    /// What it captured, and then any arguments given to `curry`.
    pub bound: SmallVec<[Value; 2]>,
    depth: u16,
}

impl Closure {
    #[inline]
    pub fn of(unit: Rc<Unit>, id: FunctionId, mut bound: SmallVec<[Value; 2]>) -> Func {
        let function = &unit.tree.functions[id];
        if !function.is_lowered {
            bound.iter_mut().take(function.captures.len()).for_each(interpreter::prepare_capture);
        }
        Func::new(Self { depth: depth_around(&bound), unit, id, bound })
    }

    #[inline]
    pub fn function(&self) -> &Function {
        &self.unit.tree.functions[self.id]
    }
}

impl Callable for Closure {
    #[inline]
    fn call(&self, args: &[Value]) -> Result<Value> {
        let captures = self.function().captures.len();
        if self.bound.len() == captures {
            return call(&self.unit, self.id, &self.bound, args);
        }
        let (captures, curried) = self.bound.split_at(captures.min(self.bound.len()));
        call(&self.unit, self.id, captures, &[curried, args].concat())
    }

    fn fold(&self, args: &[Value]) -> Result<Value> {
        let function = self.function();
        let fits = self.bound.len() == function.captures.len() && args.len() == function.params.len();
        match args {
            [total, rest @ ..] if fits && interpreter::kept::is_step(function) && !dry_run::is_on() => {
                interpreter::kept::step(&self.unit, self.id, &self.bound, total, rest)
            }
            _ => self.call(args),
        }
    }

    fn end_fold(&self, total: Value) -> Result<Value> {
        interpreter::kept::settle(&self.unit, total)
    }

    #[inline]
    fn arity(&self) -> Option<usize> {
        let function = self.function();
        Some((function.captures.len() + function.params.len()).saturating_sub(self.bound.len()))
    }

    fn site(&self) -> Option<&Site> {
        Some(&self.function().site)
    }

    fn depth(&self) -> u16 {
        self.depth
    }
}

/// Lowered code has no effects, so where it gives up, the outermost call can simply run again on
/// Rhai. Edge cases and error messages then exist only there.
#[inline]
pub fn call(unit: &Rc<Unit>, id: FunctionId, captures: &[Value], args: &[Value]) -> Result<Value> {
    let function = &unit.tree.functions[id];
    if args.len() != function.params.len() {
        return Err(wrong_arity(function, args.len()));
    }
    let was_dry = dry_run::set(true);
    let value = lowered::run(unit, id, captures, args);
    dry_run::set(was_dry);
    match value {
        Some(value) => Ok(value),
        None if was_dry => Err(Error::script("lowered code gave up")),
        None => interpreter::call(unit, id, captures, args),
    }
}

#[cold]
fn wrong_arity(function: &Function, given: usize) -> Error {
    let name = function.name.as_ref().map_or("this closure".into(), |name| format!("`{name}`"));
    Error::script(format!("{name} takes {} argument(s), but got {given}", function.params.len())).at(&function.site)
}

pub fn uses_this(value: &Value) -> bool {
    matches!(value, Value::Func(func) if func.downcast::<Closure>().is_some_and(|closure| closure.function().uses_this))
}
