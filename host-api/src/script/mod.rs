//! Rhai: the engine, the functions that scripts may call, load-time checks and lowering.

pub mod library;

use std::{collections::BTreeMap, sync::Arc};

use crate::{Diagnostic, Result, config::Config, value::Func};

/// Script text by its path from the scripts root, with `/` between folders.
pub type Files = BTreeMap<String, Arc<str>>;

/// The paths, from the scripts root, that a file imports. Any that cannot be read are left out.
pub fn imports(_path: &str, _text: &str) -> Vec<String> {
    Vec::new()
}

/// Turns lowering on or off, for all programs checked from now on.
pub fn set_lowering(_is_on: bool) {}

/// Frees this thread's compiled copies of programs that are gone.
pub fn sweep() {}

/// An app's files, checked. Workers compile their own copies, a file at a time as they need them.
pub struct Program {
    pub files: Files,
    pub config: Arc<Config>,
}

/// A named function of a file.
pub struct FunctionInfo {
    pub name: String,
    pub params: Vec<String>,
    pub line: u32,
    pub doc: String,
    /// The only properties of its first parameter that it can read; `None` if it may read any.
    pub reads: Option<Vec<String>>,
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
    pub fn check(_app: &str, files: Files, config: Arc<Config>) -> Result<Arc<Self>, Vec<Diagnostic>> {
        Ok(Arc::new(Self { files, config }))
    }

    pub fn functions(&self, _path: &str) -> &[FunctionInfo] {
        todo!()
    }

    pub fn explain(&self, _path: &str) -> &[Explanation] {
        todo!()
    }

    /// This worker's copy of `functions(path)[index]`. Call it within a scope.
    pub fn function(self: &Arc<Self>, _path: &str, _index: usize) -> Result<Func> {
        todo!()
    }
}
