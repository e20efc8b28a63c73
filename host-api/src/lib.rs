//! All that a Weft script can touch. It knows no inbound server, files or fleet.
//!
//! `docs/architecture.md` has the map, and each part's invariants.

pub mod budget;
pub mod clock;
pub mod cluster;
pub mod compression;
pub mod config;
pub mod diagnostic;
pub mod endpoint;
mod limits;
pub mod multipart;
pub mod proxy;
pub mod rate_limit;
pub mod rx;
pub mod scope;
pub mod script;
pub mod service;
pub mod shape;
pub mod tcp;
pub mod testing;
pub mod text;
pub mod trace;
pub mod trust;
pub mod value;

pub use diagnostic::Diagnostic;
pub use value::Value;
pub use value::error::{Error, ErrorKind, Result, Site};

#[cfg(test)]
#[global_allocator]
static ALLOCATOR: budget::CountingAllocator = budget::CountingAllocator;
