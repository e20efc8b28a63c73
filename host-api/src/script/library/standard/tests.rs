use std::time::{Duration, Instant};

use super::log::{LONGEST_LINE, line};
use crate::scope::log::{Allowance, LINES_PER_SECOND, LogAction};
use crate::{
    ErrorKind, Result, Value,
    config::Limits,
    scope::{Origin, Scope},
    script::library::LIBRARY,
    value::Secret,
};

fn call(name: &str, values: &[Value]) -> Result<Value> {
    LIBRARY
        .functions
        .iter()
        .find(|function| function.name == name)
        .unwrap()
        .call(&mut values.to_vec(), &Default::default())
}

/// The result as JSON, or the error's message.
fn outcome(name: &str, texts: &[&str]) -> String {
    let values: Vec<Value> = texts.iter().map(|&text| text.into()).collect();
    call(name, &values).map_or_else(|error| error.message.clone(), |value| format!("{value:?}"))
}

fn secret() -> Value {
    Value::opaque(Secret("Jefe".into()))
}

#[test]
fn gives_known_answers() {
    let cases: &[(&str, &[&str], &str)] = &[
        ("parse_json", &[r#"{"z":90071992633921290000,"a":[]}"#], r#"{"z":90071992633921290000,"a":[]}"#),
        ("to_json", &["a\"b"], r#""\"a\\\"b\"""#),
        ("base64_encode", &["é??>"], r#""w6k/Pz4=""#),
        ("base64url_encode", &["é??>"], r#""w6k_Pz4""#),
        ("base64_decode", &["w6k/Pz4"], r#""é??>""#),
        ("base64url_decode", &["w6k_Pz4="], r#""é??>""#),
        ("url_encode", &["a/b?c d+é~"], r#""a%2Fb%3Fc%20d%2B%C3%A9~""#),
        ("url_decode", &["a%2Fb+%C3%A9%"], r#""a/b+é%""#),
        ("sha256", &["abc"], r#""ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad""#),
        ("constant_time_eq", &["abc", "abc"], "true"),
        ("constant_time_eq", &["abc", "abd"], "false"),
        ("constant_time_eq", &["abc", ""], "false"),
        ("parse_iso8601", &["1970-01-02"], "86400000"),
        ("parse_iso8601", &["1970-01-01T00:00:01.5"], "1500"),
        ("parse_iso8601", &["1970-01-01T01:00:00+01:00"], "0"),
        ("parse_iso8601", &["2001-09-09T01:46:40Z"], "1000000000000"),
        ("regex_matches", &["user_1", r"^\w{3,32}$"], "true"),
        ("regex_find", &["a12b345", r"\d+"], r#""12""#),
        ("regex_find", &["ab", r"\d+"], "null"),
        ("regex_find_all", &["a12b345", r"\d+"], r#"["12","345"]"#),
        ("regex_captures", &["s2", r"s(\d)(e\d)?"], r#"["s2","2",null]"#),
        ("regex_split", &["a, b,c", r",\s*"], r#"["a","b","c"]"#),
        ("regex_replace", &["a=1 b=2.", r"(?<key>\w)=(\d)", "$2$$$key"], r#""1$a 2$b.""#),
    ];
    for (name, texts, expected) in cases {
        assert_eq!(outcome(name, texts), *expected, "{name}{texts:?}");
    }
    assert_eq!(call("to_iso8601", &[1500.into()]).unwrap().as_str().unwrap(), "1970-01-01T00:00:01.500Z");
}

#[test]
fn bad_input_names_the_function_and_the_cause() {
    let cases: &[(&str, &[&str], &str)] = &[
        ("parse_json", &["{"], ""),
        ("base64_decode", &["*"], "not base64"),
        ("base64_decode", &["/w=="], "not UTF-8"),
        ("url_decode", &["%ff"], "not UTF-8"),
        ("hex_decode_bytes", &["xy"], "not hex"),
        ("parse_iso8601", &["2030-02-30"], "day"),
        ("parse_iso8601", &["2030-02-03T10:00[Europe/Oslo]"], "offset"),
        ("to_iso8601", &["0"], "an integer"),
        ("regex_matches", &["", "("], "unclosed group"),
        ("regex_matches", &["", r"(a)\1"], "backreferences"),
        ("regex_matches", &["", "((a{999}){999}){999}"], "size limit"),
        ("regex_matches", &[&"ab".repeat(50_000), "[ab]*a[ab]{999}c"], "bytes at most"),
        ("regex_captures", &[&"a".repeat(30_000), &"(.*)".repeat(250)], "bytes at most"),
    ];
    for (name, texts, cause) in cases {
        let message = outcome(name, texts);
        assert!(message.starts_with(&format!("`{name}`: ")) && message.contains(cause), "{message}");
    }
}

#[test]
fn bytes_survive_a_round_trip() {
    let bytes = call("hex_decode_bytes", &["ff00".into()]).unwrap();
    let encoded = call("base64_encode", std::slice::from_ref(&bytes)).unwrap();
    assert_eq!(encoded.as_str().unwrap(), "/wA=");
    let decoded = call("base64_decode_bytes", &[encoded]).unwrap();
    assert_eq!(call("constant_time_eq", &[bytes, decoded]).unwrap().as_bool(), Some(true));
    assert_eq!(call("constant_time_eq", &[Value::Unit, Value::Unit]).unwrap().as_bool(), Some(false));
}

#[test]
fn a_secret_can_be_an_hmac_key_and_nothing_else() {
    // Test case 2 of RFC 4231.
    let signature = call("hmac_sha256", &[secret(), "what do ya want for nothing?".into()]).unwrap();
    assert_eq!(signature.as_str().unwrap(), "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    for name in ["to_json", "parse_json", "base64_encode", "url_encode", "sha256", "constant_time_eq", "hmac_sha256"] {
        let error = call(name, &[secret(), secret()]).unwrap_err();
        assert!(error.message.contains("secret") && !error.message.contains("Jefe"), "{name}: {error}");
    }
    let nested = Value::map([("key", secret()), ("ids", vec![1.into(), "a".into()].into())]);
    assert_eq!(line(&["got".into(), secret(), nested]), r#"got <secret> {"ids":[1,"a"],"key":<secret>}"#);
}

#[test]
fn uuids_are_version_4_and_differ() {
    let ids = std::collections::BTreeSet::from_iter((0..200).map(|_| outcome("uuid", &[])));
    assert_eq!(ids.len(), 200);
    let shape = "^.[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}.$";
    let shape = regex_automata::meta::Regex::new(shape).unwrap();
    assert!(ids.iter().all(|id| shape.is_match(id)), "{ids:?}");
}

#[test]
fn now_is_the_wall_clock() {
    let wall = || jiff::Timestamp::now().as_millisecond();
    let (before, now, after) = (wall(), call("now", &[]).unwrap().as_int().unwrap(), wall());
    assert!((before..=after).contains(&now));
}

#[tokio::test(start_paused = true)]
async fn now_follows_a_paused_clock_exactly() {
    let now = || call("now", &[]).unwrap().as_int().unwrap();
    let start = now();
    std::thread::sleep(Duration::from_millis(3));
    assert_eq!(now(), start);
    tokio::time::sleep(Duration::from_secs(3600)).await;
    assert_eq!(now() - start, 3_600_000);
}

#[test]
fn a_replacement_that_amplifies_meets_the_memory_limit() {
    let error = Scope::new(Origin::local("tv", Limits::default()))
        .run_now(|| call("regex_replace", &["a".repeat(100_000).into(), ".+".into(), "$0".repeat(100_000).into()]))
        .unwrap_err();
    assert_eq!(error.kind, ErrorKind::Limit);
    assert!(error.message.contains("limits.memory"), "{error}");
}

#[test]
fn a_long_search_gives_what_a_short_one_gives() {
    let (piece, times) = ("é=1 b=22.", 5000);
    let text = piece.repeat(times);
    let replaced = outcome("regex_replace", &[&text, r"(?<key>\w)=(\d+)(x)?", "$2$3${key}$nope"]);
    assert_eq!(replaced, format!("\"{}\"", "1é 22b.".repeat(times)));
    assert_eq!(outcome("regex_find_all", &[&text, r"=\d+"]), format!("[{}]", vec![r#""=1","=22""#; times].join(",")));
    assert_eq!(outcome("regex_split", &[&text, r"=\d+[ .]"]), format!("[{}\"\"]", r#""é","b","#.repeat(times)));
    assert_eq!(outcome("regex_captures", &[&text, r"b=(\d+)(x)?"]), r#"["b=22","22",null]"#);
    assert_eq!(outcome("regex_find", &[&text, r"c=\d"]), "null");
    assert_eq!(outcome("regex_matches", &[&text, r"22\.$"]), "true");
}

#[test]
fn a_slow_search_lets_others_run_and_is_paid_for() {
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..100_000).map(|_| if random.bool() { 'a' } else { 'b' }).collect();
    let search = move || call("regex_matches", &[text.into(), "[ab]*a[ab]{150}[cd]".into()]);
    let scope = |cpu| Scope::new(Origin::local("tv", Limits { cpu, ..Limits::default() }));
    assert_eq!(scope(Duration::from_millis(10)).run_now(search.clone()).unwrap_err().kind, ErrorKind::Limit);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build_local(Default::default()).unwrap();
    let (mut turns, scope) = (0, scope(Duration::from_secs(60)));
    let mut searching = std::pin::pin!(scope.run(async move { search() }));
    let found = runtime.block_on(std::future::poll_fn(|cx| {
        turns += 1;
        searching.as_mut().poll(cx)
    }));
    assert_eq!((found.unwrap().as_bool(), turns > 10), (Some(false), true), "{turns} turns");
}

#[test]
fn a_log_line_is_cut_without_walking_the_whole_value() {
    // Written out, this would be 2^60 items.
    let vast = (0..60).fold(Value::from("é"), |inner, _| vec![inner.clone(), inner].into());
    let text = line(&[vast]);
    assert!(text.ends_with('…') && text.len() <= LONGEST_LINE + '…'.len_utf8());
}

#[test]
fn log_lines_past_the_rate_are_announced_once_and_dropped() {
    let (mut allowance, start) = (Allowance::default(), Instant::now());
    assert!((0..LINES_PER_SECOND).all(|_| allowance.take(start) == LogAction::Write));
    assert_eq!(allowance.take(start), LogAction::Announce);
    assert_eq!(allowance.take(start + Duration::from_millis(999)), LogAction::Drop);
    assert_eq!(allowance.take(start + Duration::from_secs(1)), LogAction::Write);
}

fn call_with_json(name: &str, args: &serde_json::Value) -> String {
    let args = crate::value::Json::parse_copy(args.to_string().as_bytes()).unwrap().into_value();
    let result = call(name, &Vec::from_iter(args.as_array().unwrap().iter()));
    result.map_or_else(|error| error.message.clone(), |text| text.as_str().unwrap().into())
}

#[test]
fn locale_functions_agree_with_intl() {
    /// What ICU4X gives, for which locale, and what ICU4C has in its place. docs/functions.md lists these.
    const DIFFERENCES: [(&str, &str, &str); 8] = [
        ("en-IN", "01 Jul", "1 Jul"),
        ("es", "02:00", "2:00"),
        ("es", "06:30", "6:30"),
        ("de-CH", "€", "EUR"),
        ("es", "JP¥", "JPY"),
        ("fr", "JP¥", "JPY"),
        ("pl", "JP¥", "JPY"),
        ("pl", "US$", "USD"),
    ];
    let (mut wrong, mut count) = (Vec::new(), 0);
    for line in include_str!("../../../../../tests/cases/intl.jsonl").lines() {
        let (name, args, expected): (String, serde_json::Value, serde_json::Value) =
            serde_json::from_str(line).unwrap();
        let got: serde_json::Value = match expected.as_array().cloned() {
            Some(mut words) => {
                words.reverse();
                words.sort_by_key(|word| call_with_json(&name, &serde_json::json!([word, args[0]])));
                words.into()
            }
            None => {
                let own = DIFFERENCES.iter().filter(|(locale, ..)| line.contains(&format!("\"{locale}\"")));
                own.fold(call_with_json(&name, &args), |text, (_, ours, theirs)| text.replace(ours, theirs)).into()
            }
        };
        wrong.extend((got != expected).then(|| format!("{line}, not {got}")));
        count += 1;
    }
    assert!(wrong.is_empty() && count > 400, "{}", wrong.join("\n"));
}

#[test]
fn locale_functions_take_what_devices_send_and_name_what_is_wrong() {
    use serde_json::json;

    for (name, args, expected) in [
        ("negotiate", json!(["fr-CH, fr;q=0.9, de;q=0.8", ["en", "de", "fr"]]), "fr"),
        ("negotiate", json!(["de;q=0.5, FR ; q=0.7", ["en", "de", "fr"]]), "fr"),
        ("negotiate", json!(["de-AT", ["en", "de-CH", "de"]]), "de"),
        ("negotiate", json!(["pt", ["en", "pt-BR"]]), "pt-BR"),
        ("negotiate", json!(["en-GB,en-US;q=0.9", ["en-AU", "en-US"]]), "en-US"),
        ("negotiate", json!(["zh-TW", ["en", "zh-Hans", "zh-Hant"]]), "zh-Hant"),
        ("negotiate", json!(["en;q=0, *", ["en", "de"]]), "de"),
        ("negotiate", json!(["ja, de;q=x, ;;,\u{0}", ["en", "de"]]), "en"),
        ("negotiate", json!([null, ["en", "de"]]), "en"),
        ("negotiate", json!(["en", []]), "one or more locales"),
        ("format_number", json!([1234.5, "pt_br"]), "1.234,5"),
        ("format_number", json!([1, "de, en;q=0.5"]), "`negotiate` picks one"),
        ("format_number", json!([1, "de", 21]), "from 0 to 20"),
        ("format_money", json!([i64::MIN, "usd", "en"]), "-$92,233,720,368,547,758.08"),
        ("format_money", json!([1, "dollar", "en"]), "three letters"),
        ("format_money", json!([19.5, "USD", "en"]), "minor_units"),
        ("format_time", json!([0, "de", "+05:30", "time"]), "05:30"),
        ("format_time", json!([0, "de", "Europe/Berln", "time"]), "a time zone"),
        ("format_time", json!([0, "de", "UTC", "long"]), "\"datetime\""),
        ("collation_key", json!(["a".repeat(70_000), "de"]), "longer than"),
    ] {
        let got = call_with_json(name, &args);
        assert!(got == expected || expected.len() > 7 && got.contains(expected), "{name}: {got}, not {expected}");
    }
}
