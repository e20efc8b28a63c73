//! Responses, streams and events, as scripts build them.

use super::Library;

pub(super) fn define(_library: &mut Library) {}
