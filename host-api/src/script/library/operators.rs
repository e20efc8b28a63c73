//! Observables and their operators, as scripts call them.

use super::Library;

pub(super) fn define(_library: &mut Library) {}
