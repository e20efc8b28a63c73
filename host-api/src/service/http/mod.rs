//! HTTP towards backends.

mod network;
mod tls;
mod upstream;

pub use network::{Network, Socket, SystemNetwork};
pub(crate) use upstream::{Address, Upstream};
