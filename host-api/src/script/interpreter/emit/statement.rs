//! Statements and control flow.

use rhai::{ASTFlags, BinaryExpr, Dynamic, Expr as Rhai, FlowControl, Ident, OpAssignment, Stmt, StmtBlock};

use super::{
    Emitter,
    nodes::{block, call, through, variable},
};
use crate::{
    Site,
    script::{
        interpreter::intrinsics::{ADDEND, CAUGHT, FREEZE, ITERABLE, MOVE, PLAIN},
        tree::{Expr, Kind, Leave, Slot, line_of},
    },
};

impl Emitter<'_> {
    pub fn block(&mut self, expr: &Expr) -> StmtBlock {
        self.block_with(0, expr)
    }

    /// `declared` variables come into scope just before it.
    fn block_with(&mut self, declared: usize, expr: &Expr) -> StmtBlock {
        let outer = self.locals;
        self.locals += declared;
        let statements = if let Kind::Block(statements) = &expr.kind { statements } else { std::slice::from_ref(expr) };
        let emitted = block(statements.iter().map(|statement| self.statement(statement)).collect::<Vec<_>>(), expr.at);
        self.locals = outer;
        emitted
    }

    fn statement(&mut self, statement: &Expr) -> Stmt {
        let at = statement.at;
        let ident = |name: &String| Ident { name: name.into(), pos: at };
        let flow = |expr, body| FlowControl { expr, body, branch: StmtBlock::default() };
        let flag = |flag, is_set| if is_set { flag } else { ASTFlags::empty() };
        match &statement.kind {
            Kind::Block(_) => Stmt::Block(Box::new(self.block(statement))),
            Kind::Let { variable, value, is_const } => {
                let value = if *is_const { through(FREEZE, self.expr(value)) } else { self.expr(value) };
                self.locals += 1;
                Stmt::Var(Box::new((ident(&variable.name), value, None)), flag(ASTFlags::CONSTANT, *is_const), at)
            }
            Kind::Assign { target, operator, value } => {
                let (lhs, is_part) = match &target.kind {
                    Kind::Chain(root, steps) => (self.chain(root, steps, true), true),
                    _ => (self.expr(target), false),
                };
                let rhs = match *operator {
                    Some("+=") if !matches!(value.kind, Kind::Literal(_)) => through(ADDEND, self.expr(value)),
                    None if is_part || matches!(target.kind, Kind::This) => self.nested(value),
                    _ => self.expr(value),
                };
                let operation =
                    operator.map_or(OpAssignment::new_assignment(at), |name| OpAssignment::new_op_assignment(name, at));
                Stmt::Assignment(Box::new((operation, BinaryExpr { lhs, rhs })))
            }
            Kind::If(parts) => {
                let [condition, body, branch] = &**parts;
                Stmt::If(
                    Box::new(FlowControl {
                        expr: self.expr(condition),
                        body: self.block(body),
                        branch: self.block(branch),
                    }),
                    at,
                )
            }
            Kind::Switch { value, arms, patterns } => {
                let arms =
                    arms.iter().map(|[guard, arm]| BinaryExpr { lhs: self.expr(guard), rhs: self.expr(arm) }).collect();
                Stmt::Switch(Box::new((through(PLAIN, self.expr(value)), patterns(arms))), at)
            }
            Kind::While { condition, body } => Stmt::While(Box::new(flow(self.expr(condition), self.block(body))), at),
            Kind::Do { body, condition, is_until } => {
                Stmt::Do(Box::new(flow(self.expr(condition), self.block(body))), flag(ASTFlags::NEGATED, *is_until), at)
            }
            Kind::For { item, counter, items, body } => {
                let parts = flow(through(ITERABLE, self.expr(items)), self.block_with(1 + counter.iter().len(), body));
                Stmt::For(Box::new((ident(item), counter.as_ref().map(ident), parts)), at)
            }
            Kind::Try { body, error, handler } => {
                let site = Dynamic::from(Site { line: line_of(at), ..self.function.site.clone() });
                let caught = call(CAUGHT, [variable(error, 1, at), Rhai::DynamicConstant(Box::new(site), at)], at);
                let branch =
                    block([Stmt::Expr(Box::new(caught)), Stmt::Block(Box::new(self.block_with(1, handler)))], at);
                Stmt::TryCatch(
                    Box::new(FlowControl { expr: variable(error, 1, at), body: self.block(body), branch }),
                    at,
                )
            }
            Kind::Leave(how, value) => {
                let emit = if *how == Leave::Return { Self::result } else { Self::expr };
                let value = value.as_ref().map(|value| Box::new(emit(self, value)));
                let flags = flag(ASTFlags::BREAK, matches!(how, Leave::Break | Leave::Throw));
                match how {
                    Leave::Break | Leave::Continue => Stmt::BreakLoop(value, flags, at),
                    Leave::Return | Leave::Throw => Stmt::Return(value, flags, at),
                }
            }
            Kind::Variable(_) if self.function.body.may_end_in(&|last| std::ptr::eq(last, statement)) => {
                Stmt::Expr(Box::new(self.result(statement)))
            }
            _ => Stmt::Expr(Box::new(self.expr(statement))),
        }
    }

    /// The value that the function returns.
    fn result(&mut self, value: &Expr) -> Rhai {
        match &value.kind {
            Kind::Variable(found) if matches!(found.slot, Slot::Param(_)) => call(MOVE, [self.expr(value)], value.at),
            _ => self.expr(value),
        }
    }
}
