//! Fuzzes the scanner on each kind of processor. serde_json says what is JSON, and what each part of it holds.

#[path = "../../../../tests/api/fuzzer.rs"]
mod fuzzer;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use fastrand::Rng;
use fuzzer::{Target, pick};
use serde::{Deserialize, Deserializer, de::Visitor};
use serde_json::value::RawValue;

use crate::value::{
    Kind, Value,
    json::{
        Json, MAX_JSON_DEPTH, Processor, Source,
        tape::{WIDE_ARRAY, WIDE_OBJECT},
    },
};

#[rustfmt::skip]
const TARGET: Target = Target {
    name: "JSON",
    rounds: 100_000,
    generate: document,
    words: &[
        b"{", b"}", b"[", b"]", b":", b",", b"\"", b"\\", b"\\\\", b"\\u", b"\\ud800", b"\"k\":", b"{}", b"[]", b"0",
        b"-", b"+", b".", b"e", b"null", b"true", b"NaN", b"//", b" ", b"\n", b"\x0c", b"\0", b"\x7f", b"\xff",
        b"\xc3", b"\xed\xa0\x80", b"\xef\xbb\xbf",
    ],
    expected_kinds: &[
        "accepted, with a big integer", "accepted, with a float", "accepted, with an integer",
        "accepted, with an escape", "accepted, with a wide array", "accepted, with a wide object",
        "accepted, with a narrow array", "accepted, with a narrow object", "accepted, with no space or escape",
        "refused: it ends too soon", "refused: it is not UTF-8", "refused: it is nested deeper",
        "refused: invalid escape", "refused: invalid number", "refused: control character", "refused: expected",
        "refused: trailing characters", "scanned by Any",
    ],
};

#[test]
fn any_text_is_judged_and_read_as_another_parser_does() {
    TARGET.run(|input, random| {
        let (shared, was_read) = (Bytes::copy_from_slice(input), Default::default());
        let text = str::from_utf8(input).ok().map(|text| text.strip_prefix('\u{feff}').unwrap_or(text));
        let valid = text.and_then(|text| serde_json::from_str::<&RawValue>(text).ok());
        let mut kinds = BTreeSet::new();
        let expected = valid.filter(|raw| depth_of(raw.get()) <= MAX_JSON_DEPTH).map(|raw| Part::of(raw, &mut kinds));
        let mut refusals = BTreeSet::new();
        for processor in Processor::available() {
            let source =
                pick(random, &[Source::Copied(input), Source::Shared(&shared), Source::Unread(&shared, &was_read)]);
            match (Json::scan(source, processor), &expected) {
                (Ok(json), Some(expected)) => expected.compare(&json.into(), random),
                (Err(error), None) => drop(refusals.insert(error.to_string())),
                (scanned, _) => panic!("serde_json disagrees with {processor:?}, which gives {:?}", scanned.err()),
            }
            kinds.insert(format!("scanned by {processor:?}").split('(').next().unwrap().into());
        }
        assert!(refusals.len() <= 1, "processors disagree: {refusals:?}");
        kinds.insert(match refusals.first() {
            Some(refusal) => format!("refused: {}", refusal.split_once(": ").unwrap().1),
            None if input.iter().any(|byte| b" \t\r\n\\".contains(byte)) => "accepted, with space or escapes".into(),
            None => "accepted, with no space or escape".into(),
        });
        Vec::from_iter(kinds)
    });
}

fn document(random: &mut Rng) -> Vec<u8> {
    let mut writer = Writer { is_spaced: random.bool(), has_escapes: random.bool(), text: String::new(), random };
    // Padding moves every token across the ends of blocks.
    let padding = " ".repeat(if writer.random.bool() { writer.random.usize(..64) } else { 0 });
    let levels = if writer.random.u8(..50) == 0 { MAX_JSON_DEPTH - writer.random.usize(..4) } else { 0 };
    let room = if writer.random.u8(..200) == 0 { 5000 } else { pick(writer.random, &[1, 4, 10, 30, 100]) };
    writer.value(room);
    let (mark, (open, close)) =
        (pick(writer.random, &["", "", "", "\u{feff}"]), pick(writer.random, &[("[", "]"), ("{\"k\":", "}")]));
    [mark, &padding, &open.repeat(levels), &writer.text, &close.repeat(levels)].concat().into()
}

struct Writer<'a> {
    random: &'a mut Rng,
    text: String,
    is_spaced: bool,
    has_escapes: bool,
}

impl Writer<'_> {
    /// Of about `room` parts at most.
    fn value(&mut self, room: usize) {
        match self.random.u8(..4) + if room > 3 { 4 } else { 0 } {
            0 => self.one_of("null true false 0 -0 9223372036854775807 9223372036854775808 -9223372036854775809"),
            1 => self.number(),
            2 => self.string(),
            choice => {
                let is_object = if choice == 3 { self.random.bool() } else { choice % 2 == 0 };
                let most = pick(self.random, &[3, WIDE_ARRAY + 2, 2 * WIDE_OBJECT]);
                let count = self.random.usize(..=room.min(most));
                self.token(if is_object { "{" } else { "[" });
                for index in 0..count {
                    self.token(if index > 0 { "," } else { "" });
                    if is_object {
                        self.string();
                        self.token(":");
                    }
                    self.value((room - 1) / count);
                }
                self.token(if is_object { "}" } else { "]" });
            }
        }
    }

    fn number(&mut self) {
        let whole = self.random.i64(..) >> self.random.u8(..64);
        let (fraction, exponent) =
            (pick(self.random, &["", "", ".0", ".025"]), pick(self.random, &["", "", "e5", "E-07", "e+999"]));
        self.token(&format!("{whole}{fraction}{exponent}"));
    }

    /// From few letters, so that keys are often the same or nearly so.
    fn string(&mut self) {
        const PLAIN: [&str; 8] = ["a", "a", "b", "b", "aaaa", "é", "😀", "[{:,}]"];
        const ESCAPES: [&str; 9] =
            [r#"\""#, r"\\", r"\/", r"\b\f\n\r\t", r"\u0061", r"\u00E9", r"\ud83d", r"\ude00", r"\u0000"];
        let mut string = String::from('"');
        for _ in 0..self.random.usize(..6) {
            let pieces = if self.has_escapes && self.random.u8(..4) == 0 { &ESCAPES[..] } else { &PLAIN };
            let times = if self.random.u8(..40) == 0 { self.random.usize(..150) } else { 1 };
            string += &pick(self.random, pieces).repeat(times);
        }
        self.token(&(string + "\""));
    }

    fn one_of(&mut self, tokens: &str) {
        let token = pick(self.random, &Vec::from_iter(tokens.split(' ')));
        self.token(token);
    }

    fn token(&mut self, token: &str) {
        self.text += token;
        if self.is_spaced && self.random.u8(..4) == 0 {
            self.text += &pick(self.random, &[" ", "\t", "\r\n"]).repeat(pick(self.random, &[1, 1, 1, 1, 2, 70]));
        }
    }
}

/// Of valid JSON.
fn depth_of(text: &str) -> usize {
    let (mut bytes, mut is_in_string, mut depth, mut deepest) = (text.bytes(), false, 0, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_string = !is_in_string,
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// A value as serde_json reads it.
struct Part<'a> {
    text: &'a str,
    kind: Kind,
    string: Option<String>,
    elements: Vec<Self>,
    members: BTreeMap<String, Self>,
}

impl<'a> Part<'a> {
    fn of(raw: &'a RawValue, kinds: &mut BTreeSet<String>) -> Self {
        let text = raw.get();
        let (mut string, mut elements, mut members) = (None, Vec::new(), BTreeMap::new());
        let (kind, description) = match text.as_bytes()[0] {
            b'[' => {
                let raw: Vec<&RawValue> = serde_json::from_str(text).unwrap();
                elements.extend(raw.into_iter().map(|raw| Self::of(raw, kinds)));
                (Kind::Array, if elements.len() > WIDE_ARRAY { "a wide array" } else { "a narrow array" })
            }
            b'{' => {
                let raw: BTreeMap<LossyString, &RawValue> = serde_json::from_str(text).unwrap();
                members.extend(raw.into_iter().map(|(key, raw)| (key.0, Self::of(raw, kinds))));
                (Kind::Map, if members.len() > WIDE_OBJECT { "a wide object" } else { "a narrow object" })
            }
            b'"' => {
                string = Some(serde_json::from_str::<LossyString>(text).unwrap().0);
                (Kind::Str, if text.contains('\\') { "an escaped string" } else { "a plain string" })
            }
            b'n' => (Kind::Unit, "null"),
            b't' | b'f' => (Kind::Bool, "a boolean"),
            _ if text == "-0" || text.contains(['.', 'e', 'E']) => (Kind::Float, "a float"),
            _ if text.parse::<i64>().is_ok() => (Kind::Int, "an integer"),
            _ => (Kind::BigInt, "a big integer"),
        };
        kinds.insert(format!("accepted, with {description}"));
        Self { text, kind, string, elements, members }
    }

    fn compare(&self, value: &Value, random: &mut Rng) {
        assert_eq!(value.kind(), self.kind);
        self.compare_text(value);
        assert_eq!(value.as_str().as_deref(), self.string.as_deref());
        if let Some(array) = value.as_array() {
            assert_eq!(array.len(), self.elements.len());
            assert!(array.get(self.elements.len()).is_none());
            for (index, element) in self.elements.iter().enumerate() {
                element.compare(&array.get(index).unwrap(), random);
            }
        }
        if let Some(map) = value.as_map() {
            assert_eq!(map.entries().count(), self.members.len());
            for ((key, value), (expected_key, member)) in map.entries().zip(&self.members) {
                assert_eq!(&*key, expected_key);
                member.compare_text(&value);
                member.compare(&map.get(&key).expect("a member is found by its key"), random);
                let mut near = expected_key.clone();
                let at = near.floor_char_boundary(random.usize(..=near.len()));
                let end = near.ceil_char_boundary(at + random.usize(..2));
                near.replace_range(at..end, pick(random, &["", "a", "b", "\"", "\\"]));
                assert_eq!(map.get(&near).is_some(), self.members.contains_key(&near), "the key {near:?}");
            }
        }
    }

    fn compare_text(&self, value: &Value) {
        match value {
            Value::Json(json) => assert_eq!((json.text(), &*json.bytes()), (self.text, self.text.as_bytes())),
            _ => assert_eq!(value.to_json_string().unwrap(), self.text),
        }
    }
}

/// A string with U+FFFD for each lone surrogate, which serde_json gives only to those who ask for bytes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LossyString(String);

impl<'de> Deserialize<'de> for LossyString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self(String::new()))
    }
}

impl Visitor<'_> for LossyString {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(mut self, bytes: &[u8]) -> Result<Self, E> {
        for chunk in bytes.utf8_chunks() {
            // A surrogate is three invalid bytes, of which this is the first.
            self.0.extend([chunk.valid(), if chunk.invalid() == [0xed] { "\u{fffd}" } else { "" }]);
        }
        Ok(self)
    }
}
