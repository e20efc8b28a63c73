//! The file as a tree with source positions, and the problems found in it.

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
};

use ring::digest;
use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, ValueDeserializer},
};

use super::{Config, Environment, Specs, Strictness};
use crate::{
    Diagnostic,
    diagnostic::{Severity, did_you_mean},
};

pub type TomlTree<'i> = Spanned<DeValue<'i>>;
pub type TextRange = Range<usize>;

/// A value of the file, with the position of its key.
#[derive(Clone)]
pub struct TomlNode<'i> {
    pub key: TextRange,
    pub tree: TomlTree<'i>,
}

/// Never quotes a value of the file, which may be a secret.
pub struct ConfigProblem {
    message: String,
    help: Option<String>,
}

pub struct Reader<'a> {
    pub environment: &'a Environment,
    path: &'a Path,
    text: &'a str,
    /// The text with its secrets starred out, for snippets.
    shown: String,
    files: BTreeMap<PathBuf, Vec<u8>>,
    pub specs: Specs,
    pub sent_variables: Vec<String>,
    found: Vec<(usize, Diagnostic)>,
    /// Values whose `${…}` could not be filled in. Further errors about them are suppressed.
    unfilled: Vec<TextRange>,
    /// The keys that lead to each value that was left out or given a stand-in, because its variable is not set.
    pub unknown: Vec<Vec<String>>,
    strictness: Strictness,
}

impl<S: Into<String>> From<S> for ConfigProblem {
    fn from(message: S) -> Self {
        Self { message: message.into(), help: None }
    }
}

impl ConfigProblem {
    pub fn help(self, help: impl Into<Option<String>>) -> Self {
        Self { help: help.into(), ..self }
    }

    /// Rewords serde's error in the file's terms, and leaves out the value.
    fn of_serde(message: &str) -> Self {
        let quoted = |text: &str| text.split('`').skip(1).step_by(2).map(str::to_owned).collect::<Vec<_>>();
        let (found, expected) = message.rsplit_once(", expected ").unwrap_or((message, ""));
        let name = quoted(found).into_iter().next().unwrap_or_default();
        let suggestion = did_you_mean(&name, quoted(expected));
        if found.starts_with("unknown field") {
            let known = format!("the keys here are `{}`", quoted(expected).join("`, `"));
            Self::from(format!("unknown key `{name}`")).help(suggestion.unwrap_or(known))
        } else if found.starts_with("missing field") {
            format!("the key `{name}` is missing").into()
        } else if found.starts_with("unknown variant") || found.starts_with("invalid ") {
            let is_table = expected.starts_with("struct") || expected == "a map";
            let expected = if is_table { "a table" } else { &expected.replace("a sequence", "a list") };
            Self::from(format!("expected {expected}")).help(suggestion)
        } else {
            message.into()
        }
    }
}

impl<'i> TomlNode<'i> {
    pub fn get(&self, key: &str) -> Option<TomlNode<'i>> {
        let (key, tree) = self.tree.get_ref().as_table()?.get_key_value(key)?;
        Some(TomlNode { key: key.span(), tree: tree.clone() })
    }

    pub fn without(&self, keys: &[&str]) -> TomlNode<'i> {
        let mut node = self.clone();
        if let DeValue::Table(table) = node.tree.get_mut() {
            keys.iter().for_each(|key| drop(table.remove(*key)));
        }
        node
    }

    /// The position of the value at this path of keys and list indexes, or else of its nearest table.
    pub fn place(&self, keys: &[&str]) -> TextRange {
        let (mut tree, mut span) = (&self.tree, self.key.clone());
        for key in keys {
            let item = key.parse::<usize>().ok().and_then(|index| tree.get_ref().get(index));
            let Some(inner) = item.or_else(|| tree.get_ref().get(*key)) else { break };
            (tree, span) = (inner, inner.span());
        }
        span
    }
}

impl<'a> Reader<'a> {
    pub fn new(environment: &'a Environment, path: &'a Path, text: &'a str, strictness: Strictness) -> Self {
        let (files, specs, sent_variables, found, unfilled, unknown) = Default::default();
        let shown = text.into();
        Self { environment, path, text, shown, files, specs, sent_variables, found, unfilled, unknown, strictness }
    }

    /// The whole file, filled in, unless its syntax is wrong.
    pub fn parse(&mut self) -> Option<TomlNode<'a>> {
        let (table, errors) = DeTable::parse_recoverable(self.text);
        let mut tree = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        // Later errors tend to follow from the first.
        if let Some(error) = errors.iter().min_by_key(|error| error.span().map(|span| span.start)) {
            let span = error.span().unwrap_or(0..0);
            self.hide_values_of_line(span.start);
            // Pasted from a web page, these look just like spaces.
            let line = self.text[self.text[..span.start].rfind('\n').map_or(0, |end| end + 1)..].lines().next();
            let odd =
                line.and_then(|line| line.chars().find(|c| (c.is_whitespace() && !c.is_ascii()) || *c == '\u{200b}'));
            let help =
                odd.map(|odd| format!("this line has the invisible U+{:04X}; use a plain space", u32::from(odd)));
            self.report(span, ConfigProblem::from(error.message()).help(help));
            return None;
        }
        self.hide_secrets(&tree, false, false);
        self.fill(&mut tree, &mut Vec::new(), false);
        Some(TomlNode { key: 0..0, tree })
    }

    /// Reads a table, and reports each key that is wrong.
    pub fn read<T: DeserializeOwned>(&mut self, node: &TomlNode<'_>) -> Option<T> {
        let (mut rest, mut is_sound) = (node.tree.clone(), true);
        loop {
            let error = match T::deserialize(ValueDeserializer::from(rest.clone())) {
                Ok(value) => return is_sound.then_some(value),
                Err(error) => error,
            };
            let span = error.span().unwrap_or(node.key.clone());
            // A key may be missing only because it was misspelt, or has been taken out here.
            if is_sound || !error.message().starts_with("missing field") {
                self.report(span.clone(), ConfigProblem::of_serde(error.message()));
            }
            is_sound = false;
            let DeValue::Table(table) = rest.get_mut() else { return None };
            let wrong = table.iter().find(|(key, value)| key.span() == span || holds(value, &span))?.0.clone();
            table.remove(&wrong);
        }
    }

    /// The members of a table in the order of the file.
    pub fn members<'i>(&mut self, node: Option<TomlNode<'i>>) -> Vec<(String, TomlNode<'i>)> {
        let Some(TomlNode { tree, .. }) = node else { return Vec::new() };
        let span = tree.span();
        let DeValue::Table(table) = tree.into_inner() else {
            self.report(span, "expected a table");
            return Vec::new();
        };
        let members =
            table.into_iter().map(|(key, tree)| (key.get_ref().to_string(), TomlNode { key: key.span(), tree }));
        let mut members: Vec<_> = members.collect();
        members.sort_by_key(|(_, node)| node.key.start);
        members
    }

    /// `path` is relative to the config.
    pub fn read_file(&mut self, path: &str) -> Result<Vec<u8>, ConfigProblem> {
        let (contents, path) = (self.read_watched(path), self.beside_config(path));
        // Someone may have put a key itself where the name of its file belongs.
        let name = path.to_str().filter(|name| !name.contains("-----")).unwrap_or("the file named here");
        contents.map_err(|error| format!("cannot read {name}: {error}").into())
    }

    /// Notes the file, also if it is missing, so that a change of it reloads the config.
    pub fn read_watched(&mut self, path: &str) -> std::io::Result<Vec<u8>> {
        let path = self.beside_config(path);
        let contents = std::fs::read(&path);
        self.files.insert(path, contents.as_ref().cloned().unwrap_or_default());
        contents
    }

    pub fn beside_config(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    pub fn report(&mut self, span: TextRange, problem: impl Into<ConfigProblem>) {
        self.add(Severity::Error, span, problem.into());
    }

    /// For an error in a file that the config names.
    pub fn report_elsewhere(&mut self, diagnostic: Diagnostic) {
        if !self.found.iter().any(|(_, known)| *known == diagnostic) {
            self.found.push((0, diagnostic));
        }
    }

    /// For a value whose `${…}` cannot be filled in. Nothing more is reported about it.
    pub fn report_unfilled(&mut self, span: TextRange, problem: ConfigProblem) {
        self.report(span.clone(), problem);
        self.unfilled.push(span);
    }

    /// For a mistake that an earlier version accepted. It is an error from this strictness on, and else a warning.
    pub fn report_from(&mut self, strictness: Strictness, span: TextRange, problem: ConfigProblem) {
        self.add(if self.strictness >= strictness { Severity::Error } else { Severity::Warning }, span, problem);
    }

    pub fn warn(&mut self, span: TextRange, problem: impl Into<ConfigProblem>) {
        self.add(Severity::Warning, span, problem.into());
    }

    /// Reports an error, if it is one.
    pub fn check<T>(&mut self, span: TextRange, result: Result<T, impl Into<ConfigProblem>>) -> Option<T> {
        result.map_err(|problem| self.report(span, problem)).ok()
    }

    /// Completes the config, and returns its errors.
    pub fn finish(mut self, config: &mut Config) -> Vec<Diagnostic> {
        let mut hash = digest::Context::new(&digest::SHA256);
        // Specs that were given are among no files.
        let given = self.specs.values().filter(|_| self.environment.specs.is_some()).map(|text| text.as_bytes());
        for part in self.files.values().map(Vec::as_slice).chain(given).chain([self.text.as_bytes()]) {
            hash.update(&part.len().to_le_bytes());
            hash.update(part);
        }
        config.hash = hex::encode(&hash.finish().as_ref()[..6]);
        (config.files, config.specs) = (self.files.into_keys().collect(), self.specs);
        config.sent_variables = self.sent_variables;
        self.found.sort_by_key(|(at, _)| *at);
        let found = self.found.into_iter().map(|(_, diagnostic)| diagnostic);
        let (errors, warnings) = found.partition(|diagnostic| diagnostic.severity == Severity::Error);
        config.warnings = warnings;
        errors
    }

    fn add(&mut self, severity: Severity, span: TextRange, ConfigProblem { message, help }: ConfigProblem) {
        // An inherited key is read once for each call, so its problems repeat.
        let is_known = self.found.iter().any(|(at, known)| *at == span.start && known.message == message);
        if !is_known && !self.unfilled.contains(&span) {
            let diagnostic = Diagnostic { severity, ..Diagnostic::error(self.path.display().to_string(), message) };
            self.found.push((span.start, diagnostic.at(&self.shown, span).help(help)));
        }
    }

    /// `has_names` says that the user chose the table's keys, so they do not show whether a value is secret.
    fn hide_secrets(&mut self, tree: &TomlTree<'_>, is_secret: bool, has_names: bool) {
        match tree.get_ref() {
            DeValue::Table(table) => {
                for (key, value) in table.iter() {
                    let key = if has_names { "" } else { key.get_ref() };
                    // A misspelt key counts too, since its line is the one that an error shows.
                    let is_secret = is_secret || did_you_mean(key, ["secret", "secrets", "headers"]).is_some();
                    self.hide_secrets(value, is_secret, matches!(key, "services" | "calls" | "apps"));
                }
            }
            DeValue::Array(items) => items.iter().for_each(|item| self.hide_secrets(item, is_secret, false)),
            DeValue::String(text) => {
                let is_reference =
                    text.starts_with("${") && text.find('}') == Some(text.len() - 1) && !text.contains(":-");
                let has_password = text.contains("://") && text.contains('@');
                if (is_secret || has_password || text.contains("-----BEGIN")) && !is_reference {
                    self.hide(tree.span());
                }
            }
            _ if is_secret => self.hide(tree.span()),
            _ => {}
        }
    }

    /// With the syntax broken there is no telling what is secret, so go by the line and its table.
    fn hide_values_of_line(&mut self, at: usize) {
        let at = self.text.floor_char_boundary(at.min(self.text.trim_end().len()));
        let start = self.text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let line = self.text[start..].lines().next().unwrap_or("");
        let table = self.text[..start].rfind("\n[").unwrap_or(0);
        let context = self.text[table..start + line.len()].to_lowercase();
        if ["secret", "header", "@"].iter().any(|word| context.contains(word)) && !line.trim_start().starts_with('[') {
            let value = line.find(['=', ':', '"', '\'']).map_or(0, |at| at + 1);
            self.hide(start + value..start + line.len());
        }
    }

    fn hide(&mut self, span: TextRange) {
        let stars =
            self.text[span.clone()].bytes().map(|byte| if b"\"'\n".contains(&byte) { char::from(byte) } else { '*' });
        self.shown.replace_range(span, &stars.collect::<String>());
    }
}

fn holds(tree: &TomlTree<'_>, span: &TextRange) -> bool {
    tree.span() == *span
        || match tree.get_ref() {
            DeValue::Table(table) => table.iter().any(|(key, value)| key.span() == *span || holds(value, span)),
            DeValue::Array(items) => items.iter().any(|item| holds(item, span)),
            _ => false,
        }
}
