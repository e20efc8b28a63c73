//! Sends a call by name to the host's function or to Rhai's, by the type of its first argument.

use compact_str::{CompactString, format_compact};
use rhai::{Dynamic, FnPtr, NativeCallContext};
use smallvec::SmallVec;

use super::{
    RhaiResult,
    convert::Edge,
    engine::{ANY, Natives},
    errors::{OrThrow, mistake},
    guards,
    handle::{self, Handle},
};
use crate::{
    Value,
    script::{
        library::{Class, HostFn, MOST_ARGUMENTS},
        names::{self, Overloads},
    },
};

/// The name by which code calls these functions. Under their own name, Rhai's come first.
pub fn entry_name(named: &Overloads) -> CompactString {
    if is_host_first(named) { format_compact!("${}", named.name) } else { named.name.into() }
}

/// A callback runs much faster from the host, and Rhai keeps some names, such as `type_of`, to itself.
fn is_host_first(named: &Overloads) -> bool {
    let takes_closure = |function: &HostFn| function.params.iter().any(|param| param.type_name == "Fn");
    named.builtin.is_none() || named.host_functions().any(takes_closure) || guards::is_guarded(named.name)
}

pub const MEMBER: &str = "$member";

const COMPARE: &str = "compare_by_sign";

pub fn register(natives: &mut Natives) {
    natives.add(COMPARE, &[ANY; 3], compare_by_sign);
    for arity in 1..=MOST_ARGUMENTS {
        natives.add(MEMBER, &vec![ANY; arity], call_member);
    }
    for named in names::all() {
        let types = vec![ANY; named.arity];
        if is_host_first(named) {
            natives.add(&entry_name(named), &types, move |context, args| {
                call_host(context, named, args).unwrap_or_else(|| call_builtin(context, named, args))
            });
        }
        // What Rhai finds when none of its own fits. `to_string` and the like fit anything.
        if named.builtin.is_some() && !named.name.starts_with("to_") && named.arity > 0 {
            natives.add(named.name, &types, move |context, args| {
                let host = || (!is_host_first(named)).then(|| call_host(context, named, args)).flatten();
                host().unwrap_or_else(|| call_opened(context, named, args))
            });
        }
    }
}

fn call_host(context: &NativeCallContext, named: &Overloads, args: &[&mut Dynamic]) -> Option<RhaiResult> {
    named.host_functions().next()?;
    let edge = Edge::of(context);
    let values: SmallVec<[Value; 4]> = match edge.to_values(args.iter().map(|arg| &**arg)).or_throw() {
        Ok(values) => values,
        Err(error) => return Some(Err(error)),
    };
    Some(run_host(&edge, named.pick(&values)?, &values))
}

pub fn run_host(edge: &Edge, function: &'static HostFn, args: &[Value]) -> RhaiResult {
    if function.class != Class::Pure && edge.unit().is_loading {
        return mistake(format!("`{}` cannot be called while a script loads", function.name));
    }
    Ok(edge.to_dynamic(&function.call(args).or_throw()?))
}

fn call_builtin(context: &NativeCallContext, named: &Overloads, args: &mut [&mut Dynamic]) -> RhaiResult {
    if named.builtin.is_none() {
        return Err(handle::not_found(named.name, args, &Edge::of(context)));
    }
    if named.name == "take" {
        return if args[0].is_read_only() {
            mistake("a constant cannot be changed".into())
        } else {
            Ok(args[0].take())
        };
    }
    guards::check(named.name, args)?;
    if let ("sort" | "sort_by" | "order" | "order_by", [_, comparer]) = (named.name, &mut *args)
        && comparer.is_fnptr()
    {
        let mut by_sign = FnPtr::new(COMPARE)?;
        by_sign.add_curry(comparer.take());
        **comparer = by_sign.into();
    }
    context.call_native_fn_raw(named.name, true, args)
}

/// Rhai takes any float from a comparer for "equal", so `|a, b| a.price - b.price` would sort nothing.
fn compare_by_sign(context: &NativeCallContext, args: &mut [&mut Dynamic]) -> RhaiResult {
    let order = args[0].clone_cast::<FnPtr>().call_raw(context, None, [args[1].take(), args[2].take()])?;
    Ok(order.as_float().map_or(order, |float| (i64::from(float > 0.0) - i64::from(float < 0.0)).into()))
}

fn call_opened(context: &NativeCallContext, named: &Overloads, args: &mut [&mut Dynamic]) -> RhaiResult {
    let changes_first = Handle::value_of(args[0]).is_some_and(|receiver| named.changes(receiver.kind()));
    let retried = handle::retry_opened(context, &entry_name(named), args, changes_first);
    retried.unwrap_or_else(|| Err(handle::not_found(named.name, args, &Edge::of(context))))
}

/// `map.name(…)`, where the map holds a closure under that name. Rhai does this for its own maps.
fn call_member(context: &NativeCallContext, args: &mut [&mut Dynamic]) -> RhaiResult {
    let (edge, name) = (Edge::of(context), context.fn_name());
    let member = Handle::value_of(args[0]).and_then(|receiver| receiver.as_map()?.get(name));
    match (member.and_then(|member| edge.to_dynamic(&member).try_cast::<FnPtr>()), args) {
        (Some(method), [receiver, args @ ..]) => {
            method.call_raw(context, Some(receiver), args.iter_mut().map(|arg| arg.take()).collect::<Vec<_>>())
        }
        (_, args) => Err(handle::not_found(name, args, &edge)),
    }
}
