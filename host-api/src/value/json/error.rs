//! Why a text is not JSON.

use std::fmt;

use serde::de::IgnoredAny;

use super::{
    scan::{Flaw, MAX_JSON_DEPTH},
    tape::LARGEST_TEXT,
};

/// Never quotes the text, which may be private.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonError(String);

impl JsonError {
    #[cold]
    pub(super) fn too_large() -> Self {
        Self(format!("JSON that is larger than {} MiB", LARGEST_TEXT >> 20))
    }

    /// The value begins at `start`.
    #[cold]
    pub(super) fn of(flaw: Flaw, text: &[u8], start: usize) -> Self {
        let (offset, problem) = match flaw {
            Flaw::TooDeep(offset) => (offset, format!("it is nested deeper than {MAX_JSON_DEPTH} levels")),
            _ if let Err(error) = str::from_utf8(text) => (error.valid_up_to(), "it is not UTF-8".into()),
            _ => {
                let (offset, problem) = syntax_error(&text[start..]);
                (start + offset, problem)
            }
        };
        Self(format!("invalid JSON at byte {offset}: {problem}"))
    }
}

/// The scan knows only that there is one, so serde is asked where and which.
fn syntax_error(text: &[u8]) -> (usize, String) {
    let error = serde_json::from_slice::<IgnoredAny>(text).err().filter(|error| !error.is_eof());
    let Some(error) = error else { return (text.len(), "it ends too soon".into()) };
    let lines_before = text.split_inclusive(|byte| *byte == b'\n').take(error.line().saturating_sub(1));
    let offset = (lines_before.map(<[u8]>::len).sum::<usize>() + error.column()).saturating_sub(1).min(text.len());
    let (message, (before, rest)) = (error.to_string(), text.split_at(offset));
    let problem = match rest {
        [b'/', b'/' | b'*', ..] => "JSON has no comments",
        [b'}' | b']', ..] if before.trim_ascii_end().ends_with(b",") => "JSON allows no comma after the last item",
        _ if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => "JSON has no NaN or Infinity",
        _ => message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem),
    };
    (offset, problem.into())
}

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for JsonError {}
