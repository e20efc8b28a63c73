//! `.await`, alone and against the pipelines that it replaces.

use fastrand::Rng;

use super::{CONFIG, assert_all_pass, run};

#[test]
fn as_scripts_use_it() {
    assert_all_pass(include_str!("scripts/awaiting.rhai"), CONFIG);
}

/// Each step turns the variable `v` into a new `v`.
enum Step {
    Call(usize),
    Both(usize, usize),
    Each(usize, Vec<Step>),
    Recover(Vec<Step>, Vec<Step>),
}

fn steps(random: &mut Rng, depth: usize, calls: &mut usize) -> Vec<Step> {
    let step = |_| {
        let first = *calls;
        match random.usize(..if depth == 0 { 2 } else { 4 }) {
            0 => {
                *calls += 1;
                Step::Call(first)
            }
            1 => {
                *calls += 2;
                Step::Both(first, first + 1)
            }
            2 => Step::Each(random.usize(1..4), steps(random, depth - 1, calls)),
            _ => Step::Recover(steps(random, depth - 1, calls), steps(random, depth - 1, calls)),
        }
    };
    (0..1 + depth % 2).map(step).collect()
}

fn call(number: usize) -> String {
    format!("note::get(`{number}-${{v}}`)")
}

fn awaiting(steps: &[Step]) -> String {
    let statement = |step: &Step| match step {
        Step::Call(number) => format!("v += {}.await;", call(*number)),
        Step::Both(first, second) => format!("v += [{}, {}].await.sum();", call(*first), call(*second)),
        Step::Each(count, inner) => {
            format!("v = from(v..v + {count}).flat_map_ordered(|v| {{ {} v }}).to_list().await.sum();", awaiting(inner))
        }
        Step::Recover(body, handler) => {
            format!("{{ let old = v; try {{ {} }} catch {{ v = old; {} }} }}", awaiting(body), awaiting(handler))
        }
    };
    steps.iter().map(statement).collect()
}

fn piped(steps: &[Step]) -> String {
    let operator = |step: &Step| match step {
        Step::Call(number) => format!(".flat_map(|v| {}.map(|n| v + n))", call(*number)),
        Step::Both(first, second) => {
            format!(".flat_map(|v| all([{}, {}]).map(|n| v + n.sum()))", call(*first), call(*second))
        }
        Step::Each(count, inner) => {
            format!(
                ".flat_map(|v| from(v..v + {count}).flat_map_ordered(|v| {}).to_list().map(|n| n.sum()))",
                piped(inner)
            )
        }
        Step::Recover(body, handler) => {
            format!(".flat_map(|v| {}.on_error_resume(|_e| {}))", piped(body), piped(handler))
        }
    };
    format!("just(v){}", steps.iter().map(operator).collect::<String>())
}

/// For each call failing in turn, and a cancellation after each time at which a call can end, both
/// forms must give the same signals at the same times, and make the same calls at the same times.
#[test]
fn awaiting_programs_equal_their_pipelines() {
    let (mut random, mut endings) = (Rng::with_seed(16), std::collections::BTreeSet::new());
    for _ in 0..25 {
        let mut calls = 0;
        let steps = steps(&mut random, 3, &mut calls);
        let test = |name: &str, flow: String| {
            format!(
                "fn test_{name}() {{
                    let outcomes = [];
                    for failing in 0..={calls} {{
                        for stop in range(5, 400, 10) {{
                            let began = now();
                            let before = if outcomes.is_empty() {{ 0 }} else {{ calls(\"note::get\").len() }};
                            mock(\"note::get\", |id| {{
                                let number = parse_int(id.split(\"-\")[0]);
                                let took = timer(10 + number % 2 * 10);
                                took.flat_map(|_t| if number == failing {{ error(id) }} else {{ just(now() - began) }})
                            }});
                            let v = 1;
                            let signals = record({flow}.take_until(timer(stop)));
                            advance(50);
                            outcomes.push([signals, calls(\"note::get\").skip(before).flat_map(|args| args).sorted()]);
                            if signals[-1][0] < stop {{ break; }}
                        }}
                    }}
                    outcomes
                }}\n"
            )
        };
        let deferred = format!("defer(|| {{ let v = v; {} v }})", awaiting(&steps));
        let text = [test("awaiting", deferred), test("piped", piped(&steps))].concat();
        let outcomes: Vec<_> = run(&text, CONFIG).into_iter().map(|(_, outcome)| outcome.expect(&text)).collect();
        assert_eq!(outcomes[0], outcomes[1], "{text}");
        endings.extend(outcomes[0].as_array().unwrap().iter().map(|outcome| outcome[0][0][1].to_string()));
    }
    assert_eq!(Vec::from_iter(endings), ["\"complete\"", "\"error\"", "\"next\""]);
}
