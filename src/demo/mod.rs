//! The projects that are built into the binary, and the sample backends of `weft demo`.

pub mod backends;
mod catalogue;
pub mod controls;
pub mod template;
