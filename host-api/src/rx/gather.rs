//! Operators that wait for the end, and emit one item.

use std::{
    rc::Rc,
    task::{Poll, ready},
};

use super::{COMPLETE, Observable, Subscription, emit, fail, fan::Fan, handoff::settling, just};
use crate::{
    Error, Result, Value, budget,
    value::{Func, Map, Str},
};

impl Subscription {
    /// Adds each item to `state`, and at completion emits what `finish` makes of it.
    #[inline]
    fn fold<S: 'static>(
        mut self,
        state: S,
        mut add: impl FnMut(&mut S, Value) -> Result<()> + 'static,
        finish: impl Fn(S) -> Result<Value> + 'static,
    ) -> Self {
        let mut state = Some(state);
        Self::from_poll(move |cx| {
            while let Some(so_far) = &mut state
                && let Some(item) = ready!(self.poll(cx)?)
            {
                add(so_far, item)?;
            }
            Poll::Ready(state.take().map(&finish))
        })
    }
}

impl Observable {
    pub fn to_list(self) -> Self {
        let add = |items: &mut Vec<Value>, item| {
            if items.len() == items.capacity() {
                let more = items.len().max(16);
                budget::reserve(more * size_of::<Value>())?;
                items.reserve_exact(more);
            }
            items.push(item);
            Ok(())
        };
        self.lift(move |source| source.fold(Vec::new(), add, |items| Ok(items.into())))
    }

    pub fn to_map(self, key: Func, value: Option<Func>) -> Self {
        self.lift(move |source| {
            let (key, value) = (key.clone(), value.clone());
            let add = move |map: &mut Map, item| {
                let name = key.call_one(&item)?;
                let Some(text) = name.scalar_text() else {
                    return Err(key.bad_result(
                        "to_map",
                        "a string, number or boolean",
                        &name,
                        "a map's keys are text",
                    ));
                };
                let value = value.as_ref().map_or(Ok(item.clone()), |value| value.call_one(&item))?;
                map.insert(&text, || Str::from(&*text), value);
                Ok(())
            };
            source.fold(Map::from_iter([]), add, |map| Ok(Value::Map(Rc::new(map))))
        })
    }

    pub fn count(self) -> Self {
        let add = |count: &mut i64, _| {
            *count += 1;
            Ok(())
        };
        self.lift(move |source| source.fold(0, add, |count| Ok(count.into())))
    }

    pub fn reduce(self, seed: Value, step: Func) -> Self {
        self.lift(move |source| {
            let step = step.clone();
            let add = move |total: &mut Value, item| {
                *total = step.call_with([std::mem::take(total), item])?;
                Ok(())
            };
            source.fold(seed.clone(), add, Ok)
        })
    }
}

/// The parts of the map or array that was given to `all`.
struct Members {
    keys: Option<Vec<Str>>,
    values: Vec<Value>,
    /// The observables among the values, and where each stands.
    inputs: Vec<Observable>,
    places: Vec<usize>,
}

/// The same map or array, with each observable in it replaced by its one item. `None` for other values.
pub fn all(whole: &Value) -> Option<Observable> {
    let (keys, values) = match whole {
        Value::Array(array) => (None, Vec::from_iter(array.view().iter())),
        Value::Map(_) => {
            let (keys, values) = whole.as_map()?.owned_entries().unzip();
            (Some(keys), values)
        }
        // Parsed JSON cannot hold an observable, so it is not searched.
        _ => return (whole.as_array().is_some() || whole.as_map().is_some()).then(|| just(whole.clone())),
    };
    let input = |(place, value): (usize, &Value)| match value {
        Value::Observable(input) => Some((place, input.clone())),
        _ => None,
    };
    let (places, inputs) = values.iter().enumerate().filter_map(input).unzip();
    let parts = Rc::new(Members { keys, values, inputs, places });
    Some(Observable::from_fn(move || {
        let (mut items, mut running) = Fan::<Option<Value>>::of(&parts.inputs);
        let mut parts = Some(parts.clone());
        settling(move |cx| {
            let Some(whole) = &parts else { return COMPLETE };
            items.begin(cx);
            while let Some((index, signal)) = items.next_signal(cx) {
                running -= usize::from(items.has_ended(index));
                if let Some(item) = signal
                    && items[index].replace(item?).is_some()
                {
                    return fail(whole.second_item(index));
                }
            }
            if running > 0 {
                return Poll::Pending;
            }
            budget::spend(whole.values.len())?;
            let filled = whole.filled(&mut items);
            parts = None;
            emit(filled)
        })
    }))
}

impl Members {
    fn filled(&self, items: &mut Fan<Option<Value>>) -> Value {
        let mut values = self.values.clone();
        for (index, &place) in self.places.iter().enumerate() {
            values[place] = items[index].take().unwrap_or_default();
        }
        match &self.keys {
            Some(keys) => Value::map(keys.iter().cloned().zip(values)),
            None => values.into(),
        }
    }

    fn second_item(&self, index: usize) -> Error {
        let place = self.places[index];
        let name = self.keys.as_ref().map_or(format!("input {place}"), |keys| format!("`{}`", keys[place]));
        Error::script(format!("`all`: {name} has more than one item; add `.to_list()` or `.first()` to it"))
    }
}
