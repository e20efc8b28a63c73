//! Problems found while loading a script or the config, and how they are shown.

use std::{fmt, ops::Range};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub file: String,
    pub message: String,
    pub help: Option<String>,
    pub place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Counted from 1.
    pub line: usize,
    /// The text of that line.
    pub text: String,
    /// The bytes of `text` that are meant.
    pub span: Range<usize>,
}

impl Diagnostic {
    pub fn error(file: impl Into<String>, message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, file: file.into(), message: message.into(), help: None, place: None }
    }

    pub fn warning(file: impl Into<String>, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(file, message) }
    }

    /// Points at these bytes of the file's text, or as many as are on their first line.
    pub fn at(mut self, source: &str, span: Range<usize>) -> Self {
        let at = source.floor_char_boundary(span.start.min(source.trim_end().len()));
        let line_start = source[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let text = source[line_start..].lines().next().unwrap_or("");
        let within = |offset: usize| text.floor_char_boundary(offset.max(at) - line_start);
        let line = source[..line_start].matches('\n').count() + 1;
        self.place = Some(Place { line, text: text.into(), span: within(at)..within(span.end) });
        self
    }

    pub fn help(mut self, help: impl Into<Option<String>>) -> Self {
        self.help = help.into();
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        // A diagnostic may have come from another process, and the renderer panics on a bad span.
        let mut group = match self.place.as_ref().filter(|place| place.text.get(place.span.clone()).is_some()) {
            Some(place) => level.primary_title(&self.message).element(
                Snippet::source(&place.text)
                    .path(&self.file)
                    .line_start(place.line)
                    .annotation(AnnotationKind::Primary.span(place.span.clone())),
            ),
            None => Group::with_title(level.primary_title(format!("{}: {}", self.file, self.message))),
        };
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        f.write_str(&Renderer::plain().render(&[group]))
    }
}

/// "did you mean `x`?", if one of the known names is close to the unknown one.
pub fn did_you_mean<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let fold = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let unknown = fold(unknown);
    known
        .into_iter()
        .map(|name| (fold(name.as_ref()), name))
        .filter(|(folded, _)| folded.len().abs_diff(unknown.len()) <= 3 && folded.len() <= 64)
        .map(|(folded, name)| (strsim::osa_distance(&unknown, &folded), name))
        .filter(|(distance, _)| *distance <= unknown.len().div_ceil(3).min(3))
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, name)| format!("did you mean `{}`?", name.as_ref()))
}
