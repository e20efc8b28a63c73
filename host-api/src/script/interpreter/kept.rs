//! The total of a `reduce`, left in Rhai's form from one step to the next.
//!
//! Converting it there and back at each step would make building an array or a map quadratic.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use rhai::Dynamic;

use super::{convert::Edge, emit};
use crate::{
    Result, Value,
    script::{
        tree::{Function, FunctionId, Kind, Slot},
        unit::Unit,
    },
    value::{LocalJson, Opaque},
};

/// Never seen by a script.
#[derive(Default)]
struct Kept {
    total: Dynamic,
    /// What the tags of its floats refer to. Each keeps a document alive, whether or not the total
    /// still has it, so the total is converted after all whenever their number has doubled.
    exact_floats: Vec<LocalJson>,
    most_exact_floats: usize,
}

impl Opaque for RefCell<Kept> {
    fn type_name(&self) -> &'static str {
        "total"
    }
}

/// Rhai walks through every array and map that is passed to a function, but not into this.
#[derive(Clone)]
struct Sealed(Dynamic);

/// Whether it has the form `|total, x| { …; total }`. Such a function starts with [`unseal`].
pub fn is_step(function: &Function) -> bool {
    let is_total = |last: &_| matches!(last, Kind::Variable(found) if found.slot == Slot::Param(0));
    function.params.len() >= 2 && !function.is_lowered && function.body.may_end_in(&|last| is_total(&last.kind))
}

pub(super) fn unseal(total: &mut Dynamic) {
    if total.is::<Sealed>() {
        *total = total.take().cast::<Sealed>().0;
    }
}

/// Takes the total out, and tells the edge of its floats. Also gives how many of those it may have.
fn unpack(total: &Value, edge: &Edge) -> Option<(Dynamic, usize)> {
    let kept = total.as_opaque::<RefCell<Kept>>()?.take();
    edge.exact_floats.replace(kept.exact_floats);
    Some((kept.total, kept.most_exact_floats))
}

/// Calls a function that [`is_step`]. Its result is good only for the next step and for [`settle`].
pub fn step(unit: &Rc<Unit>, id: FunctionId, captures: &[Value], total: &Value, rest: &[Value]) -> Result<Value> {
    let (function, most) = (&unit.tree.functions[id], Cell::new(None));
    let args = |edge: &Edge| {
        let kept = unpack(total, edge).inspect(|kept| most.set(Some(kept.1)));
        let total = kept.map_or_else(|| edge.to_dynamic(total), |kept| Dynamic::from(Sealed(kept.0)));
        let convert = |value| edge.to_dynamic(value);
        captures.iter().map(convert).chain([total]).chain(rest.iter().map(convert)).collect()
    };
    let keep = |edge: &Edge, total: Dynamic| {
        let floats = edge.exact_floats.borrow().len();
        let most_exact_floats = most.get().unwrap_or(2 * floats + 256);
        if !(total.is_array() || total.is_map()) || floats > most_exact_floats {
            return edge.to_value(&total);
        }
        Ok(Value::opaque(RefCell::new(Kept { total, exact_floats: edge.exact_floats.take(), most_exact_floats })))
    };
    unit.interpreted(function.file).call_with(unit, &emit::function_name(id), args, keep, Some(&function.site))
}

pub fn settle(unit: &Rc<Unit>, total: Value) -> Result<Value> {
    let edge = Edge::default();
    edge.begin(unit);
    unpack(&total, &edge).map_or(Ok(total), |(total, _)| edge.to_value(&total))
}
