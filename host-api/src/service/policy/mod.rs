//! The policies around a call, a file each.

pub(super) mod balancer;
pub(super) mod breaker;
pub(super) mod bulkhead;
pub(super) mod retry;
