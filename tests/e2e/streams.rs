//! `sse` and `ndjson`, on the wire.

use std::{
    io::{BufRead, BufReader, Read, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use flate2::read::GzDecoder;

use crate::{
    endpoints::{calling, serve_each},
    support::{Answer, Backend, Project, eventually},
};

#[test]
fn items_become_events_or_lines() {
    let items =
        r#"[#{ a: 1 }, "x\ny", event("tick", [1]).id(7), event("note", text("a\r\nb\rc")), parse_json("[1,\n2]")]"#;
    let host = serve_each(
        &Project::new(),
        &[
            ("sse", &format!("sse(from({items})).header(\"x-a\", 1)")),
            ("lines", r#"ndjson(from([1, parse_json("{\n}")]))"#),
        ],
    );
    let sse = host.get("/t/sse");
    assert_eq!((sse.header("content-type"), sse.header("x-a")), ("text/event-stream", "1"));
    let expected = [
        "data: {\"a\":1}",
        "data: \"x\\ny\"",
        "event: tick\nid: 7\ndata: [1]",
        "event: note\ndata: a\ndata: b\ndata: c",
        "data: [1,2]\n\n",
    ];
    assert_eq!(sse.text(), expected.join("\n\n"));
    let lines = host.get("/t/lines");
    assert_eq!((lines.header("content-type"), &*lines.text()), ("application/x-ndjson", "1\n{}\n"));
}

#[test]
fn an_error_is_the_last_item_and_keeps_those_before_it() {
    let failing = [
        ("abort", "abort(403, \"no\")"),
        ("limit", "{ loop { } }"),
        ("script", "#{ whole: 1, f: || 1 }"),
        ("script", "event(\"a\\n\\ndata: forged\", 1)"),
    ];
    let project = Project::new().config("limits.cpu = '50ms'");
    for (index, (_, second)) in failing.iter().enumerate() {
        let items = format!("from([1, 2, 3]).map(|x| if x == 1 {{ x }} else {{ {second} }})");
        project.script(
            &format!("t/{index}.rhai"),
            &format!("fn GET(req) {{ sse({items}) }}\nfn POST(req) {{ ndjson({items}) }}"),
        );
    }
    let host = project.serve();
    for (index, (kind, _)) in failing.iter().enumerate() {
        let events = host.get(&format!("/t/{index}")).expect(200).text();
        let problem = events.strip_prefix("data: 1\n\nevent: error\ndata: ").unwrap_or_else(|| panic!("{events}"));
        assert_eq!(serde_json::from_str::<serde_json::Value>(problem).unwrap()["kind"], *kind);
        let lines = host.request("POST", &format!("/t/{index}")).send().text();
        let last: serde_json::Value = serde_json::from_str(lines.strip_prefix("1\n").unwrap()).unwrap();
        assert_eq!(last["error"]["kind"], *kind);
    }
}

#[test]
fn nothing_is_held_back_even_when_compressed() {
    let large = "let s = \"\"; s.pad(1000, 'x'); sse(concat([1, s], never()))";
    let host = serve_each(&Project::new(), &[("quiet", "sse(never())"), ("two", large)]);
    assert_eq!(host.request("GET", "/t/quiet").stream().head.status, 200);
    assert_eq!(host.request("GET", "/t/two").stream().event().unwrap(), "data: 1");
    let packed = host.request("GET", "/t/two").header("accept-encoding", "gzip").stream();
    assert_eq!(packed.head.header("content-encoding"), "gzip");
    let lines: Vec<_> = BufReader::new(GzDecoder::new(packed.body)).lines().take(4).map(Result::unwrap).collect();
    assert_eq!(lines, ["data: 1", "", &format!("data: \"{}\"", "x".repeat(1000)), ""]);
}

#[test]
fn a_client_that_leaves_closes_the_backend_s_stream() {
    let has_closed = Arc::new(AtomicBool::new(false));
    let seen = has_closed.clone();
    let backend = Backend::start(move |_| {
        let seen = seen.clone();
        Answer::stream("text/event-stream", move |socket| {
            socket.write_all(b"data: 1\n\n")?;
            let _ = socket.read(&mut [0]);
            seen.store(true, Ordering::SeqCst);
            Ok(())
        })
    });
    let host = serve_each(&calling(&backend, ""), &[("feed", "sse(api::get(1))")]);
    let mut feed = host.request("GET", "/t/feed").stream();
    assert_eq!(feed.event().unwrap(), "data: 1");
    assert!(!has_closed.load(Ordering::SeqCst));
    drop(feed);
    eventually("the backend's connection closes", || has_closed.load(Ordering::SeqCst));
}

#[test]
fn a_stream_ends_after_its_release_is_replaced() {
    let feed = |item| format!("fn GET(req) {{ sse(never().start_with({item})) }}");
    let project = Project::new().script("t.rhai", &feed(1)).script("other.rhai", "fn GET(req) { sse(interval(20)) }");
    let host = project.serve_with(&["--grace", "200ms"]);
    let [mut old, mut other] = ["/t", "/other"].map(|path| host.request("GET", path).stream());
    assert_eq!(old.event().unwrap(), "data: 1");
    project.script("t.rhai", &feed(2));
    assert!(old.event().unwrap().starts_with("event: error\ndata: {\"status\":503"));
    assert_eq!(old.event(), None);
    assert_eq!(host.request("GET", "/t").stream().event().unwrap(), "data: 2");
    assert!((0..40).all(|tick| other.event().unwrap() == format!("data: {tick}")));
}
