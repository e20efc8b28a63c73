//! The `weft` binary. `docs/architecture.md` has the map.

mod cli;
mod live;

fn main() -> std::process::ExitCode {
    cli::main()
}
