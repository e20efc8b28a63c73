//! Whether the running code may yet be run again, and so must start nothing that has an effect.

use std::cell::Cell;

thread_local! {
    static IS_DRY: Cell<bool> = const { Cell::new(false) };
}

/// Returns what it was.
#[inline]
pub fn set(is_dry: bool) -> bool {
    IS_DRY.replace(is_dry)
}

pub fn is_on() -> bool {
    IS_DRY.get()
}
