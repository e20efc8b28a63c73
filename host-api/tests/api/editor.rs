//! What an editor is told about a cursor.

use weft_host_api::{
    config::{Config, Environment},
    script::{
        Files,
        editor::{Cursor, Origin, repaired, syntax_error},
    },
};

const SPEC: &str = "openapi: 3.1.0
paths:
  /dishes/{id}:
    get:
      operationId: getDish
      summary: One dish.
      parameters: [{ name: lang, in: query, schema: { type: string } }]
      responses: { 200: { content: { application/json: { schema: { $ref: '#/components/schemas/Dish' } } } } }
components:
  schemas:
    Dish:
      properties:
        name: { type: string, description: As printed. }
        sides: { type: array, items: { $ref: '#/components/schemas/Dish' } }
";
const MODULE: &str = "/// Twice as much.\nfn double(n) { n * 2 }\nprivate fn hidden() { 1 }\nconst MOST = 3;";

/// `¦` marks the cursor.
fn at<T>(marked: &str, ask: impl FnOnce(&Cursor<'_>) -> T) -> T {
    let environment = Environment { specs: Some([("menu.yaml".into(), SPEC.into())].into()), ..Environment::default() };
    let config = "[services.menu]\nurl = 'http://127.0.0.1:1'\nopenapi = 'menu.yaml'";
    let config = Config::parse_in(&environment, "weft.toml".as_ref(), config, None).unwrap();
    let files = Files::from([("t.rhai".into(), marked.replace('¦', "").into()), ("_lib/m.rhai".into(), MODULE.into())]);
    ask(&Cursor { app: "t", files: &files, config: &config, path: "t.rhai", at: marked.find('¦').unwrap() })
}

fn offered(marked: &str) -> Vec<String> {
    at(marked, |cursor| cursor.completions()).into_iter().map(|symbol| symbol.name).collect()
}

#[test]
fn fields_are_offered_however_far_the_typing_has_come() {
    let start = "fn GET(req) {\n    let dish = menu::get_dish(1).await;\n    ";
    let ends = [
        "dish.¦\n}",
        "dish.na¦\n}",
        "dish?.¦",
        "let x = dish.¦\n    x\n}",
        "if dish.¦\n    1\n}",
        "for side in dish.sides { log::info(side.¦\n    }\n}",
        "#{ a: `é😀 ${dish.sides[0].¦\n}",
        "menu::get_dish(2).map(|other| other.¦\n}\nfn broken( {",
        "let y = ;\n    dish.¦\n}",
        "label(dish)\n}\nfn label(it) { it.¦",
    ];
    for end in ends {
        assert_eq!(offered(&format!("{start}{end}"))[..2], ["name", "sides"], "{end}");
    }
}

#[test]
fn what_is_offered_suits_the_place() {
    for (body, wanted, unwanted) in [
        ("menu::¦", "get_dish", "all"),
        ("menu::get_dish(1).¦", "flat_map", "name"),
        ("menu::get_dish(1).await.name.¦", "trim", "flat_map"),
        ("menu::get_dish(1, #{ ¦", "lang", "menu"),
        ("req.¦", "query", "flat_map"),
        ("m::¦", "double", "hidden"),
        ("log::¦", "info", "all"),
        ("let a = 1; if a { let b = 2; } ¦", "a", "b"),
        ("[1].map(|item| ¦", "item", "mock"),
    ] {
        let names = offered(&format!("import \"_lib/m\" as m;\nfn GET(req) {{ {body}"));
        assert!(names.contains(&wanted.into()) && !names.contains(&unwanted.into()), "{body}: {names:?}");
    }
    assert!(offered("fn GET(req) { \"req.¦\" }").is_empty() && offered("// req.¦").is_empty());
}

#[test]
fn a_name_has_a_meaning_and_a_place() {
    let script = |path: &str, range| Some(Origin::Script(path.into(), range));
    let call = Origin::Config(["services", "menu", "calls", "get_dish"].map(Into::into).into());
    for (body, words, origin) in [
        ("m::dou¦ble(1)", "fn double(n) Twice as much.", script("_lib/m.rhai", 22..28)),
        ("m::MO¦ST", "const MOST = 3", script("_lib/m.rhai", 74..78)),
        ("¦m::MOST", "import", script("_lib/m.rhai", 0..0)),
        ("menu::get_¦dish(1)", "One dish.", Some(call)),
        ("menu::get_dish(1).await.na¦me", "name?: string As printed.", None),
        ("menu::get_dish(1).aw¦ait", "Subscribes", None),
        ("menu::get_dish(1).ta¦ke(1)", "observable.take(", None),
        ("let d¦ish = menu::get_dish(1).await; dish", "name?: string", script("t.rhai", 40..44)),
    ] {
        let text = format!("import \"_lib/m\" as m;\nfn GET(req) {{ {body} }}");
        let symbol = at(&text, |cursor| cursor.meanings()).expect(body).1.remove(0);
        assert!(format!("{} {}", symbol.detail, symbol.doc).contains(words), "{body}: {symbol:?}");
        assert_eq!(symbol.origin, origin, "{body}");
    }
}

#[test]
fn a_variable_has_its_own_shape_and_none_that_comes_of_a_mistake() {
    for (body, detail) in [
        ("let x = m::double(|| 1, 2); ¦x", "x: any"),
        ("let x = pair(|| 1); ¦x", "x: any"),
        ("let x = pair(()) ?? 5; ¦x", "x: any"),
        ("let x = missing; ¦x", "x: any"),
        ("let x = m::MISSING; ¦x", "x: any"),
        ("let f = |n| 1; ¦f(1)", "f: Fn"),
        ("let ¦x = 1; #{ x: 2 }", "x: integer"),
        ("let ¦x = 1;\n x.\n", "x: integer"),
        ("for ¦x in [1] { log::info(x); }", "x: integer"),
    ] {
        let text = format!("import \"_lib/m\" as m;\nfn GET(req) {{ {body} }}\nfn pair(a, b) {{ [a, b] }}");
        assert_eq!(at(&text, |cursor| cursor.meanings()).expect(body).1[0].detail, detail, "{body}");
    }
}

#[test]
fn every_beginning_of_a_script_is_repaired_and_answered() {
    let text = "const A = [1];\nfn GET(req) {\n  for x in A { `é${x}` }\n  all([f(\"\\\"\")]).map(|r| #{ a: r })\n}\n";
    for (end, _) in text.char_indices() {
        let whole = repaired(&text[..end]);
        assert!(syntax_error("", &whole).is_none() && whole.matches('\n').count() == text[..end].matches('\n').count());
        at(&format!("{}¦", &text[..end]), |cursor| (cursor.completions(), cursor.meanings()));
    }
}
