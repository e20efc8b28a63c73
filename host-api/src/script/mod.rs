//! Rhai: the functions that scripts may call, load-time checks, and the two ways to run a function.
//!
//! `load` turns source into a checked [`tree`], once for each release. From it a worker makes, as it
//! needs them, native nodes for pure functions (`lowered`) and Rhai's own form (`interpreter`).

mod definitions;
mod function;
mod interpreter;
pub mod library;
mod load;
mod lowered;
mod names;
mod program;
mod tree;
mod unit;

pub use definitions::definitions;
pub use load::imports;
pub use program::{Explanation, Files, FunctionInfo, Program, set_lowering};
pub use unit::sweep;

#[cfg(test)]
mod tests;
