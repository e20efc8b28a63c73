//! A node refuses the app that asks too much of it, and serves the others.

use std::{io::Read, net::TcpStream};

use serde_json::json;

use crate::{
    clients::send_raw,
    support::{Answer, Backend, Project, eventually, metric, wait_for},
};

const FINE: &str = "fn GET(req) { 1 }";

#[test]
fn requests_past_max_in_flight_get_503() {
    let project = Project::new().config("limits.max_in_flight = 2").script("other.rhai", FINE);
    let host = project.script("t/feed.rhai", "fn GET(req) { sse(never()) }").script("t/fine.rhai", FINE).serve();
    let feeds = [(); 2].map(|()| host.request("GET", "/t/feed").stream());
    let refused = host.get("/t/fine").expect(503);
    assert_eq!((refused.header("retry-after"), refused.json()["kind"].as_str()), ("1", Some("rejected")));
    host.get("/other").expect(200);
    drop(feeds);
    eventually("places are given back", || host.get("/t/fine").status == 200);
}

#[test]
fn a_request_that_keeps_hitting_a_limit_is_paused_and_no_other() {
    let script = "fn POST(req) { while req.query.light == () && req.body == 1 && req.headers.cookie == () { } 1 }";
    let host = Project::new().config("limits.cpu = '30ms'").script("t.rhai", script).serve();
    let heavy = || host.request("POST", "/t").json(1);
    assert_eq!([(); 8].map(|()| heavy().send().status), [500; 8]);
    let paused = heavy().send().expect(503);
    assert_eq!((paused.header("retry-after"), paused.json()["kind"].as_str()), ("5", Some("limit")));
    let others = [heavy().header("cookie", "user=2"), heavy().json(2), host.request("POST", "/t?light").json(1)];
    assert_eq!(others.map(|request| request.send().status), [200; 3]);
}

#[test]
fn past_node_memory_the_app_that_holds_most_gets_503() {
    let hog = "fn GET(req) { let s = \"x\"; for i in 0..23 { s += s; } sse(never().map(|x| s)) }";
    let project = Project::new().config("[limits]\nnode_memory = '64MiB'\ncpu = '10s'").script("other.rhai", FINE);
    let host = project.script("t/hog.rhai", hog).script("t/fine.rhai", FINE).serve();
    let mut hogs = Vec::new();
    wait_for("the app is refused", || {
        hogs.push(host.request("GET", "/t/hog").stream());
        assert!(hogs.len() < 60, "it was let take far more than the node may use");
        (host.get("/t/fine").status == 503).then_some(())
    });
    host.get("/other").expect(200);
    drop(hogs);
    eventually("the app is served again", || host.get("/t/fine").status == 200);
}

#[test]
fn uploads_count_towards_node_memory() {
    let project = Project::new().config("limits.node_memory = '1MiB'").script("other.rhai", FINE);
    let host = project.script("t.rhai", FINE).serve_with(&["--client-timeout", "1h"]);
    let head = "POST /t HTTP/1.1\r\nhost: x\r\ncontent-length: 2000000\r\n\r\n";
    let unfinished = send_raw(&host, [head, &"x".repeat((1 << 20) + 1)].concat());
    eventually("the app is refused", || host.get("/t").status == 503);
    host.get("/other").expect(200);
    drop(unfinished);
    eventually("the app is served again", || host.get("/t").status == 200);
}

#[test]
fn requests_that_wait_too_long_get_503_and_are_counted() {
    let project = Project::new().config("limits.cpu = '60s'").script("other.rhai", FINE);
    let host = project.script("spin.rhai", "fn GET(req) { loop {} }").serve_with(&["--workers", "1"]);
    // About sixteen begin, and never make room for the rest.
    let mut clients = [(); 30].map(|()| send_raw(&host, "GET /spin HTTP/1.1\r\nhost: x\r\n\r\n"));
    let shed = || metric(&host.metrics(), "weft_shed_total", &[("app", "spin"), ("reason", "queue")]);
    eventually("the rest are refused", || shed() >= 12.0);
    let is_refused = |client: &mut TcpStream| {
        let mut status = [0; 12];
        client.set_nonblocking(true).unwrap();
        client.read_exact(&mut status).is_ok() && &status == b"HTTP/1.1 503"
    };
    eventually("a client is told", || clients.iter_mut().any(is_refused));
    host.get("/other").expect(200);
    let items = &host.admin("GET", "/api/shedding").send().expect(200).json()["items"];
    assert_eq!([&items[0]["app"], &items[0]["reason"], &items[1]], [&json!("spin"), &json!("queue"), &json!(null)]);
    assert!(items[0]["count"].as_u64().is_some_and(|count| (12..=14).contains(&count)));
}

#[test]
fn an_answer_that_waits_for_its_client_counts_as_memory_and_in_flight() {
    let backend = Backend::start(|_| Answer::bytes("image/png", vec![0; 32 << 20]));
    let service = format!("url = '{}'\ntimeout = '20s'\nmax_response = '40MiB'\ncalls.get.path = '/'", backend.url);
    let project = Project::new().config(&format!("limits.memory = '1GiB'\n[services.files]\n{service}"));
    let host = project.script("t.rhai", "fn GET(req) { files::get() }").serve();
    let gauges = || ["weft_requests_in_flight", "weft_app_memory_bytes"].map(|name| metric(&host.metrics(), name, &[]));
    let mut client = send_raw(&host, "GET /t HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n");
    client.read_exact(&mut [0; 1]).unwrap();
    eventually("only the answer is left", || gauges() == [1.0, f64::from(32 << 20)]);
    assert!(client.read_to_end(&mut Vec::new()).unwrap() > 32 << 20);
    eventually("nothing is left", || gauges() == [0.0, 0.0]);
}

#[test]
fn idle_backend_connections_give_way_when_descriptors_run_short() {
    let backends = [(); 3].map(|()| Backend::start(|_| Answer::json(1).after_ms(200)));
    let (project, mut config) = (Project::new(), "defaults.timeout = '20s'\n".to_owned());
    for (index, backend) in backends.iter().enumerate() {
        config += &format!("[services.s{index}]\nurl = '{}'\ncalls.get.path = '/{{id}}'\n", backend.url);
        let script = format!("fn GET(req) {{ from(0..60).flat_map(|id| s{index}::get(id)).count() }}");
        project.script(&format!("a{index}.rhai"), &script);
    }
    let host = project.config(&config).serve_under("ulimit -n 128", &["--workers", "1"]);
    assert_eq!(["/a0", "/a1", "/a2"].map(|path| host.get(path).text()), ["60"; 3]);
    let _clients = [(); 70].map(|()| send_raw(&host, ""));
    assert_eq!(metric(&host.metrics(), "weft_breaker_open", &[]), 0.0);
    host.get("/nothing").expect(404);
}
