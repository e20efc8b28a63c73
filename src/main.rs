//! The `weft` binary. `docs/architecture.md` has the map.

mod live;

fn main() {}
