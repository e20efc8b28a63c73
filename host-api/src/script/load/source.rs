//! A file's text, and the problems found in it.

use std::{cell::Cell, sync::Arc};

use rhai::{AST, Engine, Token};

use super::hints;
use crate::{Diagnostic, diagnostic::Severity, script::tree::Position};

/// More than this many problems in one file help nobody.
const MOST_PROBLEMS: usize = 50;

/// The parser recurses, and so does everything that walks its trees.
const DEEPEST_EXPRESSION: usize = 400;

/// It knows no functions, and runs nothing.
fn parser() -> Engine {
    let mut engine = Engine::new_raw();
    engine.set_max_strings_interned(0).set_max_expr_depths(DEEPEST_EXPRESSION, DEEPEST_EXPRESSION);
    // `await` is a reserved word, which after a dot must pass for the name of a property.
    let is_after_dot = Cell::new(false);
    #[expect(deprecated, reason = "Rhai marks it so because it may change, and its version is pinned")]
    engine.on_parse_token(move |token, _, _| {
        match (is_after_dot.replace(matches!(token, Token::Period | Token::Elvis)), token) {
            (true, Token::Reserved(word)) if word.as_str() == "await" => Token::Identifier(word),
            (_, token) => token,
        }
    });
    engine
}

pub struct Source {
    pub path: Arc<str>,
    text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(path: &str, text: &str) -> Self {
        // A multi-line string must not depend on the editor that saved it.
        let text = crate::text::clean(text);
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { path: path.into(), text, line_starts }
    }

    pub fn is_test(&self) -> bool {
        self.path.ends_with(".test.rhai")
    }

    pub fn parse(&self) -> Result<AST, Box<Diagnostic>> {
        parser().compile(&self.text).map_err(|error| {
            let at = self.offset(error.position());
            let help = hints::for_syntax(error.err_type(), &self.text[..at], &self.text[at..]);
            Box::new(self.diagnostic(error.position(), error.err_type().to_string()).help(help))
        })
    }

    /// The line on which a function's `fn` stands, from where its body opens.
    pub fn line_of_fn(&self, name: &str, body: Position) -> u32 {
        let last = body.line().unwrap_or(1);
        let declares = |number: &usize| self.line(*number).contains(name) && self.line(*number).contains("fn ");
        (1..=last).rev().take(40).find(declares).unwrap_or(last) as u32
    }

    /// The `///` comment that ends just above a line.
    pub fn doc_above(&self, line: u32) -> String {
        doc_above(&self.text[..self.line_starts.get(line.max(1) as usize - 1).copied().unwrap_or(self.text.len())])
    }

    fn line(&self, number: usize) -> &str {
        let start = self.line_starts.get(number - 1).copied().unwrap_or(self.text.len());
        &self.text[start..self.line_starts.get(number).copied().unwrap_or(self.text.len())]
    }

    fn offset(&self, at: Position) -> usize {
        let number = at.line().unwrap_or(usize::MAX);
        let Some(start) = self.line_starts.get(number - 1) else { return self.text.len() };
        let line = self.line(number);
        start + line.char_indices().nth(at.position().unwrap_or(1) - 1).map_or(line.trim_end().len(), |(at, _)| at)
    }

    fn diagnostic(&self, at: Position, message: String) -> Diagnostic {
        let start = self.offset(at);
        let rest = &self.text[start..];
        let word = rest.find(|char| !is_word(char)).unwrap_or(rest.len());
        let len = word.max(rest.chars().next().map_or(0, char::len_utf8));
        Diagnostic::error(&*self.path, message).at(&self.text, start..start + len)
    }
}

/// The `///` comment that ends just above the line on which `before` ends.
pub fn doc_above(before: &str) -> String {
    let above = before.rsplit('\n').skip(1).map_while(|line| line.trim().strip_prefix("///"));
    let mut lines: Vec<_> = above.map(|text| text.strip_prefix(' ').unwrap_or(text)).collect();
    lines.reverse();
    lines.join("\n")
}

pub fn is_word(char: char) -> bool {
    char.is_alphanumeric() || char == '_'
}

pub struct Problems<'a> {
    sources: &'a [Source],
    by_file: Vec<Vec<Diagnostic>>,
    /// See [`finding`](Self::finding).
    pub findings: Vec<Diagnostic>,
}

impl<'a> Problems<'a> {
    pub fn new(sources: &'a [Source]) -> Self {
        Self { sources, by_file: vec![Vec::new(); sources.len()], findings: Vec::new() }
    }

    pub fn add(&mut self, file: usize, diagnostic: Diagnostic) {
        self.by_file[file].push(diagnostic);
    }

    pub fn error(&mut self, file: usize, at: Position, message: String, help: impl Into<Option<String>>) {
        self.report(Severity::Error, file, at, message, help.into());
    }

    pub fn warning(&mut self, file: usize, at: Position, message: String, help: impl Into<Option<String>>) {
        self.report(Severity::Warning, file, at, message, help.into());
    }

    /// An error for a release that is yet to be published. One that is stored already loads despite it.
    pub fn finding(&mut self, file: usize, at: Position, message: String, help: String) {
        if self.findings.len() < MOST_PROBLEMS {
            self.findings.push(self.sources[file].diagnostic(at, message).help(help));
        }
    }

    pub fn char_at(&self, file: usize, at: Position) -> Option<char> {
        self.sources[file].text[self.sources[file].offset(at)..].chars().next()
    }

    /// Whether another error in this file would be left out, so that advice is not worth finding.
    pub fn is_full(&self, file: usize) -> bool {
        self.count(file, Severity::Error) >= MOST_PROBLEMS
    }

    pub fn has_errors(&self) -> bool {
        (0..self.by_file.len()).any(|file| self.count(file, Severity::Error) > 0)
    }

    pub fn into_sorted(self) -> Vec<Diagnostic> {
        let sorted = |mut diagnostics: Vec<Diagnostic>| {
            diagnostics.sort_by_key(|found| found.place.as_ref().map(|place| (place.line, place.span.start)));
            diagnostics.dedup();
            diagnostics
        };
        self.by_file.into_iter().flat_map(sorted).collect()
    }

    fn report(&mut self, severity: Severity, file: usize, at: Position, message: String, help: Option<String>) {
        if self.count(file, severity) < MOST_PROBLEMS {
            self.add(file, Diagnostic { severity, ..self.sources[file].diagnostic(at, message).help(help) });
        }
    }

    fn count(&self, file: usize, severity: Severity) -> usize {
        self.by_file[file].iter().filter(|found| found.severity == severity).count()
    }
}
