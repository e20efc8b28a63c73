//! One of our values inside Rhai, where an array or map must behave as Rhai's own does.

use std::{any::TypeId, rc::Rc};

use rhai::{Dynamic, EvalAltResult, NativeCallContext, Position};

use super::{
    RhaiResult,
    convert::{Edge, is_container},
    engine::{ANY, Natives},
    errors::{OrThrow, mistake},
};
use crate::{
    Value,
    script::{lowered::operators, names::GETTERS},
    value::Kind,
};

#[derive(Clone)]
pub struct Handle(pub Value);

pub const HANDLE: TypeId = TypeId::of::<Handle>();

/// Every property is read through these, whatever its name, unless it is one of `GETTERS`.
pub const GET: &str = "$get";
pub const SET: &str = "$set";
/// Rhai writes a property back after any method was called on it.
pub const WRITE_BACK: &str = "$write_back";
/// The tag on an index that is assigned to, and not merely written back.
pub const ASSIGNED: i32 = 1;

impl Handle {
    pub fn wrap(value: Value) -> Dynamic {
        Dynamic::from(Self(value))
    }

    pub fn value_of(value: &Dynamic) -> Option<Value> {
        value.read_lock::<Self>().map(|handle| handle.0.clone())
    }

    pub fn container_of(value: &Dynamic) -> Option<Value> {
        Self::value_of(value).filter(|value| is_container(value.kind()))
    }
}

pub fn type_name(value: &Dynamic, edge: &Edge) -> &'static str {
    match () {
        () if value.is_array() => "array",
        () if value.is_map() => "map",
        () => edge.to_value(value).map_or("value", |value| value.type_name()),
    }
}

pub fn register(natives: &mut Natives) {
    natives.add(GET, &[ANY], get);
    for name in GETTERS {
        natives.add(&format!("get${name}"), &[HANDLE], get);
    }
    for (name, is_assignment) in [(SET, true), (WRITE_BACK, false)] {
        natives.add(name, &[HANDLE, ANY], move |context, args| {
            let (key, value) = (property_name(context).into(), args[1].take());
            set(&Edge::of(context), args[0], &key, value, is_assignment)
        });
    }
    natives.add("index$get$", &[HANDLE, ANY], |context, args| {
        let (edge, container) = (Edge::of(context), Handle::value_of(args[0]).unwrap_or_default());
        let key = edge.to_value(args[1]).or_throw()?;
        operators::index(&container, &key)
            .map_or_else(|| bad_index(&container, &key), |found| Ok(edge.to_dynamic(&found)))
    });
    natives.add("index$set$", &[HANDLE, ANY, ANY], |context, args| {
        let edge = Edge::of(context);
        let (key, is_assignment, value) =
            (edge.to_value(args[1]).or_throw()?, args[1].tag() == ASSIGNED, args[2].take());
        set(&edge, args[0], &key, value, is_assignment)
    });
    for symbol in ["==", "!=", "<", "<=", ">", ">=", "+", "+="] {
        for types in [[HANDLE, ANY], [ANY, HANDLE]] {
            natives.add(symbol, &types, move |context, args| operator(context, symbol, args));
        }
    }
    let refuse = |context: &NativeCallContext, args: &mut [&mut Dynamic]| {
        Err(not_found(context.fn_name(), args, &Edge::of(context)))
    };
    for symbol in ["-", "*", "/", "%", "**"] {
        natives.add(symbol, &[HANDLE, ANY], refuse);
        natives.add(symbol, &[ANY, HANDLE], refuse);
    }
    natives.add("-", &[HANDLE], refuse);
    natives.0.set_iter_result(TypeId::of::<Elements>(), |elements| {
        let Elements(array, edge) = elements.cast();
        Box::new((0..).map_while(move |index| Some(Ok(edge.to_dynamic(&array.as_array()?.get(index)?)))))
    });
}

/// An array that a `for` loop is about to go through.
#[derive(Clone)]
pub struct Elements(pub Value, pub Rc<Edge>);

fn property_name<'a>(context: &'a NativeCallContext) -> &'a str {
    &context.fn_name()["get$".len()..]
}

fn get(context: &NativeCallContext, args: &mut [&mut Dynamic]) -> RhaiResult {
    let (edge, name) = (Edge::of(context), property_name(context));
    if let Some(found) = args[0].read_lock::<Handle>().and_then(|handle| operators::property(&handle.0, name)) {
        return Ok(edge.to_dynamic(&found));
    }
    let (type_name, advice) = match (type_name(args[0], &edge), name) {
        ("()", _) => ("()", "; write `?.` if it may be missing"),
        ("observable", _) => ("observable", "; its items are read in a closure, as in `.map(|item| …)`"),
        (type_name, "length" | "size") => (type_name, "; use `.len()`"),
        (type_name, _) => (type_name, ""),
    };
    mistake(format!("cannot read `.{name}` of a value of type `{type_name}`{advice}"))
}

fn bad_index(container: &Value, key: &Value) -> RhaiResult {
    match (container.as_array(), key) {
        (Some(array), Value::Int(index)) => {
            Err(EvalAltResult::ErrorArrayBounds(array.len(), *index, Position::NONE).into())
        }
        _ => mistake(format!(
            "a value of type `{}` cannot be indexed by one of type `{}`",
            container.type_name(),
            key.type_name()
        )),
    }
}

/// Opens the handle only if something changes, so that a document that is only read stays as it came.
fn set(edge: &Edge, target: &mut Dynamic, key: &Value, value: Dynamic, is_assignment: bool) -> RhaiResult {
    let container = Handle::value_of(target).unwrap_or_default();
    let old = operators::index(&container, key).or_else(|| operators::property(&container, &key.as_str()?));
    if !is_assignment && old.as_ref().is_some_and(|old| is_unchanged(old, &value)) {
        return Ok(Dynamic::UNIT);
    }
    match (container.kind(), key, old) {
        (Kind::Map, _, Some(_)) => {
            open_in_place(edge, target, &container)?;
            target.as_map_mut()?.insert(key.as_str().unwrap_or_default().as_ref().into(), value);
        }
        (Kind::Array, Value::Int(index), Some(_)) => {
            open_in_place(edge, target, &container)?;
            let mut items = target.as_array_mut()?;
            let index = index.rem_euclid(items.len() as i64);
            items[index as usize] = value;
        }
        (Kind::Array | Kind::Map, ..) => return bad_index(&container, key),
        _ => {
            return mistake(format!(
                "a value of type `{}` cannot be changed; change a copy of its part",
                container.type_name()
            ));
        }
    }
    Ok(Dynamic::UNIT)
}

fn is_unchanged(old: &Value, new: &Dynamic) -> bool {
    match (old, Handle::value_of(new)) {
        (Value::Json(old), Some(Value::Json(new))) => std::ptr::eq(old.text(), new.text()),
        (Value::Array(old), Some(Value::Array(new))) => Rc::ptr_eq(old, &new),
        (Value::Map(old), Some(Value::Map(new))) => Rc::ptr_eq(old, &new),
        _ => match old.kind() {
            Kind::Array | Kind::Map => false,
            Kind::Unit => new.is_unit(),
            Kind::Bool => new.as_bool().ok() == old.as_bool(),
            Kind::Int => new.as_int().ok() == old.as_int(),
            Kind::Float => new.as_float().ok().map(f64::to_bits) == old.as_float().map(f64::to_bits),
            Kind::Char => matches!((old, new.as_char()), (Value::Char(old), Ok(new)) if old.get() == new),
            Kind::Str => new.as_immutable_string_ref().is_ok_and(|new| Some(new.as_str()) == old.as_str().as_deref()),
            // No method changes these.
            Kind::BigInt | Kind::Bytes | Kind::Observable | Kind::Func | Kind::Opaque => {
                new.is_variant() || new.is_fnptr()
            }
        },
    }
}

pub fn open_in_place(edge: &Edge, target: &mut Dynamic, container: &Value) -> RhaiResult<()> {
    if target.is_read_only() {
        return mistake("a constant cannot be changed".into());
    }
    *target = edge.open(container).or_throw()?;
    Ok(())
}

/// Calls Rhai's function again with the first array or map handle opened; `None` if there is none.
pub fn retry_opened(
    context: &NativeCallContext,
    name: &str,
    args: &mut [&mut Dynamic],
    changes_first: bool,
) -> Option<RhaiResult> {
    let (index, container) =
        args.iter().enumerate().find_map(|(index, arg)| Some((index, Handle::container_of(arg)?)))?;
    let edge = Edge::of(context);
    let mut retry = || {
        if index == 0 && changes_first {
            open_in_place(&edge, args[0], &container)?;
            return context.call_native_fn_raw(name, true, args);
        }
        let mut opened = edge.open(&container).or_throw()?;
        let mut args: Vec<&mut Dynamic> = args.iter_mut().map(|arg| &mut **arg).collect();
        args[index] = &mut opened;
        context.call_native_fn_raw(name, index > 0, &mut args)
    };
    Some(retry())
}

fn operator(context: &NativeCallContext, symbol: &'static str, args: &mut [&mut Dynamic]) -> RhaiResult {
    let edge = Edge::of(context);
    let types = [type_name(args[0], &edge), type_name(args[1], &edge)];
    match (symbol, types) {
        ("+=", ["array", _]) if args[0].is_array() => {
            let item = args[1].take();
            args[0].as_array_mut()?.push(item);
            return Ok(Dynamic::UNIT);
        }
        // The answer would always be that they differ, which would pass for a check.
        ("==" | "!=", ["secret", "string" | "secret"] | ["string", "secret"]) => {
            return mistake(
                "a secret cannot be compared; to check a key, keep its hash in `vars`: \
                 `constant_time_eq(sha256(given), vars::key_hash)`"
                    .into(),
            );
        }
        ("==" | "!=", [left, right]) if left != right || !matches!(left, "array" | "map") => {
            let digits = |arg: &Dynamic| Handle::value_of(arg)?.scalar_text().map(String::from);
            let is_equal = left == right && digits(args[0]).is_some() && digits(args[0]) == digits(args[1]);
            return Ok((is_equal == (symbol == "==")).into());
        }
        _ => {}
    }
    retry_opened(context, symbol, args, symbol == "+=").unwrap_or_else(|| Err(not_found(symbol, args, &edge)))
}

pub fn not_found(name: &str, args: &[&mut Dynamic], edge: &Edge) -> Box<EvalAltResult> {
    let types: Vec<_> = args.iter().map(|arg| type_name(arg, edge)).collect();
    let advice = match () {
        () if types.contains(&"bigint") => {
            ": an integer beyond 64 bits can be passed on and compared for equality, no more"
        }
        () if types.first() == Some(&"array") && !args.is_empty() && is_operator(name) => ": start with `from(array)`",
        () if types.first() == Some(&"range") && is_operator(name) => ": start with `from(range)`",
        () if matches!(name, "status" | "header") => ": start with `response(value)`",
        () if types.contains(&"observable") => ": an observable's items are read in a closure, as in `.map(|item| …)`",
        () => "",
    };
    EvalAltResult::ErrorFunctionNotFound(format!("{name} ({}){advice}", types.join(", ")), Position::NONE).into()
}

fn is_operator(name: &str) -> bool {
    let overloads = crate::script::names::named(name).iter();
    overloads.flat_map(|named| named.host_functions()).any(|function| function.receiver() == Some("observable"))
}
