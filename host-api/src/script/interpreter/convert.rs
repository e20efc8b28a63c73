//! Our values as Rhai's, and back.

use std::{cell::RefCell, ops, rc::Rc};

use rhai::{Dynamic, FnPtr, ImmutableString, NativeCallContext};
use smallvec::SmallVec;

use super::{MOST_PARAMS, emit, handle::Handle, intrinsics::Target};
use crate::{
    Error, Result, Value,
    scope::budget,
    script::{function::Closure, unit::Unit},
    value::{Func, Kind, LocalJson, Map, Opaque, Range, Shape},
};

/// What one call into Rhai needs to convert values.
#[derive(Default)]
pub struct Edge {
    /// Those of the file whose code it runs.
    pub(super) targets: Rc<[Target]>,
    unit: RefCell<Option<Rc<Unit>>>,
    /// Numbers whose digits an `f64` would lose. A float's tag is its place here, counted from 1.
    pub(super) exact_floats: RefCell<Vec<LocalJson>>,
}

/// One of Rhai's values that we have no form for, such as what `chars()` gives.
struct Foreign(Dynamic);

impl Opaque for Foreign {
    fn type_name(&self) -> &'static str {
        "iterator"
    }
}

/// Converts a long string once, and not at each call. Only Rhai can read the capture after that.
pub fn prepare_capture(capture: &mut Value) {
    const LONG: usize = 1024;
    if let Some(text) = capture.as_str().filter(|text| text.len() >= LONG).map(|text| ImmutableString::from(&*text)) {
        *capture = Value::opaque(Foreign(text.into()));
    }
}

impl Edge {
    pub fn new(targets: Rc<[Target]>) -> Self {
        Self { targets, ..Self::default() }
    }

    pub fn of(context: &NativeCallContext) -> Rc<Self> {
        let edge = context.tag().and_then(|tag| tag.read_lock::<Rc<Self>>());
        edge.expect("every call into Rhai has an edge").clone()
    }

    pub fn begin(&self, unit: &Rc<Unit>) {
        self.unit.replace(Some(unit.clone()));
    }

    pub fn end(&self) {
        self.unit.take();
        self.exact_floats.take();
    }

    pub fn unit(&self) -> Rc<Unit> {
        self.unit.borrow().clone().expect("an edge is used only during its call")
    }

    pub fn to_dynamic(&self, value: &Value) -> Dynamic {
        match value {
            Value::Unit => Dynamic::UNIT,
            Value::False => Dynamic::FALSE,
            Value::True => Dynamic::TRUE,
            Value::Int(int) => (*int).into(),
            Value::Float(float) => float.get().into(),
            Value::Char(char) => char.get().into(),
            _ if let Some(text) = value.as_str() => ImmutableString::from(&*text).into(),
            Value::Json(json) if let Some(float) = value.as_float() => self.exact_float(float, json),
            Value::Func(func) => self.pointer_to(func),
            _ if let Some(range) = value.as_opaque::<Range>() => match range.written_end() {
                end if range.is_inclusive() => Dynamic::from(range.start..=end),
                end => Dynamic::from(range.start..end),
            },
            _ if let Some(Foreign(foreign)) = value.as_opaque() => foreign.clone(),
            _ => Handle::wrap(value.clone()),
        }
    }

    /// An array or map as Rhai's own, with handles for those inside it.
    pub fn open(&self, value: &Value) -> Result<Dynamic> {
        if let Some(array) = value.as_array() {
            budget::reserve(array.len() * size_of::<Dynamic>())?;
            let items = array.iter().map(|item| budget::tick().map(|()| self.to_dynamic(&item)));
            Ok(Dynamic::from_array(items.collect::<Result<_>>()?))
        } else if let Some(map) = value.as_map() {
            let entries = map
                .entries()
                .map(|(key, value)| budget::tick().map(|()| (key.as_ref().into(), self.to_dynamic(&value))));
            Ok(Dynamic::from_map(entries.collect::<Result<_>>()?))
        } else {
            Ok(self.to_dynamic(value))
        }
    }

    pub fn to_value(&self, value: &Dynamic) -> Result<Value> {
        budget::tick()?;
        Ok(match () {
            () if let Ok(int) = value.as_int() => Value::Int(int),
            () if let Ok(text) = value.as_immutable_string_ref() => text.as_str().into(),
            () if let Some(handle) = value.read_lock::<Handle>() => handle.0.clone(),
            () if let Ok(map) = value.as_map_ref() => {
                let values = self.to_values(map.values())?;
                Value::Map(Rc::new(Map::new(Shape::recent(map.keys().map(|key| key.as_str())), values)))
            }
            () if let Ok(items) = value.as_array_ref() => self.to_values::<0>(items.iter())?.into_vec().into(),
            () if let Ok(flag) = value.as_bool() => flag.into(),
            () if value.is_unit() => Value::Unit,
            () if let Ok(float) = value.as_float() => self.float_value(float, value.tag()),
            () if let Ok(char) = value.as_char() => char.into(),
            () if let Some(pointer) = value.read_lock::<FnPtr>() => self.func_of(&pointer)?,
            () if let Some(range) = value.read_lock::<ops::Range<i64>>() => {
                Value::opaque(Range::exclusive(range.start, range.end))
            }
            () if let Some(range) = value.read_lock::<ops::RangeInclusive<i64>>() => {
                Value::opaque(Range::inclusive(*range.start(), *range.end()))
            }
            () => Value::opaque(Foreign(value.clone())),
        })
    }

    #[inline]
    pub fn to_values<'a, const INLINE: usize>(
        &self,
        values: impl ExactSizeIterator<Item = &'a Dynamic>,
    ) -> Result<SmallVec<[Value; INLINE]>>
    where
        [Value; INLINE]: smallvec::Array<Item = Value>,
    {
        let mut all = SmallVec::with_capacity(values.len());
        for value in values {
            all.push(self.to_value(value)?);
        }
        Ok(all)
    }

    fn exact_float(&self, float: f64, json: &LocalJson) -> Dynamic {
        let mut dynamic = Dynamic::from(float);
        if zmij::Buffer::new().format(float) != json.text() {
            let mut exact = self.exact_floats.borrow_mut();
            exact.push(json.clone());
            dynamic.set_tag(exact.len() as i32);
        }
        dynamic
    }

    fn float_value(&self, float: f64, tag: i32) -> Value {
        let exact = (tag as usize)
            .checked_sub(1)
            .and_then(|index| self.exact_floats.borrow().get(index).cloned().map(Value::Json));
        // `+=` and its like keep the tag.
        exact.filter(|exact| exact.as_float().map(f64::to_bits) == Some(float.to_bits())).unwrap_or(float.into())
    }

    /// A pointer to a trampoline that leads back out of Rhai, so that it works from any file.
    fn pointer_to(&self, func: &Func) -> Dynamic {
        let (name, bound) = match func.downcast::<Closure>() {
            // `this` cannot follow it out.
            Some(closure) if closure.function().uses_this && budget::tick().is_ok() => {
                (emit::function_name(closure.id), closure.bound.iter().map(|value| self.to_dynamic(value)).collect())
            }
            _ => (
                emit::trampoline_name(func.arity().unwrap_or(1).min(MOST_PARAMS)),
                vec![Handle::wrap(func.clone().into())],
            ),
        };
        let mut pointer = FnPtr::new(name.as_str()).expect("our names are identifiers");
        pointer.set_curry(bound);
        pointer.into()
    }

    fn func_of(&self, pointer: &FnPtr) -> Result<Value> {
        let bound = self.to_values(pointer.curry().iter())?;
        match emit::function_id(pointer.fn_name()) {
            Some(id) => Ok(Closure::of(self.unit(), id, bound).into()),
            None => bound.into_iter().next().ok_or_else(|| Error::script("this is not a script's function")),
        }
    }
}

pub fn is_container(kind: Kind) -> bool {
    matches!(kind, Kind::Array | Kind::Map)
}
