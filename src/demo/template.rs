//! The projects that `weft init` and `weft demo` write out.

use std::{
    borrow::Cow,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use include_dir::{Dir, DirEntry, include_dir};

static STARTER: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/demo/starter");
static SAMPLE_SCRIPTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/scripts");
pub const SAMPLE_CONFIG: &str = include_str!("../../weft.toml");

/// Files, by their paths from the project's folder.
pub struct Template(Vec<(PathBuf, Cow<'static, [u8]>)>);

impl Template {
    pub fn starter() -> Self {
        Self(Vec::new()).with_folder(Path::new(""), &STARTER)
    }

    pub fn sample(config: String) -> Self {
        Self(vec![("weft.toml".into(), config.into_bytes().into())]).with_folder(Path::new("scripts"), &SAMPLE_SCRIPTS)
    }

    fn with_folder(self, place: &Path, folder: &'static Dir) -> Self {
        folder.entries().iter().fold(self, |mut template, entry| match entry {
            DirEntry::Dir(inner) => template.with_folder(place, inner),
            DirEntry::File(file) => {
                template.0.push((place.join(file.path()), file.contents().into()));
                template
            }
        })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, _)| path.as_path())
    }

    /// Writes nothing if any of its files exists.
    pub fn write(&self, root: &Path) -> anyhow::Result<()> {
        if let Some(taken) = self.paths().map(|path| root.join(path)).find(|path| path.symlink_metadata().is_ok()) {
            bail!("{} exists already, so nothing was written", taken.display());
        }
        self.0.iter().try_for_each(|(path, content)| {
            let path = root.join(path);
            create(&path, content).with_context(|| format!("cannot write {}", path.display()))
        })
    }

    /// Whether `root` holds these files as they were written, and no others but dotfiles.
    pub fn is_untouched(&self, root: &Path) -> bool {
        self.0.iter().all(|(path, content)| fs::read(root.join(path)).is_ok_and(|found| found == **content))
            && count_files(root) == self.0.len()
    }
}

pub fn create(path: &Path, content: &[u8]) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::File::create_new(path)?.write_all(content)
}

fn count_files(folder: &Path) -> usize {
    (fs::read_dir(folder).into_iter().flatten().flatten())
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| if entry.file_type().is_ok_and(|kind| kind.is_dir()) { count_files(&entry.path()) } else { 1 })
        .sum()
}
