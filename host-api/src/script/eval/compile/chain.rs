//! Chains such as `a.b[c].d(e)`, assignments, and calls that may change a variable.

use super::{Compiler, Label, Local};
use crate::{
    Error,
    script::{
        eval::code::{self, Name, Op, Operand, Place, Register},
        library::{Class, HostFn},
        names,
        runtime::operators::Operator,
        tree::{Access, Callee, Expr, Kind, Slot, Step},
    },
    value::KeyHint,
};

/// A step, with the operands of its index or its arguments.
type Prepared<'a> = (&'a Step, &'a [Operand]);

impl Compiler<'_> {
    /// As in Rhai, all indexes and arguments are worked out before the root and the first step. A chain
    /// that waits goes from left to right, so that its calls are made in the order that they are written.
    pub fn chain(&mut self, root: &Expr, steps: &[Step], whole: &Expr, to: Register) {
        let waits = |expr: &Expr| {
            expr.awaits()
                || expr.calls().iter().any(|call| matches!(call.0, Callee::Script(_)) && self.may_wait(call.0))
        };
        let changed = self.changed_in_chain(whole);
        let early = match self.function.waits && whole.descendants().any(waits) {
            true => changed.map_or(0, |(_, method)| method + 1),
            false => steps.len(),
        };
        let operands = self.operands(steps[..early].iter().flat_map(Step::arguments), whole);
        let (early, skip) = (prepared(&steps[..early], &operands), self.label());
        let (mut current, between) = (self.operand(root), self.register());
        let into = |index: usize| if index + 1 == steps.len() { to } else { between };
        if let Some((local, method)) = changed {
            let (step, args) = early[method];
            let place = self.place_of(local, &early[..=method], method, skip);
            let Access::Method(callee, _) = &step.access else { unreachable!("only a method changes a place") };
            let op = self.checked(callee, true, |callee| Op::CallAt(Box::new((place, callee)), args.into()));
            self.emit_call(callee, op, into(method), step.at);
            current = Operand::Last(between);
        }
        for (index, step) in steps.iter().enumerate().skip(changed.map_or(0, |(_, method)| method + 1)) {
            self.skip_if_unit(current, step, skip);
            let args =
                early.get(index).map_or_else(|| self.operands(step.arguments(), whole), |(_, args)| (*args).into());
            self.step(current, (step, &args), into(index));
            current = Operand::Last(between);
        }
        if steps.iter().any(|step| step.is_optional) {
            let end = self.label();
            self.act(Op::Jump(end), whole.at);
            self.place(skip);
            self.unit(to, whole.at);
            self.place(end);
        }
    }

    fn skip_if_unit(&mut self, value: Operand, step: &Step, skip: Label) {
        if step.is_optional {
            self.act(Op::JumpIfUnit(value.kept(), true, skip), step.at);
        }
    }

    fn step(&mut self, from: Operand, (step, args): Prepared<'_>, to: Register) {
        let op = match &step.access {
            Access::Property(name) => Op::Field(from, self.name(name, step.is_optional)),
            Access::Index(_) => Op::Index(from, args[0]),
            Access::Await => Op::Await(from, true),
            Access::Method(callee, _) => {
                let op = self.checked(callee, true, |callee| Op::Call(callee, [&[from], args].concat().into()));
                return self.emit_call(callee, op, to, step.at);
            }
        };
        self.emit(op, to, step.at);
    }

    pub fn function_call(&mut self, callee: &Callee, args: &[Expr], whole: &Expr) -> Op {
        let operands =
            if let Callee::Pointer = callee { self.operands(args, whole) } else { self.arguments(args, whole) };
        let changed = self.changed_in_call(whole);
        self.checked(callee, false, |callee| match changed {
            Some(root) => {
                let place = Place { root: root.register, steps: [].into(), is_const: false };
                Op::CallAt(Box::new((place, callee)), operands[1..].into())
            }
            None => Op::Call(callee, operands),
        })
    }

    /// The value is worked out first, then the indexes.
    pub fn assignment(&mut self, target: &Expr, operator: Option<Operator>, value: &Expr, whole: &Expr) {
        let (root, steps) = parts(target);
        let Some(local) = self.local(root) else { return };
        self.operand(root);
        if steps.is_empty() && !local.is_const && operator.is_none() {
            return self.expr(value, local.register);
        }
        let operands = self.operands([value].into_iter().chain(steps.iter().flat_map(Step::arguments)), whole);
        let skip = self.label();
        let place = self.place_of(local, &prepared(steps, &operands[1..]), steps.len(), skip);
        let op = match operator {
            _ if place.steps.len() < steps.len() => Op::Fail(Error::script("a method's result cannot be assigned to")),
            Some(operator) if steps.is_empty() && !local.is_const => Op::Update(local.register, operator, operands[0]),
            _ => Op::Assign(Box::new(place), operator, operands[0]),
        };
        self.act(op, whole.at);
        self.place(skip);
    }

    /// The place that the first `len` steps lead to. If a `?.` among all of them meets `()`, it jumps to `skip`.
    fn place_of(&mut self, root: Local, steps: &[Prepared<'_>], len: usize, skip: Label) -> Place {
        if let Some(last) = steps.iter().rposition(|(step, _)| step.is_optional) {
            let (mut current, probe, at) = (Operand::Register(root.register), self.register(), steps[last].0.at);
            for (step, args) in &steps[..last] {
                self.skip_if_unit(current, step, skip);
                self.step(current, (step, &Vec::from_iter(args.iter().map(|arg| arg.kept()))), probe);
                current = Operand::Last(probe);
            }
            self.act(Op::JumpIfUnit(current.kept(), true, skip), at);
            self.clear(probe, at);
        }
        let steps = steps[..len].iter().map_while(|(step, args)| match &step.access {
            Access::Property(name) => Some(code::Step::Field(self.name(name, step.is_optional))),
            Access::Index(_) => Some(code::Step::Index(args[0])),
            Access::Method(..) | Access::Await => None,
        });
        Place { root: root.register, steps: steps.collect(), is_const: root.is_const }
    }

    fn name(&self, name: &str, is_optional: bool) -> Name {
        Name { text: self.pool.string(name), hint: KeyHint::default(), is_optional, getter: names::getter(name) }
    }

    /// What `call` makes of the callee, unless that is an effect where none is allowed.
    fn checked(&self, callee: &Callee, is_method: bool, call: impl FnOnce(code::Callee) -> Op) -> Op {
        let effect = callee.host_functions().into_iter().find(|it| matches!(it.class, Class::Effect | Class::Test));
        if let Some(HostFn { name, .. }) = effect.filter(|_| self.pool.is_loading()) {
            return Op::Fail(Error::script(format!("`{name}` cannot be called while a script loads")));
        }
        call(match callee {
            Callee::Host(function) => code::Callee::Host(function),
            Callee::Named(named) if is_method && named.yields() => {
                code::Callee::Member(self.pool.string(named.name), Some(named))
            }
            Callee::Named(named) => code::Callee::Named(named),
            Callee::Script(id) => code::Callee::Method(*id),
            Callee::Member(key) => code::Callee::Member(self.pool.string(key), None),
            _ if is_method => code::Callee::PointerMethod,
            _ => code::Callee::Pointer,
        })
    }

    /// The registers of the variables in scope that an expression may change.
    pub fn changed_by(&self, whole: &Expr) -> Vec<Register> {
        let changed = |expr: &Expr| match &expr.kind {
            Kind::Assign { target, .. } => self.local(parts(target).0),
            Kind::Call(..) => self.changed_in_call(expr),
            _ => self.changed_in_chain(expr).map(|(local, _)| local),
        };
        whole.descendants().filter_map(changed).map(|local| local.register).collect()
    }

    /// As in `push(list, item)`. A constant there is copied, as in Rhai.
    fn changed_in_call(&self, call: &Expr) -> Option<Local> {
        let Kind::Call(callee @ (Callee::Host(_) | Callee::Named(_)), args) = &call.kind else { return None };
        let (first, rest) = args.split_first()?;
        self.local(first).filter(|local| !local.is_const && self.may_change(callee, rest))
    }

    /// The variable that a chain's first method may change, and which step that is.
    fn changed_in_chain(&self, chain: &Expr) -> Option<(Local, usize)> {
        let (root, steps) = parts(chain);
        let index = steps.iter().position(|step| matches!(step.access, Access::Method(..) | Access::Await))?;
        let Access::Method(callee, args) = &steps[index].access else { return None };
        self.local(root).filter(|_| self.may_change(callee, args)).map(|local| (local, index))
    }

    fn may_change(&self, callee: &Callee, args: &[Expr]) -> bool {
        let may_use_this = |arg: &Expr| match arg.kind {
            Kind::Function(id, _) => self.tree.functions[id].uses_this,
            Kind::Literal(_) => false,
            _ => self.pool.uses_this(),
        };
        match callee {
            Callee::Named(named) if named.yields() && self.pool.uses_this() => true,
            Callee::Host(_) | Callee::Named(_) => callee.host_functions().iter().any(|function| {
                function.class == Class::Change || (function.class == Class::Visit && args.iter().any(may_use_this))
            }),
            _ => self.pool.uses_this(),
        }
    }

    /// `None` for what has no register, such as a capture.
    fn local(&self, root: &Expr) -> Option<Local> {
        let parameter = |index: usize| Some(Local { register: index as Register, is_const: false });
        match &root.kind {
            Kind::This => parameter(self.function.params.len()),
            Kind::Variable(variable) => match variable.slot {
                Slot::Param(index) => parameter(index),
                Slot::Local(index) => self.out.locals.get(index).copied(),
                Slot::Capture(_) => None,
            },
            _ => None,
        }
    }
}

fn parts(expr: &Expr) -> (&Expr, &[Step]) {
    if let Kind::Chain(root, steps) = &expr.kind { (root, steps) } else { (expr, &[]) }
}

fn prepared<'a>(steps: &'a [Step], mut operands: &'a [Operand]) -> Vec<Prepared<'a>> {
    steps.iter().map(|step| (step, operands.split_off(..step.arguments().len()).unwrap_or_default())).collect()
}
