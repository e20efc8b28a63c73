//! Checks before those of Rhai's functions that can make or scan far more than they are given.
//!
//! Every other allowed function is linear in memory that the request already holds, or calls back
//! into the engine, which ticks.

use rhai::Dynamic;

use super::{
    RhaiResult,
    errors::{OrThrow, mistake},
    handle::Handle,
};
use crate::{Result, scope::budget};

/// Given a string for a closure, these would call the function of that name, allowed or not.
pub const CALLERS: [&str; 12] =
    ["map", "filter", "some", "all", "dedup", "reduce", "reduce_rev", "sort", "sort_by", "order_by", "drain", "retain"];
const AMPLIFIERS: [&str; 10] =
    ["pad", "replace", "split", "split_rev", "to_chars", "chars", "sort_desc", "order", "order_desc", "take"];

/// What a short string takes as an element of an array.
const STRING_COST: usize = 64;
/// Rhai's own arrays and maps are cloned, hashed and dropped by recursion.
const DEEPEST: usize = 256;

pub fn is_guarded(name: &str) -> bool {
    CALLERS.contains(&name) || AMPLIFIERS.contains(&name)
}

pub fn check(name: &str, args: &[&mut Dynamic]) -> RhaiResult<()> {
    if CALLERS.contains(&name) && args.get(1).is_some_and(|callback| callback.is_string()) {
        return mistake(format!("`{name}` takes a closure, not a string"));
    }
    let text = |index: usize| {
        let arg = args.get(index)?;
        arg.as_char().map(String::from).ok().or_else(|| Some(arg.as_immutable_string_ref().ok()?.to_string()))
    };
    let wanted = || usize::try_from(args[1].as_int().unwrap_or(0)).unwrap_or(0);
    let receiver = args[0].as_immutable_string_ref();
    let bytes = match (name, receiver.as_deref()) {
        ("pad", Ok(_)) if text(2).is_some_and(|padding| padding.is_empty()) => {
            return mistake("`pad` needs padding".into());
        }
        ("pad", Ok(_)) => wanted().saturating_mul(4),
        ("pad", _) => wanted().saturating_mul(size(args[2], false, 0).or_throw()?),
        ("replace", Ok(receiver)) => {
            let matches = receiver.matches(&text(1).unwrap_or_default()).count();
            receiver.len() + matches.saturating_mul(text(2).map_or(0, |replacement| replacement.len()))
        }
        ("split" | "split_rev", Ok(receiver)) => {
            let parts = match text(1) {
                Some(separator) => receiver.matches(&separator).count(),
                None => receiver.split_whitespace().count(),
            };
            let most = args.get(2).and_then(|most| usize::try_from(most.as_int().ok()?).ok());
            receiver.len() + parts.min(most.unwrap_or(parts)) * STRING_COST
        }
        ("to_chars", Ok(receiver)) => receiver.len() * size_of::<Dynamic>(),
        ("chars", Ok(receiver)) => receiver.len() * size_of::<char>(),
        ("sort" | "sort_desc" | "order" | "order_desc", _) if args.len() == 1 && holds_collections(args[0]) => {
            return mistake("arrays and maps have no order of their own; use `sorted_by(|x| key)`".into());
        }
        // One long string, many times over, takes no memory and is slow to compare.
        ("sort" | "sort_desc" | "order" | "order_desc", _) if args.len() == 1 => {
            return budget::fits_alone(size(args[0], true, 0).or_throw()?).or_throw();
        }
        _ => 0,
    };
    budget::reserve(bytes).or_throw()
}

/// Whether it is an array with something to sort, which begins with an array or a map.
fn holds_collections(array: &Dynamic) -> bool {
    let is_collection = |item: &Dynamic| item.is_array() || item.is_map() || Handle::container_of(item).is_some();
    array.as_array_ref().is_ok_and(|items| items.len() > 1 && is_collection(&items[0]))
}

/// Fails if Rhai's arrays and maps are nested too deeply in `value`. Handles have their own bound.
pub fn check_depth(value: &Dynamic) -> Result<()> {
    size(value, false, 0).map(drop)
}

/// Roughly what a copy takes. Copies share their strings, which count only `with_text`.
pub fn size(value: &Dynamic, with_text: bool, depth: usize) -> Result<usize> {
    if depth > DEEPEST {
        return Err(budget::exceeded(format!("a value is nested deeper than {DEEPEST} levels")));
    }
    let sum = |total: usize, (extra, item): (usize, &Dynamic)| Ok(total + extra + size(item, with_text, depth + 1)?);
    let inside = if let Ok(items) = value.as_array_ref() {
        budget::spend(items.len())?;
        items.iter().map(|item| (0, item)).try_fold(STRING_COST, sum)?
    } else if let Ok(map) = value.as_map_ref() {
        budget::spend(map.len())?;
        map.iter().map(|(key, item)| (key.len() + STRING_COST, item)).try_fold(8 * STRING_COST, sum)?
    } else if value.is_variant() || value.is_fnptr() {
        STRING_COST
    } else {
        value.as_immutable_string_ref().ok().filter(|_| with_text).map_or(0, |text| text.len())
    };
    Ok(size_of::<Dynamic>() + inside)
}
