//! From the shared tree to one worker's nodes.

use super::{Callee, Node, Step, operators::Binary};
use crate::{
    Site,
    script::tree::{self, Access, Expr, Function, Kind, Leave, Slot, Tree, line_of},
    service::CallSite,
    value::Shape,
};

/// Only for a function that has no obstacle; anything else becomes a node that gives up.
pub fn compile(tree: &Tree, function: &Function) -> Node {
    Compiler { tree, function }.node(&function.body)
}

struct Compiler<'a> {
    tree: &'a Tree,
    function: &'a Function,
}

impl Compiler<'_> {
    fn nodes<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Box<[Node]> {
        exprs.into_iter().map(|expr| self.node(expr)).collect()
    }

    fn node(&self, expr: &Expr) -> Node {
        self.try_node(expr).unwrap_or(Node::GiveUp)
    }

    fn try_node(&self, expr: &Expr) -> Option<Node> {
        Some(match &expr.kind {
            Kind::Literal(constant) => Node::Value(constant.to_value()),
            Kind::Constant(id, _) => Node::Value(self.tree.constants[*id].get()?.to_value()),
            Kind::Variable(variable) => Node::Variable(variable.slot),
            Kind::Interpolation(parts) => Node::Interpolation(self.nodes(parts)),
            Kind::Array(items) => Node::Array(self.nodes(items)),
            // Only `return` can tell in which order pure code runs.
            Kind::Map(_) | Kind::Chain(..) if expr.descendants().any(is_return) => return None,
            Kind::Map(entries) => {
                let mut sorted: Vec<_> = entries.iter().collect();
                sorted.sort_by_key(|(key, _)| key);
                let shape = Shape::reusable(sorted.iter().map(|(key, _)| key.as_str().into()));
                Node::Map(shape, self.nodes(sorted.iter().map(|(_, value)| value)))
            }
            Kind::Function(id, captures) => {
                Node::Function(*id, captures.iter().map(|captured| captured.slot).collect())
            }
            Kind::Call(tree::Callee::Operator(symbol), args)
                if let (Some(operator), [left, right]) = (Binary::parse(symbol), &args[..]) =>
            {
                Node::Binary(operator, Box::new([self.node(left), self.node(right)]))
            }
            Kind::Call(tree::Callee::Service(call), args) => {
                let site = Site { line: line_of(expr.at), ..self.function.site.clone() };
                Node::Service(CallSite::new(call.clone(), site), self.nodes(args))
            }
            Kind::Call(tree::Callee::Script(id), args) if self.are_the_parameters(args) => Node::Relay(*id),
            Kind::Call(callee, args) => Node::Call(callee_of(callee)?, self.nodes(args)),
            Kind::Chain(root, steps) => self.chain(root, steps)?,
            Kind::Logic(logic, all) => Node::Logic(*logic, self.nodes(all)),
            Kind::Block(statements) => match &statements[..] {
                [only] if !matches!(only.kind, Kind::Let { .. }) => self.node(only),
                _ => Node::Block(self.nodes(statements)),
            },
            Kind::Let { value, .. } => Node::Let(Box::new(self.node(value))),
            Kind::If(parts) => Node::If(Box::new(parts.each_ref().map(|part| self.node(part)))),
            Kind::Leave(Leave::Return, value) => {
                Node::Return(Box::new(value.as_ref().map_or(Node::Value(().into()), |value| self.node(value))))
            }
            _ => return None,
        })
    }

    fn chain(&self, root: &Expr, mut steps: &[tree::Step]) -> Option<Node> {
        let mut root = self.node(root);
        if let (
            Node::Variable(slot),
            [tree::Step { access: Access::Property(name), is_optional: false, .. }, rest @ ..],
        ) = (&root, steps)
        {
            (root, steps) = (Node::Field(*slot, name.as_str().into()), rest);
        }
        let mut lowered = Vec::new();
        for step in steps {
            if step.is_optional {
                lowered.push(Step::StopAtUnit);
            }
            lowered.push(match &step.access {
                Access::Property(name) => Step::Property(name.as_str().into()),
                Access::Index(index) => Step::Index(self.node(index)),
                Access::Method(callee, args) => Step::Method(callee_of(callee)?, self.nodes(args)),
            });
        }
        Some(if lowered.is_empty() { root } else { Node::Chain(Box::new(root), lowered.into()) })
    }

    fn are_the_parameters(&self, args: &[Expr]) -> bool {
        let is_parameter =
            |(index, arg): (usize, &Expr)| matches!(&arg.kind, Kind::Variable(it) if it.slot == Slot::Param(index));
        args.len() == self.function.params.len() && args.iter().enumerate().all(is_parameter)
    }
}

fn callee_of(callee: &tree::Callee) -> Option<Callee> {
    Some(match callee {
        tree::Callee::Script(id) => Callee::Script(*id),
        tree::Callee::Host(function) => Callee::Host(function),
        tree::Callee::Named(named) => Callee::Named(named),
        tree::Callee::Operator(symbol) => Callee::Operator(symbol),
        tree::Callee::Pointer => Callee::Pointer,
        // A service's call is never written as a method.
        tree::Callee::Service(_) | tree::Callee::Member(_) => return None,
    })
}

fn is_return(expr: &Expr) -> bool {
    matches!(expr.kind, Kind::Leave(Leave::Return, _))
}
