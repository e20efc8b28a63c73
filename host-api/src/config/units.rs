//! Durations, sizes and counts as the file spells them. Their errors never quote a value, which
//! may have been filled in from a secret.

use std::{borrow::Cow, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// At least `LEAST_MS`, and at most a year.
#[derive(Clone, Copy)]
pub struct Time<const LEAST_MS: u64 = 1>(pub Duration);

/// In bytes.
#[derive(Clone, Copy)]
pub struct Size(pub usize);

/// Also as a string, so that `${NAME}` can fill it in.
#[derive(Clone, Copy)]
pub struct Count<const LEAST: usize, const MOST: usize>(pub usize);

fn scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => text.trim().to_lowercase(),
        other => other.to_string(),
    })
}

/// Reads a number and its unit from the start of `text`.
fn quantity<'t>(text: &mut &'t str) -> Option<(f64, &'t str)> {
    let (number, rest) = text.split_at(text.find(|char: char| !matches!(char, '0'..='9' | '.')).unwrap_or(text.len()));
    let rest = rest.trim_start();
    let (unit, rest) = rest.split_at(rest.find(|char: char| !char.is_ascii_alphabetic()).unwrap_or(rest.len()));
    *text = rest.trim_start();
    Some((number.parse().ok()?, unit))
}

fn duration(mut text: &str) -> Option<Duration> {
    let mut total = Duration::ZERO;
    loop {
        let (number, unit) = quantity(&mut text)?;
        let units = [("ms", 1.0), ("s", 1e3), ("m", 60e3), ("h", 3600e3), ("d", 86_400e3)];
        let millis = number * units.iter().find(|(name, _)| *name == unit)?.1;
        total = total.checked_add(Duration::from_micros((millis * 1e3).round() as u64))?;
        if text.is_empty() {
            return Some(total);
        }
    }
}

fn size(mut text: &str) -> Option<usize> {
    let (number, unit) = quantity(&mut text)?;
    let scale: u32 = match unit {
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return None,
    };
    text.is_empty().then_some((number * f64::from(scale)) as usize)
}

impl<'de, const LEAST_MS: u64> Deserialize<'de> for Time<LEAST_MS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match duration(&scalar(deserializer)?) {
            None => {
                Err(D::Error::custom(r#"expected a duration with its unit, such as "250ms", "1.5s", "5m" or "1h""#))
            }
            Some(time) if (Duration::from_millis(LEAST_MS)..=YEAR).contains(&time) => Ok(Self(time)),
            Some(_) => Err(D::Error::custom(format_args!("expected a duration from {LEAST_MS}ms to 365d"))),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = size(&scalar(deserializer)?).filter(|bytes| (1..=1 << 40).contains(bytes));
        bytes
            .map(Self)
            .ok_or_else(|| D::Error::custom(r#"expected a size from 1B to 1024GiB, such as "64KiB" or "2MB""#))
    }
}

impl<'de, const LEAST: usize, const MOST: usize> Deserialize<'de> for Count<LEAST, MOST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let count = scalar(deserializer)?.parse().ok().filter(|count| (LEAST..=MOST).contains(count));
        count.map(Self).ok_or_else(|| D::Error::custom(format_args!("expected a whole number from {LEAST} to {MOST}")))
    }
}

macro_rules! inline_schema {
    ($([$($generics:tt)*] $type:ty: $schema:tt)*) => {$(
        impl<$($generics)*> JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

inline_schema! {
    [const LEAST_MS: u64] Time<LEAST_MS>: { "type": "string", "examples": ["250ms", "5s", "1h"] }
    [] Size: { "type": ["string", "integer"], "examples": ["64KiB", "16MiB"] }
    [const LEAST: usize, const MOST: usize] Count<LEAST, MOST>: {
        "type": ["integer", "string"], "minimum": LEAST, "maximum": MOST, "pattern": "^[0-9]+$|\\$\\{"
    }
}
