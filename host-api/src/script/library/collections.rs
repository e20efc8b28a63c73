//! Methods of arrays and maps.
//!
//! Those that Rhai has too are here so that a document need not be copied to be read. They must
//! give what Rhai's own give, which a differential test checks.

use std::{cmp::Ordering, collections::BTreeMap};

use super::{Args, Library};
use crate::{
    Result, Value,
    scope::budget,
    script::{function::Closure, lowered::operators},
    value::{Func, Kind, Str},
};

pub(super) fn define(library: &mut Library) {
    define_readers(library);
    define_like_rhai(library);
    define_additions(library);
    library.pure("type_of(value: ?) -> string", "The name of a value's type.", |args| {
        Ok(args.value(0).type_name().into())
    });
    library.pure("curry(this: Fn, ...values: ?) -> Fn", "The function with its first arguments filled in.", |args| {
        let Value::Func(func) = args.value(0) else { return Err(args.wrong(0, "a function")) };
        let closure = func.downcast::<Closure>().ok_or_else(|| args.wrong(0, "a script's function"))?;
        if func.arity() < Some(args.values.len() - 1) {
            return Err(args.error("the function does not take that many arguments"));
        }
        let bound = closure.bound.iter().chain(&args.values[1..]).cloned().collect();
        Ok(Closure::of(closure.unit.clone(), closure.id, bound).into())
    });
}

fn define_readers(library: &mut Library) {
    library.pure("len(this: array) -> int", "How many elements it has.", |args| Ok(count(args.array(0)?.len())));
    library.pure("len(this: map) -> int", "How many keys it has.", |args| Ok(count(args.map(0)?.len())));
    library.pure("is_empty(this: array) -> bool", "Whether it has no elements.", |args| {
        Ok(args.array(0)?.is_empty().into())
    });
    library.pure("is_empty(this: map) -> bool", "Whether it has no keys.", |args| Ok(args.map(0)?.is_empty().into()));
    library.pure("get(this: array, index: int) -> ?", "The element at an index, or `()`.", |args| {
        Ok(operators::index(args.value(0), &args.int(1)?.into()).into())
    });
    library.pure("get(this: map, key: string) -> ?", "The value of a key, or `()`.", |args| {
        Ok(args.map(0)?.get(&args.str(1)?).into())
    });
    library.pure("contains(this: map, key: string) -> bool", "Whether it has this key.", |args| {
        Ok(args.map(0)?.get(&args.str(1)?).is_some().into())
    });
}

fn define_like_rhai(library: &mut Library) {
    library.pure("map(this: array, f: Fn) -> array", "What `f` makes of each element.", |args| {
        let mut mapped = room_for(args.array(0)?.len())?;
        for result in visit(args)? {
            mapped.push(result?.1);
        }
        Ok(mapped.into())
    });
    library.pure("filter(this: array, f: Fn) -> array", "The elements that `f` accepts.", |args| {
        judged(args, true)?.collect()
    });
    library.pure("find(this: array, f: Fn) -> ?", "The first element that `f` accepts, or `()`.", |args| {
        Ok(judged(args, true)?.next().transpose()?.into())
    });
    library.pure("some(this: array, f: Fn) -> bool", "Whether `f` accepts any element.", |args| {
        Ok(judged(args, true)?.next().transpose()?.is_some().into())
    });
    library.pure("all(this: array, f: Fn) -> bool", "Whether `f` accepts every element.", |args| {
        Ok(judged(args, false)?.next().transpose()?.is_none().into())
    });
    library.pure("reduce(this: array, f: Fn, seed?: ?) -> ?", "Folds the elements with `|total, element|`.", |args| {
        let (f, arity) = indexed_func(args, 2)?;
        let mut items = args.array(0)?.iter().enumerate();
        let step = |total, (index, item)| f.fold(&[total, item, count(index)][..arity]);
        f.end_fold(items.try_fold(args.value(2).clone(), step)?)
    });
}

fn define_additions(library: &mut Library) {
    library.pure("take(this: array, n: int) -> array", "The first `n` elements.", |args| part(args, 0, args.count(1)?));
    library.pure("skip(this: array, n: int) -> array", "All but the first `n` elements.", |args| {
        part(args, args.count(1)?, usize::MAX)
    });
    library.pure(
        "flat_map(this: array, f: Fn) -> array",
        "The arrays that `f` makes of the elements, joined.",
        |args| {
            let mut joined = Vec::new();
            for result in visit(args)? {
                let (_, made) = result?;
                let Some(items) = made.as_array() else {
                    let advice = if made.kind() == Kind::Observable { "start with `from(array)`" } else { "use `map`" };
                    return Err(args.error(format!(
                        "on an array, the closure must return an array, not `{}`: {advice}",
                        made.type_name()
                    )));
                };
                budget::reserve(items.len() * size_of::<Value>())?;
                joined.extend(items.iter());
            }
            Ok(joined.into())
        },
    );
    library.pure(
        "sorted_by(this: array, key: Fn) -> array",
        "The elements in the rising order of their keys; stable.",
        |args| {
            // A comparer, `|a, b|`, would be given an element and its index.
            args.func(1, 1)?;
            let keyed = visit(args)?.map(|result| result.and_then(|(item, key)| Ok((SortKey::of(&key, args)?, item))));
            let mut keyed = keyed.collect::<Result<Vec<_>>>()?;
            keyed.sort_by(|a, b| a.0.compare(&b.0));
            budget::spend(keyed.len())?;
            Ok(keyed.into_iter().map(|(_, item)| item).collect())
        },
    );
    library.pure(
        "group_by(this: array, key: Fn) -> map",
        "A map from each key to the elements that have it.",
        |args| {
            let mut groups: BTreeMap<Str, Vec<Value>> = BTreeMap::new();
            for result in visit(args)? {
                let (item, key) = result?;
                groups.entry(key_text(&key, args)?).or_default().push(item);
            }
            Ok(Value::map(groups.into_iter().map(|(key, items)| (key, items.into()))))
        },
    );
    library.pure(
        "to_map(this: array, key: Fn, value?: Fn) -> map",
        "A map from each key to its last element.",
        |args| {
            let value_of = args.optional(2, |args, index| args.func(index, 1))?;
            let entry = |(item, key)| {
                Ok((key_text(&key, args)?, value_of.as_ref().map_or(Ok(Value::clone(&item)), |f| f.call_one(&item))?))
            };
            Ok(Value::map(visit(args)?.map(|result| result.and_then(entry)).collect::<Result<Vec<_>>>()?))
        },
    );
    library.pure("join(this: array, separator: string) -> string", "Its strings and numbers as one string.", |args| {
        let (separator, mut joined) = (args.str(1)?, String::new());
        for (index, item) in args.array(0)?.iter().enumerate() {
            let text = item
                .scalar_text()
                .ok_or_else(|| args.error(format!("cannot join a value of type `{}`", item.type_name())))?;
            budget::reserve(separator.len() + text.len() + 128)?;
            joined.extend([if index > 0 { &*separator } else { "" }, &text]);
        }
        Ok(joined.into())
    });
}

fn count(count: usize) -> Value {
    Value::Int(count as i64)
}

fn room_for(len: usize) -> Result<Vec<Value>> {
    budget::reserve(len * size_of::<Value>())?;
    Ok(Vec::with_capacity(len))
}

fn part(args: Args, start: usize, most: usize) -> Result<Value> {
    let array = args.array(0)?;
    let indexes = start.min(array.len())..start.saturating_add(most).min(array.len());
    let mut items = room_for(indexes.len())?;
    items.extend(indexes.filter_map(|index| array.get(index)));
    Ok(items.into())
}

/// As in Rhai, a closure may leave out the element, or take its index as one more parameter.
fn indexed_func(args: Args, usual: usize) -> Result<(Func, usize)> {
    let given = if let Value::Func(func) = args.value(1) { func.arity() } else { None };
    let arity = given.filter(|given| given.abs_diff(usual) <= 1).unwrap_or(usual);
    Ok((args.func(1, arity)?, arity))
}

/// Each element, with what the closure makes of it.
fn visit(args: Args<'_>) -> Result<impl Iterator<Item = Result<(Value, Value)>>> {
    let (f, arity) = indexed_func(args, 1)?;
    Ok(args.array(0)?.iter().enumerate().map(move |(index, item)| {
        let values = [item, count(index)];
        let made = f.call(&values[..arity])?;
        let [item, _] = values;
        Ok((item, made))
    }))
}

/// The elements that the closure accepts, or those that it does not. Only `true` accepts.
fn judged(args: Args<'_>, verdict: bool) -> Result<impl Iterator<Item = Result<Value>>> {
    let keep = move |(item, made): (Value, Value)| ((made.as_bool() == Some(true)) == verdict).then_some(item);
    Ok(visit(args)?.filter_map(move |result| result.map(keep).transpose()))
}

fn key_text(key: &Value, args: Args) -> Result<Str> {
    let text = key.scalar_text();
    let text = text
        .ok_or_else(|| args.error(format!("a key must be a string, number or boolean, not `{}`", key.type_name())))?;
    budget::reserve(text.len())?;
    Ok(text.into())
}

/// Keys of different kinds sort in this order.
enum SortKey {
    Unit,
    Bool(bool),
    /// With the exact value of an integer, which a float may not hold.
    Number(f64, i128),
    Text(String),
    List(Vec<SortKey>),
}

impl SortKey {
    fn of(key: &Value, args: Args) -> Result<Self> {
        budget::tick()?;
        let text = || key.scalar_text().unwrap_or_default();
        Ok(match (key, key.kind()) {
            (Value::Unit, _) => Self::Unit,
            _ if let Some(flag) = key.as_bool() => Self::Bool(flag),
            (Value::Int(int), _) => Self::Number(*int as f64, i128::from(*int)),
            (_, Kind::BigInt) => Self::Number(text().parse().unwrap_or_default(), text().parse().unwrap_or_default()),
            _ if let Some(float) = key.as_float() => Self::Number(float + 0.0, float as i128),
            (_, Kind::Str | Kind::Char) => Self::Text(text().into_owned()),
            _ if let Some(array) = key.as_array() => {
                Self::List(array.iter().map(|key| Self::of(&key, args)).collect::<Result<_>>()?)
            }
            _ => return Err(args.error(format!("cannot sort by a value of type `{}`", key.type_name()))),
        })
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Unit => 0,
            Self::Bool(_) => 1,
            Self::Number(..) => 2,
            Self::Text(_) => 3,
            Self::List(_) => 4,
        }
    }

    fn compare(&self, other: &Self) -> Ordering {
        // A failure sticks, and is reported once the sort is over.
        _ = budget::tick();
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Number(a, exact_a), Self::Number(b, exact_b)) => a.total_cmp(b).then(exact_a.cmp(exact_b)),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => {
                let first_difference = a.iter().zip(b).map(|(a, b)| a.compare(b)).find(|order| order.is_ne());
                first_difference.unwrap_or(a.len().cmp(&b.len()))
            }
            _ => self.rank().cmp(&other.rank()),
        }
    }
}
