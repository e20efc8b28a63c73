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
    value::{Callable, Func, Pair, depth_around},
};

pub struct Closure {
    pub unit: Rc<Unit>,
    pub id: FunctionId,
    /// What it captured, and then any arguments given to `curry`.
    pub bound: SmallVec<[Value; 2]>,
    depth: u16,
}

impl Closure {
    #[inline(always)]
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

    #[inline(never)]
    fn call_curried(&self, args: &[Value]) -> Pair<Result<Value>> {
        let (captures, curried) = self.bound.split_at(self.function().captures.len().min(self.bound.len()));
        Pair::of(call(&self.unit, self.id, captures, &[curried, args].concat()))
    }
}

impl Callable for Closure {
    #[inline(always)]
    fn call(&self, args: &[Value]) -> Result<Value> {
        if self.bound.len() == self.function().captures.len() {
            return call(&self.unit, self.id, &self.bound, args);
        }
        self.call_curried(args).open()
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
#[inline(always)]
pub fn call(unit: &Rc<Unit>, id: FunctionId, captures: &[Value], args: &[Value]) -> Result<Value> {
    let function = &unit.tree.functions[id];
    if args.len() != function.params.len() {
        return Err(wrong_arity(function, args.len()));
    }
    let was_dry = dry_run::set(true);
    let value = lowered::run(unit, id, captures, args);
    dry_run::set(was_dry);
    value.map_or_else(|| on_rhai(unit, id, captures, args).open(), Ok)
}

#[inline(never)]
fn on_rhai(unit: &Rc<Unit>, id: FunctionId, captures: &[Value], args: &[Value]) -> Pair<Result<Value>> {
    let gave_up = || Err(Error::script("lowered code gave up"));
    Pair::of(if dry_run::is_on() { gave_up() } else { interpreter::call(unit, id, captures, args) })
}

#[cold]
fn wrong_arity(function: &Function, given: usize) -> Error {
    let name = function.name.as_ref().map_or("this closure".into(), |name| format!("`{name}`"));
    Error::script(format!("{name} takes {} argument(s), but got {given}", function.params.len())).at(&function.site)
}

pub fn uses_this(value: &Value) -> bool {
    matches!(value, Value::Func(func) if func.downcast::<Closure>().is_some_and(|closure| closure.function().uses_this))
}
