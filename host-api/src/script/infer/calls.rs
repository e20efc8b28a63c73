//! Calls of the script's own functions, of closures and of backends.

use std::{mem, rc::Rc};

use super::{
    Inferrer,
    flow::Frame,
    types::{Record, Type},
};
use crate::{
    script::tree::{Callee, Expr, FunctionId, Position},
    service::{Call, Decode, OnFailure},
    value::Json,
};

/// A function that has been called in more ways than this is from then on given only what they have in common.
const MOST_CONTEXTS: usize = 24;
/// Likewise one that is within itself this often.
const MOST_RECURSION: usize = 2;

/// One way in which a function is called.
pub struct Context {
    /// `this`, the arguments and the captures.
    inputs: Vec<Type>,
    is_conditional: bool,
    /// Its result and `this`; `None` if it never returns. Unknown while it is still being followed.
    returned: Option<(Type, Type)>,
}

#[derive(Default)]
pub struct Called {
    pub result: Type,
    /// What the receiver is afterwards, if that may have changed.
    pub receiver: Option<Type>,
}

impl From<Type> for Called {
    fn from(result: Type) -> Self {
        Self { result, receiver: None }
    }
}

impl<'a> Inferrer<'a> {
    pub fn call_expr(&mut self, expr: &Expr, callee: &'a Callee, exprs: &'a [Expr]) -> Type {
        let args = self.exprs(exprs);
        if self.frame.state.is_none() {
            return Type::Never;
        }
        let result = match callee {
            Callee::Operator(symbol) => {
                self.excuse_literals(symbol, exprs, expr.at);
                return self.operator(symbol, &args, expr.at);
            }
            Callee::Script(id) => self.call_now(*id, &Type::Unknown, &args).result,
            Callee::Service(call) => {
                self.check_arguments(call, &args, expr.at);
                self.replies.entry(&raw const **call).or_insert_with(|| reply_of(call)).clone()
            }
            Callee::Host(_) | Callee::Named(_) => {
                let called = self.call_library(callee.host_functions(), &args, expr.at);
                if let Some((variable, new)) = exprs.first().and_then(|it| self.frame.index_of(it)).zip(called.receiver)
                {
                    // A `const` is copied instead.
                    self.store(variable, &[], new, true);
                }
                called.result
            }
            // Its result is not noted, since the name at this place is that of the closure's variable.
            Callee::Pointer | Callee::Member(_) => {
                return args.split_first().map(|(function, args)| self.call_value(function, args)).unwrap_or_default();
            }
        };
        self.note(expr.at, &result, None);
        result
    }

    pub fn call_method(&mut self, callee: &Callee, receiver: &Type, args: &[Type], at: Position) -> Called {
        let alternatives = receiver.alternatives();
        let may_be_member = |name: &str| {
            alternatives.iter().any(|it| match it {
                Type::Map(record) => record.fields.contains_key(name),
                other => *other == Type::Unknown,
            })
        };
        match callee {
            Callee::Script(id) => self.call_now(*id, receiver, args),
            Callee::Named(named) if !(named.yields() && may_be_member(named.name)) => {
                self.call_library(callee.host_functions(), &[std::slice::from_ref(receiver), args].concat(), at)
            }
            Callee::Pointer if alternatives.iter().all(|it| it.name() == Some("Fn")) => {
                self.call_value(receiver, args).into()
            }
            _ => {
                args.iter().for_each(|arg| self.escape(arg));
                Called { result: Type::Unknown, receiver: self.has_methods.then_some(Type::Unknown) }
            }
        }
    }

    /// A call that is sure to be made, so that if it never returns, nothing after it runs.
    fn call_now(&mut self, id: FunctionId, this: &Type, args: &[Type]) -> Called {
        let Some((result, after)) = self.call_script(id, &Rc::default(), this, args) else {
            self.frame.state = None;
            return Called { result: Type::Never, receiver: Some(Type::Unknown) };
        };
        Called { result, receiver: (after != *this).then_some(after) }
    }

    pub fn call_value(&mut self, function: &Type, args: &[Type]) -> Type {
        let results = Vec::from_iter(function.alternatives().iter().map(|function| match function {
            Type::Function(id, captures) if self.tree.functions[*id].params.len() == args.len() => {
                self.call_script(*id, captures, &Type::Unknown, args).map_or(Type::Never, |(result, _)| result)
            }
            Type::Next(layer) => {
                Type::observable(self.call_layer(*layer, args.first().unwrap_or(&Type::Unknown)), false)
            }
            Type::Unit => Type::Never,
            _ => {
                args.iter().chain([function]).for_each(|arg| self.escape(arg));
                Type::Unknown
            }
        }));
        Type::union(results)
    }

    /// A closure has gone where we cannot follow, and may be called there with anything.
    pub fn escape(&mut self, value: &Type) {
        for member in value.members() {
            self.conditions += 1;
            match member {
                Type::Function(id, captures) => {
                    let args = vec![Type::Unknown; self.tree.functions[*id].params.len()];
                    self.call_script(*id, captures, &Type::Unknown, &args);
                }
                Type::Next(layer) => _ = self.call_layer(*layer, &Type::Unknown),
                _ => {}
            }
            self.conditions -= 1;
        }
    }

    /// Its result and `this`, unless it never returns.
    pub fn call_script(
        &mut self,
        id: FunctionId,
        captures: &Rc<[Type]>,
        this: &Type,
        args: &[Type],
    ) -> Option<(Type, Type)> {
        let (function, is_conditional) = (&self.tree.functions[id], self.conditions > 0);
        let mut inputs = [std::slice::from_ref(this), args, captures].concat();
        let is_deep = self.stack.iter().filter(|outer| **outer == id).count() >= MOST_RECURSION;
        let known = self.contexts.entry(id).or_default();
        let find = |inputs: &[Type]| known.iter().find(|it| it.inputs == inputs && it.is_conditional == is_conditional);
        if let Some(last) = known.last().filter(|_| (is_deep || known.len() > MOST_CONTEXTS) && find(&inputs).is_none())
        {
            for (new, old) in inputs.iter_mut().zip(&last.inputs).filter(|(new, old)| new != old) {
                *new = if new.widened() == old.widened() { new.widened() } else { Type::Unknown };
            }
        }
        if let Some(context) = find(&inputs) {
            return context.returned.clone();
        }
        let index = known.len();
        known.push(Context { inputs: inputs.clone(), is_conditional, returned: Some(Default::default()) });
        self.spend(index);

        let captures = inputs.split_off(1 + args.len()).into();
        let frame =
            Frame { file: function.file, captures, params: args.len(), state: Some(inputs), ..Frame::default() };
        let outer = mem::replace(&mut self.frame, frame);
        self.is_reached[id] = true;
        self.stack.push(id);
        let value = self.expr(&function.body);
        self.stack.pop();
        self.frame.leave_with(&value);
        let returned = mem::replace(&mut self.frame, outer).returned.map(|(result, this)| (result.bounded(), this));
        self.contexts.entry(id).or_default()[index].returned.clone_from(&returned);
        returned
    }
}

fn reply_of(call: &Call) -> Type {
    let settings = &call.settings;
    let item = if settings.is_full {
        // The body may be that of a refusal, and an event has other keys.
        let mut reply = Record::of([("status", Type::INT), ("headers", Type::dictionary(Type::Unknown))]);
        reply.fields.values_mut().for_each(|field| field.is_required = false);
        Record { others: Type::Unknown, ..reply }.into()
    } else if matches!(settings.decode, Some(Decode::Text | Decode::Bytes | Decode::Lines | Decode::Stream)) {
        Type::Unknown
    } else {
        Type::declared(&settings.signature.reply)
    };
    let fallback = match &settings.on_failure {
        OnFailure::Fallback(json) => {
            Json::parse(json.clone().into()).map(|it| Type::of_value(&it.into())).unwrap_or_default()
        }
        OnFailure::Error | OnFailure::Empty => Type::Never,
    };
    Type::observable(item.or(&fallback), settings.on_failure == OnFailure::Empty)
}
