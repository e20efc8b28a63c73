//! The language: Rhai's syntax and meaning, with Weft's checks, evaluator and library.
//!
//! `load` turns source into a checked [`tree`], once for each release. Each worker's `eval` compiles
//! and runs that, on the operators of `runtime` and the functions of `library`.

mod definitions;
pub mod editor;
mod eval;
mod infer;
pub mod library;
mod load;
mod names;
mod program;
mod runtime;
mod tree;

pub use definitions::definitions;
pub use infer::{Answer, Described, Entry, Interface, Name};
pub use load::{Files, FunctionInfo, imports};
pub use program::{Entries, Program, names_in, sweep};
pub(crate) use tree::FunctionId;

#[cfg(test)]
mod tests;
