//! SIGTERM loses nothing.

use std::{io::Write, net::TcpStream};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};

use crate::{
    clients::{send_raw, until_closed},
    endpoints::{calling, serve_each},
    support::{Answer, Backend, Project, eventually},
};

#[test]
fn requests_are_answered_streams_ended_and_detached_work_finished() {
    let backend = Backend::start(|_| Answer::json(1).after_ms(300));
    let later = "api::put(\"first\", 1).flat_map(|x| api::put(\"second\", 1)).flat_map(|x| api::put(\"third\", 1)).detach(); ()";
    let host = serve_each(
        &calling(&backend, ""),
        &[("slow", "api::get(\"slow\")"), ("feed", "sse(never())"), ("later", later)],
    );
    let mut feed = host.request("GET", "/t/feed").stream();
    let (_silent, mut half_sent) = (send_raw(&host, ""), send_raw(&host, "GET /t/slow HTTP/1.1\r\n"));
    let slow = send_raw(&host, "GET /t/slow HTTP/1.1\r\nhost: x\r\n\r\n");
    host.get("/t/later").expect(204);
    host.signal("TERM");
    assert!(feed.event().unwrap().contains("shutting down"));
    assert_eq!(feed.event(), None);
    eventually("it stops accepting", || TcpStream::connect(host.address()).is_err());
    half_sent.write_all(b"host: x\r\n\r\n").unwrap();
    assert!([slow, half_sent].map(until_closed).iter().all(|answer| answer.starts_with("HTTP/1.1 200")));
    assert_eq!(host.wait(), 0);
    assert!(backend.paths().contains(&"/third".into()));
    assert!(!host.log().contains("--grace"));
}

#[tokio::test]
async fn http2_requests_are_answered_too() {
    let backend = Backend::start(|_| Answer::json(1).after_ms(500));
    let host = serve_each(&calling(&backend, ""), &[("slow", "api::get(1)")]);
    let client = Client::builder(TokioExecutor::new()).http2_only(true).build_http::<Empty<Bytes>>();
    let terminate = async {
        while backend.calls().is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        host.signal("TERM");
    };
    let (response, ()) = tokio::join!(client.get(format!("{}/t/slow", host.url).parse().unwrap()), terminate);
    assert_eq!(response.unwrap().collect().await.unwrap().to_bytes(), "1");
    // The client keeps its connection, and no longer even answers on it.
    assert_eq!(host.wait(), 0);
    assert!(!host.log().contains("--grace"));
}

#[tokio::test]
async fn an_http2_stream_that_its_client_does_not_read_holds_nothing_up() {
    let host = Project::new().script("t.rhai", "fn GET(req) { ndjson(from(0..1000000000)) }").serve();
    let mut client = Client::builder(TokioExecutor::new());
    let client = client.http2_only(true).http2_initial_stream_window_size(1024).build_http::<Empty<Bytes>>();
    let _unread = client.get(format!("{}/t", host.url).parse().unwrap()).await.unwrap();
    host.signal("TERM");
    assert_eq!(host.wait(), 0);
    assert!(!host.log().contains("--grace"));
}

#[test]
fn it_fails_readiness_and_keeps_accepting_for_the_drain_delay() {
    let host = Project::new().script("t.rhai", "fn GET(req) { 1 }").serve_with(&["--drain-delay", "1h"]);
    host.admin("GET", "/readyz").send().expect(200);
    host.signal("TERM");
    eventually("it is not ready", || host.admin("GET", "/readyz").send().status == 503);
    host.admin("GET", "/healthz").send().expect(200);
    assert_eq!(host.get("/t").expect(200).header("connection"), "close");
    host.signal("INT");
    assert_eq!(host.wait(), 0);
}

#[test]
fn it_waits_no_longer_than_the_grace_period() {
    let project = Project::new().config("limits.detach_timeout = '1h'");
    let host = project.script("t.rhai", "fn GET(req) { never().detach(); 1 }").serve_with(&["--grace", "200ms"]);
    host.get("/t").expect(200);
    host.signal("TERM");
    assert_eq!(host.wait(), 0);
    host.wait_for_log("--grace");
}
