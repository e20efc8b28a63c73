//! An app's files, checked and ready to run on any worker.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{
    function::Closure,
    load,
    tree::{Callee, Expr, FunctionId, Tree},
    unit::Unit,
};
use crate::{Diagnostic, Error, Result, config::Config, value::Func};

/// Script text by its path from the scripts root, with `/` between folders.
pub type Files = BTreeMap<String, Arc<str>>;

static IS_LOWERING: AtomicBool = AtomicBool::new(true);

/// Turns lowering on or off, for all programs checked from now on.
pub fn set_lowering(is_on: bool) {
    IS_LOWERING.store(is_on, Ordering::Relaxed);
}

pub struct Program {
    pub files: Files,
    pub config: Arc<Config>,
    pub warnings: Vec<Diagnostic>,
    pub(super) tree: Arc<Tree>,
    pub(super) outlines: BTreeMap<String, Outline>,
}

/// What others may know of a file.
#[derive(Default)]
pub(super) struct Outline {
    pub functions: Vec<FunctionInfo>,
    pub explanations: Vec<Explanation>,
}

/// A named function of a file.
pub struct FunctionInfo {
    pub name: String,
    pub params: Vec<String>,
    pub line: u32,
    pub doc: String,
    /// The only properties of its first parameter that it can read; `None` if it may read any.
    pub reads: Option<Vec<String>>,
    pub(super) id: FunctionId,
}

/// How one function or closure runs.
pub struct Explanation {
    pub name: String,
    pub line: u32,
    /// The line that keeps it on Rhai, and why.
    pub obstacle: Option<(u32, String)>,
}

impl Program {
    /// Finds every problem in the files' code. `*.test.rhai` files may call the test functions.
    pub fn check(app: &str, files: Files, config: Arc<Config>) -> Result<Arc<Self>, Vec<Diagnostic>> {
        Self::check_with(app, files, config, IS_LOWERING.load(Ordering::Relaxed))
    }

    /// As [`check`](Self::check), with lowering on or off for this program alone.
    pub fn check_with(
        app: &str,
        files: Files,
        config: Arc<Config>,
        is_lowering: bool,
    ) -> Result<Arc<Self>, Vec<Diagnostic>> {
        load::program(app, files, config, is_lowering).map(Arc::new)
    }

    /// In the order that they are written.
    pub fn functions(&self, path: &str) -> &[FunctionInfo] {
        self.outlines.get(path).map_or(&[], |outline| &outline.functions)
    }

    pub fn explain(&self, path: &str) -> &[Explanation] {
        self.outlines.get(path).map_or(&[], |outline| &outline.explanations)
    }

    /// The backend calls that its code names, with repeats.
    pub fn service_calls(&self) -> impl Iterator<Item = &Arc<crate::service::Call>> {
        let calls = self.tree.functions.iter().flat_map(|function| function.body.descendants()).flat_map(Expr::calls);
        calls.filter_map(|(callee, ..)| if let Callee::Service(call) = callee { Some(call) } else { None })
    }

    /// This worker's copy of `functions(path)[index]`. Call it within a scope.
    pub fn function(self: &Arc<Self>, path: &str, index: usize) -> Result<Func> {
        let info =
            self.functions(path).get(index).ok_or_else(|| Error::script(format!("{path} has no such function")))?;
        Ok(Closure::of(Unit::of(self), info.id, Default::default()))
    }
}
