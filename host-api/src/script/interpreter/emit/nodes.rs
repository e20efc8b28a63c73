//! Constructors for Rhai's nodes.

use std::{cell::RefCell, num::NonZero};

use foldhash::HashMap;
use rhai::{
    Expr, FnAccess, FnCallExpr, FnCallHashes, Module, Position, ScriptFuncDef, ScriptFuncPayload, Stmt, StmtBlock,
};

pub fn definition<'a>(name: &str, params: impl Iterator<Item = &'a String>, body: StmtBlock) -> ScriptFuncDef {
    ScriptFuncDef {
        name: name.into(),
        params: params.map(Into::into).collect(),
        body: ScriptFuncPayload::Statements(body),
        access: FnAccess::Public,
        this_type: None,
    }
}

pub fn block(statements: impl IntoIterator<Item = Stmt>, at: Position) -> StmtBlock {
    StmtBlock::new(statements, at, at)
}

/// `offset` counts back from the newest variable in scope, which is 1.
pub fn variable(name: &str, offset: usize, at: Position) -> Expr {
    let short = u8::try_from(offset).ok().and_then(NonZero::new);
    Expr::Variable(Box::new((NonZero::new(offset), name.into(), Default::default(), 0)), short, at)
}

pub fn call_node(name: &str, hashes: FnCallHashes, args: Vec<Expr>) -> Box<FnCallExpr> {
    Box::new(FnCallExpr {
        namespace: Default::default(),
        name: name.into(),
        hashes,
        args: args.into(),
        capture_parent_scope: false,
        op_token: None,
    })
}

/// A call of a native function.
pub fn call(name: &str, args: impl Into<Vec<Expr>>, at: Position) -> Expr {
    let args = args.into();
    Expr::FnCall(call_node(name, native(name, args.len()), args), at)
}

/// Passes a value through one of the intrinsics.
pub fn through(intrinsic: &str, value: Expr) -> Expr {
    let at = value.position();
    call(intrinsic, [Expr::Unit(at), value], at)
}

pub fn native(name: &str, arity: usize) -> FnCallHashes {
    FnCallHashes::from_native_only(hash(name, arity))
}

/// The number by which Rhai looks a function up. It tells it only when a function is defined.
pub fn hash(name: &str, arity: usize) -> u64 {
    thread_local! {
        static KNOWN: RefCell<HashMap<(String, usize), u64>> = RefCell::default();
    }
    let params = vec![String::new(); arity];
    let ask = || Module::new().set_script_fn(definition(name, params.iter(), StmtBlock::default()));
    KNOWN.with_borrow_mut(|known| {
        if known.len() > 4096 {
            known.clear();
        }
        *known.entry((name.into(), arity)).or_insert_with(ask)
    })
}
