//! The policies around a call, a file each.

pub(super) mod balancer;
pub(super) mod batch;
pub(super) mod breaker;
pub(super) mod bulkhead;
pub(super) mod cache;
pub(super) mod fallback;
pub(super) mod guard;
mod hedge;
pub(super) mod merge;
pub(super) mod retry;
pub(super) mod shared;
pub(super) mod timeout;
