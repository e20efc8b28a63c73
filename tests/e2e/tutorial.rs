//! Follows the tutorial: saves each file, types each command into a shell, and expects the output that it shows.

use std::{fs, path::Path, process::Command};

use crate::support::{Host, Project, Ran, page, wait_for};

struct Reader {
    project: Project,
    /// Each with the public and admin address that the page gives it.
    hosts: Vec<(Host, [String; 2])>,
    /// What `export` has set, as shell commands.
    exports: String,
}

impl Reader {
    /// With the ports that the hosts really have.
    fn localised(&self, text: &str) -> String {
        let mut text = text.replace("127.0.0.1:", "LOCAL:");
        for (host, written) in &self.hosts {
            for (written, url) in written.iter().zip([&host.url, &host.admin_url]) {
                text = text.replace(&written.replace("127.0.0.1:", "LOCAL:"), url.trim_start_matches("http://"));
            }
        }
        assert!(!text.contains("LOCAL:"), "no host has been started for an address in:\n{text}");
        text
    }

    fn save(&self, path: &str, text: &str) {
        let before = fs::read_to_string(self.project.path(path)).unwrap_or_default();
        self.project.write(path, [before, self.localised(text)].concat());
    }

    fn serve(&mut self, folder: &str, line: &str) -> String {
        let option =
            |name, default: &str| line.split(' ').skip_while(|word| *word != name).nth(1).unwrap_or(default).into();
        let mut command = self.project.command(&["serve"]);
        let host =
            Host::start(&self.project, command.env_remove("WEFT_ADMIN_TOKEN").current_dir(self.project.path(folder)));
        let log = host.log();
        self.hosts.push((host, [option("--listen", "127.0.0.1:8080"), option("--admin", "127.0.0.1:8081")]));
        log
    }

    fn shell(&self, line: &str) -> Ran {
        let folder = Path::new(env!("CARGO_BIN_EXE_weft")).parent().unwrap();
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.arg("-ec").arg(format!("{}{}", self.exports, self.localised(line)));
        Ran::from(shell.env_clear().env("PATH", path).current_dir(self.project.path("")))
    }

    /// A block's commands share a terminal.
    fn follow(&mut self, session: &str) {
        let mut folder = "";
        for step in session.strip_prefix("$ ").expect("a block is a file or commands").split("\n$ ") {
            let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
            if line.starts_with("weft serve") {
                let log = self.serve(folder, line);
                assert!(shows(&log, &self.localised(shown)), "{log}");
            } else if let Some((name, value)) = line.strip_prefix("export ").and_then(|rest| rest.split_once('=')) {
                let value = self.shell(&format!("value={value}; printf %s \"$value\"")).succeeded().stdout;
                self.exports += &format!("export {name}='{value}'\n");
            } else if line.starts_with("curl") || line.starts_with("weft run") {
                // A saved file takes a moment to be served, and a busy machine can miss a timeout.
                let mut last = String::new();
                wait_for(&format!("`{line}` shows {shown}"), || {
                    let output = self.shell(line).output();
                    if std::mem::replace(&mut last, output) != last {
                        eprintln!("$ {line}\n{last}");
                    }
                    shows(&last, shown).then_some(())
                });
            } else {
                let output = self.shell(line).succeeded().output();
                assert!(shows(&output, shown), "`{line}` does not show {shown}:\n{output}");
                folder = line.split_once("&& cd ").map_or(folder, |(_, folder)| folder);
            }
        }
    }
}

/// Whether each line of `shown` is in a line of `output`, with `…` for any text.
fn shows(output: &str, shown: &str) -> bool {
    let matches = |line: &str, pattern: &str| {
        pattern.split('…').try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    };
    shown.lines().all(|pattern| output.lines().any(|line| matches(line, pattern)))
}

#[test]
fn the_tutorial_works_as_written() {
    let text = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tutorial.md")).unwrap();
    let mut reader = Reader { project: Project::new(), hosts: Vec::new(), exports: String::new() };
    for block in page::blocks(&text) {
        match block.path() {
            Some(path) => reader.save(path, &block.text()),
            None => reader.follow(&block.text()),
        }
    }
    assert_eq!(reader.hosts.len(), 2);
    reader.hosts.into_iter().for_each(|(host, _)| host.stop());
}
