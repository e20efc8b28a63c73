//! Tells the host when a script has been running for long, so that it can be blamed if the process dies.

use std::{sync::OnceLock, time::Duration};

use super::Origin;

/// Shorter scripts are running at any moment, and would be blamed for a `kill -9` by chance.
pub(super) const LONG: Duration = Duration::from_millis(10);

/// Called on the script's thread: with its origin after each slice, and with `None` once it stops.
pub type Witness = fn(Option<&Origin>);

static WITNESS: OnceLock<Witness> = OnceLock::new();

/// Only the first call has an effect.
pub fn set_witness(witness: Witness) {
    WITNESS.get_or_init(|| witness);
}

pub(super) fn tell(running: Option<&Origin>) {
    if let Some(witness) = WITNESS.get() {
        witness(running);
    }
}
