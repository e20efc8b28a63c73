//! Habits from other languages that Rhai would run without a word, and get wrong.

use super::source::Problems;
use crate::{
    budget,
    script::{
        library::HostFn,
        names,
        tree::{Access, Callee, Constant, Expr, Function, Kind, Leave, Slot, Step, Tree},
    },
};

/// The parts of `req` whose values are strings.
const STRING_MAPS: [&str; 4] = ["params", "query", "headers", "cookies"];

pub fn check(tree: &Tree, problems: &mut Problems) {
    for function in &tree.functions {
        check_results(function, problems);
        check_backticks(function, problems);
        for expr in function.body.descendants() {
            check_statements(expr, function.file, problems);
            check_members(expr, function.file, problems);
            check_request(expr, function.file, problems);
        }
    }
}

/// As in `let name = text.trim();`.
fn check_results(function: &Function, problems: &mut Problems) {
    for step in function.body.descendants().flat_map(used_steps) {
        if let Some((message, help)) = missing_result(step) {
            problems.error(function.file, step.at, message, help);
        }
    }
    for (root, step) in results(&function.body).into_iter().filter_map(last_step) {
        match (missing_result(step), &root.kind) {
            (None, _) | (_, Kind::This) => {}
            // Such as `|name| name.trim()`. Elsewhere it may be a last statement that is merely of no use.
            (Some((message, help)), Kind::Variable(variable))
                if function.name.is_none() && matches!(variable.slot, Slot::Param(_)) =>
            {
                problems.error(function.file, step.at, message, help);
            }
            (Some((message, help)), _) => problems.warning(function.file, step.at, message, help),
        }
    }
}

/// As in `if is_stranger { redirect("/login") }`, which lacks a `return`, and in `answer.status(201);`.
fn check_statements(expr: &Expr, file: usize, problems: &mut Problems) {
    let Kind::Block(statements) = &expr.kind else { return };
    for dropped in statements.iter().rev().skip(1).flat_map(results) {
        let (function, at) = match (&dropped.kind, last_step(dropped)) {
            (Kind::Call(Callee::Host(function), _), _) => (Some(*function), dropped.at),
            (_, Some((_, Step { access: Access::Method(Callee::Named(named), _), at, .. }))) => {
                (named.host_functions().next(), *at)
            }
            _ => continue,
        };
        let Some(HostFn { name, returns, .. }) = function else { continue };
        let message = || format!("this does nothing, because the result of `{name}` is discarded");
        let keep = || format!("it makes a new value, and changes none: write `x = x.{name}(…);`");
        match (*name, *returns) {
            ("error", _) => problems.error(file, at, message(), "`return` it, or use `abort` or `throw`".to_owned()),
            ("status" | "header", _) => problems.error(file, at, message(), keep()),
            ("sorted_by", _) => problems.warning(file, at, message(), keep()),
            (_, "response") => problems.error(file, at, message(), "`return` it".to_owned()),
            _ => {}
        }
    }
}

/// As in `let store = #{ get: |key| … }; store.get("a")`, which would call the `get` that all maps have.
fn check_members(expr: &Expr, file: usize, problems: &mut Problems) {
    let Kind::Block(statements) = &expr.kind else { return };
    for (index, statement) in statements.iter().enumerate() {
        let Kind::Let { variable, value, .. } = &statement.kind else { continue };
        let Kind::Map(entries) = &value.kind else { continue };
        let members = entries.iter().filter(|(_, value)| matches!(value.kind, Kind::Function(..)));
        let keys: Vec<&str> =
            members.map(|(key, _)| &**key).filter(|key| names::named(key).iter().any(|it| !it.yields())).collect();
        let later = statements[index + 1..].iter().flat_map(Expr::descendants);
        for expr in later.take_while(|_| !keys.is_empty() && budget::tick().is_ok()) {
            if let Kind::Chain(root, steps) = &expr.kind
                && let Some(Step { access: Access::Method(Callee::Named(named), _), at, .. }) = steps.first()
                && root.names(variable.slot)
                && keys.contains(&named.name)
            {
                let (map, key) = (&variable.name, named.name);
                let message = format!("this calls the built-in `{key}`, not the closure in `{map}`");
                problems.error(file, *at, message, format!("write `{map}.{key}.call(…)`, or rename the key"));
            }
        }
    }
}

/// As in `` `first\nsecond` ``. A pattern may well mean it.
fn check_backticks(function: &Function, problems: &mut Problems) {
    let takes_pattern = |expr: &&Expr| expr.calls().iter().any(|call| call.0.name().starts_with("regex_"));
    let patterns: Vec<_> =
        function.body.descendants().filter(takes_pattern).flat_map(Expr::children).map(|it| it.at).collect();
    let has_escape = |expr: &Expr| matches!(&expr.kind, Kind::Literal(Constant::Str(text)) if text.contains("\\n"));
    for expr in function.body.descendants() {
        let is_misread = match &expr.kind {
            Kind::Interpolation(parts) => parts.iter().any(has_escape),
            _ => has_escape(expr) && problems.char_at(function.file, expr.at) == Some('`'),
        };
        if is_misread && !patterns.contains(&expr.at) {
            let message = "between backticks, `\\n` is a backslash and an `n`".to_owned();
            problems.warning(function.file, expr.at, message, "break the line, or write `${\"\\n\"}`".to_owned());
        }
    }
}

/// As in `req.query.limit > 100`. It goes by the name `req`, so it only warns.
fn check_request(expr: &Expr, file: usize, problems: &mut Problems) {
    let is_number = |expr: &Expr| matches!(expr.kind, Kind::Literal(Constant::Int(_) | Constant::Float(_)));
    if let Kind::Call(Callee::Operator("==" | "!=" | "<" | "<=" | ">" | ">="), sides) = &expr.kind
        && let (Some(string), true) = (sides.iter().find(|side| is_request_string(side)), sides.iter().any(is_number))
    {
        let message = "this is a string, which never equals a number, and cannot be ordered against one".to_owned();
        problems.warning(file, string.at, message, "make it a number with `parse_int(…)`".to_owned());
    }
}

/// Whether it is `req.part.key` or `req.part[key]`, for one of [`STRING_MAPS`].
fn is_request_string(expr: &Expr) -> bool {
    let Kind::Chain(root, steps) = &expr.kind else { return false };
    let (Kind::Variable(variable), [part, entry]) = (&root.kind, &steps[..]) else { return false };
    variable.name == "req"
        && matches!(&part.access, Access::Property(name) if STRING_MAPS.contains(&name.as_str()))
        && matches!(entry.access, Access::Property(_) | Access::Index(_))
}

fn last_step(expr: &Expr) -> Option<(&Expr, &Step)> {
    let Kind::Chain(root, steps) = &expr.kind else { return None };
    Some((root, steps.last()?))
}

/// The expressions that can give this one its value.
pub fn results(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        Kind::Block(statements) => statements.last().map_or_else(Vec::new, results),
        Kind::If(parts) => parts[1..].iter().flat_map(results).collect(),
        Kind::Switch { arms, .. } => arms.iter().flat_map(|arm| results(&arm.body)).collect(),
        _ => vec![expr],
    }
}

/// The steps of chains whose results an expression uses.
fn used_steps(expr: &Expr) -> impl Iterator<Item = &Step> {
    let used = match &expr.kind {
        Kind::Block(_) | Kind::Try { .. } | Kind::Leave(Leave::Break, _) => Vec::new(),
        // A method may leave early with the change that it is for.
        Kind::Leave(Leave::Return, Some(value))
            if last_step(value).is_some_and(|(root, _)| matches!(root.kind, Kind::This)) =>
        {
            Vec::new()
        }
        Kind::If(parts) => vec![&parts[0]],
        Kind::Switch { value, .. } | Kind::For { items: value, .. } => vec![&**value],
        Kind::While { condition, .. } | Kind::Do { condition, .. } => vec![&**condition],
        _ => expr.children(),
    };
    let inner_steps = if let Kind::Chain(_, steps) = &expr.kind { &steps[..steps.len() - 1] } else { &[] };
    used.into_iter().flat_map(results).filter_map(last_step).map(|(_, step)| step).chain(inner_steps)
}

/// A message and advice, if the step is a method that has no result.
fn missing_result(step: &Step) -> Option<(String, String)> {
    let Access::Method(Callee::Named(named), _) = &step.access else { return None };
    let name = named.name;
    let instead = match name {
        _ if !named.has_no_result() => return None,
        "sort" | "sort_by" | "sort_desc" => "; or use `sorted()` or `sorted_by(|x| key)`",
        "trim" => "; or use `trimmed()`",
        "replace" => "; or use `replaced(old, new)`",
        "reverse" => "; or use `reversed()`",
        "make_upper" | "make_lower" => "; or use `to_upper()` or `to_lower()`",
        "push" => "; or write `x + [item]`",
        "append" | "mixin" => "; or write `x + other`",
        _ => "",
    };
    let help = format!("call it as a statement: `let x = …; x.{name}(…); x`{instead}");
    Some((format!("`{name}` changes its receiver, and returns `()`"), help))
}
