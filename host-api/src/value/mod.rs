//! What flows through pipelines. JSON stays in the bytes that it came in, and is read in place.

mod array;
mod depth;
pub(crate) mod error;
mod func;
mod json;
mod map;
pub(crate) mod observable;
mod opaque;
mod pair;
mod poller;
mod range;
mod scalar;
mod shape;
mod snippet;
mod string;
mod thin;
mod write;

use std::{any::Any, borrow::Cow, fmt, rc::Rc};

pub use array::{Array, ArrayRef};
use bytes::Bytes;
pub use depth::{MAX_DEPTH, depth_around};
pub use func::{Callable, Func};
pub(crate) use json::shrink as shrink_document_slots;
pub use json::{Json, JsonError, JsonParser, LocalJson, MAX_JSON_DEPTH};
pub use map::{Map, MapRef};
pub use opaque::{Opaque, Secret};
pub use pair::Pair;
pub use range::Range;
pub use scalar::{Char, Float};
pub use shape::{KeyHint, Shape};
pub(crate) use snippet::Snippet;
pub use string::{Chars, Str};
pub use thin::Thin;
pub use write::write_json_string;
pub(crate) use write::{append_line, write_json_bytes};

use crate::{Error, budget};
pub use observable::Observable;

/// Cheap to clone, and bound to its worker. [`Json`] is the form that workers share.
///
/// No holder ever sees another's change: a value is changed in place only while it has one holder,
/// and is copied first otherwise.
///
/// A string, number, array or map has two forms, built and [`Value::Json`]. Ask through
/// [`kind`](Self::kind) and the `as_*` methods, which see both, rather than by matching.
///
/// Every variant holds one word or none, so that a value travels in two registers. Copying a larger
/// one through memory took a third of a pipeline's time.
#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Unit,
    False,
    True,
    Int(i64),
    Float(Float),
    Char(Char),
    Str(Str),
    Array(Rc<Array>),
    Map(Rc<Map>),
    /// Never `null`, a boolean or an integer that fits `Int`: make it with `Value::from`.
    Json(LocalJson),
    Bytes(Rc<Blob>),
    Observable(Observable),
    Func(Func),
    Opaque(Thin<dyn Opaque>),
}

const _: () = assert!(size_of::<crate::Result<Value>>() == 16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Unit,
    Bool,
    Int,
    /// An integer beyond `i64`: exact, and no use in arithmetic.
    BigInt,
    Float,
    Char,
    Str,
    Array,
    Map,
    Bytes,
    Observable,
    Func,
    Opaque,
}

/// A body that is neither JSON nor text.
pub struct Blob {
    pub data: Bytes,
    pub content_type: Option<http::HeaderValue>,
}

impl Value {
    #[inline]
    pub fn kind(&self) -> Kind {
        match self {
            Self::Unit => Kind::Unit,
            Self::False | Self::True => Kind::Bool,
            Self::Int(_) => Kind::Int,
            Self::Float(_) => Kind::Float,
            Self::Char(_) => Kind::Char,
            Self::Str(_) => Kind::Str,
            Self::Array(_) => Kind::Array,
            Self::Map(_) => Kind::Map,
            Self::Json(json) => json.kind(),
            Self::Bytes(_) => Kind::Bytes,
            Self::Observable(_) => Kind::Observable,
            Self::Func(_) => Kind::Func,
            Self::Opaque(_) => Kind::Opaque,
        }
    }

    /// The name that `type_of` gives.
    pub fn type_name(&self) -> &'static str {
        match (self, self.kind()) {
            (Self::Opaque(object), _) => object.type_name(),
            (_, Kind::Unit) => "()",
            (_, Kind::Bool) => "bool",
            (_, Kind::Int) => "i64",
            (_, Kind::BigInt) => "bigint",
            (_, Kind::Float) => "f64",
            (_, Kind::Char) => "char",
            (_, Kind::Str) => "string",
            (_, Kind::Array) => "array",
            (_, Kind::Map) => "map",
            (_, Kind::Bytes) => "bytes",
            (_, Kind::Observable) => "observable",
            (_, Kind::Func) => "Fn",
            (_, Kind::Opaque) => "object",
        }
    }

    /// How many levels of arrays, maps, closures and operators it holds. A document counts as none.
    #[inline]
    pub fn depth(&self) -> u16 {
        match self {
            Self::Array(array) => array.depth(),
            Self::Map(map) => map.depth(),
            Self::Observable(observable) => observable.depth(),
            Self::Func(func) => func.depth(),
            Self::Opaque(object) => object.depth(),
            _ => 0,
        }
    }

    /// Drops it, with no call if it holds nothing. Most values that a script is done with are such.
    #[inline(always)]
    pub fn discard(self) {
        if matches!(self, Self::Unit | Self::False | Self::True | Self::Int(_) | Self::Float(_) | Self::Char(_)) {
            std::mem::forget(self);
        }
    }

    /// As assigning, by way of [`discard`](Self::discard).
    #[inline(always)]
    pub fn set(&mut self, new: Self) {
        std::mem::replace(self, new).discard();
    }

    /// Whether it is a clone of `other` that nothing has changed since.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unit, Self::Unit) | (Self::False, Self::False) | (Self::True, Self::True) => true,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.get().to_bits() == b.get().to_bits(),
            (Self::Char(a), Self::Char(b)) => a.get() == b.get(),
            (Self::Str(a), Self::Str(b)) => a.is_same(b),
            (Self::Array(a), Self::Array(b)) => Rc::ptr_eq(a, b),
            (Self::Map(a), Self::Map(b)) => Rc::ptr_eq(a, b),
            (Self::Json(a), Self::Json(b)) => a.is_same(b),
            (Self::Bytes(a), Self::Bytes(b)) => Rc::ptr_eq(a, b),
            (Self::Observable(a), Self::Observable(b)) => a.is_same(b),
            (Self::Func(a), Self::Func(b)) => a.is_same(b),
            (Self::Opaque(a), Self::Opaque(b)) => a.is_same(b),
            _ => false,
        }
    }

    #[inline]
    pub fn is_unit(&self) -> bool {
        matches!(self, Self::Unit)
    }

    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::False => Some(false),
            Self::True => Some(true),
            _ => None,
        }
    }

    #[inline]
    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(int) = self { Some(*int) } else { None }
    }

    /// A float, but not an integer.
    #[inline]
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Float(float) => Some(float.get()),
            Self::Json(json) if json.kind() == Kind::Float => json.text().parse().ok(),
            _ => None,
        }
    }

    /// Any number, as nearly as a float can hold it.
    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Int(int) => Some(*int as f64),
            Self::Json(json) if json.kind() == Kind::BigInt => json.text().parse().ok(),
            _ => self.as_float(),
        }
    }

    #[inline]
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Str(text) => Some(Cow::Borrowed(text)),
            Self::Json(json) => json.as_str(),
            _ => None,
        }
    }

    /// As [`as_str`](Self::as_str), but only where that copies nothing.
    #[inline(always)]
    pub fn as_plain_str(&self) -> Option<&str> {
        match self {
            Self::Str(text) => Some(text),
            Self::Json(json) => json.as_plain_str(),
            _ => None,
        }
    }

    /// A string that can be kept, or changed.
    pub fn to_str(&self) -> Option<Str> {
        match self {
            Self::Str(text) => Some(text.clone()),
            _ => self.as_str().map(Str::from),
        }
    }

    pub fn as_chars(&self) -> Option<Chars<'_>> {
        match self {
            Self::Str(text) if text.len() > string::SHORT => Some(Chars::Long(text.clone())),
            Self::Json(json) if json.kind() == Kind::Str && json.text().len() > string::SHORT => {
                Some(Chars::Long(json.decoded()))
            }
            _ => self.as_str().map(Chars::Short),
        }
    }

    /// A string, to change.
    ///
    /// # Panics
    /// If it is no string.
    pub fn str_mut(&mut self) -> &mut Str {
        if let Self::Json(json) = self
            && let Some(text) = json.as_str()
        {
            budget::owe(text.len());
            *self = Self::Str(text.into());
        }
        let Self::Str(text) = self else { panic!("not a string") };
        text
    }

    /// An array, to change. One that is shared, or in a document, is copied first.
    ///
    /// # Panics
    /// If it is no array.
    #[inline]
    pub fn array_mut(&mut self) -> crate::Result<&mut Array> {
        if !matches!(self, Self::Array(array) if Rc::strong_count(array) == 1) {
            Array::unshare(self)?;
        }
        let Self::Array(array) = self else { panic!("not an array") };
        Ok(Rc::get_mut(array).expect("it has one holder"))
    }

    /// As [`array_mut`](Self::array_mut), for a map.
    #[inline]
    pub fn map_mut(&mut self) -> crate::Result<&mut Map> {
        if !matches!(self, Self::Map(map) if Rc::strong_count(map) == 1) {
            Map::unshare(self)?;
        }
        let Self::Map(map) = self else { panic!("not a map") };
        Ok(Rc::get_mut(map).expect("it has one holder"))
    }

    #[inline]
    pub fn as_array(&self) -> Option<ArrayRef<'_>> {
        match self {
            Self::Array(array) => Some(array.view()),
            Self::Json(json) if json.kind() == Kind::Array => Some(ArrayRef::Json(json)),
            _ => None,
        }
    }

    #[inline]
    pub fn as_map(&self) -> Option<MapRef<'_>> {
        match self {
            Self::Map(map) => Some(MapRef::Built(map)),
            Self::Json(json) if json.kind() == Kind::Map => Some(MapRef::Json(json)),
            _ => None,
        }
    }

    pub fn as_opaque<T: Opaque>(&self) -> Option<&T> {
        let Self::Opaque(object) = self else { return None };
        (&**object as &dyn Any).downcast_ref()
    }

    pub fn opaque(object: impl Opaque) -> Self {
        Self::Opaque(Thin::new(object, |object| object as &dyn Opaque))
    }

    /// A map with sorted keys, of which the last duplicate wins.
    pub fn map<K: Into<Str>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::Map(Rc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()))
    }

    /// A map of headers, as one whose names are found in any letter case.
    pub fn into_headers(mut self) -> Self {
        if self.kind() == Kind::Map
            && let Ok(map) = self.map_mut()
        {
            map.ignore_case();
        }
        self
    }

    /// What `value.name` reads, or `None` if that is an error. A map's missing key reads as `()`.
    #[inline]
    pub fn property(&self, name: &str) -> Option<Value> {
        match self {
            Self::Json(json) if json.kind() == Kind::Map => Some(json.member(name).unwrap_or_default()),
            Self::Map(map) => Some(map.get(name).cloned().unwrap_or_default()),
            Self::Observable(observable) => observable.property(name),
            Self::Opaque(object) => object.property(name),
            _ => None,
        }
    }

    /// A string, character, number or boolean as the text of a map key, URL or header.
    pub fn scalar_text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::False => Some("false".into()),
            Self::True => Some("true".into()),
            Self::Int(int) => Some(itoa::Buffer::new().format(*int).to_owned().into()),
            Self::Float(float) => Some(zmij::Buffer::new().format(float.get()).to_owned().into()),
            Self::Char(char) => Some(char.get().to_string().into()),
            Self::Json(json) if matches!(json.kind(), Kind::Float | Kind::BigInt) => Some(json.text().into()),
            _ => self.as_str(),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_json_string() {
            Ok(text) => f.write_str(&text),
            Err(_) => write!(f, "<{}>", self.type_name()),
        }
    }
}

macro_rules! value_from {
    ($($name:ident: $from:ty => $value:expr,)*) => {$(
        impl From<$from> for Value {
            #[inline(always)]
            fn from($name: $from) -> Self {
                $value
            }
        }
    )*};
}

value_from! {
    _unit: () => Self::Unit,
    flag: bool => if flag { Self::True } else { Self::False },
    int: i64 => Self::Int(int),
    float: f64 => Self::Float(Float::new(float)),
    char: char => Self::Char(Char::new(char)),
    text: Str => Self::Str(text),
    text: &str => Self::Str(text.into()),
    text: String => Self::Str(text.into()),
    text: Cow<'_, str> => Self::Str(text.into()),
    items: Vec<Value> => Self::Array(Rc::new(Array::new(items))),
    observable: Observable => Self::Observable(observable),
    func: Func => Self::Func(func),
    json: Json => json.into_value(),
    blob: Blob => Self::Bytes(Rc::new(blob)),
    error: Error => Self::opaque(error),
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::Unit, Into::into)
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}
