//! Habits from other languages that Rhai would run without a word, and get wrong.

use super::source::Problems;
use crate::script::tree::{Access, Callee, Constant, Expr, Function, Kind, Leave, Position, Slot, Step, Tree};

/// The parts of `req` whose values are strings.
const STRING_MAPS: [&str; 4] = ["params", "query", "headers", "cookies"];

pub fn check(tree: &Tree, problems: &mut Problems) {
    for function in &tree.functions {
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
        for at in strings_compared_with_numbers(function) {
            let message = "this is a string, which is never equal to a number, nor less, nor greater".to_owned();
            problems.warning(function.file, at, message, "make it a number with `parse_int(…)`".to_owned());
        }
    }
}

fn last_step(expr: &Expr) -> Option<(&Expr, &Step)> {
    let Kind::Chain(root, steps) = &expr.kind else { return None };
    Some((root, steps.last()?))
}

/// The expressions that can give this one its value.
fn results(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        Kind::Block(statements) => statements.last().map_or_else(Vec::new, results),
        Kind::If(parts) => parts[1..].iter().flat_map(results).collect(),
        Kind::Switch { arms, .. } => arms.iter().flat_map(|[_, arm]| results(arm)).collect(),
        _ => vec![expr],
    }
}

/// The steps of chains whose results an expression uses.
fn used_steps(expr: &Expr) -> impl Iterator<Item = &Step> {
    let used = match &expr.kind {
        Kind::Block(_) | Kind::Try { .. } | Kind::Leave(Leave::Break, _) => Vec::new(),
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
        "sort" | "sort_by" | "sort_desc" => "; or use `sorted_by(|x| key)`",
        "push" => "; or write `x + [item]`",
        "append" | "mixin" => "; or write `x + other`",
        _ => "",
    };
    let help = format!("call it as a statement: `let x = …; x.{name}(…); x`{instead}");
    Some((format!("`{name}` changes its receiver, and returns `()`"), help))
}

/// As in `req.query.limit > 100`.
fn strings_compared_with_numbers(function: &Function) -> impl Iterator<Item = Position> {
    let is_number = |expr: &Expr| matches!(expr.kind, Kind::Literal(Constant::Int(_) | Constant::Float(_)));
    let is_string = |expr: &Expr| match &expr.kind {
        Kind::Chain(root, steps) if matches!(&root.kind, Kind::Variable(variable) if variable.name == "req") => {
            matches!(&steps[..], [Step { access: Access::Property(part), .. }, entry]
                if STRING_MAPS.contains(&&**part) && !matches!(entry.access, Access::Method(..)))
        }
        _ => false,
    };
    function.body.descendants().filter_map(move |expr| match &expr.kind {
        Kind::Call(Callee::Operator("==" | "!=" | "<" | "<=" | ">" | ">="), sides) if sides.iter().any(is_number) => {
            sides.iter().find(|side| is_string(side)).map(|side| side.at)
        }
        _ => None,
    })
}
