//! Protocol buffers, driven by descriptors: a script's value to a message, and a message to JSON text.
//!
//! Neither way builds a tree in between. A reply becomes a `Json` like any other, which caches and workers can share.

mod decode;
mod encode;
mod method;
mod records;
mod schema;
mod shapes;
mod well_known;
mod wire;

pub(crate) use method::GrpcBatch;
pub use method::GrpcMethod;
pub(super) use method::PREFIX_LENGTH;
pub(crate) use schema::Schema;

/// How deep messages may nest, as in Google's own libraries.
const MAX_NESTING: usize = 100;
