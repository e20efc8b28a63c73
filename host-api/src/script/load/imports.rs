//! Which file an `import` means, and which imports are allowed.

use rhai::{Expr, Stmt};

use super::{bounded, source::Source};

const LIBRARY: &str = "_lib/";

/// The paths, from the scripts root, that a file imports and may import.
pub fn imports(path: &str, text: &str) -> Vec<String> {
    if !text.contains("import") {
        return Vec::new();
    }
    let source = Source::new(path, text);
    let read = move || {
        let Ok(ast) = source.parse() else { return Ok(Vec::new()) };
        let targets = ast.statements().iter().filter_map(|statement| match statement {
            Stmt::Import(import, _) if let Expr::StringConstant(written, _) = &import.0 => {
                target(&source.path, written).ok()
            }
            _ => None,
        });
        Ok(targets.collect())
    };
    bounded(path, read).unwrap_or_default()
}

/// The path that `written` means in the file `from`, or why it is not allowed.
pub fn target(from: &str, written: &str) -> Result<String, String> {
    let mut segments = Vec::new();
    if written.starts_with("./") || written.starts_with("../") {
        segments.extend(from.split('/'));
        segments.pop();
    }
    for segment in written.strip_suffix(".rhai").unwrap_or(written).split('/') {
        match segment {
            "." => {}
            ".." => _ = segments.pop().ok_or_else(|| format!("`{written}` is outside the scripts folder"))?,
            _ if segment.is_empty() || segment.starts_with('.') || segment.contains('\\') => {
                return Err(format!("`{written}` is not the path of a module, such as `./_tiles` or `_lib/paging`"));
            }
            _ => segments.push(segment),
        }
    }
    let path = segments.join("/") + ".rhai";
    let own_folder = match from.split_once('/') {
        Some((folder, _)) => folder,
        None => from.trim_end_matches(".rhai").trim_end_matches(".test"),
    };
    let is_own = path.strip_prefix(own_folder).is_some_and(|rest| rest.starts_with('/') || rest == ".rhai");
    if path.ends_with(".test.rhai") {
        Err(format!("`{written}` is a test, which cannot be imported"))
    } else if is_own || path.starts_with(LIBRARY) {
        Ok(path)
    } else if from.starts_with(LIBRARY) {
        Err(format!("`{written}` is outside `_lib/`, whose modules can import only each other"))
    } else if !written.contains('/') {
        Err(format!("`{written}` is read from the scripts root; for a file beside this one, write `./{written}`"))
    } else {
        Err(format!("`{written}` is outside this app, which can import only from `{own_folder}/` and `_lib/`"))
    }
}
