//! Expressions, calls and chains.

use rhai::{ASTFlags, BinaryExpr, Dynamic, Expr as Rhai, FnCallHashes, FnPtr, Ident, Position, Token};

use super::{
    Emitter, function_name,
    nodes::{call, call_node, hash, native, through, variable},
};
use crate::{
    Site, Value,
    script::{
        interpreter::{
            convert::Edge,
            dispatch::MEMBER,
            entry_name,
            handle::{GET, SET, WRITE_BACK},
            intrinsics::{APPLY, ASSIGNED, CALL, CAPTURE, INVOKE, METHOD, MOST_INVOKED, NEST, TEXT, Target},
        },
        names::GETTERS,
        tree::{Access, Callee, Constant, Expr, FunctionId, Kind, Logic, Slot, Step, Variable, line_of},
    },
    service::CallSite,
};

/// These put their last argument inside their receiver.
const INSERTERS: [&str; 4] = ["push", "insert", "set", "pad"];

impl Emitter<'_> {
    pub fn expr(&mut self, expr: &Expr) -> Rhai {
        match expr.kind {
            Kind::Array(_) | Kind::Map(_) => self.nested(expr),
            _ => self.unchecked(expr),
        }
    }

    /// For a value that goes inside an array or map, which must not grow too deep.
    pub fn nested(&mut self, expr: &Expr) -> Rhai {
        let emitted = self.unchecked(expr);
        if emitted.is_constant() { emitted } else { through(NEST, emitted) }
    }

    fn exprs<All: FromIterator<Rhai>>(&mut self, exprs: &[Expr]) -> All {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn unchecked(&mut self, expr: &Expr) -> Rhai {
        let at = expr.at;
        match &expr.kind {
            Kind::Literal(constant) => literal(constant, at).unwrap_or(Rhai::Unit(at)),
            Kind::Constant(id, _) => (self.tree.constants[*id].get().and_then(|constant| literal(constant, at)))
                .unwrap_or_else(|| self.invoke(Target::Constant(*id), Vec::new(), at)),
            Kind::Variable(variable) => self.variable(variable, at),
            Kind::This => Rhai::ThisPtr(at),
            Kind::Interpolation(parts) => {
                let as_text = |part| if let Rhai::StringConstant(..) = part { part } else { through(TEXT, part) };
                Rhai::InterpolatedString(parts.iter().map(|part| as_text(self.expr(part))).collect(), at)
            }
            Kind::Array(items) => Rhai::Array(items.iter().map(|item| self.unchecked(item)).collect(), at),
            Kind::Map(entries) => {
                let template = entries.iter().map(|(key, _)| (key.into(), Dynamic::UNIT)).collect();
                let entries =
                    entries.iter().map(|(key, value)| (Ident { name: key.into(), pos: at }, self.unchecked(value)));
                Rhai::Map(Box::new((entries.collect(), template)), at)
            }
            Kind::Function(id, _) if !self.is_local(*id) => self.invoke(Target::FunctionValue(*id), Vec::new(), at),
            Kind::Function(id, captures) => {
                let mut args = vec![pointer(*id, at)];
                args.extend(captures.iter().map(|captured| call(CAPTURE, [self.variable(captured, at)], at)));
                if captures.is_empty() { args.remove(0) } else { call("curry", args, at) }
            }
            Kind::Call(callee, args) => self.call(callee, args, at),
            Kind::Chain(root, steps) => self.chain(root, steps, false),
            Kind::Logic(logic, all) => match (logic, Box::new(self.exprs(all))) {
                (Logic::And, all) => Rhai::And(all, at),
                (Logic::Or, all) => Rhai::Or(all, at),
                (Logic::Coalesce, all) => Rhai::Coalesce(all, at),
            },
            _ => Rhai::Stmt(Box::new(self.block(expr))),
        }
    }

    fn invoke(&mut self, target: Target, mut args: Vec<Rhai>, at: Position) -> Rhai {
        let number = Rhai::IntegerConstant(self.targets.len() as i64, at);
        self.targets.push(target);
        if args.len() > MOST_INVOKED {
            return call(APPLY, [number, Rhai::Array(args.into(), at)], at);
        }
        args.insert(0, number);
        call(INVOKE, args, at)
    }

    fn is_local(&self, function: usize) -> bool {
        self.tree.functions[function].file == self.function.file
    }

    /// Rhai's scope holds the captures, the parameters and then the locals.
    fn variable(&self, found: &Variable, at: Position) -> Rhai {
        let (captures, params) = (self.function.captures.len(), self.function.params.len());
        let index = match found.slot {
            Slot::Capture(index) => index,
            Slot::Param(index) => captures + index,
            Slot::Local(index) => captures + params + index,
        };
        variable(&found.name, captures + params + self.locals - index, at)
    }

    fn arguments(&mut self, callee: &Callee, args: &[Expr]) -> Vec<Rhai> {
        match (callee, args) {
            (Callee::Named(named), [others @ .., item]) if INSERTERS.contains(&named.name) => {
                let mut args: Vec<_> = self.exprs(others);
                args.push(self.nested(item));
                args
            }
            _ => self.exprs(args),
        }
    }

    fn call(&mut self, callee: &Callee, args: &[Expr], at: Position) -> Rhai {
        let args = self.arguments(callee, args);
        match callee {
            Callee::Script(id) if self.is_local(*id) => {
                let name = function_name(*id);
                Rhai::FnCall(call_node(&name, FnCallHashes::from_hash(hash(&name, args.len())), args), at)
            }
            Callee::Script(id) => self.invoke(Target::Script(*id), args, at),
            Callee::Service(service) => {
                let site = Site { line: line_of(at), ..self.function.site.clone() };
                self.invoke(Target::Service(CallSite::new(service.clone(), site)), args, at)
            }
            Callee::Host(function) => self.invoke(Target::Host(function), args, at),
            Callee::Named(named) => call(&entry_name(named), args, at),
            Callee::Operator(symbol) => {
                let mut node = call_node(symbol, native(symbol, args.len()), args);
                node.op_token = Token::lookup_symbol_from_syntax(symbol);
                Rhai::FnCall(node, at)
            }
            Callee::Pointer | Callee::Member(_) => call("call", args, at),
        }
    }

    fn method(&mut self, callee: &Callee, args: &[Expr], at: Position) -> Rhai {
        let (args, arity) = (self.arguments(callee, args), args.len() + 1);
        let name = match callee {
            Callee::Script(id) => function_name(*id),
            Callee::Named(named) => entry_name(named),
            Callee::Member(name) => name.into(),
            _ => "call".into(),
        };
        let hashes = match callee {
            Callee::Script(_) => FnCallHashes::from_script_and_native(hash(&name, arity - 1), hash(&name, arity)),
            // Rhai looks in the map by name first, and must find nothing else by the hash.
            Callee::Member(_) => native(MEMBER, arity),
            _ => native(&name, arity),
        };
        Rhai::MethodCall(call_node(&name, hashes, args), at)
    }

    /// Rhai writes a part of a handle back only after a native method, so a script's goes through one.
    fn method_of_part(&mut self, callee: &Callee, args: &[Expr], at: Position) -> Rhai {
        let function = if let Callee::Script(id) = callee { Some(pointer(*id, at)) } else { None };
        let args = Rhai::Array(function.into_iter().chain(args.iter().map(|arg| self.expr(arg))).collect(), at);
        let name = if matches!(callee, Callee::Script(_)) { METHOD } else { CALL };
        Rhai::MethodCall(call_node(name, native(name, 2), vec![args]), at)
    }

    /// Rhai nests a chain to the right, with each step's punctuation in the node before it.
    pub fn chain(&mut self, root: &Expr, steps: &[Step], is_assigned: bool) -> Rhai {
        let mut rest = None;
        for (index, step) in steps.iter().enumerate().rev() {
            let is_target = is_assigned && index + 1 == steps.len();
            let node = match &step.access {
                Access::Property(name) => {
                    let (getter, setter) = (format!("get${name}"), format!("set${name}"));
                    let get = hash(if GETTERS.contains(&name.as_str()) { &getter } else { GET }, 1);
                    let set = hash(if is_target { SET } else { WRITE_BACK }, 2);
                    Rhai::Property(Box::new(((getter.into(), get), (setter.into(), set), name.into())), step.at)
                }
                Access::Index(key) if is_target => through(ASSIGNED, self.expr(key)),
                Access::Index(key) => self.expr(key),
                Access::Method(callee @ (Callee::Script(_) | Callee::Pointer), args) if index > 0 => {
                    self.method_of_part(callee, args, step.at)
                }
                Access::Method(callee, args) => self.method(callee, args, step.at),
            };
            rest = Some(match rest {
                Some(rest) => link(node, &steps[index + 1..], rest),
                None => node,
            });
        }
        let root = self.expr(root);
        match rest {
            Some(rest) => link(root, steps, rest),
            None => root,
        }
    }
}

/// Joins `lhs` to `rhs`, which holds `steps`.
fn link(lhs: Rhai, steps: &[Step], rhs: Rhai) -> Rhai {
    let (step, sides) = (&steps[0], Box::new(BinaryExpr { lhs, rhs }));
    let mut flags = if step.is_optional { ASTFlags::NEGATED } else { ASTFlags::empty() };
    if !matches!(step.access, Access::Index(_)) {
        return Rhai::Dot(sides, flags, step.at);
    }
    // Without it, an index that is itself a chain would be read as more steps.
    flags.set(ASTFlags::BREAK, steps.len() == 1);
    Rhai::Index(sides, flags, step.at)
}

fn pointer(id: FunctionId, at: Position) -> Rhai {
    let pointer = FnPtr::new(function_name(id).as_str()).expect("our names are identifiers");
    Rhai::DynamicConstant(Box::new(pointer.into()), at)
}

/// `None` for a constant that needs an edge to be converted.
fn literal(constant: &Constant, at: Position) -> Option<Rhai> {
    let value = constant.to_value();
    let is_simple = !matches!(value, Value::Json(_) | Value::Opaque(_)) || value.as_str().is_some();
    is_simple.then(|| Rhai::from_dynamic(Edge::default().to_dynamic(&value), at))
}
