//! The command line: a file for each command, and the options that they share.
//!
//! The exit status is 0 if all is fine, 1 if the work failed, and 2 for wrong usage.

mod check;
mod completions;
mod definitions;
mod demo;
mod init;
mod logs;
mod lsp;
mod openapi;
mod remote;
mod run;
mod schema;
mod serve;
mod test;
mod traces;

use std::{io, process::ExitCode};

use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand, builder::BoolishValueParser};

use crate::release::{Project, STACK_SIZE};

/// Drop in a Rhai script, get an HTTP endpoint that composes backend calls.
#[derive(Parser)]
#[command(name = "weft", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Each command's help is the comment on its `Args`.
#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::Args>),
    Demo(Box<demo::Args>),
    Init(init::Args),
    Test(test::Args),
    Check(check::Args),
    Run(Box<run::Args>),
    #[command(flatten)]
    Remote(Box<remote::Command>),
    Logs(logs::Args),
    Traces(traces::Args),
    Openapi(openapi::Args),
    Definitions(definitions::Args),
    Lsp(lsp::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

impl Command {
    /// A command that has printed its own problems returns `ExitCode::FAILURE` rather than an error.
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Demo(args) => args.run(),
            Self::Init(args) => args.run(),
            Self::Remote(command) => command.run(),
            Self::Logs(args) => crate::server::local_runtime()?.block_on(args.run()),
            Self::Traces(args) => crate::server::local_runtime()?.block_on(args.run()),
            Self::Test(args) => args.run(),
            Self::Serve(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Openapi(args) => args.run(),
            Self::Definitions(args) => args.run(),
            Self::Lsp(args) => args.run(),
            Self::Schema(args) => args.run(),
            Self::Completions(args) => args.run(),
        }
    }
}

/// Reads variables as shells and Compose files set them: an empty one is unset, and a flag takes `1` or `no` too.
fn with_lenient_variables(command: clap::Command) -> clap::Command {
    let lenient = |arg: Arg| match arg.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => arg.env(None),
        Some(_) if matches!(arg.get_action(), ArgAction::SetTrue) => arg.value_parser(BoolishValueParser::new()),
        _ => arg,
    };
    command.mut_args(lenient).mut_subcommands(with_lenient_variables)
}

/// Whether stdout was closed, as by `| head`, which needs no message. Socket errors always carry a context.
fn is_closed_output(error: &anyhow::Error) -> bool {
    error.source().is_none()
        && error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe)
}

pub fn main() -> ExitCode {
    let matches = with_lenient_variables(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // Commands compile scripts, which can take more stack than a main thread is sure to have.
    let thread = std::thread::Builder::new().name("weft".into()).stack_size(STACK_SIZE).spawn(|| cli.command.run());
    match thread.map(std::thread::JoinHandle::join) {
        Ok(Ok(Ok(status))) => return status,
        Ok(Ok(Err(error))) if is_closed_output(&error) => {}
        Ok(Ok(Err(error))) => eprintln!("error: {error:#}"),
        Ok(Err(_panic_already_printed)) => {}
        Err(error) => eprintln!("error: cannot start a thread: {error}"),
    }
    ExitCode::FAILURE
}
