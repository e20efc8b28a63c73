//! Which functions can be lowered, and what keeps the others on Rhai.

use crate::script::{
    library::Class,
    tree::{Callee, Expr, FunctionId, Kind, Leave, Position, Tree, line_of},
};

/// A line and a reason, or `None` for a function that is lowered.
pub type Obstacle = Option<(u32, String)>;

pub fn find(tree: &Tree, is_lowering: bool) -> Vec<Obstacle> {
    let mut obstacles: Vec<Obstacle> = Vec::new();
    let mut callers: Vec<Vec<(FunctionId, Position)>> = vec![Vec::new(); tree.functions.len()];
    for (id, function) in tree.functions.iter().enumerate() {
        let own = function.body.descendants().find_map(obstacle_in).map(|(at, why)| (line_of(at), why));
        obstacles.push(if is_lowering { own } else { Some((function.site.line, "lowering is off".into())) });
        for (callee, _, at) in function.body.descendants().flat_map(Expr::calls) {
            if let Callee::Script(callee) = callee {
                callers[*callee].push((id, at));
            }
        }
    }
    let mut interpreted: Vec<FunctionId> = (0..obstacles.len()).filter(|id| obstacles[*id].is_some()).collect();
    while let Some(callee) = interpreted.pop() {
        for &(caller, at) in &callers[callee] {
            if obstacles[caller].is_none() {
                let name = tree.functions[callee].name.as_deref().unwrap_or_default();
                obstacles[caller] = Some((line_of(at), format!("calls `{name}`, which runs on Rhai")));
                interpreted.push(caller);
            }
        }
    }
    obstacles
}

fn obstacle_in(expr: &Expr) -> Option<(Position, String)> {
    let construct = match expr.kind {
        Kind::This => "`this`",
        Kind::Assign { .. } => "an assignment",
        Kind::Switch { .. } => "a `switch`",
        Kind::While { .. } | Kind::Do { .. } | Kind::For { .. } | Kind::Leave(Leave::Break | Leave::Continue, _) => {
            "a loop"
        }
        Kind::Try { .. } => "a `try`",
        _ => {
            return expr.calls().into_iter().find_map(|(callee, _, at)| match callee {
                Callee::Host(function) if function.class != Class::Pure => Some((at, has_effect(function.name))),
                Callee::Named(named) if !named.is_pure() => Some((at, has_effect(named.name))),
                Callee::Member(name) => Some((at, format!("calls the member `{name}` as a method"))),
                _ => None,
            });
        }
    };
    Some((expr.at, format!("has {construct}")))
}

fn has_effect(name: &str) -> String {
    format!("calls `{name}`, which has an effect")
}
