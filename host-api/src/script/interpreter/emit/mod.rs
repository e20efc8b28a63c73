//! From our tree to Rhai's, with the few calls added that handles and limits need.

mod expression;
mod nodes;
mod statement;

use compact_str::{CompactString, format_compact};
use nodes::{call, definition, variable};
use rhai::{Expr, Module, Position, Stmt};

use super::{
    MOST_PARAMS,
    intrinsics::{APPLY, Target, UNSEAL},
    kept,
};
use crate::script::tree::{Function, FunctionId, Tree};

/// Functions go by number, so that none of them can hide one of the host's or Rhai's.
pub fn function_name(id: FunctionId) -> CompactString {
    CompactString::const_new("fn_") + itoa::Buffer::new().format(id)
}

pub fn function_id(name: &str) -> Option<FunctionId> {
    name.strip_prefix("fn_")?.parse().ok()
}

pub fn trampoline_name(arity: usize) -> CompactString {
    format_compact!("apply_{arity}")
}

pub fn is_generated(name: &str) -> bool {
    function_id(name).is_some() || name.starts_with("apply_")
}

/// Also returns what the module's calls of `INVOKE` refer to.
pub fn module(tree: &Tree, file: usize) -> (Module, Vec<Target>) {
    let (mut module, mut targets) = (Module::new(), Vec::new());
    for &id in &tree.files[file] {
        let function = &tree.functions[id];
        let mut body = Emitter { tree, function, locals: 0, targets: &mut targets }.block(&function.body);
        if kept::is_step(function) {
            let total = variable(&function.params[0], function.params.len(), Position::NONE);
            let unseal = Stmt::Expr(Box::new(call(UNSEAL, [total], Position::NONE)));
            body = nodes::block([unseal, Stmt::Block(Box::new(body))], function.body.at);
        }
        module.set_script_fn(definition(&function_name(id), function.captures.iter().chain(&function.params), body));
    }
    (module, targets)
}

/// `fn apply_2(f, a1, a2) { $apply(f, [a1, a2]) }`, and so on. They are script functions because
/// Rhai's array methods find out what a callback takes by trying it.
pub fn add_trampolines(module: &mut Module) {
    for arity in 0..=MOST_PARAMS {
        let params: Vec<String> = (0..=arity).map(|index| format!("a{index}")).collect();
        let param = |index: usize| variable(&params[index], arity + 1 - index, Position::NONE);
        let args = Expr::Array((1..=arity).map(param).collect(), Position::NONE);
        let body = Stmt::Expr(Box::new(call(APPLY, [param(0), args], Position::NONE)));
        module.set_script_fn(definition(&trampoline_name(arity), params.iter(), nodes::block([body], Position::NONE)));
    }
}

struct Emitter<'a> {
    tree: &'a Tree,
    function: &'a Function,
    /// How many are in scope.
    locals: usize,
    targets: &'a mut Vec<Target>,
}
