//! The fast path: pure functions as native nodes over our values.
//!
//! It has no loops, no assignment, no effects and no error messages. Whatever is unusual makes it
//! give up, and the caller runs the function on Rhai, which defines the language.

mod compile;
pub mod operators;

use std::rc::Rc;

pub use compile::compile;
use operators::Binary;
use smallvec::SmallVec;

use super::{
    function::Closure,
    interpreter,
    library::HostFn,
    names::Overloads,
    tree::{FunctionId, Logic, Slot},
    unit::Unit,
};
use crate::{
    Value,
    scope::budget,
    service::{Args, CallSite},
    value::{Callable, Kind, Map, Shape},
};

pub enum Node {
    Value(Value),
    Variable(Slot),
    /// A property of a variable, which is then not cloned.
    Field(Slot, Box<str>),
    Interpolation(Box<[Node]>),
    Array(Box<[Node]>),
    /// The values are in the order of the shape's keys.
    Map(Rc<Shape>, Box<[Node]>),
    Function(FunctionId, Box<[Slot]>),
    Binary(Binary, Box<[Node; 2]>),
    Call(Callee, Box<[Node]>),
    /// A call of a script's function with just this one's parameters, which are then not cloned.
    Relay(FunctionId),
    /// The arguments are made for it, and so need not be cloned.
    Service(Rc<CallSite>, Box<[Node]>),
    Chain(Box<Node>, Box<[Step]>),
    Logic(Logic, Box<[Node]>),
    Block(Box<[Node]>),
    Let(Box<Node>),
    If(Box<[Node; 3]>),
    Return(Box<Node>),
    GiveUp,
}

pub enum Callee {
    Script(FunctionId),
    Host(&'static HostFn),
    Named(&'static Overloads),
    Operator(&'static str),
    Pointer,
}

pub enum Step {
    /// `?.`
    StopAtUnit,
    Property(Box<str>),
    Index(Node),
    Method(Callee, Box<[Node]>),
}

struct Frame<'a> {
    unit: &'a Rc<Unit>,
    captures: &'a [Value],
    params: &'a [Value],
    locals: Vec<Value>,
    /// Set by `return`, which then leaves the way that giving up does.
    returned: Option<Value>,
}

/// `None` if the function is not lowered, or gave up.
#[inline(always)]
pub fn run(unit: &Rc<Unit>, id: FunctionId, captures: &[Value], params: &[Value]) -> Option<Value> {
    let body = unit.lowered(id)?;
    budget::spend(4).ok()?;
    let mut frame = Frame { unit, captures, params, locals: Vec::new(), returned: None };
    let value = frame.eval_branch(body).or_else(|| frame.returned.take());
    // Most frames have nothing to drop, and finding that out would take a call.
    if frame.locals.capacity() == 0 {
        std::mem::forget(frame);
    }
    value
}

impl Frame<'_> {
    #[inline(always)]
    fn variable(&self, slot: Slot) -> &Value {
        match slot {
            Slot::Capture(index) => &self.captures[index],
            Slot::Param(index) => &self.params[index],
            Slot::Local(index) => &self.locals[index],
        }
    }

    /// Leaves are most of all nodes, so they are handled without a call.
    #[inline(always)]
    fn eval(&mut self, node: &Node) -> Option<Value> {
        match node {
            Node::Value(value) => Some(value.clone()),
            Node::Variable(slot) => Some(self.variable(*slot).clone()),
            Node::Field(slot, name) => self.property(self.variable(*slot), name),
            _ => self.eval_branch(node),
        }
    }

    fn eval_branch(&mut self, node: &Node) -> Option<Value> {
        match node {
            Node::Value(_) | Node::Variable(_) | Node::Field(..) => self.eval(node),
            Node::Relay(id) => run(self.unit, *id, &[], self.params),
            Node::Service(site, nodes) => {
                let described = match &nodes[..] {
                    [one] => site.observable(Args::from_buf_and_len([self.eval(one)?, Value::Unit], 1)),
                    [one, two] => site.observable(Args::from_buf([self.eval(one)?, self.eval(two)?])),
                    _ => site.observable(nodes.iter().map(|node| self.eval(node)).collect::<Option<_>>()?),
                };
                described.ok().map(Value::Observable)
            }
            Node::Interpolation(parts) => self.interpolate(parts),
            Node::Array(items) => items.iter().map(|item| self.eval(item)).collect(),
            Node::Map(shape, nodes) => self.map(shape, nodes),
            Node::Function(id, slots) => {
                let captured = |slot: &Slot| self.variable(*slot).clone();
                let captures = match &slots[..] {
                    [] => SmallVec::new(),
                    [one] => SmallVec::from_buf_and_len([captured(one), Value::Unit], 1),
                    _ => slots.iter().map(captured).collect(),
                };
                Some(Closure::of(self.unit.clone(), *id, captures).into())
            }
            Node::Binary(operator, sides) => {
                let made;
                let left = self.eval(&sides[0])?;
                let right = match &sides[1] {
                    Node::Value(value) => value,
                    Node::Variable(slot) => self.variable(*slot),
                    node => {
                        made = self.eval(node)?;
                        &made
                    }
                };
                operator.apply(&left, right).or_else(|| self.builtin(operator.symbol(), &[left, right.clone()]))
            }
            Node::Call(callee, args) => match args.split_first() {
                Some((first, others)) => {
                    let first = self.eval(first)?;
                    self.call(callee, first, others)
                }
                None => self.apply(callee, &[]),
            },
            Node::Chain(root, steps) => self.chain(root, steps),
            Node::Logic(Logic::Coalesce, all) => all
                .iter()
                .map(|node| self.eval(node))
                .find(|value| !matches!(value, Some(Value::Unit)))
                .unwrap_or(Some(Value::Unit)),
            Node::Logic(logic, all) => {
                let decisive = *logic == Logic::Or;
                for node in all {
                    if self.eval(node)?.as_bool()? == decisive {
                        return Some(decisive.into());
                    }
                }
                Some((!decisive).into())
            }
            Node::Block(statements) => {
                let outer = self.locals.len();
                let value = statements.iter().try_fold(Value::Unit, |_, statement| self.eval(statement));
                self.locals.truncate(outer);
                value
            }
            Node::Let(value) => {
                let value = self.eval(value)?;
                self.locals.push(value);
                Some(Value::Unit)
            }
            Node::If(parts) => {
                let branch = if self.eval(&parts[0])?.as_bool()? { 1 } else { 2 };
                self.eval(&parts[branch])
            }
            Node::Return(value) => {
                self.returned = Some(self.eval(value)?);
                None
            }
            Node::GiveUp => None,
        }
    }

    /// Not inlined, so that `eval_branch` has a small frame.
    #[inline(never)]
    fn map(&mut self, shape: &Rc<Shape>, nodes: &[Node]) -> Option<Value> {
        Map::fill(shape, |index| self.eval(&nodes[index])).map(Value::Map)
    }

    #[inline(never)]
    fn chain(&mut self, root: &Node, steps: &[Step]) -> Option<Value> {
        let mut value = self.eval(root)?;
        for (index, step) in steps.iter().enumerate() {
            value = match step {
                Step::StopAtUnit if value.is_unit() => {
                    // Rhai works out the arguments of the steps that it skips, and they may fail.
                    let mut skipped = steps[index..].iter().flat_map(|step| match step {
                        Step::Index(node) => std::slice::from_ref(node),
                        Step::Method(_, nodes) => nodes,
                        _ => &[],
                    });
                    return skipped.try_fold(value, |unit, node| self.eval(node).map(|_| unit));
                }
                Step::StopAtUnit => value,
                Step::Property(name) => self.property(&value, name)?,
                Step::Index(index) => operators::index(&value, &self.eval(index)?)?,
                Step::Method(callee, args) => self.call(callee, value, args)?,
            };
        }
        Some(value)
    }

    #[inline(always)]
    fn property(&self, value: &Value, name: &str) -> Option<Value> {
        match value {
            Value::Json(json) if json.kind() == Kind::Map => Some(json.member(name).unwrap_or_default()),
            _ => self.other_property(value, name),
        }
    }

    fn other_property(&self, value: &Value, name: &str) -> Option<Value> {
        match value.property(name) {
            None => operators::property(value, name).or_else(|| interpreter::getter(self.unit, name, value)),
            found => found,
        }
    }

    /// The usual numbers of arguments get arrays of just their size, which costs the least to fill and drop.
    #[inline]
    fn call(&mut self, callee: &Callee, first: Value, others: &[Node]) -> Option<Value> {
        match others {
            [] => self.apply(callee, &[first]),
            [second] => {
                let args = [first, self.eval(second)?];
                self.apply(callee, &args)
            }
            [second, third] => {
                let args = [first, self.eval(second)?, self.eval(third)?];
                self.apply(callee, &args)
            }
            [second, third, fourth] => {
                let args = [first, self.eval(second)?, self.eval(third)?, self.eval(fourth)?];
                self.apply(callee, &args)
            }
            _ => {
                let mut args = Vec::with_capacity(1 + others.len());
                args.push(first);
                for node in others {
                    args.push(self.eval(node)?);
                }
                self.apply(callee, &args)
            }
        }
    }

    fn apply(&self, callee: &Callee, args: &[Value]) -> Option<Value> {
        match (callee, args) {
            (Callee::Script(id), args) => run(self.unit, *id, &[], args),
            (Callee::Host(function), args) => function.call(args).ok(),
            (Callee::Named(named), args) => match named.pick(args) {
                Some(function) => function.call(args).ok(),
                None if args.first().is_some_and(|receiver| named.changes(receiver.kind())) => None,
                None => self.builtin(interpreter::entry_name(named), args),
            },
            (Callee::Operator("!"), [value]) => Some((!value.as_bool()?).into()),
            (Callee::Operator("-"), [Value::Int(int)]) => int.checked_neg().map(Value::Int),
            (Callee::Operator(symbol), args) => self.builtin(symbol, args),
            (Callee::Pointer, [Value::Func(func), args @ ..]) => func.downcast::<Closure>()?.call(args).ok(),
            (Callee::Pointer, _) => None,
        }
    }

    #[inline(never)]
    fn interpolate(&mut self, parts: &[Node]) -> Option<Value> {
        let mut text = compact_str::CompactString::default();
        for part in parts {
            let mut value = self.eval(part)?;
            if !matches!(value.kind(), Kind::Str | Kind::Int) {
                value = self.builtin("to_string", &[value])?;
            }
            let part = value.scalar_text()?;
            budget::reserve(part.len()).ok()?;
            text.push_str(&part);
        }
        Some(Value::Str(text.into()))
    }

    /// Rhai's own pure functions and operators serve lowered code too.
    fn builtin(&self, name: impl AsRef<str>, args: &[Value]) -> Option<Value> {
        interpreter::builtin(self.unit, name.as_ref(), args)
    }
}
