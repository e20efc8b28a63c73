//! What a handler is given, and what its results become.

use serde_json::json;

use crate::support::{Answer, Backend, Host, Project};

/// Serves each expression as `GET /t/NAME`.
pub fn serve_each(project: &Project, handlers: &[(&str, &str)]) -> Host {
    for (name, body) in handlers {
        project.script(&format!("t/{name}.rhai"), &format!("fn GET(req) {{\n{body}\n}}"));
    }
    project.serve()
}

/// A project in which `api::get(x)` and `api::put(x, body)` call `/x` on the backend.
pub fn calling(backend: &Backend, more_config: &str) -> Project {
    let calls = "calls.get = { path = '/{x}' }\ncalls.put = { path = '/{x}', method = 'PUT' }";
    Project::new().config(&format!("[services.api]\nurl = '{}'\ntimeout = '20s'\n{calls}\n{more_config}", backend.url))
}

#[test]
fn req_has_the_whole_request() {
    let host = Project::new().script("t/{id}.rhai", "fn POST(req) { req }").serve();
    let request = host.request("POST", "/t/a%20b?x=1&y=%C3%A9&x=2").json("{\"n\": 1}").header("X-Latin", b"caf\xe9");
    let reply = request.header("cookie", "a=1; b=\"x%20y\"; a=2; junk").send().expect(200);
    let mut req = reply.json();
    assert_eq!(req["headers"].take()["x-latin"], "caf\u{fffd}");
    let expected = json!({
        "method": "POST", "path": "/t/a b", "id": reply.header("x-request-id"), "params": { "id": "a b" },
        "query": { "x": "1", "y": "é" }, "query_all": { "x": ["1", "2"], "y": ["é"] }, "headers": null,
        "client_ip": "127.0.0.1", "form_all": {}, "raw_query": "x=1&y=%C3%A9&x=2",
        "cookies": { "a": "1", "b": "x y" }, "body": { "n": 1 }, "raw_body": "{\"n\": 1}", "claims": null,
    });
    assert_eq!(req, expected);
}

#[test]
fn a_body_is_read_by_its_content_type() {
    let host = Project::new().script("t.rhai", "fn POST(req) { [req.body] }\nfn PUT(req) { req.raw_body }").serve();
    let sent =
        |content_type, body: &str| host.request("POST", "/t").header("content-type", content_type).body(body).send();
    assert_eq!(sent("Application/JSON ; charset=utf-8", "\u{feff}[1]\r\n").json(), json!([[1]]));
    assert_eq!(sent("application/merge-patch+json", "{}").json(), json!([{}]));
    assert_eq!(sent("text/plain", "{").json(), json!(["{"]));
    assert_eq!(sent("application/json", "").json(), json!([null]));
    assert_eq!(
        sent("application/json", &("[".repeat(129) + "]".repeat(129).as_str())).expect(400).json()["kind"],
        "bad_request"
    );
    for (body, cause) in [("[1,\n]", "no comma after"), ("// a\n1", "no comments"), ("[-Infinity]", "no NaN")] {
        assert!(sent("application/json", body).expect(400).text().contains(cause));
    }
    host.request("PUT", "/t").json("{").send().expect(400);
    host.request("PUT", "/t").json("{}").header("content-encoding", "gzip").send().expect(400);
    let image = host.request("PUT", "/t").header("content-type", "image/png").body(*b"\x89PNG\xff").send();
    assert_eq!((image.header("content-type"), &image.body[..]), ("image/png", &b"\x89PNG\xff"[..]));
}

#[test]
fn scripts_choose_status_and_headers() {
    let cookies = r#"["a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT", "b=2"]"#;
    let created =
        format!(r#"response([1]).status(201).header("x-a", 1).header("X-A", 2).header("set-cookie", {cookies})"#);
    let host = serve_each(
        &Project::new(),
        &[
            ("created", &created),
            (
                "text",
                r#"text("é").header("cache-control", "max-age=5").header("x-b", ()).header("content-length", 99)"#,
            ),
            ("away", r#"redirect("/a b\r\nx-evil: 1").status(303)"#),
            ("nested", r#"response(just(text("hi").header("x-a", 1))).status(202)"#),
            ("split", r#"response(1).header("x-a", "1\r\nx-evil: 1")"#),
        ],
    );
    let created = host.get("/t/created").expect(201);
    assert_eq!(created.headers.get_all("x-a").iter().collect::<Vec<_>>(), ["2"]);
    assert_eq!(created.headers.get_all("set-cookie").iter().count(), 2);
    assert_eq!((created.header("cache-control"), created.header("content-type")), ("no-store", "application/json"));
    assert!(!created.header("x-weft-release").is_empty());
    let text = host.get("/t/text");
    assert_eq!((&*text.text(), text.header("cache-control"), text.header("x-b")), ("é", "max-age=5", ""));
    assert_eq!(host.get("/t/away").expect(303).header("location"), "/a%20b%0D%0Ax-evil:%201");
    let nested = host.get("/t/nested").expect(202);
    assert_eq!((&*nested.text(), nested.header("x-a")), ("hi", "1"));
    assert_eq!(host.get("/t/split").expect(500).header("x-evil"), "");
}

#[test]
fn head_comes_from_get_and_other_methods_are_refused() {
    let project = Project::new().script("index.rhai", "fn DELETE(req) { }\nfn GET(req) { [1, 2] }");
    let host = project.script("live.rhai", "fn GET(req) { sse(never()) }").serve();
    let head = host.request("HEAD", "/").send().expect(200);
    assert_eq!((head.header("content-length"), head.body.len()), ("5", 0));
    assert_eq!(host.request("HEAD", "/live").send().header("content-type"), "text/event-stream");
    assert_eq!(host.request("PATCH", "/").send().expect(405).header("allow"), "GET, HEAD, DELETE");
    let missing = host.get("/absent").expect(404);
    assert_eq!(missing.json()["request_id"], missing.header("x-request-id"));
}

#[test]
fn a_request_keeps_its_id_if_that_is_plain() {
    let host = serve_each(&Project::new(), &[("id", "req.id")]);
    let id_for = |id| host.request("GET", "/t/id").header("x-request-id", id).send().json();
    assert_eq!(id_for("from-the-proxy.1"), "from-the-proxy.1");
    assert_eq!(id_for("<b> \"").as_str().unwrap().len(), 16);
    assert_ne!(id_for(""), id_for(""));
}

#[test]
fn errors_tell_clients_little_and_the_log_all() {
    let backend = Backend::start(|call| Answer::json("\"private\"").status(call.path[1..].parse().unwrap()));
    let host = serve_each(
        &calling(&backend, "[apps.t]\nlimits.request_timeout = '2s'"),
        &[
            ("throw", "throw \"private\";"),
            ("abort", "abort(409, \"taken\", #{ by: 7 })"),
            ("call", "api::get(req.query.status)"),
            ("many", "from([1, 2])"),
            ("never", "never()"),
        ],
    );
    for (path, status, kind) in [
        ("throw", 500, "script"),
        ("call?status=404", 404, "status"),
        ("call?status=500", 502, "status"),
        ("call?status=401", 502, "status"),
        ("never", 504, "timeout"),
    ] {
        let reply = host.get(&format!("/t/{path}")).expect(status);
        assert_eq!((reply.header("content-type"), &reply.json()["kind"]), ("application/problem+json", &json!(kind)));
        assert!(["private", "127.0.0.1", ".rhai"].iter().all(|word| !reply.text().contains(word)), "{}", reply.text());
        host.wait_for_log(reply.header("x-request-id"));
    }
    host.wait_for_log("t/throw.rhai:2: private");
    let aborted = host.get("/t/abort").expect(409).json();
    assert_eq!((&aborted["detail"], &aborted["details"]), (&json!("taken"), &json!({ "by": 7 })));
    let many = host.get("/t/many").expect(500).text();
    assert!(["to_list", "sse", "ndjson"].iter().all(|word| many.contains(word)));
}

#[test]
fn a_backend_s_answer_is_passed_on_byte_for_byte() {
    const EXACT: &str = r#"{"id":9007199263392129,"a":[],"b":{},"c":null}"#;
    let backend = Backend::start(|call| match &*call.path {
        "/exact" => Answer::json(EXACT),
        "/image" => Answer::bytes("image/png", *b"\x89PNG"),
        _ => Answer::empty(204),
    });
    let host = serve_each(&calling(&backend, ""), &[("{x}", "api::get(req.params.x)")]);
    assert_eq!(host.get("/t/exact").text(), EXACT);
    assert_eq!(host.get("/t/image").header("content-type"), "image/png");
    host.get("/t/a%2Fb%3F").expect(204);
    assert_eq!(backend.paths()[2], "/a%2Fb%3F");
}

#[test]
fn a_string_is_quoted_only_if_its_content_type_is_json() {
    let script = r#"fn GET(req) { response(just("<a/>")).header("Content-Type", req.query.type) }"#;
    let host = Project::new().script("t.rhai", script).serve();
    for (content_type, body) in [("application/xml", "<a/>"), ("application/hal%2BJSON", "\"<a/>\"")] {
        assert_eq!(host.get(&format!("/t?type={content_type}")).text(), body);
    }
}

#[test]
fn a_body_is_read_in_the_charset_that_it_declares() {
    let host = Project::new().script("t.rhai", "fn POST(req) { req.body }").serve();
    for (content_type, body, expected) in [
        ("text/plain; charset=iso-8859-1", &b"caf\xe9"[..], json!("café")),
        ("text/csv;Charset=\"Windows-1252\"; header=present", b"\x80", json!("€")),
        ("text/xml; charset=utf-16", b"\xfe\xff\x00\xe9", json!("é")),
        ("text/plain; charset=us-ascii", "é".as_bytes(), json!("é")),
        ("text/plain", "\u{feff}é".as_bytes(), json!("é")),
        (
            "application/x-www-form-urlencoded; charset=ISO-8859-1",
            b"%E9=a+%E9%2B=&&b",
            json!({ "é": "a é+=", "b": "" }),
        ),
        ("application/x-www-form-urlencoded", b"a=%C3%A9&a=2", json!({ "a": "é" })),
    ] {
        let answer = host.request("POST", "/t").header("content-type", content_type).body(body).send();
        assert_eq!(answer.json(), expected, "{content_type}");
    }
}

#[test]
fn a_body_that_is_not_valid_text_stays_bytes() {
    let host = Project::new().script("t.rhai", "fn POST(req) { response(req.body) }").serve();
    let sent = |content_type, body: &[u8]| host.request("POST", "/t").header("content-type", content_type).body(body);
    for (content_type, body) in [
        ("application/octet-stream", &b"\x89PNG\xff"[..]),
        ("audio/mpeg", b"\xff\xfea\0"),
        ("text/plain", b"caf\xe9"),
        ("application/x-www-form-urlencoded", b"a=caf%E9"),
    ] {
        let answer = sent(content_type, body).send();
        assert_eq!((answer.header("content-type"), &answer.body[..]), (content_type, body));
    }
    assert_eq!(sent("application/json; charset=iso-8859-1", b"[\"\xe9\"]").send().json(), json!(["é"]));
    assert!(sent("application/json; charset=euc-jp", b"\"\xff\"").send().expect(400).text().contains("EUC-JP"));
    assert_eq!(sent("text/plain", b"a").header("content-encoding", "UTF-8").send().json(), "a");
    assert!(
        sent("text/plain", b"a").header("content-encoding", "br").send().expect(415).text().contains("Encoding: br")
    );
}

#[test]
fn a_string_is_quoted_only_under_a_content_type_for_one_json_value() {
    let host = serve_each(&Project::new(), &[("as", r#"response("1").header("content-type", req.query.type)"#)]);
    for (content_type, body) in [
        ("application/problem%2Bjson", "\"1\""),
        ("text/JSON", "\"1\""),
        ("application/x-ndjson", "1"),
        ("application/jsonl", "1"),
        ("text/plain;of=json", "1"),
    ] {
        assert_eq!(host.get(&format!("/t/as?type={content_type}")).text(), body, "{content_type}");
    }
}

#[test]
fn relayed_text_matches_its_label_both_ways() {
    const LATIN: &str = "text/csv; charset=iso-8859-1";
    let backend = Backend::start(|_| Answer::bytes(LATIN, *b"Jos\xe9"));
    let calls = "calls.up = { path = '/', method = 'POST', encoding = 'raw' }\n\
        calls.relay = { path = '/', method = 'POST', encoding = 'raw', reply = 'full', forward_headers = ['content-type'] }";
    let script = r#"fn POST(req) { api::up(req.raw_body) }
        fn PATCH(req) { api::up(req.raw_body + "!") }
        fn PUT(req) { api::relay(req.body).map(|r| response(r.body).header("content-type", r.headers["content-type"])) }"#;
    let host = calling(&backend, calls).script("t.rhai", script).serve();
    for (method, content_type, body, expected) in [
        ("POST", "multipart/form-data; boundary=X", &b"--X--"[..], ("multipart/form-data; boundary=X", &b"--X--"[..])),
        ("POST", LATIN, b"\xe9", (LATIN, b"\xe9")),
        ("PATCH", "text/csv", b"a", ("text/plain; charset=utf-8", b"a!")),
        ("PUT", LATIN, b"\xe9", ("text/csv; charset=utf-8", "é".as_bytes())),
    ] {
        host.request(method, "/t").header("content-type", content_type).body(body).send().expect(200);
        let call = backend.calls().pop().unwrap();
        assert_eq!((call.header("content-type").unwrap(), &call.body[..]), expected);
    }
    let answer = host.request("PUT", "/t").body("a").send();
    assert_eq!((answer.header("content-type"), &*answer.text()), ("text/csv; charset=utf-8", "José"));
}

#[test]
fn a_backend_s_refusal_keeps_its_status_and_retry_after() {
    let backend = Backend::start(|call| Answer::empty(call.path[1..].parse().unwrap()).header("retry-after", "30"));
    let host = serve_each(&calling(&backend, ""), &[("{x}", "api::get(req.params.x)")]);
    for (given, status, wait) in
        [(412, 412, ""), (413, 413, ""), (415, 415, ""), (429, 429, "30"), (503, 502, "30"), (500, 502, "")]
    {
        assert_eq!(host.get(&format!("/t/{given}")).expect(status).header("retry-after"), wait);
    }
}

#[test]
fn a_4xx_under_detach_is_not_logged_as_an_error() {
    let backend = Backend::start(|call| Answer::empty(call.path[1..].parse().unwrap()));
    let host = serve_each(&calling(&backend, ""), &[("{x}", "api::get(req.params.x).detach(); 1")]);
    for (status, level) in [(404, "info"), (500, "error")] {
        host.get(&format!("/t/{status}")).expect(200);
        let message = format!("answered {status}");
        host.wait_for_log(&message);
        let log = host.log().to_lowercase();
        assert!(log.lines().any(|line| line.contains(&message) && line.contains(level)), "{log}");
    }
}
