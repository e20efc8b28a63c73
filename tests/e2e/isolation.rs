//! One app's bad script harms nothing else.

use crate::support::{Answer, Backend, Host, Project, eventually, wait_for};

/// The test binary is not optimised, so honest work needs more time than it would.
const PATIENT: &str = "[limits]\ncpu = \"20s\"\nrequest_timeout = \"30s\"\n";

fn runaways() -> Vec<(String, String)> {
    let case = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let mut cases: Vec<_> = include_str!("../cases/runaway.jsonl")
        .lines()
        .map(case)
        .map(|case| (text(&case["name"]), text(&case["script"])))
        .collect();
    let long = [
        ("sum", "1", " + 1", ""),
        ("chain", "req", ".a", ""),
        ("methods", "req", ".len()", ""),
        ("indexes", "req", "[0]", ""),
        ("nesting", "", "[", ""),
        ("closures", "", "|| ", "1"),
        ("branches", "", "if false {} else ", "{ req.a.b }"),
        ("signs", "", "- ", "req"),
    ];
    for (name, start, repeated, end) in long {
        cases.push((
            format!("long_{name}"),
            format!("fn GET(req) {{ {start}{}{end}; throw 1 }}", repeated.repeat(200_000 / repeated.len())),
        ));
    }
    cases
}

#[test]
fn runaway_scripts_are_refused_or_fail_alone() {
    let (project, cases) = (Project::new().script("hello.rhai", "fn GET(req) { 1 }"), runaways());
    project.config("[limits]\ncpu = \"100ms\"\n");
    for (name, script) in &cases {
        project.script(&format!("{name}.rhai"), script);
    }
    let host = project.serve_under("ulimit -v 4194304", &[]);
    for (name, _) in &cases {
        let reply = host.get(&format!("/{name}"));
        let was_refused = reply.status == 404 && host.log().contains(&format!("{name}.rhai"));
        assert!(was_refused || reply.status == 500, "{name}: {} {}", reply.status, reply.text());
        host.get("/hello").expect(200);
    }
    assert!(!host.log().contains("panicked"));
}

#[test]
fn honest_heavy_work_is_not_refused() {
    let item = format!(r#"{{"id":7,"text":"{}"}}"#, "x".repeat(80));
    let backend = Backend::start(move |_| Answer::json(format!("[{}]", vec![item.as_str(); 110_000].join(","))));
    let host = Project::new()
        .config(&format!(
            "{PATIENT}[services.big]\nurl = \"{}\"\ntimeout = \"20s\"\ncalls.get = {{ path = \"/\" }}",
            backend.url
        ))
        .script("pushes.rhai", "fn GET(req) { let a = []; for i in 0..100000 { a.push(i); } a.len() }")
        .script("filter.rhai", "fn GET(req) { big::get().map(|all| all.filter(|item| item.id == 7).len()) }")
        .script(
            "deep.rhai",
            "fn down(n) { let a = 0; a += n; if a == 0 { 0 } else { down(n - 1) + 1 } }\nfn GET(req) { down(150) }",
        )
        .serve();
    assert_eq!(
        ["/pushes", "/filter", "/deep"].map(|path| host.get(path).expect(200).text()),
        ["100000", "110000", "150"]
    );
}

#[test]
fn an_hour_of_streaming_holds_no_more_than_its_first_second() {
    let project = Project::new()
        .config("[limits]\nmemory = \"256KiB\"\n")
        .script("feed.rhai", "fn GET(req) { sse(interval(100).map(|n| { let m = #{}; m.text = `tick ${n}`; m }).filter(|m| m.text == \"tick 35999\").take(1)) }")
        .script("feed.test.rhai", "fn test_hour() { assert_eq(request(\"GET\", \"/feed\").body, [#{ text: \"tick 35999\" }]); }");
    project.run(&["test"]).succeeded();
}

/// A node whose app `spin` has had an edit, and is running it on a worker. Also gives that worker's thread.
#[cfg(target_os = "linux")]
fn spinning() -> (Host, i32) {
    let project = Project::new().config(PATIENT).script("spin.rhai", "fn GET(req) { \"before\" }");
    let host = project.script("hello.rhai", "fn GET(req) { 1 }").serve_with(&["--workers", "1"]);
    project
        .script("spin.rhai", "fn GET(req) { if req.query.spin != () { log::info(\"spinning\"); loop {} } \"after\" }");
    eventually("the edit is live", || host.get("/spin").text() == "\"after\"");
    let request = host.request("GET", "/spin?spin=1");
    std::thread::spawn(|| request.try_send().is_err());
    host.wait_for_log("spinning");
    let mut threads = std::fs::read_dir(format!("/proc/{}/task", host.pid())).unwrap().map(Result::unwrap);
    let worker =
        threads.find(|it| std::fs::read_to_string(it.path().join("comm")).is_ok_and(|name| name == "worker-0\n"));
    (host, worker.unwrap().file_name().to_str().unwrap().parse().unwrap())
}

#[test]
#[cfg(target_os = "linux")]
fn a_kill_from_outside_blames_no_release() {
    for signal in ["KILL", "ABRT"] {
        let (host, _) = spinning();
        host.signal(signal);
        assert_eq!(host.wait(), -1);
        assert_eq!(host.project.serve().get("/spin").text(), "\"after\"");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_release_that_aborts_its_thread_is_set_aside() {
    // Between two slices the worker runs no script, and then nobody is to blame.
    let host = wait_for("the abort meets the script", || {
        let (host, worker) = spinning();
        // SAFETY: it takes only numbers. This is what `abort` does, and the process is this test's own child.
        assert_eq!(unsafe { libc::syscall(libc::SYS_tgkill, host.pid(), worker, libc::SIGABRT) }, 0);
        assert_eq!(host.wait(), -1);
        Some(host.project.serve()).filter(|host| host.get("/spin").text() == "\"before\"")
    });
    host.wait_for_log("set aside");
    host.get("/hello").expect(200);
}

#[test]
fn a_stream_is_not_charged_for_detached_work_that_has_ended() {
    let feed = "interval(100).do_on_next(|n| timer(1).detach()).filter(|n| n == 9999).take(1)";
    let project = Project::new()
        .config("[limits]\nmemory = \"256KiB\"\n")
        .script("feed.rhai", &format!("fn GET(req) {{ sse({feed}) }}"))
        .script("feed.test.rhai", "fn test_long() { assert_eq(request(\"GET\", \"/feed\").body, [9999]); }");
    project.run(&["test"]).succeeded();
}

#[test]
fn relaying_costs_a_stream_none_of_its_cpu_but_computing_does() {
    let events = format!("{{\"pad\":\"{}\"}}\n", "x".repeat(1000)).repeat(30_000);
    let backend = Backend::start(move |_| Answer::bytes("application/x-ndjson", events.clone()));
    let service = format!("[services.feed]\nurl = '{}'\ntimeout = '20s'\ncalls.get.path = '/'", backend.url);
    let host = Project::new()
        .config(&format!("limits.cpu = '30ms'\n{service}"))
        .script("relay.rhai", "fn GET(req) { ndjson(feed::get().map(|event| event.pad.len())) }")
        .script("spin.rhai", "fn GET(req) { ndjson(feed::get().map(|event| { loop {} })) }")
        .serve();
    assert!(host.get("/relay").text() == "1000\n".repeat(30_000));
    assert!(host.get("/spin").text().contains("limits.cpu"));
}
