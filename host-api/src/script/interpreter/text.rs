//! Collections and handles within strings, in Rhai's notation.
//!
//! Rhai's own printing swallows errors, so it would run on past a limit, and print a type's name
//! for what has no text.

use std::{any::TypeId, fmt::Write};

use rhai::{Dynamic, FnPtr, ImmutableString, NativeCallContext};

use super::{
    RhaiResult,
    convert::{Edge, is_container},
    engine::Natives,
    errors::{OrThrow, mistake},
    handle::{HANDLE, Handle},
};
use crate::{Error, scope::budget};

pub fn register(natives: &mut Natives) {
    let string = TypeId::of::<ImmutableString>();
    for printed in [HANDLE, TypeId::of::<rhai::Array>(), TypeId::of::<rhai::Map>(), TypeId::of::<FnPtr>()] {
        for name in ["to_string", "to_debug"] {
            natives.add(name, &[printed], |context, args| of(context, args[0]));
        }
        for (name, symbol) in [("+", "+"), ("+=", "+="), ("append", "+=")] {
            natives.add(name, &[string, printed], move |context, args| {
                let mut text = of(context, args[1])?;
                context.call_native_fn_raw(symbol, true, &mut [args[0], &mut text])
            });
        }
        natives.add("+", &[printed, string], |context, args| {
            let mut text = of(context, args[0])?;
            context.call_native_fn_raw("+", false, &mut [&mut text, args[1]])
        });
    }
}

/// Any value as it appears within a string.
pub fn of(context: &NativeCallContext, value: &mut Dynamic) -> RhaiResult {
    if !(value.is_array() || value.is_map() || value.is_fnptr() || value.is::<Handle>()) {
        return context.call_native_fn_raw("to_string", true, &mut [value]);
    }
    let mut out = String::new();
    write(context, value, &mut out).map(|()| out.into())
}

fn write(context: &NativeCallContext, value: &Dynamic, out: &mut String) -> RhaiResult<()> {
    budget::tick().or_throw()?;
    let separator = |index| if index == 0 { "" } else { ", " };
    if let Ok(items) = value.as_array_ref() {
        out.push('[');
        for (index, item) in items.iter().enumerate() {
            out.push_str(separator(index));
            write(context, item, out)?;
        }
        out.push(']');
    } else if let Ok(map) = value.as_map_ref() {
        out.push_str("#{");
        for (index, (key, item)) in map.iter().enumerate() {
            _ = write!(out, "{}{key:?}: ", separator(index));
            write(context, item, out)?;
        }
        out.push('}');
    } else if let Some(held) = Handle::value_of(value) {
        match &held {
            _ if is_container(held.kind()) => write(context, &Edge::of(context).open(&held).or_throw()?, out)?,
            _ if let Some(digits) = held.scalar_text() => out.push_str(&digits),
            _ if let Some(error) = held.as_opaque::<Error>() => out.push_str(&error.message),
            _ => return mistake(format!("a value of type `{}` cannot be part of a string", held.type_name())),
        }
    } else if value.is_fnptr() {
        return mistake("a closure cannot be part of a string".into());
    } else {
        _ = write!(out, "{}", context.call_native_fn_raw("to_debug", false, &mut [&mut value.clone()])?);
    }
    Ok(())
}
