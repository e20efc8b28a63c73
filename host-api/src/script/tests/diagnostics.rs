//! What a script that does not load is told.

use super::*;

const CONFIG: &str = r#"
[defaults]
url = "http://127.0.0.1:1"
[services.videos.calls]
get = { path = "/videos/{id}" }
save = { method = "PUT", path = "/videos/{id}" }
[services.pay.calls]
status = { path = "/status" }
charge = { method = "POST", path = "/charges" }
[apps.app]
services = ["videos", "pay::status"]
vars = { region = "eu" }
secrets = { key = "hunter2" }
"#;

fn config() -> Arc<Config> {
    Config::parse("weft.toml".as_ref(), CONFIG, None).unwrap()
}

fn report(files: &[(&str, &str)]) -> String {
    let all = |program: Arc<Program>| [&program.findings[..], &program.warnings].concat();
    let diagnostics = load_with(config(), files).map_or_else(|errors| errors, all);
    assert!(!diagnostics.is_empty(), "{files:?} loads");
    diagnostics.iter().map(|diagnostic| format!("{diagnostic}\n\n")).collect()
}

fn reports(bodies: &[&str]) -> String {
    bodies
        .iter()
        .map(|body| report(&[(MAIN, &format!("fn GET(req) {{\n    {body}\n}}\nfn save(x) {{ videos::save(1, x) }}"))]))
        .collect()
}

#[test]
fn names_from_other_libraries() {
    insta::assert_snapshot!(reports(&[
        "just(1).mergeMap(|x| just(x))",
        "just(1).flatMap(|x| just(x))",
        "just(1).catchError(|e| just(2))",
        "forkJoin([just(1)])",
        "of(1)",
        "just(1).pipe(1)",
        "just(1).subscribe(|x| x)",
        "undefined",
        "print(1)",
    ]));
}

#[test]
fn syntax_from_other_languages() {
    insta::assert_snapshot!(reports(&[
        "just(1).map(x => x)",
        "zip(just(1), just(2), (a, b) => a)",
        "let m = {id: 1}; m",
        "just(1).map(|x| { id: x, name: 2 })",
        "just(null)",
        "just(1).map(|_| 2)",
        "req.body.default",
        "#{ default: 1 }",
        "req.query.a === 1",
        "req.query.a ? 1 : 2",
        "just('text')",
        "var a = 1;",
        "just(1).catch(|e| 1)",
        "just(1",
    ]));
}

#[test]
fn unknown_names_and_wrong_arguments() {
    insta::assert_snapshot!(reports(&[
        "let user = 1; usr",
        "video::get(1)",
        "videos::gte(1)",
        "videos::get(1, 2)",
        "just(1).map(videos::get)",
        "pay::charge(#{})",
        "[vars::regoin, secrets::nope]",
        "just(1).take()",
        "save(1, 2)",
        "req.save()",
        "log::inf(1)",
        "mock(\"videos::get\", 1)",
        "eval(\"1\")",
    ]));
}

#[test]
fn changes_that_would_be_lost() {
    let in_closures = reports(&[
        "let total = 0; from([1]).map(|x| { total += x; total })",
        "let seen = #{ ids: [] }; from([1]).map(|x| { seen.ids.push(x); x })",
        "let seen = []; from([1]).map(|x| [2].map(|y| push(seen, y)))",
    ]);
    let others =
        report(&[(MAIN, "const A = [1];\nfn bump() { this += 1; }\nfn GET(n) {\n    A.push(2);\n    || n.bump()\n}")]);
    insta::assert_snapshot!([in_closures, others].concat());
}

#[test]
fn habits_that_rhai_would_get_wrong() {
    insta::assert_snapshot!(reports(&[
        "let name = req.query.name.trim(); name",
        "`${req.query.name.replace(\"a\", \"b\")}`",
        "let ids = if true { req.body.sort() } else { [] }; ids",
        "req.body.map(|name| name.trim())",
        "from([1]).reduce([], |all, x| all.push(x))",
        "req.body.reverse()",
        "req.query.limit > 100",
        "if req.claims == () { redirect(\"/login\") } 1",
        "if req.claims == () { error(\"no\"); } 1",
        "let r = response(1); r.status(201); r",
        "let a = [2, 1]; a.sorted_by(|x| x); a",
        "for x in req.body { if x.n > 0 { x.total = x.n * 2; } } req.body",
        "req.query.limit || 10",
        "let [a, b] = req.body; a",
        "from([[1, 2]]).map(|[a, b]| a)",
        "let id = 1; #{ id }",
        "let n = try { 1 } catch { 2 }; n",
    ]));
    let fine = "fn tidy() { this.trim() }
        fn copies(all) { let out = []; for x in all { x.a = 1; out.push(x); } for x in all { x.a = 1; out.push(x.a); } out }
        fn GET(req) { let a = []; for x in [1] { if x > 0 { a.push(x) } } a.for_each(|| this.sort()); [a.pop(), req.body.n > 1] }";
    let program = load(&[(MAIN, fine)]);
    assert_eq!([&program.findings[..], &program.warnings].concat(), []);
}

#[test]
fn calls_that_would_never_run() {
    insta::assert_snapshot!(reports(&[
        "videos::save(1, 2); 1",
        "videos::save(1, 2).retry(2); 1",
        "let saved = videos::save(1, 2); 1",
        "if req.query.a == \"1\" { save(1) } 2",
        "for id in [1, 2] { videos::get(id) }",
        "all([videos::get(1)]); 1",
        "just(1).do_on_next(|x| videos::save(1, x))",
    ]));
    for body in [
        "let saved = videos::save(1, 2); saved.retry(2); 1",
        "let saved = if req.query.a == () { save(1) } else { save(2) }; 1",
        "req.query.a ?? save(1); 1",
        "save(1).detach().flat_map(|x| save(2)); 1",
        "save(1).map(|x| save(x).detach()); 1",
        "req.body.store(); 1 } fn store() { save(this)",
        "store(1); 1 } fn store(x) { let saved = save(x); saved",
    ] {
        assert!(reports(&[body]).contains("would never run"), "{body}");
    }
    for body in [
        "videos::save(1, 2).detach(); 1",
        "let saved = videos::save(1, 2); saved.retry(2).detach(); 1",
        "let writes = [1].map(|x| videos::save(x, 2)); writes.map(|write| write.detach()); 1",
        "[1].map(|x| videos::save(x, 2)).map(|write| write.retry(1).detach()); 1",
        "[videos::save(1, 2)].for_each(|| this.detach()); 1",
        "videos::save(1, 2).fire(); 1 } fn fire() { this.detach()",
        "let a = videos::get(1); just(1).flat_map(|x| a)",
        "let a = []; a.push(videos::get(1)); all(a)",
    ] {
        assert!(load_with(config(), &[(MAIN, &format!("fn GET(req) {{ {body} }}"))]).is_ok(), "{body}");
    }
}

#[test]
fn awaits_that_nothing_could_wait_for() {
    insta::assert_snapshot!(reports(&[
        "let a = await videos::get(1); a",
        "videos::get(1).await()",
        "[1, 2].map(|n| videos::get(n).await)",
        "[1, 2].flat_map(|n| videos::get(n).await)",
        "let title = |n| videos::get(n).await.title; req.body.sorted_by(title)",
        "just(1).filter(|n| wait(n)) } fn wait(n) { videos::get(n).await",
        "zip(just(1), just(2), |a, b| videos::get(a).await)",
        "req.load() } fn load() { this.video = videos::get(1).await;",
        "defer(|| { videos::save(1, 2).await }); 1",
        "1 } const A = just(1).await; fn other() {",
    ]));
}

const SILENT_MISTAKES: [&str; 20] = [
    "need([], 1) } fn need(errors, x) { if x == () { errors.push(\"missing\"); return; }",
    "count(#{}); 1 } fn count(seen) { for n in 0..3 { seen.total += n; } seen.other",
    "let line = req.body.lines[0]; line.count = 2; req.body",
    "let found = req.body.find(|x| x.id == 1); found.tags.push(1); req.body",
    "let groups = #{ a: [] }; groups.get(\"a\").push(1); groups",
    "let all = req.body; all.filter(|x| x > 1); all",
    "let name = req.query.name; name.to_upper(); name",
    "[11, 12].for_each(|id| videos::save(id, 1).detach()); 1",
    "if videos::get(1) == () { abort(404, \"no\"); } 1",
    "let video = videos::get(1); if video { 1 }",
    "`${save(1).retry(1)}`",
    "videos::get(1).title",
    "videos::get(1) ?? 0",
    "for video in videos::get(1) { log::info(video); }",
    "videos::get(1).map(|v| save(v)).map(|_saved| #{ ok: true })",
    "videos::get(1).map(|v| save(v)).detach(); 1",
    "try { return videos::get(req.params.id); } catch (e) { return 0; }",
    "let saved; try { saved = save(1).map(|x| parse_int(x)); } catch { saved = 0; } saved",
    "let saved = save(1); zip(saved, saved.map(|x| x.id))",
    "`first\\n${req.path}`",
];

#[test]
fn mistakes_that_would_be_silent() {
    insta::assert_snapshot!(reports(&SILENT_MISTAKES));
}

/// So a release that is stored already goes on serving.
#[test]
fn those_mistakes_refuse_only_a_publish() {
    for body in SILENT_MISTAKES {
        let source = format!("fn GET(req) {{ {body} }} fn save(x) {{ videos::save(1, x) }}");
        assert!(load_with(config(), &[(MAIN, &source)]).is_ok(), "{body}");
    }
}

#[test]
fn what_only_looks_like_those_mistakes_is_accepted() {
    for body in [
        "plus([1], 2) } fn plus(list, x) { list.push(x); list",
        "last([1]) } fn last(list) { list.pop()",
        "down(3) } fn down(n) { while n > 0 { log::info(1); n -= 1; }",
        "drain([1]) } fn drain(queue) { loop { let next = queue.shift(); if next == () { break; } queue.push(1); }",
        "req.user = 1; [1].map(|x| req.user)",
        "let line = req.body.lines[0]; line.count = 2; [line]",
        "for x in req.body { x.n += 1; log::info(x.n); }",
        "let all = req.body; all.for_each(|at| this += at); all.for_each(|| log::info(1)); all",
        "videos::save(1, 2).await; let a = videos::get(1); a.await; if a.await == () { 1 }",
        "[1, 2].map(|n| videos::save(n, 1)).await; 1",
        "[1, 2].map(|n| videos::save(n, 1)).await.len()",
        "videos::get(1).map(|v| videos::save(v, 1))",
        "let a = videos::get(1); a = a.await; if a == () { 1 }",
        "try { return videos::get(parse_int(req.query.id)); } catch { abort(400, \"no\"); }",
        "try { return videos::get(1).await; } catch { return 0; }",
        "try { return videos::get(req.body.ids[0]); } catch { abort(400, \"no\"); }",
        "try { return videos::get(100 / req.body.size); } catch { abort(400, \"no\"); }",
        "let saved = videos::save(1, 2); if req.query.a == () { return saved; } saved.map(|x| 1)",
        "let saved = videos::save(1, 2).cache(); zip(saved, saved)",
        "detach(|| { videos::save(1, 2).await; videos::save(2, 2).await; }); 1",
        "[regex_split(req.body, `\\n`), \"a\\\\nb\", \"a\\nb\"]",
    ] {
        let program = load_with(config(), &[(MAIN, &format!("fn GET(req) {{ {body} }}"))]).expect(body);
        assert_eq!([&program.findings[..], &program.warnings].concat(), [], "{body}");
    }
}

#[test]
fn top_levels_and_imports() {
    let reports = [
        report(&[(MAIN, "let count = 0;\nfn GET(req) { import \"./_m\" as m; 1 }")]),
        report(&[(MAIN, "const STARTED = now();")]),
        report(&[(MAIN, "const SOURCE = just(1);")]),
        report(&[(MAIN, "const A = B;\nconst B = 1;")]),
        report(&[
            (MAIN, "import \"../other/_m\" as m;\nimport \"./_tile\" as t;\nfn GET(req) { m::f() + t::g() }"),
            ("app/_tiles.rhai", ""),
        ]),
        report(&[("app/_a.rhai", "import \"./_b\" as b;"), ("app/_b.rhai", "import \"./_a\" as a;")]),
        report(&[
            (MAIN, "import \"./_m\" as m;\nfn GET(req) { [m::hidden(), m::f(), m::N] }"),
            ("app/_m.rhai", "private fn hidden() {}\nfn f(x) {}"),
        ]),
    ];
    insta::assert_snapshot!(reports.concat());
}

#[test]
fn a_secret_is_a_key_and_never_text() {
    let run =
        |body: &str| call(&load_with(config(), &[(MAIN, &format!("fn main(d) {{ {body} }}"))]).unwrap(), "main", "0");
    assert_eq!(
        run("[vars::region, hmac_sha256(secrets::key, \"a\") == hmac_sha256(\"hunter2\", \"a\")]").unwrap(),
        r#"["eu",true]"#
    );
    for body in [
        "secrets::key",
        "`${secrets::key}`",
        "`${[secrets::key]}`",
        "\"\" + secrets::key",
        "[secrets::key].join(\"\")",
        "throw secrets::key",
        "sha256(secrets::key)",
    ] {
        assert!(!run(body).unwrap_err().to_string().contains("hunter2"), "{body}");
    }
    assert_eq!(run("secrets::key == ()").unwrap(), "false");
}

#[test]
fn definitions_declare_host_functions_and_services() {
    let text = crate::script::definitions(&config());
    for line in [
        "fn take(receiver: observable, n: int) -> observable;",
        "module videos {",
        "    fn save(id: ?, body: ?) -> observable;",
    ] {
        assert!(text.lines().any(|found| found == line), "{line} is missing from\n{text}");
    }
}
