//! Reads properties, and changes variables and their parts in place.

use std::mem;

use super::{
    code::{Name, Operand, Place, Step},
    frame::Frame,
};
use crate::{
    Error, Result, Value,
    script::runtime::{access, fault, operators::Operator},
    value::Kind,
};

pub type Change<'a> = &'a mut dyn FnMut(&Frame<'_>, &mut Value) -> Result<Value>;

impl Frame<'_> {
    #[inline(always)]
    pub fn field(&self, value: &Value, name: &Name) -> Result<Value> {
        match value {
            Value::Json(json) if json.kind() == Kind::Map => {
                Ok(json.member_near(&name.text, &name.hint).unwrap_or_default())
            }
            Value::Map(map) => Ok(map.get_near(&name.text, &name.hint).cloned().unwrap_or_default()),
            _ => self.other_field(value, name),
        }
    }

    #[inline(never)]
    fn other_field(&self, value: &Value, name: &Name) -> Result<Value> {
        if let Some(found) = value.property(&name.text) {
            return Ok(found);
        }
        if let Some(getter) = name.getter.and_then(|getter| getter.pick(value)) {
            return getter.call(&mut [value.clone()], &self.unit.patterns);
        }
        let advice = match (value.kind(), &*name.text) {
            (Kind::Array | Kind::Str | Kind::Int | Kind::BigInt | Kind::Float | Kind::Bool, _) if name.is_optional => {
                return Ok(Value::Unit);
            }
            (Kind::Unit, _) => "; write `?.` if it may be missing",
            (Kind::Observable, _) => "; add `.await`, or read its items in a closure, as in `.map(|item| …)`",
            (_, "length" | "size") => "; use `.len()`",
            _ => "",
        };
        let (name, type_name) = (&name.text, value.type_name());
        Err(fault::named("ErrorDotExpr", format!("cannot read `.{name}` of a value of type `{type_name}`{advice}")))
    }

    #[inline(never)]
    pub fn assign(&mut self, place: &Place, operator: Option<Operator>, value: Operand) -> Result<()> {
        let mut value = self.take(value);
        let changed = match (operator, &*place.steps) {
            (Some(operator), steps) => {
                self.change(place, steps, true, &mut |_, part| operator.assign(part, &value).map(Value::from))
            }
            (None, [path @ .., last]) => self.change(place, path, false, &mut |frame, whole| {
                let new = mem::take(&mut value);
                match last {
                    Step::Index(key) => access::set(whole, frame.get(*key), new)?,
                    Step::Field(name) if whole.kind() == Kind::Map => {
                        whole.map_mut()?.insert(&name.text, || name.text.clone(), new);
                    }
                    Step::Field(name) => return frame.field(whole, name).and(Err(access::unchangeable(whole))),
                }
                Ok(Value::Unit)
            }),
            (None, []) => Err(constant_changed()),
        };
        changed.map(Value::discard)
    }

    /// Lets `change` work on what `steps` lead to from the place's variable. See [`access::update`] for `adds`.
    #[inline(always)]
    pub fn change(&mut self, place: &Place, steps: &[Step], adds: bool, change: Change<'_>) -> Result<Value> {
        let mut root = mem::take(&mut self.registers[place.root as usize]);
        let result = match place.is_const {
            false => self.descend(&mut root, steps, adds, change),
            true => access::update_copy(&root, constant_changed, |copy| self.descend(copy, steps, adds, change)),
        };
        self.registers[place.root as usize].set(root);
        for step in &place.steps {
            if let Step::Index(key) = step {
                self.release(*key);
            }
        }
        result
    }

    fn descend(&self, value: &mut Value, steps: &[Step], adds: bool, change: Change<'_>) -> Result<Value> {
        let Some((step, rest)) = steps.split_first() else { return change(self, value) };
        let deeper = |part: &mut Value| self.descend(part, rest, adds, change);
        match step {
            Step::Index(key) => access::update(value, self.get(*key), adds && rest.is_empty(), deeper),
            Step::Field(name) if value.kind() == Kind::Map => {
                access::update(value, &name.text.clone().into(), adds && rest.is_empty(), deeper)
            }
            Step::Field(name) => access::update_copy(&self.field(value, name)?, || access::unchangeable(value), deeper),
        }
    }
}

#[cold]
fn constant_changed() -> Error {
    fault::named("ErrorAssignmentToConstant", "a constant cannot be changed")
}
