//! A project in a temporary folder, and commands run in it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use tempfile::TempDir;

use super::{Host, TOKEN};

const WEFT: &str = env!("CARGO_BIN_EXE_weft");

/// The folder lasts as long as any clone, or any host started in it.
#[derive(Clone)]
pub struct Project(Arc<TempDir>);

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Self {
        Self(Arc::new(TempDir::new().unwrap()))
    }

    /// Writes `scripts/PATH`.
    pub fn script(&self, path: &str, text: &str) -> Self {
        self.write(&format!("scripts/{path}"), text)
    }

    /// Writes `weft.toml`.
    pub fn config(&self, text: &str) -> Self {
        self.write("weft.toml", text)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self.clone()
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(path)
    }

    /// `weft ARGS` in this folder, with [`TOKEN`] as the root token and no other settings inherited.
    pub fn command(&self, args: &[&str]) -> Command {
        self.command_of(WEFT, args)
    }

    fn command_of(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("WEFT_") || name.starts_with("OTEL_")) {
            command.env_remove(name);
        }
        command.args(args).current_dir(self.0.path()).env("WEFT_ADMIN_TOKEN", TOKEN).stdin(Stdio::null());
        command
    }

    /// Runs `weft ARGS` to its end.
    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::from(&mut self.command(args))
    }

    /// Starts `weft serve` on free ports, with two workers.
    pub fn serve(&self) -> Host {
        self.serve_with(&[])
    }

    pub fn serve_with(&self, args: &[&str]) -> Host {
        Host::start(self, self.command(&["serve"]).args(args))
    }

    /// Starts `weft serve ARGS` from a shell that has run `limits`, such as `ulimit -n 64`.
    pub fn serve_under(&self, limits: &str, args: &[&str]) -> Host {
        let script = format!("{limits} && exec \"$0\" serve \"$@\"");
        Host::start(self, self.command_of("sh", &["-c", &script, WEFT]).args(args))
    }
}

impl From<&mut Command> for Ran {
    fn from(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, 0, "{}", self.output());
        self
    }

    /// Asserts that it exited with 1, having printed each of `words`.
    #[track_caller]
    pub fn failed_with(self, words: &[&str]) -> Self {
        let output = self.output();
        assert_eq!(self.code, 1, "{output}");
        for word in words {
            assert!(output.contains(word), "`{word}` is not in:\n{output}");
        }
        self
    }

    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}
