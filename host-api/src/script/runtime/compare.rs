//! `==`, `<` and their like, and how `switch` matches.

use std::cmp::Ordering;

use super::fault;
use crate::{
    Error, Result, Value, budget,
    value::{Kind, Range, Secret},
};

/// Its bits are the outcomes for which it holds: less, equal and greater, from the lowest.
#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Less = 0b001,
    Equal = 0b010,
    LessOrEqual = 0b011,
    Greater = 0b100,
    NotEqual = 0b101,
    GreaterOrEqual = 0b110,
}

const SYMBOLS: [(Comparison, &str); 6] = [
    (Comparison::Less, "<"),
    (Comparison::Equal, "=="),
    (Comparison::LessOrEqual, "<="),
    (Comparison::Greater, ">"),
    (Comparison::NotEqual, "!="),
    (Comparison::GreaterOrEqual, ">="),
];

impl Comparison {
    pub fn parse(symbol: &str) -> Option<Self> {
        SYMBOLS.iter().find(|(_, known)| *known == symbol).map(|(comparison, _)| *comparison)
    }

    #[inline(always)]
    pub fn holds_for(self, order: Ordering) -> bool {
        self as u8 >> (order as i8 + 1) & 1 == 1
    }

    #[inline(never)]
    pub fn apply(self, left: &Value, right: &Value) -> Result<bool> {
        match self {
            Self::Equal | Self::NotEqual => Ok(are_equal(left, right)? == (self == Self::Equal)),
            _ => self.order(left, right),
        }
    }

    #[inline(never)]
    fn order(self, left: &Value, right: &Value) -> Result<bool> {
        let order = match (left.kind(), right.kind()) {
            (Kind::Int, Kind::Int) => Some(left.as_int().cmp(&right.as_int())),
            (Kind::Int | Kind::Float, Kind::Int | Kind::Float) => order_numbers(left, right),
            (Kind::Str | Kind::Char, Kind::Str | Kind::Char) => Some(order_texts(left, right)?),
            (Kind::Bool, Kind::Bool) => Some(left.as_bool().cmp(&right.as_bool())),
            (Kind::Str, Kind::Int | Kind::Float) | (Kind::Int | Kind::Float, Kind::Str) => {
                let advice = ": a string is neither less nor greater than a number; use `parse_int` or `parse_float`";
                return Err(self.not_found(left, right, Some(advice)));
            }
            (Kind::Array, Kind::Array) | (Kind::Map, Kind::Map) | (Kind::Func, Kind::Func) => {
                return Err(self.not_found(left, right, None));
            }
            _ if is_from_host(left) || is_from_host(right) => return Err(self.not_found(left, right, None)),
            _ if left.kind() == Kind::Opaque && right.kind() == Kind::Opaque => {
                return Err(self.not_found(left, right, None));
            }
            _ => None,
        };
        Ok(order.is_some_and(|order| self.holds_for(order)))
    }

    fn not_found(self, left: &Value, right: &Value, advice: Option<&str>) -> Error {
        fault::not_found(SYMBOLS[self as usize - 1].1, [left, right], advice)
    }
}

fn is_from_host(value: &Value) -> bool {
    matches!(value.kind(), Kind::BigInt | Kind::Bytes | Kind::Observable | Kind::Opaque)
        && value.as_opaque::<Range>().is_none()
}

/// As in Rhai, floats that differ only in their last digit are equal.
fn order_numbers(left: &Value, right: &Value) -> Option<Ordering> {
    let (left, right) = (left.as_number()?, right.as_number()?);
    let scale = left.abs().max(right.abs());
    let scale = if left == 0.0 || right == 0.0 || scale.is_infinite() { 1.0 } else { scale };
    if (left - right).abs() / scale <= f64::EPSILON { Some(Ordering::Equal) } else { left.partial_cmp(&right) }
}

/// Of strings and characters.
pub fn order_texts(left: &Value, right: &Value) -> Result<Ordering> {
    let (left, right) = (left.scalar_text().unwrap_or_default(), right.scalar_text().unwrap_or_default());
    budget::scan(left.len().min(right.len()))?;
    Ok(left.cmp(&right))
}

#[inline(always)]
pub fn are_equal(left: &Value, right: &Value) -> Result<bool> {
    match (left.as_plain_str(), right.as_plain_str()) {
        (Some(left), Some(right)) => Ok(left.len() == right.len() && budget::scan(left.len()).map(|()| left == right)?),
        _ => are_others_equal(left, right),
    }
}

#[inline(never)]
fn are_others_equal(left: &Value, right: &Value) -> Result<bool> {
    Ok(match (left.kind(), right.kind()) {
        (Kind::Unit, other) | (other, Kind::Unit) => other == Kind::Unit,
        (Kind::Int, Kind::Int) | (Kind::Bool, Kind::Bool) | (Kind::Char, Kind::Char) => left.is_same(right),
        (Kind::Int | Kind::Float, Kind::Int | Kind::Float) => order_numbers(left, right) == Some(Ordering::Equal),
        (Kind::Str | Kind::Char | Kind::BigInt, Kind::Str | Kind::Char | Kind::BigInt) => {
            (left.kind() == Kind::BigInt) == (right.kind() == Kind::BigInt) && order_texts(left, right)?.is_eq()
        }
        (Kind::Array, Kind::Array) | (Kind::Map, Kind::Map) => have_same_parts(left, right, are_equal)?,
        (Kind::Func, Kind::Func) => return Err(fault::not_found("==", [left, right], None)),
        _ if let (Value::Bytes(left), Value::Bytes(right)) = (left, right) => {
            budget::scan(left.data.len())?;
            left.data == right.data
        }
        _ if let Some(range) = left.as_opaque::<Range>() => Some(range) == right.as_opaque(),
        _ => return refuse_secrets(left, right).map(|()| false),
    })
}

/// A secret would always differ, which would pass for a check.
fn refuse_secrets(left: &Value, right: &Value) -> Result<()> {
    let is_secret = |value: &Value| value.as_opaque::<Secret>().is_some();
    if (is_secret(left) || is_secret(right)) && [left, right].iter().all(|it| is_secret(it) || it.kind() == Kind::Str) {
        return Err(fault::arithmetic(
            "a secret cannot be compared; to check a key, keep its hash in `vars`: \
             `constant_time_eq(sha256(given), vars::key_hash)`",
        ));
    }
    Ok(())
}

/// Whether a value matches a pattern of a `switch`.
pub fn matches(value: &Value, pattern: &Value) -> Result<bool> {
    match (pattern.as_opaque::<Range>(), value) {
        (Some(range), Value::Int(int)) => Ok(range.contains(*int)),
        (Some(range), _) if let Some(float) = value.as_float() => {
            let end = range.written_end() as f64;
            Ok(float >= range.start as f64 && (float < end || (float == end && range.is_inclusive())))
        }
        _ => is_exactly(value, pattern),
    }
}

/// Stricter than `==`: `1` is not `1.0`, and `'a'` is not `"a"`.
fn is_exactly(value: &Value, pattern: &Value) -> Result<bool> {
    match value.kind() {
        kind if kind != pattern.kind() => Ok(false),
        Kind::Float => Ok(value.as_float().map(f64::to_bits) == pattern.as_float().map(f64::to_bits)),
        Kind::Array | Kind::Map => have_same_parts(value, pattern, is_exactly),
        _ => are_equal(value, pattern),
    }
}

/// Of two arrays, or two maps.
fn have_same_parts(left: &Value, right: &Value, are_same: fn(&Value, &Value) -> Result<bool>) -> Result<bool> {
    let differ = |left: &Value, right: &Value| {
        budget::tick()?;
        are_same(left, right).map(|same| !same)
    };
    if let (Some(left), Some(right)) = (left.as_array(), right.as_array()) {
        if left.len() != right.len() {
            return Ok(false);
        }
        for (left, right) in left.iter().zip(right.iter()) {
            if differ(&left, &right)? {
                return Ok(false);
            }
        }
    } else if let (Some(left), Some(right)) = (left.as_map(), right.as_map()) {
        if left.len() != right.len() {
            return Ok(false);
        }
        for (key, left) in left.entries() {
            if right.get(&key).map_or(Ok(true), |right| differ(&left, &right))? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
