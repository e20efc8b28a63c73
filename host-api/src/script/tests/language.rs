//! What Weft adds to Rhai, or changes in it.

use super::*;

fn ok(body: &str) -> String {
    run(body, "null").unwrap()
}

#[test]
fn closures_capture_by_value() {
    assert_eq!(ok("let v = #{ id: 7, items: [1, 2] }; v.items.map(|x| v.id + x)"), "[8,9]");
    assert_eq!(ok("let all = []; for i in 0..3 { all.push(|| i); } all.map(|f| f.call())"), "[0,1,2]");
    assert_eq!(ok("let a = [1]; let f = || a; a.push(2); [f.call(), a]"), "[[1],[1,2]]");
    assert_eq!(ok("let a = [1]; let f = || { let b = a; b.push(2); b }; [f.call(), f.call()]"), "[[1,2],[1,2]]");
    assert_eq!(ok("let o = #{ n: 1, up: |by| this.n + by }; [5].map(|x| o.up(x))"), "[6]");
}

#[test]
fn a_captured_map_cannot_be_changed_by_its_own_closure() {
    for making in ["let o = #{ n: 1, up: || this.n += 1 };", "let o = #{ n: 1 }; o.up = || this.n += 1;"] {
        let source = format!("fn main(d) {{ {making} [1].map(|x| o.up()) }}");
        let problems = load_with(Arc::default(), &[(MAIN, &source)]).err().unwrap();
        assert!(problems[0].message.contains("cannot change `o`"), "{}", problems[0]);
    }
}

#[test]
fn a_closure_in_a_map_is_not_silently_passed_over_for_a_built_in() {
    let source = "fn main(d) { let m = #{ get: |key| key }; m.get(1) }";
    let problems = load_with(Arc::default(), &[(MAIN, source)]).err().unwrap();
    assert!(problems[0].to_string().contains("`m.get.call(…)`"), "{}", problems[0]);
    assert_eq!(ok("let m = #{ get: |key| key }; [m.get.call(1), [5].get(0), m.len()]"), "[1,5,1]");
}

#[test]
fn a_long_captured_string_is_not_copied_at_each_call() {
    // Twelve calls are under way at once, and a copy for each would be more than `limits.memory`.
    let keep = "|x, again| { let n = 0; if x > 0 { n += again.call(x - 1, again); } n + s.bytes() / s.bytes() }";
    let body = format!("let s = \"a\"; for i in 0..23 {{ s += s; }} let f = {keep}; [f].map(|g| g.call(11, g))");
    assert_eq!(ok(&body), "[12]");
}

#[test]
fn a_method_that_reads_a_part_of_a_string_leaves_the_string_alone() {
    assert_eq!(ok(r#"let s = "abcdef"; let parts = [s[-2..2].split(), s[2..1].split()]; s"#), r#""abcdef""#);
}

#[test]
fn a_caught_mistake_is_named_even_if_it_came_out_of_a_call() {
    let body = "let f = |n| 1 / n; try { f.call(0); } catch (e) { return [e.kind, e.error]; }";
    assert_eq!(ok(body), r#"["script","ErrorArithmetic"]"#);
}

#[test]
fn a_value_that_is_thrown_again_keeps_its_type() {
    for (value, name) in [("0..2", "range"), ("'c'", "char"), ("|| 1", "Fn"), ("2.0", "f64")] {
        let body = format!("try {{ try {{ throw {value}; }} catch {{ throw; }} }} catch (e) {{ return type_of(e); }}");
        assert_eq!(ok(&body), format!("\"{name}\""));
    }
}

#[test]
fn names_never_collide() {
    let source = "fn row(x) { x } fn get(m) { m.get(\"a\") } const K = 5; fn add(x) { x + K }
        fn main(d) { [[#{ t: 1 }].map(|row| [2].map(|y| row.t + y)), get(#{ a: 1 }), [1].map(add), global::K] }";
    assert_eq!(run_files(&[(MAIN, source)], "0").unwrap(), "[[[3]],1,[6],5]");
}

#[test]
fn modules_share_functions_constants_and_closures() {
    let files = [
        (MAIN, "import \"./_near\" as near; import \"_lib/far\" as far; const BOTH = [near::N, far::SIZES.big];
            fn main(d) { let caught; try { far::fail(); } catch (e) { caught = e; } [BOTH, near::twice(|x| x + d), [1].map(far::g), caught] }"),
        ("app/_near.rhai", "const N = 10; fn twice(f) { let n = N; for i in 0..2 { n = f.call(n); } n }"),
        ("_lib/far.rhai", "fn g(x) { x * 3 } const SIZES = #{ big: g(2) }; fn fail() { throw #{ code: 4 }; }"),
    ];
    assert_eq!(run_files(&files, "1").unwrap(), r#"[[10,6],12,[3],{"code":4}]"#);
}

#[test]
fn errors_name_the_innermost_file_and_line() {
    let files = [
        (MAIN, "import \"./_m\" as m;\nfn main(d) {\n[d].map(|x| m::f(x))\n}"),
        ("app/_m.rhai", "fn f(x) {\n1;\nx.a.b\n}"),
    ];
    let expected = "app/_m.rhai:3: cannot read `.b` of a value of type `()`; write `?.` if it may be missing";
    assert_eq!(run_files(&files, "{}").unwrap_err(), expected);
}

#[test]
fn catch_does_not_stop_abort() {
    assert_eq!(run("try { [1].map(|x| abort(403, \"no\")); } catch { } 1", "0").unwrap_err(), "app/index.rhai:1: no");
    assert_eq!(
        run("try { [2, 1].sort(|a, b| abort(403, \"no\")); } catch { } 1", "0").unwrap_err(),
        "app/index.rhai:1: no"
    );
}

#[test]
fn arrays_have_methods_that_change_nothing() {
    let rows = r#"[{"k":"b","n":2},{"k":"a","n":2.5},{"k":"b","n":-1}]"#;
    let check = |body, expected| assert_eq!(run(body, rows).unwrap(), expected, "{body}");
    check("[d.take(1), d.skip(2), d.take(9).len(), d.skip(9)]", r#"[[{"k":"b","n":2}],[{"k":"b","n":-1}],3,[]]"#);
    check("d.flat_map(|r| [r.k, r.n])", r#"["b",2,"a",2.5,"b",-1]"#);
    check(
        "[d.sorted_by(|r| r.n), d.sorted_by(|r| r.k), d.sorted_by(|r| [r.k, r.n])].map(|s| s.map(|r| r.n))",
        "[[-1,2,2.5],[2.5,2,-1],[2.5,-1,2]]",
    );
    check("d.group_by(|r| r.k).b.len()", "2");
    check("[d.to_map(|r| r.k).b, d.to_map(|r| r.n, |r| r.k)]", r#"[{"k":"b","n":-1},{"-1":"b","2":"b","2.5":"a"}]"#);
    check("d.map(|r| r.n).join(\", \")", r#""2, 2.5, -1""#);
    assert!(run("d.take(-1)", rows).unwrap_err().contains("`take`: `n` must be an integer of 0 or more, not -1"));
}

#[test]
fn a_comparer_may_give_a_float() {
    let prices = r#"[{"p":3.5},{"p":1.25},{"p":2},{"p":1.5}]"#;
    for body in [
        "d.sort(|a, b| a.p - b.p); d.map(|x| x.p)",
        "let sign = 1.0; d.sort_by(|a, b| sign * (a.p - b.p)); d.map(|x| x.p)",
        "d.order(|a, b| a.p - b.p).map(|x| x.p)",
        "d.map(|x| x.p).order_by(|a, b| a - b)",
    ] {
        assert_eq!(run(body, prices).unwrap(), "[1.25,1.5,2,3.5]", "{body}");
    }
}

#[test]
fn common_mistakes_at_run_time_get_advice() {
    for (body, advice) in [
        ("if d { 1 }", "compare it, as in `x != ()`"),
        ("d.to_int()", "use `parse_int`"),
        ("let m = #{}; m[1] = 2; m", "use `to_string()`"),
        ("let a = parse_json(\"[{}, {}]\"); a.sort(); a", "use `sorted_by(|x| key)`"),
        ("[2, 1].sorted_by(|a, b| a - b)", "needs a closure with 1 parameter"),
        ("(0..3).map(|x| x)", "start with `from(range)`"),
        ("just(1).status(201)", "start with `response(value)`"),
        ("[1].reduce(0, |sum, x| sum + x)", "in this order: `array.reduce(f, seed?)`"),
        ("just(1).reduce(|sum, x| sum + x, 0)", "in this order: `observable.reduce(seed, step)`"),
    ] {
        let error = run(body, "\"7\"").unwrap_err();
        assert!(error.contains(advice), "{body}: {error}");
    }
}

#[test]
fn what_is_not_data_never_becomes_text() {
    assert!(run("`${[|x| x]}`", "0").unwrap_err().contains("a closure cannot be part of a string"));
    for body in ["`${just(1)}`", "\"a\" + just(1)", "just(1).to_string()", "\"a\" + [#{ a: just(1) }]"] {
        assert!(run(body, "0").unwrap_err().contains("`observable` cannot be part of a string"), "{body}");
    }
}

#[test]
fn a_file_saved_on_windows_gives_the_same_strings() {
    let source = "\u{feff}fn main(d) {\r\n`a\r\nb`\r\n}\r\n";
    assert_eq!(run_files(&[(MAIN, source)], "0").unwrap(), r#""a\nb""#);
}

#[test]
fn functions_tell_their_docs_and_what_they_read() {
    let source = "/// Two\n/// lines.\nfn GET(req)\n{ [1].map(|x| req.query.a) + id(req) }\nfn id(r) { r.params }\nfn POST(req) { [req] }";
    let program = load(&[(MAIN, source)]);
    let [get, _, post] = program.functions(MAIN) else { panic!("three functions") };
    assert_eq!(
        (get.line, &*get.doc, get.reads.clone()),
        (3, "Two\nlines.", Some(vec!["params".into(), "query".into()]))
    );
    assert_eq!(post.reads, None);
}

#[test]
fn whole_numbers_work_as_the_floats_that_they_stand_for() {
    let body = "d.sort(); [d, d.map(|x| x.round()), d[2].sqrt(), d[2].floor, hypot(3, d[2]), d[2].is_nan()]";
    assert_eq!(run(body, "[4.5, 4, 1.5, 2]").unwrap(), "[[1.5,2,4,4.5],[2.0,2.0,4.0,5.0],2.0,4.0,5.0,false]");
}

#[test]
fn an_optional_property_of_what_is_no_map_is_absent() {
    let document = r#"[[1], "text", 7, 2.5, true, null, {"code": 7}]"#;
    assert_eq!(run("d.map(|x| x?.code)", document).unwrap(), "[null,null,null,null,null,null,7]");
    assert_eq!(run("[d[0]?.len, d[1]?.len]", document).unwrap(), "[1,4]");
    assert!(run("d[1].code", document).unwrap_err().contains("cannot read `.code`"));
}

#[test]
fn ordering_a_string_against_a_number_is_an_error() {
    for body in ["14 > d", "d <= 2.5", "d < 1", "0.5 >= d"] {
        assert!(run(body, "\"10\"").unwrap_err().contains("use `parse_int`"), "{body}");
    }
    assert_eq!(run("[d == 10, d != 10, () > 4]", "\"10\"").unwrap(), "[false,true,false]");
}

#[test]
fn a_range_with_a_step_is_a_range() {
    assert_eq!(
        ok("let r = range(10, 0, -4); [type_of(r), 6 in r, 7 in r, `${r}`]"),
        r#"["range",true,false,"range(10, 0, -4)"]"#
    );
}

#[test]
fn any_value_can_be_thrown_out_of_a_function() {
    let source = "fn refuse() { throw [response(1), 'c', || 7]; }
        fn main(d) { try { [1].map(|x| refuse()); } catch (e) { return [e.map(|x| type_of(x)), e[2].call()]; } }";
    assert_eq!(run_files(&[(MAIN, source)], "0").unwrap(), r#"[["response","char","Fn"],7]"#);
}

#[test]
fn constants_keep_their_types() {
    let source = "const ALL = #{ letters: ['a'], span: 1..3 }; fn main(d) { [type_of(ALL.letters[0]), 2 in ALL.span] }";
    assert_eq!(run_files(&[(MAIN, source)], "0").unwrap(), r#"["char",true]"#);
}

#[test]
fn replacing_a_part_again_and_again_is_not_taken_for_nesting() {
    let body = "let state = #{ n: 0 }; for i in 0..3000 { state.last = (); let old = state; state.last = old; } state";
    assert_eq!(ok(body), r#"{"last":{"last":null,"n":0},"n":0}"#);
}

/// Every version is kept, so copies of all would take gigabytes, where a request has 64 MiB.
#[test]
fn versions_of_a_large_collection_share_their_elements() {
    let arrays = "let all = [[]]; for i in 0..12000 { all.push(all[-1] + [i]); } [all[200].len(), all[-1][11999]]";
    assert_eq!(ok(arrays), "[200,11999]");
    let maps = "let all = [#{}]; for i in 0..6000 { let m = all[-1]; m[`${i}`] = i; all.push(m); } [all[99].len(), all[-1][\"7\"]]";
    assert_eq!(ok(maps), "[99,7]");
}

#[test]
fn the_last_use_of_a_variable_moves_it() {
    let source = "fn longer(list, item) { list.push(item); list } fn main(list) {
        for i in 0..3 { list = longer(list, i); list = list + [i]; if [i].some(|n| n in list) { list.push(i); } }
        list.reduce(|all, n| { all.push(n); all }, []); list }";
    let program = load(&[(MAIN, source)]);
    let is_the_same_array = Scope::new(Origin::local("app", Limits::default())).run_now(move || {
        let address = |list: &Value| if let Value::Array(array) = list { std::rc::Rc::as_ptr(array) } else { panic!() };
        let list = Value::from(Vec::new());
        let (before, main) = (address(&list), program.functions(MAIN).iter().position(|it| it.name == "main").unwrap());
        let after = program.function(MAIN, main)?.call_with([list])?;
        Ok((address(&after) == before, after.to_json_string()?))
    });
    assert_eq!(is_the_same_array.unwrap(), (true, "[0,0,0,1,1,1,2,2,2]".into()));
}

#[test]
fn methods_that_give_a_changed_copy() {
    for (body, expected) in [
        (r#"let s = " a-b "; [s.trimmed().replaced("-", '+'), s.reversed(), s]"#, r#"["a+b"," b-a "," a-b "]"#),
        (
            "let a = [3, 1, 2]; [a.sorted(), a.sorted(|x, y| y - x), a.reversed(), a]",
            "[[1,2,3],[3,2,1],[2,1,3],[3,1,2]]",
        ),
        (
            r#"["7".pad_start(3, "0"), 5.pad_start(2, '0'), "é".pad_start(4, "ab"), "long".pad_start(2, "0")]"#,
            r#"["007","05","abaé","long"]"#,
        ),
        (
            "[2.5.to_fixed(0), 0.125.to_fixed(2), 1.005.to_fixed(2), (-1.5).to_fixed(0), 4.to_fixed(1), 4.to_fixed(0)]",
            r#"["3","0.13","1.00","-2","4.0","4"]"#,
        ),
        (
            "[0.375.to_fixed(2), (-0.25).to_fixed(1), 1125899906842624.25.to_fixed(1), (1000000.0 + 1.0 / 8192.0).to_fixed(12)]",
            r#"["0.38","-0.3","1125899906842624.3","1000000.000122070313"]"#,
        ),
        ("[[1, 2].sum(), [1, 0.5].sum(), [].sum()]", "[3,1.5,0]"),
        (r#"[[1, 1.0, "1", [1], [1]].distinct(), [11, 21, 12].distinct(|n| n % 10)]"#, r#"[[1,"1",[1]],[11,12]]"#),
        (
            r#"let m = #{ a: 1, b: (), c: 3 }; [m.pick(["a", "b", "z"]), m.omit(["a", "z"]), m.compact(), m.len()]"#,
            r#"[{"a":1,"b":null},{"b":null,"c":3},{"a":1,"c":3},3]"#,
        ),
        ("#{ b: 2, a: 1 }.entries()", r#"[["a",1],["b",2]]"#),
    ] {
        assert_eq!(ok(body), expected, "{body}");
    }
    assert!(run(r#"[1, "2"].sum()"#, "0").unwrap_err().contains("cannot add a value of type `string`"));
}

#[test]
fn a_closure_in_a_variable_is_called_by_its_name_unless_a_function_has_it() {
    assert_eq!(ok("let twice = |x| x * 2; [twice(4), [1].map(|n| twice(n))]"), "[8,[2]]");
    assert_eq!(ok("let len = |x| 0; let sum = 5; [len([7]), sum([1, 2])]"), "[1,3]");
}

#[test]
fn a_scripts_own_names_win_over_those_added_later() {
    let source = r#"fn sum() { `own ${this.len()}` } fn sorted(a) { "own" }
        fn main(d) {
            let trimmed = |x| "own"; let m = #{ n: 1, pick: |keys| { this.n += 1; "own" } };
            [[1].sum(), sorted([2, 1]), [2, 1].sorted(), trimmed(" a"), m.pick([]), m.n, #{ a: 1 }.pick([])]
        }"#;
    assert_eq!(run_files(&[(MAIN, source)], "0").unwrap(), r#"["own 1","own",[1,2],"own","own",2,{}]"#);
}

#[test]
fn passing_a_request_on_is_not_reading_all_of_it() {
    let file = "app/_middleware.rhai";
    let reads =
        |body: &str| load(&[(file, &format!("fn handle(req, next) {{ {body} }}"))]).functions(file)[0].reads.clone();
    assert_eq!(reads("next(req + #{ user: req.claims })"), Some(vec!["claims".into()]));
    assert_eq!(reads("log::info(req); next(req)"), None);
}
