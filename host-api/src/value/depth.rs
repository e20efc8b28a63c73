//! How deeply values are nested, which each collection keeps count of.

use std::borrow::Borrow;

use super::Value;
use crate::budget;

/// Dropping a value or a pipeline recurses, so their nesting is bounded.
pub const MAX_DEPTH: u16 = 1024;

/// The depth of something that holds these values. Too deep a one ends the request.
#[inline(always)]
pub fn depth_around<'a>(values: impl IntoIterator<Item = &'a Value>) -> u16 {
    let mut depth = 1;
    for value in values {
        if !matches!(value, Value::Int(_) | Value::Json(_)) {
            depth = value.depth().saturating_add(1).max(depth);
        }
    }
    if depth > MAX_DEPTH {
        too_deep();
    }
    depth
}

/// The depth of a collection once something of depth `added` is put in it.
#[inline(always)]
pub(super) fn depth_with(depth: u16, added: u16) -> u16 {
    if added >= MAX_DEPTH {
        too_deep();
    }
    depth.max(added.saturating_add(1))
}

/// Fails the running request at its next tick.
#[cold]
fn too_deep() {
    budget::fail(format!("a value or pipeline is nested deeper than {MAX_DEPTH} levels"));
}

/// The same after a change that may also have removed something. Only a deep collection is measured
/// anew, so a depth may be overstated, but never by enough to reach the limit.
#[inline(always)]
pub(super) fn depth_after_change<I: Iterator<Item: Borrow<Value>>>(
    depth: u16,
    added: u16,
    values: impl FnOnce() -> I,
) -> u16 {
    const DEEP: u16 = 32;
    if depth <= DEEP {
        return depth_with(depth, added);
    }
    std::hint::cold_path();
    values().inspect(|_| budget::owe(128)).fold(1, |depth, value| depth_with(depth, value.borrow().depth()))
}
