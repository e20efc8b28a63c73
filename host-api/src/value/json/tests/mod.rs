mod fuzz;

use std::{cell::RefCell, sync::Arc, thread};

use fastrand::Rng;
use serde_json::Value as Plain;

use super::*;
use crate::value::KeyHint;

fn parse(text: &str) -> Result<Json, JsonError> {
    Json::parse(text.to_owned().into())
}

/// Whether it is JSON, which another parser and the scan for each processor must agree on.
fn is_json(bytes: &[u8]) -> bool {
    // Skipping checks the grammar alone, so a lone surrogate or a huge exponent is fine.
    let is_valid = str::from_utf8(bytes).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
    let (shared, was_read) = (Bytes::copy_from_slice(bytes), Arc::default());
    for processor in Processor::available() {
        for source in [Source::Copied(bytes), Source::Unread(&shared, &was_read)] {
            assert_eq!(Json::scan(source, processor).is_ok(), is_valid, "{processor:?}: {}", bytes.escape_ascii());
        }
    }
    is_valid
}

/// Reads every part through the index.
fn read(value: &Value) -> Plain {
    if let Some(array) = value.as_array() {
        array.iter().map(|item| read(&item)).collect()
    } else if let Some(map) = value.as_map() {
        map.entries().map(|(key, _)| (key.to_string(), read(&map.get(&key).unwrap()))).collect()
    } else if let Some(text) = value.as_str() {
        let mut written = Vec::new();
        super::super::write_json_string(&mut written, &text);
        serde_json::from_slice(&written).unwrap()
    } else {
        serde_json::from_str(&value.to_json_string().unwrap()).unwrap()
    }
}

fn random_text(random: &mut Rng, depth: usize) -> String {
    const PIECES: [&str; 10] = [
        "a",
        "a string that is so long that a whole block of sixty-four bytes may well lie within it, and within nothing else at all",
        "é",
        "😀",
        "\\\"",
        "\\\\",
        "\\n",
        "\\u00e9",
        "\\ud83d\\ude00",
        "sixteen bytes or more, [{:,",
    ];
    const SCALARS: [&str; 11] = [
        "0",
        "-0",
        "12",
        "-9223372036854775808",
        "9223372036854775808",
        "1.50",
        "1e3",
        "2E-2",
        "true",
        "false",
        "null",
    ];
    let string = |random: &mut Rng| {
        format!("\"{}\"", (0..random.usize(..5)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>())
    };
    let space = ["", "", "", " ", "\r\n\t"][random.usize(..5)];
    let count = if depth <= 2 && random.u8(..20) == 0 { random.usize(7..60) } else { random.usize(..5) };
    let text = match random.usize(..if depth == 0 { 2 } else { 4 }) {
        0 => SCALARS[random.usize(..SCALARS.len())].into(),
        1 => string(random),
        2 => format!("[{}{space}]", (0..count).map(|_| random_text(random, depth - 1)).collect::<Vec<_>>().join(",")),
        _ => {
            let members =
                (0..count).map(|_| format!("{space}{}{space}:{}", string(random), random_text(random, depth - 1)));
            format!("{{{}{space}}}", members.collect::<Vec<_>>().join(","))
        }
    };
    format!("{space}{text}{space}")
}

#[test]
fn random_documents_read_as_another_parser_reads_them() {
    let mut random = Rng::with_seed(1);
    for _ in 0..1000 {
        let text = random_text(&mut random, 4);
        let compact = serde_json::from_str::<Plain>(&text).unwrap().to_string();
        for text in [text, compact] {
            for processor in Processor::available() {
                let json = Json::scan(Source::Copied(text.as_bytes()), processor)
                    .unwrap_or_else(|error| panic!("{text}: {error}"));
                assert_eq!(json.text(), text.trim());
                assert_eq!(read(&json.into()), serde_json::from_str::<Plain>(&text).unwrap(), "{text}");
            }
        }
    }
}

#[test]
fn damaged_documents_are_judged_as_another_parser_judges_them() {
    let mut random = Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..30_000 {
        let mut bytes = random_text(&mut random, 3).into_bytes();
        let (at, byte) = (random.usize(..bytes.len()), *random.choice(b"\"\\,:[]{}-+.e0u \n\0\xff").unwrap());
        match random.u8(..4) {
            0 => bytes.truncate(at),
            1 => _ = bytes.remove(at),
            2 => bytes.insert(at, byte),
            _ => bytes[at] = byte,
        }
        refused += usize::from(!is_json(&bytes));
    }
    assert!((10_000..29_000).contains(&refused), "{refused}");
}

#[test]
fn tokens_are_judged_alike_wherever_a_block_ends() {
    const TOKENS: [&str; 21] = [
        "{", "}", "[", "]", ":", ",", " ", "\n", "\"", "\"k\"", "\"k\":", "\\", "0", "1", "1", "-", ".", "e", "+",
        "null", "x",
    ];
    const FRAMES: [(&str, &str); 5] = [("", ""), ("[", "]"), ("{", "}"), ("{\"k\":", "}"), ("[\"", "\"]")];
    let mut random = Rng::with_seed(3);
    let mut accepted = 0;
    for _ in 0..40_000 {
        let tokens: String = (0..random.usize(1..6)).map(|_| TOKENS[random.usize(..TOKENS.len())]).collect();
        let (before, after) = FRAMES[random.usize(..FRAMES.len())];
        let text = format!("{before}{tokens}{after}");
        accepted += usize::from(is_json(format!("{}{text}", " ".repeat(64 - random.usize(..=text.len()))).as_bytes()));
    }
    assert!((4000..20_000).contains(&accepted), "{accepted}");
}

#[test]
fn documents_are_indexed_only_once_one_from_the_same_place_has_been_read() {
    let (parser, text) = (JsonParser::default(), format!("{:?}", Vec::from_iter(0..2000)));
    let parse = || parser.parse(text.clone().into()).unwrap();
    let (passed_on, looked_into) = (parse(), parse());
    assert_eq!(passed_on.to_value().to_json_bytes().unwrap(), text);
    assert!(parse().weight() < text.len() + 500);

    assert_eq!(read(&looked_into.into()), Plain::from_iter(0..2000));
    assert!(parse().weight() > text.len() + 2000);
    assert_eq!(read(&passed_on.into()), Plain::from_iter(0..2000));
}

#[test]
fn an_object_reads_the_same_once_its_fields_are_remembered() {
    let (mut random, mut remembered) = (Rng::with_seed(4), 0);
    // One hint for each key meets objects of many shapes, as a line of a script does.
    let keys = ["", "a", "aa", "é", "\n", "😀", "missing"].map(|key| (key.into(), KeyHint::default()));
    for _ in 0..3000 {
        let text = random_text(&mut random, 2);
        let expected = serde_json::from_str::<Plain>(&text).unwrap();
        let (Value::Json(mut object), true) = (parse(&text).unwrap().into(), expected.is_object()) else { continue };
        remembered += usize::from(object.remember_fields() > 0);
        for (key, hint) in &keys {
            assert_eq!(object.member_near(key, hint).as_ref().map(read).as_ref(), expected.get(&**key), "{text}");
            let written = |field: Option<Value>| field.map(|field| field.to_json_string().unwrap());
            assert_eq!(written(object.member_near(key, hint)), written(object.member(key)));
        }
        assert_eq!(read(&Value::Json(object)), expected);
    }
    assert!(remembered > 300, "{remembered}");
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth| ["[".repeat(depth), "]".repeat(depth)].concat();
    assert!(parse(&nested(MAX_JSON_DEPTH)).is_ok());
    assert_eq!(
        parse(&nested(MAX_JSON_DEPTH + 1)).unwrap_err().to_string(),
        "invalid JSON at byte 128: it is nested deeper than 128 levels"
    );
}

#[test]
fn a_byte_order_mark_is_not_passed_on() {
    assert_eq!(Value::from(parse("\u{feff}{\"a\": 1}\r\n").unwrap()).to_json_bytes().unwrap(), "{\"a\": 1}");
}

#[test]
fn a_line_of_json_has_no_line_break() {
    let mut line = Vec::new();
    Value::from(parse("{\r\n\"a\": \"x\\ny\"\n}").unwrap()).write_json_line(&mut line).unwrap();
    assert_eq!(line, br#"{"a": "x\ny"}"#);
}

#[test]
fn a_very_long_key_is_found() {
    let key = "k".repeat(70_000);
    assert_eq!(Value::from(parse(&format!("{{\"{key}\":1}}")).unwrap()).property(&key).unwrap().as_int(), Some(1));
}

#[test]
fn a_key_is_found_by_its_text_and_not_by_its_spelling() {
    let get = |text: &str, key: &str| Value::from(parse(text).unwrap()).property(key).unwrap().as_int();
    assert_eq!(get(r#"{"a":1,"b":{"a":2},"c":[{"a":3}]}"#, "a"), Some(1));
    assert_eq!(get(r#"{"a":1,"\u0061":2,"b":3}"#, "a"), Some(2));
    assert_eq!(get(r#"{ "a":1}"#, "\"a"), None);
    assert_eq!(get(r#"{"a\n":1}"#, "a\\n"), None);
    assert_eq!(get(r#"{"":1}"#, ""), Some(1));
    assert_eq!(get("{}", ""), None);
}

#[test]
fn an_error_says_where_and_why_and_quotes_nothing() {
    let cases: [(&[u8], &str); 6] = [
        (b"{\n\"secret\" 1}", "11: expected `:`"),
        (b"\xEF\xBB\xBF[1,\r\n]", "8: JSON allows no comma after the last item"),
        (b"{} secret", "3: trailing characters"),
        (b"[\"secret", "8: it ends too soon"),
        (b"", "0: it ends too soon"),
        (b"\"secret\xff\"", "7: it is not UTF-8"),
    ];
    for (text, message) in cases {
        assert_eq!(Json::parse_copy(text).unwrap_err().to_string(), format!("invalid JSON at byte {message}"));
    }
}

#[test]
fn a_handle_keeps_its_document_while_slots_are_reused_and_given_back() {
    let hold = |number: usize| Value::from(parse(&format!("[\"{number}\"]")).unwrap()).as_array().unwrap().get(0);
    let mut held: Vec<_> = (0..5000).map(|number| (number, hold(number).unwrap())).collect();
    held.retain(|(number, _)| number % 7 == 0 && *number < 3000);
    shrink();
    held.extend((5000..9000).map(|number| (number, hold(number).unwrap())));
    held.iter().for_each(|(number, value)| assert_eq!(value.as_str().unwrap(), number.to_string()));
}

/// A string that keeps `text` alive, so that the count of the `Arc` shows whether its document has been freed.
fn string_in(text: Arc<[u8]>) -> Value {
    Json::scan(Source::Shared(&Bytes::from_owner(text)), Processor::best()).unwrap().into()
}

#[test]
fn text_borrowed_from_a_leaked_handle_outlives_its_thread() {
    let text = Arc::<[u8]>::from(*b"\"kept\"");
    let shared = text.clone();
    let borrowed = thread::spawn(|| Box::leak(Box::new(string_in(shared))).as_str().unwrap()).join().unwrap();
    assert_eq!(Arc::strong_count(&text), 2);
    assert_eq!(borrowed, "kept");
}

#[test]
fn a_handle_in_a_thread_local_is_read_and_freed_as_its_thread_ends() {
    struct ReadsLast(Value);

    impl Drop for ReadsLast {
        fn drop(&mut self) {
            assert_eq!(self.0.clone().as_str().unwrap(), "kept");
        }
    }

    thread_local! {
        static BEFORE: RefCell<Option<ReadsLast>> = const { RefCell::new(None) };
        static AFTER: RefCell<Option<ReadsLast>> = const { RefCell::new(None) };
    }
    let text = Arc::<[u8]>::from(*b"\"kept\"");
    let shared = text.clone();
    // One is first used before the slots and one after, so either order of destruction is met.
    let hold = move || {
        BEFORE.with_borrow_mut(|held| *held = Some(ReadsLast(string_in(shared.clone()))));
        AFTER.set(Some(ReadsLast(string_in(shared))));
    };
    thread::spawn(hold).join().unwrap();
    assert_eq!(Arc::strong_count(&text), 1);
}

#[test]
fn equal_content_has_equal_keys() {
    let key = |text| Value::from(parse(text).unwrap()).content_key().unwrap();
    assert_eq!(key(r#"{"b": [1.0, "\u0061"], "a": 2.50}"#), key(r#"{"a":2.5,"b":[1,"a"]}"#));
    assert_ne!(key("18446744073709551616"), key("18446744073709551617"));
}
