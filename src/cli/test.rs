//! `weft test`: runs the scripts' own tests.

use std::{
    io::{self, Write},
    process::ExitCode,
    sync::Arc,
};

use parking_lot::Mutex;
use weft_host_api::{
    Diagnostic,
    config::Config,
    script::Program,
    testing::{Apps, Test},
};

use super::Project;
use crate::release::{Folder, LIBRARY, is_test, on_each_save};

/// Run the `test_` functions of every `*.test.rhai`, on a virtual clock and with no network
#[derive(clap::Args)]
pub struct Args {
    /// Run only the tests whose `file::name` contains this
    filter: Option<String>,
    /// Show what scripts log in tests that pass too
    #[arg(long, env = "WEFT_SHOW_LOGS")]
    show_logs: bool,
    /// Run them again after each save
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    project: Project,
}

#[derive(Default)]
struct Report {
    passed: usize,
    /// What to say of each failure, once all have run.
    failures: Vec<String>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if !self.watch {
            return self.run_once(&Folder::read(self.project.scripts_dir())?);
        }
        on_each_save(&self.project, |folder| {
            match folder {
                Ok(folder) => _ = self.run_once(folder)?,
                // It may be away for a moment, as when a branch is checked out.
                Err(why) => eprintln!("{why}"),
            }
            Ok(writeln!(io::stdout(), "waiting for a save; Ctrl-C stops\n")?)
        })
    }

    fn run_once(&self, folder: &Folder) -> anyhow::Result<ExitCode> {
        let mut report = Report::default();
        match self.project.clone().with_placeholders().load_config() {
            Ok(config) => self.run_folder(folder, &config, &mut report)?,
            Err(problems) => report.unloadable("the config", &problems)?,
        }
        let mut out = io::stdout().lock();
        for failure in &report.failures {
            writeln!(out, "\n{failure}")?;
        }
        match (report.passed + report.failures.len(), &self.filter) {
            (0, Some(filter)) => writeln!(out, "no test matches `{filter}`")?,
            (0, None) => writeln!(out, "no `fn test_…()` was found in any `*.test.rhai`")?,
            _ => writeln!(out)?,
        }
        writeln!(out, "{} passed, {} failed", report.passed, report.failures.len())?;
        Ok(if report.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn run_folder(&self, folder: &Folder, config: &Arc<Config>, report: &mut Report) -> io::Result<()> {
        let drafts = || folder.apps.iter().map(|(name, draft)| (name.as_str(), draft));
        let with_code = drafts().filter(|(_, draft)| !draft.is_empty());
        let loaded: Vec<_> = with_code.map(|(name, draft)| (name, draft.load(name, config))).collect();
        let apps: Arc<Apps> = Arc::new(loaded.iter().map(|(name, app)| ((*name).into(), app.clone().ok())).collect());
        for (app, draft) in [(LIBRARY, &folder.library)].into_iter().chain(drafts()) {
            let files: Vec<_> = draft.tests.iter().filter(|(path, text)| self.may_select(path, text)).collect();
            for problem in draft.test_problems.iter().filter(|problem| self.selects(&problem.file)) {
                report.unloadable(&problem.file, std::slice::from_ref(problem))?;
            }
            if let Some((_, Err(problems))) = loaded.iter().find(|(name, _)| *name == app && !files.is_empty()) {
                report.unloadable(&format!("the app `{app}`"), problems)?;
                continue;
            }
            for (path, _) in files {
                match Program::check(app, draft.with_imports(path), config.clone()) {
                    Ok(program) => self.run_tests(app, Test::all_in(&program, path), &apps, report)?,
                    Err(problems) => report.unloadable(path, &problems)?,
                }
            }
        }
        Ok(())
    }

    fn run_tests(&self, app: &str, tests: Vec<Test>, apps: &Arc<Apps>, report: &mut Report) -> io::Result<()> {
        for test in tests {
            let title = format!("{}::{}", test.site.file, test.name);
            if !self.selects(&title) {
                continue;
            }
            let (outcome, log) = capture_log(|| test.run(app, apps));
            writeln!(io::stdout(), "{} {title}", if outcome.is_ok() { "ok  " } else { "FAIL" })?;
            match outcome {
                Ok(_) if self.show_logs => write!(io::stdout(), "{}", indent(&log))?,
                Ok(_) => {}
                Err(error) => {
                    let log = if log.is_empty() { log } else { format!("\n\nThe log:\n{log}") };
                    report.failures.push(format!("FAIL {title}\n{}", indent(&format!("{error}{log}")).trim_end()));
                    continue;
                }
            }
            report.passed += 1;
        }
        Ok(())
    }

    fn selects(&self, title: &str) -> bool {
        self.filter.as_ref().is_none_or(|filter| title.contains(filter))
    }

    /// Whether a file could hold a selected test, so that the others need not even load.
    fn may_select(&self, path: &str, text: &str) -> bool {
        let name = self.filter.as_deref().map_or("", |filter| filter.rsplit("::").next().unwrap_or(filter));
        is_test(path) && (self.selects(path) || text.contains(name))
    }
}

impl Report {
    /// Counts as one failure, since nobody can tell how many tests it keeps from running.
    fn unloadable(&mut self, what: &str, problems: &[Diagnostic]) -> io::Result<()> {
        let problems: Vec<_> = problems.iter().map(Diagnostic::to_string).collect();
        self.failures.push(format!("FAIL {what} does not load\n{}", indent(&problems.join("\n\n")).trim_end()));
        writeln!(io::stdout(), "FAIL {what}")
    }
}

fn indent(text: &str) -> String {
    text.lines().map(|line| format!("    {line}").trim_end().to_owned() + "\n").collect()
}

/// Returns the result of `run`, and what scripts logged during it.
fn capture_log<T>(run: impl FnOnce() -> T) -> (T, String) {
    #[derive(Clone, Default)]
    struct Captured(Arc<Mutex<Vec<u8>>>);

    impl Write for Captured {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.lock().write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let captured = Captured::default();
    let writer = captured.clone();
    let format = tracing_subscriber::fmt().without_time().with_target(false).with_ansi(false);
    let subscriber = format.with_writer(move || writer.clone()).finish();
    let output = tracing::subscriber::with_default(subscriber, run);
    (output, String::from_utf8_lossy(&captured.0.lock()).into_owned())
}
