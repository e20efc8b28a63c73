//! `decode = "stream"`.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use crate::support::{Answer, Backend, Call, Host, Project, eventually, wait_for};

fn serve(answer: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> (Host, Backend) {
    let backend = Backend::start(answer);
    let config = format!(
        "[services.b]\nurl = '{}'\ntimeout = '20s'\nmax_response = '1KiB'\nforward_headers = ['range']\n\
         calls.file = {{ path = '/{{name}}', decode = 'stream' }}\n\
         calls.full = {{ path = '/{{name}}', decode = 'stream', reply = 'full' }}",
        backend.url
    );
    let project = Project::new()
        .config(&config)
        .script("t/{name}.rhai", "fn GET(req) { b::file(req.params.name) }")
        .script("t/full/{name}.rhai", "fn GET(req) { b::full(req.params.name).map(|r| response(r.body).status(r.status).header(\"etag\", r.headers.etag)) }");
    (project.serve(), backend)
}

#[test]
fn a_large_body_starts_at_once_and_comes_only_as_fast_as_it_is_read() {
    const BLOCK: usize = 1 << 20;
    const BLOCKS: usize = 200;
    let sent = Arc::new(AtomicUsize::new(0));
    let counted = sent.clone();
    let (host, _backend) = serve(move |_| {
        let sent = counted.clone();
        Answer::raw(move |socket| {
            write!(socket, "HTTP/1.1 200 OK\r\ncontent-type: video/mp4\r\ncontent-length: {}\r\n\r\n", BLOCK * BLOCKS)?;
            (0..BLOCKS).try_for_each(|_| socket.write_all(&vec![sent.fetch_add(1, SeqCst) as u8; BLOCK]))
        })
    });
    let mut reply = host.request("GET", "/t/film").stream();
    assert_eq!(["content-type", "content-length"].map(|name| reply.head.header(name)), ["video/mp4", "209715200"]);
    let mut last = 0;
    let held_at = wait_for("the backend has to wait", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        Some(sent.load(SeqCst)).filter(|now| std::mem::replace(&mut last, *now) == *now)
    });
    assert!(held_at < 40, "{held_at} MiB were taken for a client that does not read");
    let mut block = vec![0; BLOCK];
    for index in 0..BLOCKS {
        reply.body.read_exact(&mut block).unwrap();
        assert!(block == vec![index as u8; BLOCK], "block {index}");
    }
    assert_eq!(reply.body.read(&mut block).unwrap(), 0);
}

#[test]
fn a_body_of_any_size_that_comes_with_its_head_is_whole() {
    let body = |size: usize| Vec::from_iter((0..size).map(|at| (at % 251) as u8));
    let (host, _backend) = serve(move |call| {
        let size = call.path[1..].parse().unwrap();
        let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {size}\r\n\r\n");
        Answer::raw(move |socket| socket.write_all(&[head.as_bytes(), &body(size)].concat()))
    });
    for size in [1, 8191, 8192, 20_000, 65_400, 65_536, 70_000, 9000] {
        assert!(host.get(&format!("/t/{size}")).body == body(size), "{size}");
    }
}

#[test]
fn bytes_headers_and_statuses_pass_untouched() {
    let (host, backend) = serve(|call| match &*call.path {
        "/part" => Answer::json("[1,").status(206).header("content-range", "bytes 0-2/9"),
        "/same" => Answer::empty(304).header("etag", "\"v1\""),
        "/packed" => Answer::bytes("text/csv", "not ours to open").header("content-encoding", "br"),
        "/text" => Answer::bytes("text/plain; charset=latin1", [0xe9; 100_000]),
        _ => Answer::json(r#"{"why": "gone"}"#).status(404),
    });
    for path in ["/t/part", "/t/full/part"] {
        let part = host.request("GET", path).header("range", "bytes=0-2").send().expect(206);
        assert_eq!(
            [part.header("content-range"), part.header("content-type"), &part.text()],
            ["bytes 0-2/9", "application/json", "[1,"]
        );
    }
    assert_eq!(host.get("/t/full/same").expect(304).header("etag"), "\"v1\"");
    assert_eq!(host.get("/t/packed").header("content-encoding"), "br");
    let text = host.request("GET", "/t/text").header("accept-encoding", "gzip").send();
    assert!(text.header("content-type") == "text/plain; charset=latin1" && text.body == [0xe9; 100_000]);
    assert_eq!(host.request("HEAD", "/t/text").send().header("content-length"), "100000");
    assert_eq!(host.get("/t/full/gone").expect(404).text(), r#"{"why": "gone"}"#);
    assert_eq!(host.project.run(&["run", "--verbose", "/t/packed"]).succeeded().stdout, "not ours to open");
    host.get("/t/gone").expect(404);
    assert_eq!(backend.calls()[0].header("accept-encoding"), Some("identity"));
}

#[test]
fn a_body_that_breaks_off_never_looks_complete() {
    let (host, _backend) = serve(|call| {
        let rest = if call.path == "/sized" {
            "content-length: 9\r\n\r\nhalf"
        } else {
            "transfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n"
        };
        Answer::raw(move |socket| write!(socket, "HTTP/1.1 200 OK\r\n{rest}"))
    });
    for path in ["/t/sized", "/t/chunked"] {
        let mut reply = host.request("GET", path).stream();
        assert!(reply.head.status == 200 && reply.body.read_to_end(&mut Vec::new()).is_err(), "{path}");
        host.project.run(&["run", path]).failed_with(&["broke off"]);
    }
    host.wait_for_log("b::file: the connection broke");

    let mut old_client = TcpStream::connect(host.address()).unwrap();
    old_client.write_all(b"GET /t/chunked HTTP/1.0\r\n\r\n").unwrap();
    assert_eq!(old_client.read_to_end(&mut Vec::new()).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_client_that_leaves_ends_the_call_even_while_the_backend_is_silent() {
    for framing in ["content-length: 9\r\n\r\nhalf", "transfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n"] {
        let is_closed = Arc::new(AtomicBool::new(false));
        let noted = is_closed.clone();
        let (host, _backend) = serve(move |_| {
            let is_closed = noted.clone();
            Answer::raw(move |socket| {
                write!(socket, "HTTP/1.1 200 OK\r\n{framing}")?;
                let _ = socket.read_to_end(&mut Vec::new());
                is_closed.store(true, SeqCst);
                Ok(())
            })
        });
        host.request("GET", "/t/film").stream().body.read_exact(&mut [0; 4]).unwrap();
        eventually("the backend's connection is closed", || is_closed.load(SeqCst));
    }
}
