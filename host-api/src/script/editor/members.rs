//! What shapes say about a cursor: the fields and methods after a dot, and the keys of a call's map.

use std::{collections::BTreeMap, ops::Range};

use super::{
    Cursor, Symbol, SymbolKind, Word,
    repair::repaired_up_to,
    symbols::of_host_function,
    tokens::{Kind, unclosed},
};
use crate::{
    script::{Described, Name, names_in},
    shape::Shape,
};

/// Stands for a name that is yet to be typed.
const UNTYPED: &str = "untyped";
const MOST_FIELDS_SHOWN: usize = 12;

impl Cursor<'_> {
    pub(super) fn members(&self, word: &Word<'_>) -> Vec<Symbol> {
        // As a property, which any receiver may have, and which parses whatever has been typed.
        let rest = &self.text()[word.range.end..];
        let text = [&self.text()[..word.range.start], UNTYPED, rest].concat();
        let probe = || self.name_at(&text, &(word.range.start..word.range.start + UNTYPED.len()));
        let as_written = rest.starts_with('(').then(|| self.name_at(self.text(), &word.range)).flatten();
        let receiver = as_written.or_else(probe).and_then(|name| name.receiver);
        let Described { types, shape } = receiver.unwrap_or(Described { types: Vec::new(), shape: Shape::Unknown });
        let is_observable = types.contains(&"observable");
        let mut symbols = if is_observable { Vec::new() } else { fields(&shape) };
        if is_observable || types.is_empty() || types.contains(&"array") {
            let doc = "Subscribes, and gives the one item.";
            symbols.push(Symbol::new("await", SymbolKind::Keyword, "observable.await").doc(doc));
        }
        let takes =
            |name: &str| types.is_empty() || types.contains(&name) || name == "number" && types.contains(&"int");
        let methods = self.library().filter(|it| it.receiver().is_some_and(|all| all.split(" | ").any(takes)));
        symbols.extend(methods.map(of_host_function));
        symbols
    }

    /// The fields that a map may have, if the word is a key of one that is given to a backend call.
    pub(super) fn keys_of_argument(&self, word: &Word<'_>) -> Option<Vec<Symbol>> {
        let tokens = &word.before;
        let [.., call, map] = unclosed(tokens)[..] else { return None };
        let [.., service, colons, name, _] = &tokens[..=call] else { return None };
        if tokens[map].text != "#{" || colons.text != "::" || !matches!(tokens.last()?.text, "#{" | ",") {
            return None;
        }
        let (mut depth, mut index) = (0, 0);
        for token in &tokens[call + 1..map] {
            depth += i32::from(token.kind == Kind::Open) - i32::from(token.kind == Kind::Close);
            index += usize::from(depth == 0 && token.text == ",");
        }
        Some(fields(self.config.services.call(service.text, name.text)?.settings.signature.arguments.get(index)?))
    }

    /// The shape of the variable that is named here.
    pub(super) fn shape_of_name(&self, Word { range, before }: &Word<'_>) -> Option<String> {
        // The tree places a declaration at its keyword.
        let keyword = before.last().filter(|token| matches!(token.text, "let" | "const"));
        let name = self.name_at(self.text(), &keyword.map_or(range.clone(), |keyword| keyword.range()));
        // A parameter or a loop's item has no place there, so its first use says what it is.
        let at_first_use = || {
            let (text, word) = (self.text(), &self.text()[range.clone()]);
            let later = super::tokens::code(&text[range.end..]);
            let next = later.windows(2).find(|pair| pair[1].text == word && !pair[0].is_dot())?[1];
            self.name_at(text, &(range.end + next.start..range.end + next.end()))
        };
        let Described { types, shape } = name.or_else(at_first_use)?.value;
        Some(match &types[..] {
            ["observable"] => format!("observable of {}", describe(&shape)),
            [_, ..] if shape == Shape::Unknown => types.join(" | "),
            _ => describe(&shape),
        })
    }

    /// `text` stands for the cursor's file.
    fn name_at(&self, text: &str, range: &Range<usize>) -> Option<Name> {
        let (text, end) = repaired_up_to(text, range.end)?;
        let before = &text[..end - range.len()];
        let place = (before.matches('\n').count() + 1, before.rsplit('\n').next()?.chars().count() + 1);
        let mut files = self.files.clone();
        files.insert(self.path.into(), text.as_str().into());
        names_in(self.app, &files, self.config, self.path).into_iter().find(|name| (name.line, name.column) == place)
    }
}

/// Those of every object that it may be.
fn fields(shape: &Shape) -> Vec<Symbol> {
    let mut all = BTreeMap::new();
    for alternative in shape.alternatives() {
        let Shape::Object(object) = alternative else { continue };
        for (name, field) in &object.fields {
            let detail = format!("{name}{}: {}", if field.is_required { "" } else { "?" }, describe(&field.shape));
            let doc = field.shape.keyword("description").and_then(|text| text.as_str().map(str::to_owned));
            let symbol = Symbol::new(name, SymbolKind::Field, detail).doc(doc.unwrap_or_default());
            all.entry(name.clone()).or_insert(symbol);
        }
    }
    all.into_values().collect()
}

/// In a line: an object by its name, if it has one, and by its fields.
pub fn describe(shape: &Shape) -> String {
    written(shape, true)
}

fn written(shape: &Shape, shows_fields: bool) -> String {
    match shape {
        Shape::Unknown => "any".into(),
        Shape::Null => "()".into(),
        Shape::Boolean => "boolean".into(),
        Shape::Integer => "integer".into(),
        Shape::Number | Shape::Float => "number".into(),
        Shape::String => "string".into(),
        Shape::Array(item) if shows_fields => format!("[{}]", written(item, !matches!(**item, Shape::Reference(_)))),
        Shape::Array(item) if let Shape::Reference(item) = &**item => format!("[{}]", item.name().unwrap_or("…")),
        Shape::Array(item) if matches!(**item, Shape::Integer | Shape::Number | Shape::String | Shape::Object(_)) => {
            format!("[{}]", written(item, false))
        }
        Shape::Array(_) => "array".into(),
        Shape::Object(object) if !shows_fields || object.fields.is_empty() => "map".into(),
        Shape::Object(object) => {
            let shown = object.fields.iter().take(MOST_FIELDS_SHOWN).map(|(name, field)| {
                format!("{name}{}: {}", if field.is_required { "" } else { "?" }, written(&field.shape, false))
            });
            let more = (object.fields.len() > MOST_FIELDS_SHOWN).then(|| "…".into());
            format!("#{{ {} }}", Vec::from_iter(shown.chain(more)).join(", "))
        }
        Shape::Narrowed(narrowed) => written(&narrowed.0, shows_fields),
        Shape::Reference(reference) if !shows_fields && let Some(name) = reference.name() => name.into(),
        _ => {
            let all = shape.alternatives();
            let mut parts =
                Vec::from_iter(all.iter().map(|it| written(it, shows_fields && all.len() <= 2 && !is_deep(it))));
            parts.dedup();
            let name = if let Shape::Reference(reference) = shape { reference.name() } else { None };
            name.map_or(parts.join(" | "), |name| format!("{name} {}", parts.join(" | ")))
        }
    }
}

/// Whether it is an array whose items are yet to be looked into, and so may be the array again.
fn is_deep(shape: &Shape) -> bool {
    matches!(shape, Shape::Array(item) if !matches!(**item, Shape::Object(_)))
}
