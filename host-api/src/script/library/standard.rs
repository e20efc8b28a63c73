//! Text, time, encoding and log functions.

use super::Library;

pub(super) fn define(_library: &mut Library) {}
