//! One project as the editor has it: its files on disk, under the buffers that are open.

use std::{
    collections::BTreeMap,
    fs,
    path::{self, Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use weft_host_api::{
    Diagnostic,
    config::Config,
    script::{Files, Program, editor},
    text::clean,
};

use crate::release::{DraftApp, Folder, FolderReader, LIBRARY, Project, is_test, owner};

/// The text of each open file, with plain line ends.
pub type Buffers = BTreeMap<PathBuf, Arc<str>>;

type Times = Vec<(PathBuf, Option<SystemTime>)>;

pub struct Workspace {
    pub project: Project,
    reader: FolderReader,
    /// The last one that was valid, so that scripts are still checked while it is edited.
    pub config: Option<Arc<Config>>,
    config_problems: Vec<Diagnostic>,
    /// What the config was last read from: its text, and the times of the files that it names.
    read_from: Option<(Arc<str>, Times)>,
}

/// The project that holds `file`. What `given` leaves out is looked for in the folders above the file.
pub fn project_of(file: &Path, given: &Project) -> Project {
    let above = || file.ancestors().skip(1);
    let with_config = above().find(|folder| folder.join("weft.toml") == file || folder.join("weft.toml").is_file());
    let with_scripts = above().find(|folder| folder.ends_with("scripts")).and_then(Path::parent);
    let holds_file = |root: &&Path| file.starts_with(root.join("scripts"));
    let root = with_config.filter(holds_file).or(with_scripts).or(with_config).filter(|_| given.scripts.is_none());
    let place = |given: &Option<PathBuf>, name| {
        let path = given.clone().unwrap_or_else(|| root.unwrap_or(Path::new(".")).join(name));
        Some(path::absolute(&path).unwrap_or(path))
    };
    Project { scripts: place(&given.scripts, "scripts"), config: place(&given.config, "weft.toml"), allows_unset: true }
}

/// The buffer, or else the file.
pub fn text_of(path: &Path, buffers: &Buffers) -> Option<Arc<str>> {
    buffers.get(path).cloned().or_else(|| Some(clean(&fs::read_to_string(path).ok()?).into()))
}

impl Workspace {
    pub fn new(project: Project) -> Self {
        Self { project, reader: FolderReader::default(), config: None, config_problems: Vec::new(), read_from: None }
    }

    /// A script's path from the scripts root.
    pub fn script_path(&self, file: &Path) -> Option<String> {
        let root = self.project.scripts_dir();
        let path = file.strip_prefix(root).ok().or_else(|| file.strip_prefix(root.canonicalize().ok()?).ok())?;
        path.to_str().filter(|path| path.ends_with(".rhai")).map(Into::into)
    }

    /// Reads the config again if it, or a file that it names, has changed.
    pub fn refresh_config(&mut self, buffers: &Buffers) {
        let text = text_of(self.project.config_file(), buffers).unwrap_or_default();
        let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let is_fresh =
            |(old, files): &(Arc<str>, Times)| *old == text && files.iter().all(|(path, time)| modified(path) == *time);
        if self.read_from.as_ref().is_some_and(is_fresh) {
            return;
        }
        let files = Config::files_named_by(self.project.config_file(), &text);
        let files = files.into_iter().map(|path| (path.clone(), modified(&path))).collect();
        match self.project.parse_config(&text) {
            Ok(config) => (self.config_problems, self.config) = (config.warnings.clone(), Some(config)),
            Err(problems) => self.config_problems = problems,
        }
        self.read_from = Some((text, files));
    }

    /// The problems of the config and of the apps that have an open file, each with its file.
    pub fn problems(&mut self, buffers: &Buffers) -> Vec<(PathBuf, Diagnostic)> {
        self.refresh_config(buffers);
        let open = self.open_scripts(buffers);
        let mut found = Vec::from_iter(open.iter().filter_map(|(path, text)| editor::syntax_error(path, text)));
        match self.config.clone() {
            // A line that is half typed must not hide the problems of the others.
            Some(config) => {
                let checked = self.check(&open, &config);
                let broken = found.clone();
                let is_sound = |problem: &Diagnostic| broken.iter().all(|error| is_apart(problem, error, &open));
                found.extend(checked.into_iter().filter(is_sound));
            }
            None => found.extend(open.keys().map(|path| {
                let cause = self.config_problems.first().map(|it| format!("{}: {}", it.file, it.message));
                Diagnostic::warning(path, "this script is not checked, because the config does not load").help(cause)
            })),
        }
        // A `.proto` file is named from the config's folder.
        let folder = self.project.config_file().parent().unwrap_or(Path::new(""));
        let in_config = self.config_problems.iter().map(|problem| (folder.join(&problem.file), problem.clone()));
        in_config.chain(found.into_iter().map(|it| (self.project.scripts_dir().join(&it.file), it))).collect()
    }

    /// The app to read a script in, and the files that bear on it.
    pub fn context_of(&mut self, path: &str, buffers: &Buffers) -> (String, Files) {
        let open = self.open_scripts(buffers);
        let folder = self.folder(&open);
        let importer = folder.apps.iter().find(|(_, draft)| draft.files.contains_key(path));
        let (app, draft) =
            importer.map_or_else(|| (owner(path), own_draft(&folder, path)), |(app, it)| (app.as_str(), it));
        // A module's parameters get their shapes from its callers.
        let is_module = path.split('/').any(|name| name.starts_with('_')) && !is_test(path);
        let mut files = if is_module { draft.files.clone() } else { draft.with_imports(path) };
        files.extend(open.into_iter().filter(|(open, _)| open == path));
        (app.into(), files)
    }

    fn check(&mut self, open: &Files, config: &Arc<Config>) -> Vec<Diagnostic> {
        let (folder, mut found) = (self.folder(open), Vec::new());
        for (app, draft) in &folder.apps {
            if open.keys().any(|path| draft.files.contains_key(path)) {
                found.extend(
                    draft.load(app, config).map_or_else(|problems| problems, |app| app.program.warnings.clone()),
                );
            }
        }
        // Tests, and modules that nothing imports yet.
        for path in open.keys().filter(|path| folder.apps.values().all(|draft| !draft.files.contains_key(*path))) {
            let checked = Program::check(owner(path), own_draft(&folder, path).with_imports(path), config.clone());
            found.extend(checked.map_or_else(|problems| problems, |it| [&it.findings[..], &it.warnings].concat()));
        }
        found
    }

    fn open_scripts(&self, buffers: &Buffers) -> Files {
        buffers.iter().filter_map(|(file, text)| Some((self.script_path(file)?, text.clone()))).collect()
    }

    /// With the open scripts repaired.
    fn folder(&mut self, open: &Files) -> Folder {
        self.reader.unsaved = open.iter().map(|(path, text)| (path.clone(), editor::repaired(text).into())).collect();
        self.reader.read(self.project.scripts_dir(), &mut ()).unwrap_or_default()
    }
}

fn own_draft<'a>(folder: &'a Folder, path: &str) -> &'a DraftApp {
    folder.apps.get(owner(path)).filter(|_| owner(path) != LIBRARY).unwrap_or(&folder.library)
}

/// Whether `problem` cannot have come from the repair of `error`, which may have blanked the lines just before it.
fn is_apart(problem: &Diagnostic, error: &Diagnostic, open: &Files) -> bool {
    let (Some(place), Some(fault), true) = (&problem.place, &error.place, problem.file == error.file) else {
        return true;
    };
    let lines = Vec::from_iter(open[&error.file].lines());
    let between = lines.get(fault.line.saturating_sub(1)..place.line.min(lines.len())).unwrap_or_default();
    let is_in_later_function = between.iter().any(|line| line.starts_with("fn ") || line.starts_with("private fn "));
    lines.get(place.line - 1) == Some(&&*place.text) && (place.line < fault.line || is_in_later_function)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_of_the_config_or_a_spec_is_in_that_file() {
        let root = tempfile::tempdir().unwrap();
        let path = |name| root.path().join(name);
        fs::write(path("a.yaml"), "openapi: [").unwrap();
        fs::write(path("a.proto"), "message {").unwrap();
        for (key, file) in [("openapi", "a.yaml"), ("proto", "a.proto"), ("nonsense", "weft.toml")] {
            let config = format!("[services.a]\nurl = 'http://127.0.0.1:1'\n{key} = '{file}'");
            let mut workspace = Workspace::new(project_of(&path("weft.toml"), &Project::default()));
            assert_eq!(workspace.problems(&[(path("weft.toml"), config.into())].into())[0].0, path(file));
        }
    }
}
