//! `weft test`.

use crate::support::{Project, Ran};

const CONFIG: &str = r#"
[services.videos]
url = "http://127.0.0.1:9"
calls.get = { path = "/videos/{id}", fallback = { title = "unknown" } }
calls.save = { method = "POST", path = "/videos" }
"#;

fn project() -> Project {
    Project::new()
        .config(CONFIG)
        .script("tv/title/{id}.rhai", "fn GET(req) { videos::get(req.params.id).on_error_return(0) }")
        .script("tv/echo.rhai", "fn POST(req) { [req.body, req.headers[\"x-a\"], req.claims, req.query.q] }")
        .script("tv/ticks.rhai", "fn GET(req) { sse(interval(1000).do_finally(|| videos::save(\"left\").detach())) }")
        .script("tv/lines.rhai", "fn GET(req) { ndjson(concat([1], never().timeout(50))) }")
        .script("tv/buy.rhai", "fn POST(req) { timer(100).flat_map(|t| videos::save(\"paid\")).detach() }")
        .script("tv/broken.rhai", "fn GET(req) {\n req.nope.x }")
        .script("tv/quiet.rhai", "fn GET(req) { sse(never()) }")
        .script("tv/spin.rhai", "fn GET(req) { loop {} }")
        .script("tv/_math.rhai", "fn double(x) { x * 2 }")
}

fn run(tests: &str) -> Ran {
    project().script("tv/a.test.rhai", tests).run(&["test"])
}

fn last_line(ran: &Ran) -> &str {
    ran.stdout.lines().last().unwrap_or("")
}

#[test]
fn tests_have_mocks_requests_and_a_virtual_clock() {
    let ran = run(r#"
        import "./_math" as math;
        fn test_a_module() { assert_eq(math::double(2), 4); }
        fn test_an_hour() {
            let start = now();
            assert_eq(record(interval(1000).take(3600).count()), [[3600000, "next", 3600], [3600000, "complete"]]);
            advance(5);
            assert_eq(now() - start, 3600005);
        }
        fn test_until_is_inclusive() { assert_eq(record(interval(10), 20).len(), 2); }
        fn test_timeline_is_the_inverse() {
            let events = [[0, "next", [1]], [5, "next", ()], [9, "error", "circuit_open"]];
            assert_eq(record(timeline(events)), events);
        }
        fn test_timeout_and_fallback_apply() {
            mock_sequence("videos::get", [|id| never(), |id| abort(503, "down"), |id| [id], |id| abort(404, "no")]);
            let answers = [1, 2, 3, 4].map(|id| request("GET", `/tv/title/${id}`));
            assert_eq(answers.map(|res| res.body), [#{ title: "unknown" }, #{ title: "unknown" }, ["3"], 0]);
            assert_eq(answers[0].elapsed, 1000);
            assert_eq(calls("videos::get"), [["1"], ["2"], ["3"], ["4"]]);
        }
        fn test_mocks_start_afresh() { assert_eq(calls("videos::get"), []); }
        fn test_options() {
            let res = request("post", "/tv/echo?q=é ü", #{ body: #{ a: 1 }, headers: #{ "X-A": 7 }, claims: #{ sub: "u" } });
            assert_eq(res.body, [#{ a: 1 }, "7", #{ sub: "u" }, "é ü"]);
            assert_eq(res.headers["content-type"], "application/json");
            let form = #{ "content-type": "application/x-www-form-urlencoded" };
            assert_eq(request("POST", "/tv/echo", #{ body: #{ a: "x y" }, headers: form }).body[0], #{ a: "x y" });
            assert_eq(request("GET", "/nowhere").status, 404);
            assert(assert_fails(|| request("GET", "/tv", #{ header: 1 })).message.contains("`headers`"));
        }
        fn test_streams() {
            mock("videos::save", ());
            assert_eq(request("GET", "/tv/ticks", #{ disconnect_at: 3600000 }).body.len(), 3600);
            assert_eq(calls("videos::save"), [["left"]]);
            let res = request("GET", "/tv/lines");
            assert_eq([res.body[0], res.body[1].error.kind], [1, "timeout"]);
            assert_eq(res.timeline, [[0, "next", 1], [50, "error", "timeout"]]);
        }
        fn test_detached_work_outlives_the_client() {
            mock("videos::save", |body| body);
            assert_eq(request("POST", "/tv/buy", #{ disconnect_at: 10 }).status, 499);
            assert_eq(calls("videos::save"), [["paid"]]);
        }
        fn test_a_request_keeps_its_limits() { assert_eq(request("GET", "/tv/spin").body.kind, "limit"); }
        fn helper_that_is_no_test() { assert(false); }
    "#);
    assert_eq!(last_line(&ran.succeeded()), "10 passed, 0 failed");
}

#[test]
fn a_failure_shows_file_line_and_a_diff() {
    let ran = run("fn test_fine() {}\nfn test_wrong() {\n  let tail = \"-------------------------------------------\";
        assert_eq(#{ id: 7, title: \"Seven\", tail: tail }, #{ id: 7, title: \"Eight\", tail: tail });\n}");
    let ran = ran.failed_with(&["tv/a.test.rhai:4", "test_wrong", "-   title: \"Eight\"", "+   title: \"Seven\""]);
    assert_eq!(last_line(&ran), "1 passed, 1 failed");
}

#[test]
fn a_failure_shows_the_cause_of_a_500() {
    run("fn test_it() { assert_eq(request(\"GET\", \"/tv/broken\").status, 200); }").failed_with(&["tv/broken.rhai:2"]);
}

#[test]
fn what_a_handler_hides_still_fails_the_test() {
    let ran = run(r#"fn test_unmocked() { request("GET", "/tv/title/1"); }
        fn test_unmocked_and_detached() { request("POST", "/tv/buy", #{ disconnect_at: 1 }); }
        fn test_assertion_in_a_mock() {
            mock("videos::get", |id| assert_eq(id, "2"));
            request("GET", "/tv/title/1");
        }
        fn test_mistake_in_a_mock() {
            mock("videos::get", |id| id.a.b);
            request("GET", "/tv/title/1");
        }
        fn test_unknown_call() { mock("video::get", |id| 1); }
        fn test_wrong_parameters() { mock("videos::get", || 1); }"#);
    let ran = ran.failed_with(&[
        "a.test.rhai:1: `videos::get` was called, and is not mocked",
        "`videos::save` was called",
        "a.test.rhai:4: `assert_eq` failed",
        "a.test.rhai:8: ",
        "did you mean `videos::get`?",
        "`|id| …`",
    ]);
    assert_eq!(last_line(&ran), "0 passed, 6 failed");
}

#[test]
fn a_test_that_would_wait_for_ever_fails() {
    run("fn test_never() {\n record(never()); }\nfn test_endless() { request(\"GET\", \"/tv/quiet\"); }")
        .failed_with(&["a.test.rhai:2: `record` would never end", "`request` would never end", "disconnect_at"]);
}

#[test]
fn a_filter_selects_by_file_or_name_and_a_broken_file_stops_no_other() {
    let project = project()
        .script("tv/a.test.rhai", "fn test_one() {}\nfn test_two() {}")
        .script("tv/b.test.rhai", "fn test_three() { nope() }")
        .script("_lib/c.test.rhai", "fn test_four() {}");
    assert_eq!(last_line(&project.run(&["test"]).failed_with(&["tv/b.test.rhai:1", "nope"])), "3 passed, 1 failed");
    for (filter, passed) in [("a.test", 2), ("two", 1), ("a.test.rhai::test_one", 1), ("_lib", 1), ("absent", 0)] {
        assert_eq!(last_line(&project.run(&["test", filter]).succeeded()), format!("{passed} passed, 0 failed"));
    }
}

#[test]
fn mistakes_that_no_client_sees_are_logged() {
    let tests = r#"fn test_it() {
        record(just(1).map(|x| x.a.b).on_error_return(0));
        record(just(1).map(|x| { throw "on purpose" }).on_error_return(0));
        record(error("also on purpose").retry(1).on_error_complete());
        record(just(1).do_finally(|| { throw "in a cleanup" }));
        record(just(1).do_on_next(|x| timer(x)));
        error("in the background").detach();
    }"#;
    let log = project().script("tv/a.test.rhai", tests).run(&["test", "--show-logs"]).succeeded().stdout;
    for words in ["a.test.rhai:2: ", "in a cleanup", "a.test.rhai:6: `do_on_next` never runs", "in the background"] {
        assert!(log.contains(words), "`{words}` is not in:\n{log}");
    }
    assert!(!log.contains("on purpose"), "{log}");
}

#[test]
fn assertions_in_the_observable_that_a_test_ends_with_are_run() {
    let ran = run(
        "fn test_right() { just(1).map(|x| assert_eq(x, 1)) } fn test_wrong() { just(1).map(|x| assert_eq(x, 2)); }",
    );
    assert_eq!(last_line(&ran.failed_with(&["test_wrong"])), "1 passed, 1 failed");
}

#[test]
fn a_shared_stream_may_be_quiet_for_longer_than_its_timeout() {
    let tests = r#"fn test_it() { mock("videos::news", || timer(5000)); assert_eq(items(videos::news()), [0]); }"#;
    let project = project().config(&format!("{CONFIG}calls.news = {{ path = '/news', shared = true }}"));
    project.script("tv/a.test.rhai", tests).run(&["test"]).succeeded();
}

#[test]
fn watching_runs_the_tests_again_after_each_save() {
    let test = "fn test_it() { assert_eq(request(\"GET\", \"/a\").body, 1); }";
    let project = Project::new().script("a.rhai", "fn GET(req) { 1 }").script("a.test.rhai", test);
    let watcher = crate::support::Host::spawn(&project, &mut project.command(&["test", "--watch"]));
    watcher.wait_for_log("1 passed, 0 failed");
    project.script("a.rhai", "fn GET(req) { 2 }");
    watcher.wait_for_log("0 passed, 1 failed");
    project.script("new/b.test.rhai", "fn test_one() {} fn test_two() {}");
    watcher.wait_for_log("2 passed, 1 failed");
    std::fs::rename(project.path("scripts"), project.path("away")).unwrap();
    watcher.wait_for_log("cannot read the scripts folder");
    project.write("away/a.rhai", "fn GET(req) { 1 }");
    std::fs::rename(project.path("away"), project.path("scripts")).unwrap();
    watcher.wait_for_log("3 passed, 0 failed");
    project.config("[nonsense]");
    watcher.wait_for_log("FAIL the config");
}
