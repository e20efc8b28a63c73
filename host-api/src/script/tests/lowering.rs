//! Lowered code must give the value or the error that Rhai gives.

use fastrand::Rng;

use super::*;

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn json(random: &mut Rng, depth: usize) -> String {
    const SCALARS: [&str; 19] = [
        "0",
        "1",
        "2",
        "-1",
        "7",
        "9223372036854775807",
        "-9223372036854775808",
        "18446744073709551615",
        "2.5",
        "2.0",
        "-0",
        "1e300",
        "0.30000000000000004",
        "\"\"",
        "\"a\"",
        "\"Zoë \\\"😀\\\"\"",
        "true",
        "false",
        "null",
    ];
    match random.usize(..if depth == 0 { 1 } else { 4 }) {
        0 | 1 => pick(random, &SCALARS).into(),
        2 => format!("[{}]", (0..random.usize(..4)).map(|_| json(random, depth - 1)).collect::<Vec<_>>().join(",")),
        _ => object(random, depth - 1),
    }
}

fn object(random: &mut Rng, depth: usize) -> String {
    let (list, text) = (format!("[{},{}]", json(random, 0), json(random, depth)), pick(random, &["\"a b\"", "\"é\""]));
    format!(
        r#"{{"b":{},"a":{},"list":{list},"text":{text},"n":{}}}"#,
        json(random, depth),
        json(random, depth),
        random.i8(-2..4)
    )
}

/// `A`, `B` and `C` stand for expressions, and `X` for one that can also use `x`.
const FORMS: [&str; 62] = [
    "(A + B)",
    "(A - B)",
    "(A * B)",
    "(A / B)",
    "(A % B)",
    "(A ** 2)",
    "(A == B)",
    "(A != B)",
    "(A < B)",
    "(A <= B)",
    "(A > B)",
    "(A >= B)",
    "(A == B && B != C)",
    "(A < B || C)",
    "(A ?? B)",
    "(-A)",
    "(!A)",
    "(A in B)",
    "(d.n + A)",
    "(d.text + A)",
    "[A, B]",
    "#{ b: A, a: B }",
    "`<${A}>`",
    "(if A == B { B } else { C })",
    "(if A { B })",
    "({ let x = A; X })",
    "({ if A == () { return B; } C })",
    "[A][0].a",
    "[A][0]?.b",
    "[A][0]?.list[B]",
    "d.list[A]",
    "d[A]",
    "[A][0].len",
    "len(A)",
    "[A][0].is_empty()",
    "d.list.map(|x| X)",
    "[A, B].filter(|x| X == C)",
    "d.list.find(|x| X != ())",
    "d.list.some(|x| X)",
    "d.list.all(|x, i| X != i)",
    "d.list.reduce(|sum, x| [sum, X], A)",
    "d.list.sorted_by(|x| X)",
    "d.list.take(A)",
    "d.list.group_by(|x| X)",
    "d.list.index_of(A)",
    "d.list.index_of(|x| X == A)",
    "d.list.contains(A)",
    "d.get(A)",
    "keys(A)",
    "to_upper(A)",
    "d.text.split(A)",
    "d.text.sub_string(d.n, A)",
    "to_string(A)",
    "type_of(A)",
    "abs(A)",
    "to_int(A)",
    "max(A, B)",
    "twice(A)",
    "(|x| X).call(A)",
    "[A, B].join(\",\")",
    "to_json(#{ v: A })",
    "(if A == 1 { throw B } else { C })",
];
const LEAVES: [&str; 16] = [
    "d.a",
    "d.b",
    "d.n",
    "d.n",
    "d.text",
    "d.list",
    "d.list[0]",
    "d.nope",
    "1",
    "2",
    "0.1",
    "\"a\"",
    "'a'",
    "true",
    "()",
    "LIMITS",
];

fn expression(random: &mut Rng, depth: usize, has_x: bool) -> String {
    if depth == 0 || random.u8(..5) == 0 {
        return if has_x && random.bool() { "x" } else { pick(random, &LEAVES) }.into();
    }
    let form = pick(random, &FORMS);
    let fill = |char| match char {
        'A' | 'B' | 'C' | 'X' => expression(random, depth - 1, has_x || char == 'X'),
        other => other.into(),
    };
    form.chars().map(fill).collect()
}

#[test]
fn random_expressions_over_random_documents_agree() {
    let mut random = Rng::with_seed(7);
    let (mut values, mut errors) = (0, 0);
    for round in 0..1500 {
        let body = expression(&mut random, 1 + round % 3, false);
        let source = format!("const LIMITS = [1, 2.5]; fn twice(v) {{ [v, v] }}\nfn main(d) {{\n{body}\n}}");
        // Rhai's parser refuses some operands by their type.
        let [Ok(lowered), Ok(interpreted)] = [true, false].map(|on| load_with(Arc::default(), &[(MAIN, &source)], on))
        else {
            continue;
        };
        let programs = [lowered, interpreted];
        assert!(programs[0].explain(MAIN).iter().all(|function| function.obstacle.is_none()), "{body}");
        for _ in 0..4 {
            let document = object(&mut random, 2);
            let [lowered, interpreted] =
                programs.each_ref().map(|program| call(program, "main", &document).map_err(|error| error.to_string()));
            assert_eq!(lowered, interpreted, "{body} on {document}");
            *if lowered.is_ok() { &mut values } else { &mut errors } += 1;
        }
    }
    assert!(values > 2000 && errors > 500, "{values} values and {errors} errors say too little");
}

#[test]
fn explanations_name_the_line_that_keeps_a_function_on_rhai() {
    let source = "fn pure(x) { x.map(|v| v + 1) }\nfn looping() {\nfor i in 0..3 {}\n}\nfn main(d) {\nlooping()\n}\nfn timed() { just(1).map(|x|\nnow()) }";
    let program = load(&[(MAIN, source)], true);
    let explained: Vec<_> =
        program.explain(MAIN).iter().map(|it| format!("{} {}: {:?}", it.name, it.line, it.obstacle)).collect();
    let expected = [
        "pure 1: None",
        "|v| 1: None",
        "looping 2: Some((3, \"has a loop\"))",
        "main 5: Some((6, \"calls `looping`, which runs on Rhai\"))",
        "timed 8: None",
        "|x| 8: Some((9, \"calls `now`, which has an effect\"))",
    ];
    assert_eq!(explained, expected);
}

#[test]
fn giving_up_never_repeats_an_effect() {
    let program = load(&[(MAIN, "fn main(effect) { [1, 2].map(|x| effect.call(x)); \"ab\"[0] }")], true);
    let seen = std::rc::Rc::new(std::cell::RefCell::new(Vec::new()));
    let record = seen.clone();
    let effect = crate::value::Func::native(move |args| {
        record.borrow_mut().extend(args[0].as_int());
        Ok(Value::Unit)
    });
    let scope = Scope::new(Origin::local("app", Limits::default()));
    scope.run_now(move || program.function(MAIN, 0)?.call(&[effect.into()])).unwrap();
    assert_eq!(*seen.borrow(), [1, 2]);
}
