//! What a condition says of a variable, in the branches that follow it.

use std::rc::Rc;

use super::{
    Inferrer,
    flow::State,
    types::{Field, Type},
};
use crate::script::tree::{Access, Callee, Constant, Expr, Kind, Step};

impl<'a> Inferrer<'a> {
    /// What `x == ()`, `type_of(x) == "map"` and `"key" in x` say of `x`.
    pub fn narrowed(&mut self, state: State, test: &'a Expr, holds: bool) -> State {
        self.frame.state = state;
        let literal = |expr: &'a Expr| if let Kind::Literal(constant) = &expr.kind { Some(constant) } else { None };
        match &test.kind {
            Kind::Call(Callee::Operator(symbol @ ("==" | "!=")), sides) => {
                let tested = match (&sides[0].kind, literal(&sides[1])) {
                    (_, Some(Constant::Unit)) => Some((&sides[0], "()")),
                    (Kind::Call(callee, args), Some(Constant::Str(name))) if callee.name() == "type_of" => {
                        Some((&args[0], &**name))
                    }
                    _ => None,
                };
                if let Some((subject, name)) = tested {
                    self.narrow(subject, &|value| of_type(value, name, holds == (*symbol == "==")));
                }
            }
            Kind::Call(callee, args) if callee.name() == "contains" && holds => {
                if let Some(Constant::Str(key)) = literal(&args[1]) {
                    self.narrow(&args[0], &|value| with_key(value, key));
                }
            }
            Kind::Chain(root, steps) if holds => {
                if let Some((Step { access: Access::Method(callee, args), .. }, path)) = steps.split_last()
                    && let ("contains", Some(Constant::Str(key))) = (callee.name(), args.first().and_then(literal))
                {
                    self.narrow_at(root, path, &|value| with_key(value, key));
                }
            }
            _ => {}
        }
        self.frame.state.take()
    }

    fn narrow(&mut self, subject: &'a Expr, narrowed: &dyn Fn(&Type) -> Type) {
        match &subject.kind {
            Kind::Chain(root, steps) => self.narrow_at(root, steps, narrowed),
            _ => self.narrow_at(subject, &[], narrowed),
        }
    }

    fn narrow_at(&mut self, root: &Expr, steps: &[Step], narrowed: &dyn Fn(&Type) -> Type) {
        let keys = steps.iter().map(|step| match &step.access {
            Access::Property(name) if !step.is_optional => Some(name.as_str()),
            _ => None,
        });
        if let (Some(index), Some(keys)) = (self.frame.index_of(root), keys.collect::<Option<Vec<_>>>()) {
            self.frame.set(index, narrowed_at(&self.frame.get(index), &keys, narrowed));
        }
    }
}

/// The part of a type whose `type_of` is that name, or is not.
fn of_type(value: &Type, name: &str, is_it: bool) -> Type {
    let value = match value.alternatives().contains(&Type::Number) && matches!(name, "i64" | "f64") {
        true => value.filtered(&|it| *it != Type::Number).or(&Type::INT).or(&Type::FLOAT),
        false => value.clone(),
    };
    value.filtered(&|it| match it {
        Type::Number => !is_it,
        Type::Other("range") if matches!(name, "range" | "range=") => true,
        _ => it.name().is_none_or(|known| (known == name) == is_it),
    })
}

/// A script that has looked for a key may read it, listed or not.
fn with_key(value: &Type, key: &str) -> Type {
    let lacks = |it: &Type| matches!(it, Type::Map(record) if record.is_closed() && !record.fields.contains_key(key));
    if !value.alternatives().iter().any(lacks) {
        return value.clone();
    }
    let tested = Field { value: Type::Unknown, is_required: false };
    value.each(|it| match it {
        Type::Map(mut record) => {
            Rc::make_mut(&mut record).fields.entry(key.into()).or_insert_with(|| tested.clone());
            Type::Map(record)
        }
        other => other,
    })
}

/// A map that this would not change stays as it is, and so keeps its name.
fn narrowed_at(value: &Type, keys: &[&str], narrowed: &dyn Fn(&Type) -> Type) -> Type {
    let Some((key, rest)) = keys.split_first() else { return narrowed(value) };
    let [Type::Map(record)] = &value.without_unit().alternatives()[..] else { return value.clone() };
    let Some(field) = record.fields.get(*key).filter(|_| !matches!(value, Type::Input(_))) else {
        return value.clone();
    };
    let old = record.get(Some(key));
    let new = narrowed_at(&old, rest, narrowed);
    if new == old || new.without_unit() == Type::Never {
        return value.clone();
    }
    let (mut record, is_required) = ((**record).clone(), field.is_required || !new.may_be_unit());
    record.fields.insert((*key).into(), Field { value: new, is_required });
    record.into()
}
