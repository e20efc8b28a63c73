//! `validate`, and what inference makes of scripts.

mod soundness;

use super::*;
use crate::{
    script::{Interface, names_in},
    shape::{Others, Shape},
};

const SHAPES: &str = r#"
const DISH = #{ id: "integer", name: "string", rating: "number", "note?": "string", tags: ["string"] };
const SONG = #{ id: "integer", title: "string" };
fn dish(req) { validate(req.body, DISH) }
fn song(req) { validate(req.body, SONG) }
"#;

/// `code` is the handler's body, then `---` and any other functions.
fn source(code: &str) -> String {
    let (body, others) = code.split_once("---").unwrap_or((code, ""));
    format!("fn POST(req) {{ {body} }}\n{others}{SHAPES}")
}

fn refusals(files: &[(&str, &str)]) -> String {
    load(files).inference().findings.iter().map(Diagnostic::to_string).collect()
}

#[test]
fn mistakes_are_refused_with_a_suggestion() {
    let cases = [
        ("dish(req).nmae", "did you mean `name`?"),
        ("dish(req).colour", "it has id, name, note, rating, tags"),
        ("dish(req)?.nmae ?? 1", "`name`"),
        ("let d = dish(req); d.nmae ?? d.id", "`name`"),
        ("(dish(req) + #{ a: 1 }).nmae", "`name`"),
        ("dish(req).omit([\"name\"]).name", "no field `name`"),
        ("let all = []; for i in 0..3 { all.push(dish(req)); } all[0].nmae", "`name`"),
        ("let by = #{}; by[req.id] = dish(req); by.values().map(|d| d.nmae)", "`name`"),
        ("[dish(req)].filter(|d| true).sorted_by(|d| d.id).find(|d| true).nmae", "`name`"),
        ("[dish(req)].group_by(|d| d.id).map(|id, all| all[0].nmae)", "`name`"),
        ("[dish(req)].reduce(|sum, d| sum + d.ratign, 0)", "`rating`"),
        ("zip(just(1), just(dish(req)), |n, d| d.nmae)", "`name`"),
        ("all(#{ d: just(dish(req)) }).map(|r| r.d.nmae)", "`name`"),
        ("[1].map(|n| just(dish(req))).await[0].nmae", "`name`"),
        ("just(1).flat_map(|n| just(dish(req)).await).map(|d| d.nmae)", "`name`"),
        ("just(dish(req)).on_error_return(#{}).map(|d| d.nmae)", "`name`"),
        ("let f = |d| d.nmae; f(dish(req))", "`name`"),
        ("dish(req).label() --- fn label() { this.nmae }", "`name`"),
        ("walk(dish(req), 0) --- fn walk(d, n) { if n < 9 { walk(d, n + 1) } else { d.nmae } }", "`name`"),
        ("label(dish(req)) --- fn label(d) { d.nmae } fn unused(x) { label(x) }", "`name`"),
        ("checked(req, DISH + SONG).titel --- fn checked(req, s) { validate(req.body, s) }", "`title`"),
        ("req.qeury.q", "`query`"),
        ("req.query.id == 1", "parse_int"),
        ("dish(req).id > req.headers[\"X-Id\"]", "parse_int"),
        ("dish(req).rating / 2", "to_float"),
        ("let sum = 0; for d in [dish(req)] { sum += d.rating; } sum /= 3; sum", "to_float"),
        ("let all = [dish(req).rating]; all.sum() / all.len()", "to_float"),
        ("validate(req.body, #{ a: \"strng\" })", "did you mean `string`?"),
        ("validate(req.body, #{ a: \"string?\" })", "goes after the key"),
        ("validate(req.body, shape(\"string\", #{ minimum: 1 }))", "only for numbers"),
        ("validate(req.body, shape(\"string\", #{ pattern: \"(\" }))", "unclosed group"),
        ("validate(req.body, shape(\"integer\", #{ minimum: 1, \"default\": 0 }))", "must be at least 1"),
    ];
    let found = cases.map(|(code, words)| (code, words, refusals(&[(MAIN, &source(code))])));
    let missed = Vec::from_iter(found.iter().filter(|(_, words, found)| !found.contains(words)));
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn correct_scripts_are_not_refused() {
    let cases = [
        "dish(req)[\"nmae\"]",
        "#{ name: 1 }.nmae",
        "req.user ?? req.body.anything.at.all",
        "let d = dish(req); d.extra = 1; d.extra",
        "let d = dish(req); d[req.id] = 1; d.extra",
        "let d = dish(req); d.mixin(#{ extra: 1 }); d.extra",
        "let d = dish(req); d.mark(); d.extra --- fn mark() { this.extra = 1; }",
        "let all = [dish(req)]; all.for_each(|| this.extra = 1); all[0].extra",
        "let d = dish(req); for i in 0..2 { if d.seen == true { return 1; } d.seen = true; }",
        "let d = dish(req); try { d.step = 1; throw 1; } catch { return d.step; }",
        "let d = dish(req); if \"extra\" in d { d.extra }",
        "let d = #{ dish: dish(req) }; if d.dish.contains(\"extra\") { d.dish.extra }",
        "[req.auth, req.uid, \"1\" == 1]",
        "(dish(req) + req.body).extra",
        "let x = if req.id == \"\" { dish(req) } else { song(req) }; x.title",
        "label(dish(req)) --- fn label(x) { x.name ?? x.title }",
        "[label(dish(req)), label(song(req))] --- fn label(x) { if x.title != () { x.title } else { x.name } }",
        "label(\"dish\", dish(req)) --- fn label(kind, x) { if kind == \"song\" { x.title } else { x.name } }",
        "one(req.id) --- fn one(x) { if type_of(x) == \"string\" { x == \"1\" } else { x == 1 } }",
        "one(req.id) --- fn one(x) { switch type_of(x) { \"i64\" => x == 1, _ => false } }",
        "on(req.query.a) --- fn on(x) { x == \"1\" || x == 1 }",
        "(req.query.n ?? 1) == 1",
        "let n = req.query.n; n = n.parse_int(); n == 1",
        "let d = dish(req); [d.rating / 2.0, d.rating.to_float() / 2, d.id / 2, (d.rating / 2).to_int()]",
        "let sum = 0.0; sum += dish(req).rating; sum / 2",
        "a(#{}) --- fn a(x) { b([x, x]) } fn b(x) { a(#{ x: x, y: || x }) }",
        "let x = []; loop { x = [x, #{ a: x }]; }",
    ];
    let found = cases.map(|code| (code, refusals(&[(MAIN, &source(code))])));
    let refused = Vec::from_iter(found.iter().filter(|(_, found)| !found.is_empty()));
    assert!(refused.is_empty(), "{refused:#?}");
}

#[test]
fn what_a_middleware_adds_reaches_the_handler() {
    let middleware = format!("fn handle(req, next) {{ next(req + #{{ dish: dish(req) }}) }}{SHAPES}");
    let with = |handler| refusals(&[("app/_middleware.rhai", &middleware), (MAIN, handler)]);
    assert_eq!(with("fn GET(req) { req.dish.name }"), "");
    assert!(with("fn GET(req) { req.dish.nmae }").contains("did you mean `name`?"));
}

fn interface(code: &str) -> Interface {
    let program = load(&[(MAIN, &source(code))]);
    program.inference().interfaces.values().next().unwrap().clone()
}

#[test]
fn a_header_is_one_input_in_any_letter_case() {
    let found = interface(r#"validate(req.headers, #{ "X-Id": "integer" }); req.headers["X-ID"]"#);
    assert_eq!(found.inputs["header"].0, Shape::object([("x-id", Shape::Integer, true)], Others::Unlisted));
}

#[test]
fn a_range_may_have_either_of_its_type_names() {
    let found = interface(r#"let r = 1..=3; if type_of(r) == "range=" { r.end } else { "exclusive" }"#);
    assert_eq!(found.answers[0].content.as_ref().unwrap().1.alternatives(), [Shape::Integer, Shape::String]);
}

#[test]
fn calls_that_double_at_each_level_and_deep_code_end() {
    let doubling = (0..60).map(|n| format!("fn f{n}(x) {{ [f{0}([x]), f{0}(#{{ a: x }})] }}\n", n + 1));
    let deep = (0..2000).map(|n| format!("fn f{n}(x) {{ [x].map(|x| if x.a {{ f{}(x) }}) }}\n", n + 1));
    for (functions, last) in [(String::from_iter(doubling), 60), (String::from_iter(deep), 2000)] {
        assert_eq!(refusals(&[(MAIN, &source(&format!("f0(req) --- {functions} fn f{last}(x) {{ x }}")))]), "");
    }
}

#[test]
fn a_constant_shape_is_checked_in_code_that_is_too_deep_to_follow() {
    let (open, close) = ("[".repeat(20), "]".repeat(20));
    let deep = String::from_iter((0..100).map(|n| format!("fn f{n}(x) {{ {open}f{}(x){close} }}\n", n + 1)));
    let found =
        |code: &str| refusals(&[(MAIN, &source(&format!("f0(req.body); {code} --- {deep} fn f100(x) {{ x }}")))]);
    assert_eq!(found(r#"dish(req).nmae + shape("integer", #{ minimum: 1, "default": 1 })"#), "");
    for (shape, words) in [
        (r#"shape(shape("integer", #{ minimum: 1 }), #{ "default": 0 })"#, "must be at least 1"),
        ("shape([SONG], #{ enum: [1] })", "a value of `enum` does not fit"),
        (r#"shape("string", #{ pattern: "(" })"#, "unclosed group"),
    ] {
        assert_eq!(found(&format!("validate(req.body, {shape})")).matches(words).count(), 1, "{shape}");
    }
}

#[test]
fn an_editor_is_told_the_shapes_of_names_despite_errors_elsewhere() {
    let text = "fn GET(req) { validate(req.query, #{ a: [\"integer\"] }).a.len + missing }";
    let names = names_in("app", &Files::from([(MAIN.into(), text.into())]), &Arc::default(), MAIN);
    let name = names.iter().find(|name| name.column == text.find("len").unwrap() + 1).unwrap();
    assert_eq!((&name.value.types[..], &name.receiver.as_ref().unwrap().types[..]), (&["int"][..], &["array"][..]));
}

/// The result, or the faults as `path message`.
fn validated(value: &str, shape: &str, document: &str) -> String {
    let program = load(&[(MAIN, &format!("fn main(d) {{ validate({value}, {shape}) }}"))]);
    call(&program, "main", document).unwrap_or_else(|error| {
        assert_eq!(error.client_status(), 422, "{error}");
        let details: serde_json::Value = serde_json::from_str(error.body.as_ref().unwrap().text()).unwrap();
        let faults = details["errors"].as_array().unwrap().iter();
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        Vec::from_iter(faults.map(|it| text(&it["path"]) + " " + &*text(&it["message"]))).join("; ")
    })
}

#[test]
fn json_is_held_to_its_shape_and_never_converted() {
    let page = r#"#{ "n?": shape("integer", #{ "default": 1 }) }"#;
    for (shape, document, expected) in [
        (r#"#{ a: "integer", "b?": "string", "c?": "any" }"#, r#"{"a":2.0,"b":null,"z":1}"#, r#"{"a":2,"b":null}"#),
        (
            r#"#{ a: "integer", b: "boolean" }"#,
            r#"{"a":"2","b":"true"}"#,
            "/a must be an integer; /b must be true or false",
        ),
        (r#"#{ a: "string", b: "any" }"#, r#"{"a":null}"#, "/a must be a string; /b is required"),
        (r#"#{ "a/~": [["integer"]] }"#, r#"{"a/~":[[1],[1,2.5]]}"#, "/a~1~0/1/1 must be an integer"),
        (r#"["integer"]"#, "[1e2,99999999999999999999]", "/1 must be an integer"),
        (r#"["string"]"#, r#""a""#, " must be an array"),
        (page, r#"{"n":null}"#, r#"{"n":1}"#),
        (page, "[]", " must be an object"),
        (
            r#"[shape("number", #{ minimum: 0.5, maximum: 2 })]"#,
            "[0,0.5,2,2.1]",
            "/0 must be at least 0.5; /3 must be at most 2",
        ),
        (r#"[shape("string", #{ minLength: 1, maxLength: 2 })]"#, r#"["é😀",""]"#, "/1 must have at least 1 character"),
        (r#"shape(["any"], #{ maxItems: 1 })"#, "[1,2]", " must have at most 1 item"),
        (r#"[shape("string", #{ pattern: `^\d+$` })]"#, r#"["12","١٢"]"#, r"/1 must match ^\d+$"),
        (r#"[shape("any", #{ enum: ["a", 1] })]"#, r#"["a",1.0,"1"]"#, r#"/2 must be one of "a", 1"#),
    ] {
        assert_eq!(validated("d", shape, document), expected, "{shape} on {document}");
    }
}

#[test]
fn text_is_converted_to_the_declared_type() {
    let shape = r#"#{ "i?": "integer", "n?": "number", "b?": "boolean", "s?": "string", "all?": ["integer"] }"#;
    for (value, expected) in [
        (r#"#{ i: "-2", n: "2.5", b: "false", s: "7", all: "1" }"#, r#"{"all":[1],"b":false,"i":-2,"n":2.5,"s":"7"}"#),
        (r#"#{ i: "", n: "", b: "on", s: "" }"#, r#"{"b":true,"s":""}"#),
        (r#"#{ i: ["3"], all: ["1", "2"] }"#, r#"{"all":[1,2],"i":3}"#),
        (
            r#"#{ i: "2.5", n: "NaN", b: "yes" }"#,
            "/b must be true or false; /i must be an integer; /n must be a number",
        ),
    ] {
        assert_eq!(validated(value, shape, "null"), expected);
    }
}
