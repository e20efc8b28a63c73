//! `weft init`.

use std::{io::Write, path::PathBuf, process::ExitCode};

use crate::demo::template::{self, Template};

/// Write a small working project: a config, scripts and a test
#[derive(clap::Args)]
pub struct Args {
    /// The folder for it, which is made if need be. Nothing in it is overwritten
    dir: PathBuf,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let starter = Template::starter();
        starter.write(&self.dir)?;
        // The state folder holds the root token.
        let is_ignored = template::create(&self.dir.join(".gitignore"), b".weft\n").is_ok();
        let mut out = std::io::stdout();
        for path in starter.paths() {
            writeln!(out, "wrote {}", self.dir.join(path).display())?;
        }
        if !is_ignored {
            writeln!(out, "add `.weft` to .gitignore: it will hold the admin token")?;
        }
        writeln!(out, "\nNext:\n  cd {}\n  weft test\n  weft serve\n  curl 127.0.0.1:8080/hello", self.dir.display())?;
        Ok(ExitCode::SUCCESS)
    }
}
