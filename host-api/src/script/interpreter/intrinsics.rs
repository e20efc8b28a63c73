//! Functions that only emitted code calls. Their names cannot be written in a script.
//!
//! Most take `()` first, because Rhai would lend a variable in that place and not hand it over.

use std::{any::TypeId, rc::Rc};

use rhai::{Array, Dynamic, FnPtr, NativeCallContext};
use smallvec::SmallVec;

use super::{
    RhaiResult,
    convert::Edge,
    dispatch,
    engine::{ANY, Natives},
    errors::{self, OrThrow, mistake},
    guards,
    handle::{self, Elements, Handle},
    text,
};
use crate::{
    Result, Site, Value,
    scope::budget,
    script::{
        function::{self, Closure},
        library::HostFn,
        tree::{ConstantId, FunctionId},
    },
    service::CallSite,
    value::Kind,
};

/// `(number of a Target, arguments…)`: a call out of this file's Rhai code.
pub const INVOKE: &str = "$invoke";
/// Rhai's search for a function takes twice as long with each argument of any type.
pub const MOST_INVOKED: usize = 4;
/// `(number of a Target or handle of a function, [arguments])`: the same, for any number of them.
pub const APPLY: &str = "$apply";
/// `(receiver, [function, arguments])`: a call with the receiver as `this`.
pub const METHOD: &str = "$method";
/// `(receiver, [arguments])`: `receiver.call(arguments)`.
pub const CALL: &str = "$call";
/// `(variable)`: its value for a closure. A collection becomes a handle, once.
pub const CAPTURE: &str = "$capture";
/// `(variable, Site)`: see [`errors::caught`].
pub const CAUGHT: &str = "$caught";
/// `((), value)`: the value, which is about to go inside an array or map.
pub const NEST: &str = "$nest";
/// `((), value)`: the right side of `+=`, where Rhai must know an array to append it.
pub const ADDEND: &str = "$addend";
/// `((), value)`: the value with no handles in it, for `switch` to hash.
pub const PLAIN: &str = "$plain";
/// `((), value)`: what a `for` loop goes through.
pub const ITERABLE: &str = "$iterable";
/// `((), value)`: the value as part of a string.
pub const TEXT: &str = "$text";
/// `((), index)`: the index, marked as assigned to.
pub const ASSIGNED: &str = "$assigned";
/// `((), value)`: the value of a local `const`, as a handle, since Rhai copies constants at each use.
pub const FREEZE: &str = "$freeze";
/// Takes a parameter that the function ends with, which Rhai would copy.
pub const MOVE: &str = "$move";
/// Opens, in place, the total that a step of `reduce` was given.
pub const UNSEAL: &str = "$unseal";

pub enum Target {
    Script(FunctionId),
    Service(Rc<CallSite>),
    Host(&'static HostFn),
    /// With no arguments: a function of another file, as a value.
    FunctionValue(FunctionId),
    /// With no arguments.
    Constant(ConstantId),
}

pub fn register(natives: &mut Natives) {
    for arity in 0..=MOST_INVOKED {
        let types = [vec![TypeId::of::<i64>()], vec![ANY; arity]].concat();
        natives.add(INVOKE, &types, |context, args| invoke(context, args[0], args[1..].iter().map(|arg| &**arg)));
    }
    natives.add(APPLY, &[ANY, ANY], |context, args| invoke(context, args[0], args[1].as_array_ref()?.iter()));
    natives.add(METHOD, &[ANY, ANY], call_method);
    natives.add(CALL, &[ANY, ANY], |context, args| match args[0].is_fnptr() {
        true => args[0].clone_cast::<FnPtr>().call_raw(context, None, args[1].take().cast::<Array>()),
        false => call_method(context, args),
    });
    natives.add(UNSEAL, &[ANY], |_, args| {
        super::kept::unseal(args[0]);
        Ok(Dynamic::UNIT)
    });
    natives.add(MOVE, &[ANY], |_, args| Ok(args[0].take()));
    natives.add(CAPTURE, &[ANY], |context, args| {
        if args[0].is_array() || args[0].is_map() {
            *args[0] = freeze(context, args[0])?;
        }
        if args[0].is_fnptr() { freeze(context, args[0]) } else { Ok(args[0].clone()) }
    });
    natives.add(CAUGHT, &[ANY, ANY], |context, args| {
        let site = args[1].take().cast::<Site>();
        errors::caught(args[0], &Edge::of(context), site).map(Dynamic::from)
    });
    let mut add = |name, function: fn(&NativeCallContext, Dynamic) -> RhaiResult| {
        natives.add(name, &[ANY, ANY], move |context, args| function(context, args[1].take()));
    };
    add(NEST, |_, value| guards::check_depth(&value).or_throw().map(|()| value));
    add(ADDEND, |context, value| match Handle::value_of(&value) {
        Some(array) if array.kind() == Kind::Array => Edge::of(context).open(&array).or_throw(),
        _ => guards::check_depth(&value).or_throw().map(|()| value),
    });
    add(PLAIN, |context, mut value| {
        open_all(&Edge::of(context), &mut value).or_throw()?;
        budget::fits_alone(guards::size(&value, true, 0).or_throw()?).or_throw().map(|()| value)
    });
    add(ITERABLE, |context, value| match Handle::value_of(&value) {
        Some(array) if array.kind() == Kind::Array => Ok(Dynamic::from(Elements(array, Edge::of(context)))),
        Some(other) => mistake(match other.kind() {
            Kind::Observable => "`for` cannot wait for an observable: use `map` or `flat_map`".into(),
            _ => format!("`for` cannot go through a value of type `{}`; for a map, use `.keys()`", other.type_name()),
        }),
        _ if let Ok(text) = value.as_immutable_string_ref() => {
            budget::reserve(text.len() * size_of::<char>()).or_throw().map(|()| text.clone().into())
        }
        _ => Ok(value),
    });
    add(TEXT, |context, mut value| match value.as_int() {
        Ok(int) => Ok(itoa::Buffer::new().format(int).into()),
        _ if value.is_string() => Ok(value),
        _ => text::of(context, &mut value),
    });
    add(ASSIGNED, |_, mut index| {
        index.set_tag(handle::ASSIGNED);
        Ok(index)
    });
    add(FREEZE, |context, value| if value.is_array() || value.is_map() { freeze(context, &value) } else { Ok(value) });
}

fn call_method(context: &NativeCallContext, args: &mut [&mut Dynamic]) -> RhaiResult {
    let mut values = args[1].take().cast::<Array>().into_iter();
    match values.next().and_then(Dynamic::try_cast::<FnPtr>) {
        Some(method) => method.call_raw(context, Some(args[0]), values.collect::<Array>()),
        None => mistake("this is not a function".into()),
    }
}

fn freeze(context: &NativeCallContext, value: &Dynamic) -> RhaiResult {
    let edge = Edge::of(context);
    Ok(edge.to_dynamic(&edge.to_value(value).or_throw()?))
}

fn open_all(edge: &Edge, value: &mut Dynamic) -> Result<()> {
    budget::tick()?;
    if let Some(container) = Handle::container_of(value) {
        *value = edge.open(&container)?;
    }
    if let Ok(mut items) = value.as_array_mut() {
        return items.iter_mut().try_for_each(|item| open_all(edge, item));
    }
    value.as_map_mut().map_or(Ok(()), |mut map| map.values_mut().try_for_each(|item| open_all(edge, item)))
}

fn invoke<'a>(
    context: &NativeCallContext,
    callee: &Dynamic,
    args: impl ExactSizeIterator<Item = &'a Dynamic>,
) -> RhaiResult {
    let edge = Edge::of(context);
    let values = edge.to_values::<4>(args).or_throw()?;
    let result = match callee.as_int().ok().and_then(|number| edge.targets.get(number as usize)) {
        Some(Target::Script(id)) => function::call(&edge.unit(), *id, &[], &values),
        Some(Target::Service(site)) => site.observable(values.into_iter().collect()).map(Value::Observable),
        Some(Target::Host(function)) => return dispatch::run_host(&edge, function, &values),
        Some(Target::FunctionValue(id)) => Ok(Closure::of(edge.unit(), *id, SmallVec::new()).into()),
        Some(Target::Constant(id)) => match edge.unit().tree.constants[*id].get() {
            Some(constant) => Ok(constant.to_value()),
            None => return mistake("it uses a constant that comes later".into()),
        },
        None if let Some(Value::Func(func)) = Handle::value_of(callee) => func.call(&values),
        None => return mistake("this is not a function".into()),
    };
    Ok(edge.to_dynamic(&result.or_throw()?))
}
