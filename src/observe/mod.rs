//! What a node shows of its work: logs, metrics, traces and the console.
//!
//! Workers only count and keep. Text is made when somebody asks for it, and nothing runs meanwhile.

pub mod log;
mod text;
