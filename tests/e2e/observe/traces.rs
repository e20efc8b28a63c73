use serde_json::{Value, json};

use super::{command, shop, trace};

#[test]
fn a_trace_has_each_call_with_its_line_and_outcome() {
    let (project, _backend) = shop();
    let host = project.serve();
    let rows = |id: &str| {
        host.request("GET", "/tv/row/1").header("x-request-id", id).send().expect(200);
        let spans = trace(&host, id)["spans"].as_array().unwrap().clone();
        let mut rows =
            Vec::from_iter(spans.iter().map(|span| json!([span["call"], span["site"], span["times"], span["notes"]])));
        rows.sort_by_key(Value::to_string);
        rows
    };
    let stars = json!(["stars::get", "tv/row/{user}.rhai:4", 1, ["503", "fallback"]]);
    let videos = json!(["videos::get", "tv/row/{user}.rhai:3", 3, ["200", "batched 3"]]);
    assert_eq!(rows("cold"), [stars.clone(), stars.clone(), stars, videos]);
    let cached = rows("warm").into_iter().filter(|row| row[3] == json!(["cached"]));
    assert_eq!(cached.map(|row| row[2].as_u64().unwrap()).sum::<u64>(), 3);

    let drawn = command(&host, &["traces", "tv", "--request", "cold"]).succeeded().stdout;
    for part in ["request cold", "GET /tv/row/1  200", "videos::get ×3", "tv/row/{user}.rhai:4", "503, fallback"] {
        assert!(drawn.contains(part), "{part} is not in:\n{drawn}");
    }
    command(&host, &["traces", "tv", "--request", "unheard-of"]).failed_with(&["no node remembers"]);
}

#[test]
fn failed_and_slow_requests_are_listed_apart() {
    let (project, _backend) = shop();
    let host = project.script("tv/slow.rhai", "fn GET(req) { timer(50) }").serve();
    host.get("/tv/slow").expect(200);
    host.get("/tv/broken?why=%1B%5B2J%0Away").expect(500);
    trace(&host, host.get("/tv/nothing").expect(404).header("x-request-id"));

    let lists: Value = serde_json::from_str(&command(&host, &["traces", "tv", "--json"]).succeeded().stdout).unwrap();
    let column =
        |kind: &str, field: &str| Vec::from_iter(lists[kind].as_array().unwrap().iter().map(|it| it[field].clone()));
    assert_eq!(column("recent", "path"), ["/tv/nothing", "/tv/broken", "/tv/slow"]);
    assert_eq!(column("failed", "path"), ["/tv/broken"]);
    assert!(column("slow", "latency_ms").is_sorted_by(|a, b| a.as_f64() >= b.as_f64()));
    assert!(lists["slow"][0]["latency_ms"].as_f64() >= Some(50.0));

    let drawn = command(&host, &["traces", "tv", "--failed"]).succeeded().stdout;
    assert!(drawn.contains(r"script: tv/broken.rhai:2: no \u{1b}[2J\nway") && !drawn.contains("/tv/slow"), "{drawn}");
}

#[test]
fn a_trace_keeps_no_credential_argument_or_body() {
    let (project, backend) = shop();
    let host = project.serve();
    let request =
        host.request("POST", "/pay?account=query-of-the-client").header("authorization", "Bearer of-the-client");
    let reply = request.json(json!("body-of-the-client")).send().expect(200);
    assert_eq!(backend.calls()[0].header("authorization"), Some("Bearer of-the-client"));
    let kept = trace(&host, reply.header("x-request-id")).to_string();
    assert!(kept.contains("bank::charge") && !kept.contains("of-the-"), "{kept}");
}

#[test]
fn run_draws_the_waterfall_on_stderr() {
    let (project, _backend) = shop();
    let ran = project.run(&["run", "/tv/row/1"]).succeeded();
    assert_eq!(ran.stdout, "[[1,0],[2,0],[3,0]]");
    assert!(ran.stderr.contains("videos::get ×3  tv/row/{user}.rhai:3") && ran.stderr.contains('█'), "{}", ran.stderr);
}
