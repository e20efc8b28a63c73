//! Refuses a service call that nothing will subscribe to, since it would never run.

use std::cell::Cell;

use super::source::Problems;
use crate::{
    scope::budget,
    script::tree::{Access, Callee, Expr, FunctionId, Kind, Leave, Slot, Tree},
    service::Call,
};

/// These ignore what their last closure returns.
const IGNORERS: [&str; 5] = ["do_on_next", "do_on_error", "do_finally", "for_each", "using"];

pub fn check(tree: &Tree, problems: &mut Problems) {
    let finder = Finder { tree, results: tree.functions.iter().map(|_| Cell::new(None)).collect() };
    for function in &tree.functions {
        for (expr, call) in function.body.descendants().flat_map(dropped).filter_map(|dropped| finder.call_in(dropped))
        {
            let message =
                format!("the result of `{}::{}` is discarded, so the call would never run", call.service, call.name);
            let help = "return it or combine it with what you return, or start it now with `.detach()`";
            problems.error(function.file, expr.at, message, help.to_owned());
        }
    }
}

enum Dropped<'a> {
    Value(&'a Expr),
    /// The result of the function that this expression stands for.
    ResultOf(&'a Expr, FunctionId),
}

/// The values that an expression throws away.
fn dropped(expr: &Expr) -> Vec<Dropped<'_>> {
    let values: Vec<&Expr> = match &expr.kind {
        Kind::Block(statements) => (statements.iter().enumerate())
            .filter_map(|(index, statement)| match &statement.kind {
                Kind::Let { variable, value, .. } => {
                    let may_be_call = matches!(value.kind, Kind::Call(..) | Kind::Chain(..));
                    (may_be_call && !is_read(variable.slot, &statements[index + 1..])).then_some(&**value)
                }
                _ => (index + 1 < statements.len()).then_some(statement),
            })
            .collect(),
        Kind::While { body, .. } | Kind::Do { body, .. } | Kind::For { body, .. } => vec![body],
        Kind::Try { handler, .. } => vec![handler],
        _ => Vec::new(),
    };
    let ignored_closures = expr.calls().into_iter().filter(|(callee, ..)| IGNORERS.contains(&name_of(callee)));
    let results = ignored_closures.filter_map(|(_, args, _)| match args.last()? {
        closure @ Expr { kind: Kind::Function(id, _), .. } => Some(Dropped::ResultOf(closure, *id)),
        _ => None,
    });
    values.into_iter().map(Dropped::Value).chain(results).collect()
}

fn is_read(slot: Slot, statements: &[Expr]) -> bool {
    statements.iter().flat_map(Expr::descendants).any(|expr| expr.names(slot) || budget::tick().is_err())
}

fn name_of(callee: &Callee) -> &'static str {
    match callee {
        Callee::Host(function) => function.name,
        Callee::Named(named) => named.name,
        _ => "",
    }
}

struct Finder<'a> {
    tree: &'a Tree,
    /// For each function that has been looked at, the waiting call that it can return.
    results: Vec<Cell<Option<Option<&'a Call>>>>,
}

impl<'a> Finder<'a> {
    fn call_in(&self, dropped: Dropped<'a>) -> Option<(&'a Expr, &'a Call)> {
        match dropped {
            Dropped::Value(expr) => self.waiting_call(expr),
            Dropped::ResultOf(closure, id) => self.result_of(id).map(|call| (closure, call)),
        }
    }

    /// A call that runs only if somebody subscribes to this expression's value, and where it is.
    fn waiting_call(&self, expr: &'a Expr) -> Option<(&'a Expr, &'a Call)> {
        let among = |exprs: &'a [Expr]| exprs.iter().find_map(|expr| self.waiting_call(expr));
        let in_arguments = |callee: &Callee, args: &'a [Expr]| {
            let builds_pipeline = match callee {
                Callee::Host(function) => function.returns == "observable",
                Callee::Named(named) => named.host_functions().any(|function| function.returns == "observable"),
                _ => false,
            };
            let of_argument = |arg: &'a Expr| match arg.kind {
                Kind::Function(id, _) => self.result_of(id).map(|call| (arg, call)),
                _ => self.waiting_call(arg),
            };
            args.iter().filter(|_| builds_pipeline).find_map(of_argument)
        };
        if expr.calls().iter().any(|(callee, ..)| name_of(callee) == "detach") {
            return None;
        }
        match &expr.kind {
            Kind::Call(Callee::Service(call), _) => Some((expr, call)),
            Kind::Call(Callee::Script(id), _) => self.result_of(*id).map(|call| (expr, call)),
            Kind::Call(callee, args) => in_arguments(callee, args),
            Kind::Chain(root, steps) => self.waiting_call(root).or_else(|| {
                steps.iter().find_map(|step| match &step.access {
                    Access::Method(callee, args) => in_arguments(callee, args),
                    _ => None,
                })
            }),
            Kind::Array(items) => among(items),
            Kind::Map(entries) => entries.iter().find_map(|(_, value)| self.waiting_call(value)),
            Kind::Block(statements) => self.waiting_call(statements.last()?),
            Kind::If(parts) => among(&parts[1..]),
            Kind::Switch { arms, .. } => arms.iter().find_map(|[_, arm]| self.waiting_call(arm)),
            Kind::Try { body, .. } => self.waiting_call(body),
            _ => None,
        }
    }

    fn result_of(&self, id: FunctionId) -> Option<&'a Call> {
        if let Some(known) = self.results[id].get() {
            return known;
        }
        budget::tick().ok()?;
        // So that a recursive function finds an answer.
        self.results[id].set(Some(None));
        let body = &self.tree.functions[id].body;
        let returned = body.descendants().filter_map(|expr| match &expr.kind {
            Kind::Leave(Leave::Return, value) => value.as_deref(),
            _ => None,
        });
        let call = returned.chain([body]).find_map(|expr| self.waiting_call(expr)).map(|(_, call)| call);
        self.results[id].set(Some(call));
        call
    }
}
