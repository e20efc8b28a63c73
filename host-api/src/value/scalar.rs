//! Strings, floats and characters in the form that a [`Value`](super::Value) holds: one word each.

use std::{borrow::Cow, fmt, ops::Deref, rc::Rc};

use compact_str::CompactString;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Str(Rc<CompactString>);

impl Deref for Str {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

macro_rules! str_from {
    ($($text:ty),*) => {$(
        impl From<$text> for Str {
            #[inline]
            fn from(text: $text) -> Self {
                Self(Rc::new(text.into()))
            }
        }
    )*};
}

str_from!(&str, String, Cow<'_, str>, CompactString);

#[derive(Clone, Copy)]
pub struct Float(u64);

impl Float {
    #[inline]
    pub fn new(float: f64) -> Self {
        Self(float.to_bits())
    }

    #[inline]
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

#[derive(Clone, Copy)]
pub struct Char(u64);

impl Char {
    pub fn new(char: char) -> Self {
        Self(char.into())
    }

    pub fn get(self) -> char {
        char::from_u32(self.0 as u32).expect("it was made from one")
    }
}
