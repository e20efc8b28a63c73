//! Runs functions on Rhai.
//!
//! Values become `Dynamic` only at this edge, and arrays and maps cross it as handles that are
//! opened, one level at a time, when Rhai changes them or has no other way to read them.

mod convert;
mod dispatch;
mod emit;
mod engine;
mod errors;
mod guards;
mod handle;
mod intrinsics;
pub mod kept;
mod text;

use std::{cell::RefCell, rc::Rc};

use convert::Edge;
pub use convert::prepare_capture;
pub use dispatch::entry_name;
#[cfg(test)]
pub use guards::CALLERS;
use rhai::{AST, Caches, Dynamic, EvalAltResult, EvalContext, GlobalRuntimeState, Module, ParseError};
use smallvec::SmallVec;

use super::{
    names::GETTERS,
    tree::{FunctionId, Tree},
    unit::Unit,
};
use crate::{Result, Site, Value};

type RhaiResult<T = Dynamic> = Result<T, Box<EvalAltResult>>;

/// Rhai reaches a function from outside its file through one of the same arity, so there is a bound.
pub const MOST_PARAMS: usize = 32;

pub fn parse(text: &str) -> Result<AST, ParseError> {
    engine::get().compile(text)
}

/// One file's functions in Rhai's form.
#[derive(Default)]
pub struct File {
    module: Option<Rc<Module>>,
    targets: Rc<[intrinsics::Target]>,
    /// Kept between calls for what they have cached. A suspended call holds its own.
    #[expect(clippy::vec_box, reason = "a session is large, and moves at every call")]
    idle: RefCell<Vec<Box<Session>>>,
}

struct Session {
    global: GlobalRuntimeState,
    caches: Caches,
    variables: rhai::Scope<'static>,
    edge: Rc<Edge>,
}

const IDLE_SESSIONS: usize = 4;

impl File {
    pub fn new(tree: &Tree, file: usize) -> Self {
        let (module, targets) = emit::module(tree, file);
        Self { module: Some(Rc::new(module)), targets: targets.into(), idle: RefCell::default() }
    }

    fn call<'a>(
        &self,
        unit: &Rc<Unit>,
        name: &str,
        args: impl Iterator<Item = &'a Value>,
        site: Option<&Site>,
    ) -> Result<Value> {
        let args = |edge: &Edge| {
            let mut all = SmallVec::new();
            args.for_each(|arg| all.push(edge.to_dynamic(arg)));
            all
        };
        self.call_with(unit, name, args, |edge, result| edge.to_value(&result), site)
    }

    fn call_with(
        &self,
        unit: &Rc<Unit>,
        name: &str,
        args: impl FnOnce(&Edge) -> SmallVec<[Dynamic; 4]>,
        convert_result: impl FnOnce(&Edge, Dynamic) -> Result<Value>,
        site: Option<&Site>,
    ) -> Result<Value> {
        let engine = engine::get();
        let idle = self.idle.borrow_mut().pop();
        let mut session = idle.unwrap_or_else(|| {
            let (mut global, edge) = (engine.new_global_runtime_state(), Rc::new(Edge::new(self.targets.clone())));
            global.lib.extend(self.module.clone());
            global.tag = Dynamic::from(edge.clone());
            Box::new(Session { global, caches: Caches::new(), variables: rhai::Scope::new(), edge })
        });
        let Session { global, caches, variables, edge } = &mut *session;
        edge.begin(unit);
        let mut args = args(edge);
        let mut args: SmallVec<[&mut Dynamic; 4]> = args.iter_mut().collect();
        let result =
            EvalContext::new(&engine, global, caches, variables, None).call_fn_raw(name, false, false, &mut args);
        let result = match result {
            Ok(value) => convert_result(edge, value),
            Err(error) => Err(errors::to_error(*error, edge, site)),
        };
        edge.end();
        let mut idle = self.idle.borrow_mut();
        if idle.len() < IDLE_SESSIONS {
            idle.push(session);
        }
        result
    }
}

pub fn call(unit: &Rc<Unit>, id: FunctionId, captures: &[Value], args: &[Value]) -> Result<Value> {
    let function = &unit.tree.functions[id];
    unit.interpreted(function.file).call(
        unit,
        &emit::function_name(id),
        captures.iter().chain(args),
        Some(&function.site),
    )
}

thread_local! {
    /// It has no script functions, so nothing that it calls can have an effect behind our back.
    static NO_FILE: Rc<File> = Rc::default();
}

/// Calls one of Rhai's own functions or operators for lowered code. `None` if that fails.
pub fn builtin(unit: &Rc<Unit>, name: &str, args: &[Value]) -> Option<Value> {
    NO_FILE.with(Rc::clone).call(unit, name, args.iter(), None).ok()
}

/// As [`builtin`], for a property such as `text.len`.
#[cold]
pub fn getter(unit: &Rc<Unit>, name: &str, value: &Value) -> Option<Value> {
    GETTERS.contains(&name).then(|| builtin(unit, &format!("get${name}"), std::slice::from_ref(value)))?
}
