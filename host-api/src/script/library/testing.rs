//! What only tests may call.

use super::Library;

pub(super) fn define(_library: &mut Library) {}
