//! Finds a backend call that is taken for its result, or that runs never or twice by mistake.

use super::source::Problems;
use crate::{
    budget,
    script::tree::{
        Access, Callee, Constant, Expr, Function, FunctionId, Kind, Leave, Logic, Position, Slot, Step, Tree,
    },
    service::Call,
};

/// These give an observable that runs its source once, however often it is subscribed to.
const SHARERS: [&str; 3] = ["cache", "share", "detach"];
/// A helper is followed no deeper than this.
const DEEPEST: usize = 4;

pub fn check(tree: &Tree, problems: &mut Problems) {
    for function in &tree.functions {
        Checker { tree, function, variables: Vec::new(), problems }.follow(&function.body);
    }
}

struct Checker<'a, 'p, 's> {
    tree: &'a Tree,
    function: &'a Function,
    /// Those in scope that are certain to hold a call's observable.
    variables: Vec<(Slot, &'a Call)>,
    problems: &'p mut Problems<'s>,
}

impl<'a> Checker<'a, '_, '_> {
    fn follow(&mut self, expr: &'a Expr) {
        if budget::tick().is_err() {
            return;
        }
        self.check_uses(expr);
        match &expr.kind {
            Kind::Block(statements) => return self.block(statements),
            Kind::Try { body, .. } => self.check_try(body, expr.at),
            Kind::Chain(_, steps) => steps.windows(2).for_each(|pair| self.check_map(&pair[0], &pair[1])),
            _ => {}
        }
        expr.children().into_iter().for_each(|child| self.follow(child));
    }

    fn block(&mut self, statements: &'a [Expr]) {
        let outer = self.variables.len();
        for (index, statement) in statements.iter().enumerate() {
            self.follow(statement);
            let (Kind::Let { variable, value, .. }, rest) = (&statement.kind, &statements[index + 1..]) else {
                continue;
            };
            let assigns =
                |expr: &Expr| matches!(&expr.kind, Kind::Assign { target, .. } if target.names(variable.slot));
            let Some(call) = self.call_in(value) else { continue };
            if rest.iter().flat_map(Expr::descendants).any(|expr| assigns(expr) || budget::tick().is_err()) {
                continue;
            }
            self.variables.push((variable.slot, call));
            let is_shared = value.descendants().flat_map(Expr::calls).any(|call| SHARERS.contains(&call.0.name()));
            if !call.settings.is_read && !is_shared && uses(variable.slot, rest).most() > 1 {
                let message = format!("`{}` is used twice, and each subscription sends `{call}` again", variable.name);
                let help = "await it once and use the result, or add `.cache()`".to_owned();
                self.problems.warning(self.function.file, statement.at, message, help);
            }
        }
        self.variables.truncate(outer);
    }

    /// As in `if videos::get(id) == () { … }` and `videos::get(id).title`.
    fn check_uses(&mut self, expr: &'a Expr) {
        let looked_at: Vec<&Expr> = match &expr.kind {
            Kind::Call(Callee::Operator(_), all) | Kind::Interpolation(all) => all.iter().collect(),
            Kind::Logic(logic, all) => all[..all.len() - usize::from(*logic == Logic::Coalesce)].iter().collect(),
            Kind::If(parts) => vec![&parts[0]],
            Kind::While { condition: it, .. }
            | Kind::Do { condition: it, .. }
            | Kind::Switch { value: it, .. }
            | Kind::For { items: it, .. } => vec![it],
            Kind::Chain(root, steps) if matches!(steps[0].access, Access::Property(_) | Access::Index(_)) => vec![root],
            _ => Vec::new(),
        };
        for (part, call) in
            looked_at.into_iter().filter_map(|part| Some((part, self.call_in(part)?))).collect::<Vec<_>>()
        {
            let message = format!("this is the observable of `{call}` and not its result, so the call would never run");
            self.finding(part.at, message, "add `.await` to the call, or read its result in `.map(|result| …)`");
        }
    }

    /// As in `try { return videos::get(id); } catch { … }`.
    fn check_try(&mut self, body: &'a Expr, at: Position) {
        let is_described = |callee: &Callee| match callee {
            Callee::Service(_) | Callee::Operator(_) => true,
            Callee::Script(id) => self.result_of(*id, 0).is_some() && !self.tree.functions[*id].waits,
            _ => callee.is_operator(),
        };
        let can_fail = |expr: &Expr| {
            expr.awaits()
                || divides_or_indexes(expr)
                || matches!(expr.kind, Kind::Leave(Leave::Throw, _))
                || !expr.calls().iter().all(|call| is_described(call.0))
        };
        if !body.descendants().any(can_fail)
            && let Some(call) = body.descendants().find_map(|expr| self.call_in(expr))
        {
            let message = format!("this `try` would catch nothing: `{call}` runs only after the function has returned");
            self.finding(at, message, "add `.await` to the call, or use `on_error_resume`");
        }
    }

    /// As in `.map(|item| orders::save(item)).map(|_saved| "ok")`.
    fn check_map(&mut self, step: &'a Step, next: &Step) {
        let (Access::Method(callee, args), Access::Method(consumer, given)) = (&step.access, &next.access) else {
            return;
        };
        let ([Expr { kind: Kind::Function(id, _), at }], "map") = (&args[..], callee.name()) else { return };
        let ignores_item = match (&given[..], consumer.name()) {
            (
                [Expr { kind: Kind::Function(id, _), .. }, ..],
                "map" | "flat_map" | "flat_map_ordered" | "concat_map" | "switch_map",
            ) => {
                let closure = &self.tree.functions[*id];
                !closure.uses_this && !closure.body.descendants().any(|expr| expr.names(Slot::Param(0)))
            }
            (_, name) => matches!(name, "count" | "len" | "ignore_elements" | "detach"),
        };
        let is_started =
            self.tree.functions[*id].body.descendants().flat_map(Expr::calls).any(|call| call.0.name() == "detach");
        if let Some(call) = self.result_of(*id, 0).filter(|_| ignores_item && !is_started) {
            let message = format!("nothing subscribes to `{call}` here, so it would never run");
            self.finding(*at, message, "use `flat_map` in place of `map`; on an array, add `.await` after the `map`");
        }
    }

    fn finding(&mut self, at: Position, message: String, help: &str) {
        self.problems.finding(self.function.file, at, message, help.into());
    }

    /// The call whose observable this is certain to be.
    fn call_in(&self, expr: &'a Expr) -> Option<&'a Call> {
        self.call_within(expr, &self.variables, 0)
    }

    fn call_within(&self, expr: &'a Expr, variables: &[(Slot, &'a Call)], depth: usize) -> Option<&'a Call> {
        match &expr.kind {
            Kind::Call(Callee::Service(call), _) => Some(call),
            Kind::Call(Callee::Script(id), _) => self.result_of(*id, depth),
            Kind::Variable(variable) => {
                variables.iter().rfind(|(slot, _)| *slot == variable.slot).map(|(_, call)| *call)
            }
            Kind::Chain(root, steps) => {
                let is_operator =
                    |step: &Step| matches!(&step.access, Access::Method(callee, _) if callee.is_operator());
                self.call_within(root, variables, depth).filter(|_| steps.iter().all(is_operator))
            }
            Kind::Block(statements) if let [only] = &statements[..] => self.call_within(only, variables, depth),
            _ => None,
        }
    }

    /// The same for what a function returns.
    fn result_of(&self, id: FunctionId, depth: usize) -> Option<&'a Call> {
        let body = &self.tree.functions[id].body;
        let last = match &body.kind {
            Kind::Block(statements) => statements.last()?,
            _ => body,
        };
        let call = (depth < DEEPEST).then(|| self.call_within(last, &[], depth + 1))??;
        let returns_early = |expr: &Expr| matches!(expr.kind, Kind::Leave(Leave::Return, _)) || budget::tick().is_err();
        (!body.descendants().any(returns_early)).then_some(call)
    }
}

/// A zero or an index out of range throws at once, so a `try` may well be there for that.
fn divides_or_indexes(expr: &Expr) -> bool {
    let may_be_position = |index: &Expr| !matches!(index.kind, Kind::Literal(Constant::Str(_)));
    match &expr.kind {
        Kind::Call(Callee::Operator("/" | "%"), _) | Kind::Assign { operator: Some("/=" | "%="), .. } => true,
        Kind::Chain(_, steps) => {
            steps.iter().any(|step| matches!(&step.access, Access::Index(index) if may_be_position(index)))
        }
        _ => false,
    }
}

/// The most uses of a variable on any way through some code.
#[derive(Clone, Copy, Default)]
struct Uses {
    /// On a way that goes on after it. `None` if all leave.
    through: Option<usize>,
    leaving: usize,
}

impl Uses {
    fn most(self) -> usize {
        self.through.unwrap_or(0).max(self.leaving)
    }

    fn then(self, next: Self) -> Self {
        let Some(before) = self.through else { return self };
        Self { through: next.through.map(|count| before + count), leaving: self.leaving.max(before + next.leaving) }
    }

    fn or(self, other: Self) -> Self {
        Self { through: self.through.max(other.through), leaving: self.leaving.max(other.leaving) }
    }
}

fn uses<'a>(slot: Slot, code: impl IntoIterator<Item = &'a Expr>) -> Uses {
    let none = Uses { through: Some(0), leaving: 0 };
    let one = |expr: &Expr| match &expr.kind {
        _ if expr.names(slot) => Uses { through: Some(1), leaving: 0 },
        Kind::If(parts) => uses(slot, [&parts[0]]).then(uses(slot, [&parts[1]]).or(uses(slot, [&parts[2]]))),
        Kind::Switch { arms, .. } => arms.iter().map(|arm| uses(slot, [&arm.body])).fold(none, Uses::or),
        Kind::Leave(..) => Uses { through: None, leaving: uses(slot, expr.children()).most() },
        _ => uses(slot, expr.children()),
    };
    code.into_iter().map(one).fold(none, Uses::then)
}
