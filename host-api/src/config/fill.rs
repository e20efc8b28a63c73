//! `${NAME}`, `${NAME:-default}` and `${file:PATH}` in values. `$${` is a plain `${`.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use toml::{Spanned, de::DeValue};

use super::{
    key_types::KeyType,
    reader::{ConfigProblem, Reader, TextRange, TomlTree},
    specs,
};

/// What a variable that is not set reads as, where that is allowed. It also parses as a number.
const PLACEHOLDER: &str = "1";

impl Reader<'_> {
    /// Fills in every string of the tree, where `keys` lead to it. Dates become strings too.
    /// `is_item` says that the tree is an item of the list at `keys`, and not their whole value.
    /// Gives `false` if the key is to be left out, because its variable is not set and it has a default.
    pub(super) fn fill(&mut self, tree: &mut TomlTree<'_>, keys: &mut Vec<String>, is_item: bool) -> bool {
        let span = tree.span();
        match tree.get_mut() {
            DeValue::String(text) if text.contains("${") => match self.filled_value(text, keys, is_item, &span) {
                Ok(Some(value)) => *tree.get_mut() = value,
                Ok(None) => return false,
                Err(problem) => self.report_unfilled(span, problem),
            },
            DeValue::Datetime(date) => *tree.get_mut() = DeValue::String(date.to_string().into()),
            DeValue::Array(items) => {
                return items.iter_mut().fold(true, |is_whole, item| self.fill(item, keys, true) & is_whole);
            }
            DeValue::Table(table) => {
                let mut unknown = Vec::new();
                for (key, value) in table.iter_mut() {
                    keys.push(key.get_ref().to_string());
                    if !self.fill(value, keys, false) {
                        unknown.push(key.clone());
                    }
                    keys.pop();
                }
                unknown.iter().for_each(|key| drop(table.remove(key)));
                // A certificate is of no use without its key.
                return unknown.is_empty() || !KeyType::at(&[&keys[..], &["cert".into()]].concat()).accepts("string");
            }
            _ => {}
        }
        true
    }

    fn filled_value(
        &mut self,
        text: &str,
        keys: &[String],
        is_item: bool,
        span: &TextRange,
    ) -> Result<Option<DeValue<'static>>, ConfigProblem> {
        let (key, key_type) = (keys.last().map_or("", String::as_str), KeyType::at(keys));
        let call_keys = within_call(keys);
        // Scripts cannot be checked without their specs.
        let may_be_unset = self.environment.allows_unset && (key_type.is_data() || !specs::KEYS.contains(&key));
        let (text, is_unset) = self.filled(text, &call_keys, may_be_unset)?;
        // CI systems set a secret that they withhold to the empty string.
        let is_unknown = may_be_unset && (is_unset || text.is_empty()) && !key_type.is_data();
        self.unknown.extend(is_unknown.then(|| keys.to_vec()));
        let text = if is_unknown { stand_in(key, &key_type, is_item, text) } else { Some(text) };
        let value = text.map(|text| typed(&text, &key_type, span).unwrap_or(DeValue::String(text.into())));
        if let (["headers"], Some(DeValue::Table(headers))) = (&call_keys[..], &value) {
            self.sent_variables.extend(headers.values().filter_map(|it| it.get_ref().as_str()).map(Into::into));
        }
        Ok(value)
    }

    /// Also says whether a placeholder was used.
    fn filled(&mut self, text: &str, call_keys: &[&str], may_be_unset: bool) -> Result<(String, bool), ConfigProblem> {
        // In a header, what is filled in must not be taken for one of the call's arguments.
        let brace = if let ["headers", _] = call_keys { "{{" } else { "{" };
        let is_sent = matches!(call_keys, ["path"] | ["headers", _] | ["batch", "path" | "body", ..]);
        let (mut out, mut rest, mut is_unset) = (String::new(), text, false);
        while let Some((before, after)) = rest.split_once("${") {
            out.push_str(before);
            if before.ends_with('$') {
                out.push_str(brace);
                rest = after;
                continue;
            }
            let (expression, after) = after.split_once('}').ok_or_else(malformed)?;
            match self.value_of(expression)? {
                Ok(value) => {
                    out.push_str(&value.replace('{', brace));
                    self.sent_variables.extend(is_sent.then_some(value));
                }
                Err(_) if may_be_unset => (out, is_unset) = (out + PLACEHOLDER, true),
                Err(unset) => return Err(unset),
            }
            rest = after;
        }
        Ok((out + rest, is_unset))
    }

    /// The inner error is for a variable or a file that is not there.
    fn value_of(&mut self, expression: &str) -> Result<Result<String, ConfigProblem>, ConfigProblem> {
        if let Some(path) = expression.strip_prefix("file:") {
            return match self.read_file(path).map(String::from_utf8) {
                Ok(Ok(text)) => Ok(Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())),
                Ok(Err(_)) => Err(format!("`{path}` is not UTF-8 text").into()),
                Err(missing) => Ok(Err(missing)),
            };
        }
        let (name, default) = expression.split_once(":-").map_or((expression, None), |(name, text)| (name, Some(text)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(malformed());
        }
        let value = self.environment.variable(name);
        Ok(value.filter(|value| !value.is_empty() || default.is_none()).or(default.map(Into::into)).ok_or_else(|| {
            ConfigProblem::from(format!("the environment variable `{name}` is not set"))
                .help(format!("set it, or give a default: `${{{name}:-value}}`"))
        }))
    }
}

/// The rest of `keys`, after those that lead to the table of a call or to one that calls inherit from.
fn within_call(keys: &[String]) -> Vec<&str> {
    match &Vec::from_iter(keys.iter().map(String::as_str))[..] {
        ["services", _, "calls", _, rest @ ..] | ["services", _, rest @ ..] | ["defaults", rest @ ..] => rest.to_vec(),
        _ => Vec::new(),
    }
}

/// A valid value for a key whose own is not known, or `None` if the key can be left out.
fn stand_in(key: &str, key_type: &KeyType, is_item: bool, text: String) -> Option<String> {
    match key {
        "origins" if !is_item => Some("['https://placeholder.invalid']".into()),
        "url" | "jwks_url" | "origins" => Some("https://placeholder.invalid".into()),
        "secret" => Some(PLACEHOLDER.repeat(32)),
        "issuer" | "audience" => Some(PLACEHOLDER.into()),
        // Its variables are the call's arguments.
        "path" if text.starts_with(['/', '?', '{']) => Some(text),
        "path" => Some(format!("/{text}")),
        // A read may have every policy.
        "read" => Some("true".into()),
        _ => key_type.is_required.then(|| key_type.example().unwrap_or(text)),
    }
}

/// The boolean, number, list or table that `text` spells, if the key takes one.
fn typed(text: &str, key_type: &KeyType, span: &TextRange) -> Option<DeValue<'static>> {
    let (text, takes_text) = (text.trim(), key_type.accepts("string"));
    if key_type.accepts("boolean") {
        match (&*text.to_lowercase(), takes_text) {
            ("false", _) | ("0" | "no" | "off", false) => return Some(DeValue::Boolean(false)),
            ("true" | "1" | "yes" | "on", false) => return Some(DeValue::Boolean(true)),
            _ => {}
        }
    }
    let is_wanted = match DeValue::parse(text).ok()?.get_ref() {
        DeValue::Integer(_) | DeValue::Float(_) => {
            !takes_text && (key_type.accepts("integer") || key_type.accepts("number"))
        }
        DeValue::Array(_) => key_type.accepts("array"),
        DeValue::Table(_) => key_type.accepts("object"),
        _ => false,
    };
    is_wanted.then(|| Some(placed(DeValue::parse(interned(text)).ok()?, span).into_inner()))?
}

/// A parsed value borrows its text, and must outlive the string that it replaces. Each distinct text is kept once.
fn interned(text: &str) -> &'static str {
    static TEXTS: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut texts = TEXTS.lock();
    texts.get(text).copied().unwrap_or_else(|| {
        let text = String::from(text).leak();
        texts.insert(text);
        text
    })
}

/// With every part at `span`, so that a problem with it points at the variable.
fn placed<'i>(tree: TomlTree<'i>, span: &TextRange) -> TomlTree<'i> {
    let value = match tree.into_inner() {
        DeValue::Array(items) => DeValue::Array(items.into_iter().map(|item| placed(item, span)).collect()),
        DeValue::Table(table) => {
            let members = table.into_iter().map(|(key, item)| (key.into_inner(), placed(item, span)));
            DeValue::Table(members.map(|(key, item)| (Spanned::new(span.clone(), key), item)).collect())
        }
        scalar => scalar,
    };
    Spanned::new(span.clone(), value)
}

fn malformed() -> ConfigProblem {
    ConfigProblem::from("a `${` starts none of `${NAME}`, `${NAME:-default}` and `${file:PATH}`")
        .help("for a plain `${`, write `$${`".to_owned())
}
