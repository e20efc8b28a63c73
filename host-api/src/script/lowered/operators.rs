//! The common cases of Rhai's operators, on our values. `None` means that Rhai must decide.

use std::cmp::Ordering;

use crate::{Value, scope::budget, value::Kind};

#[derive(Clone, Copy, PartialEq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

const SYMBOLS: [(Binary, &str); 11] = [
    (Binary::Add, "+"),
    (Binary::Subtract, "-"),
    (Binary::Multiply, "*"),
    (Binary::Divide, "/"),
    (Binary::Remainder, "%"),
    (Binary::Equal, "=="),
    (Binary::NotEqual, "!="),
    (Binary::Less, "<"),
    (Binary::LessOrEqual, "<="),
    (Binary::Greater, ">"),
    (Binary::GreaterOrEqual, ">="),
];

impl Binary {
    pub fn parse(symbol: &str) -> Option<Self> {
        SYMBOLS.iter().find(|(_, known)| *known == symbol).map(|(operator, _)| *operator)
    }

    pub fn symbol(self) -> &'static str {
        SYMBOLS[self as usize].1
    }

    #[inline]
    pub fn apply(self, left: &Value, right: &Value) -> Option<Value> {
        if let (Value::Int(left), Value::Int(right)) = (left, right) {
            return match self {
                Self::Add => left.checked_add(*right).map(Value::Int),
                Self::Subtract => left.checked_sub(*right).map(Value::Int),
                Self::Multiply => left.checked_mul(*right).map(Value::Int),
                Self::Divide => left.checked_div(*right).map(Value::Int),
                Self::Remainder => left.checked_rem(*right).map(Value::Int),
                _ => self.compare(left.cmp(right)),
            };
        }
        match (left.kind(), right.kind()) {
            (Kind::Str, Kind::Str) => {
                let (left, right) = (left.as_str()?, right.as_str()?);
                if self == Self::Add {
                    budget::reserve(2 * (left.len() + right.len())).ok()?;
                    return Some([left, right].concat().into());
                }
                budget::spend(left.len().min(right.len()) / 1024).ok()?;
                match self {
                    Self::Equal | Self::NotEqual => Some(((left == right) == (self == Self::Equal)).into()),
                    _ => self.compare(left.cmp(&right)),
                }
            }
            (Kind::Array, Kind::Array) if self == Self::Add => {
                let (left, right) = (left.as_array()?, right.as_array()?);
                budget::reserve((left.len() + right.len()) * size_of::<Value>()).ok()?;
                Some(left.iter().chain(right.iter()).collect())
            }
            (Kind::Bool, Kind::Bool) => self.compare(left.as_bool().cmp(&right.as_bool())),
            (left @ Kind::Unit, right) | (left, right @ Kind::Unit) if matches!(self, Self::Equal | Self::NotEqual) => {
                Some(((left == right) == (self == Self::Equal)).into())
            }
            (Kind::Int | Kind::Float, Kind::Int | Kind::Float) => {
                self.apply_to_floats(left.as_number()?, right.as_number()?)
            }
            _ => None,
        }
    }

    fn apply_to_floats(self, left: f64, right: f64) -> Option<Value> {
        match self {
            Self::Add => Some((left + right).into()),
            Self::Subtract => Some((left - right).into()),
            Self::Multiply => Some((left * right).into()),
            Self::Divide => Some((left / right).into()),
            // Rhai compares floats with a tolerance, so close calls are left to it.
            _ if (left - right).abs() > 1e-9 * left.abs().max(right.abs()).max(1.0) => {
                self.compare(left.partial_cmp(&right)?)
            }
            _ => None,
        }
    }

    #[inline]
    fn compare(self, ordering: Ordering) -> Option<Value> {
        Some(Value::from(match self {
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::GreaterOrEqual => ordering.is_ge(),
            _ => return None,
        }))
    }
}

/// `value.name`, for maps, arrays and host objects.
#[inline]
pub fn property(value: &Value, name: &str) -> Option<Value> {
    value.property(name).or_else(|| match (value.as_array()?, name) {
        (array, "len") => Some(Value::Int(array.len() as i64)),
        (array, "is_empty") => Some(array.is_empty().into()),
        _ => None,
    })
}

/// `value[key]`, for maps, arrays and host objects. A negative index counts from the end.
#[inline]
pub fn index(value: &Value, key: &Value) -> Option<Value> {
    let Some(array) = value.as_array() else { return value.property(&key.as_str()?) };
    let index = key.as_int()?;
    array.get(usize::try_from(if index < 0 { index + array.len() as i64 } else { index }).ok()?)
}
