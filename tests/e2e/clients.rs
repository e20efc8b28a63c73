//! Clients of every kind: HTTP/2, TLS, compressing, slow, silent and oversized.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    process::Command,
    sync::{Arc, Barrier},
};

use bytes::Bytes;
use flate2::read::GzDecoder;
use http_body_util::{BodyExt, Empty};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};

use crate::{
    endpoints::{calling, serve_each},
    support::{Answer, Backend, Host, PATIENCE, Project, eventually, metric},
};

const SMALL: &str = "fn GET(req) { req.headers.host }\nfn POST(req) { req.raw_body.len() }";

pub fn send_raw(host: &Host, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut socket = TcpStream::connect(host.address()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(bytes.as_ref()).unwrap();
    socket
}

pub fn until_closed(mut socket: TcpStream) -> String {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    text
}

#[tokio::test]
async fn both_versions_of_http_are_spoken_with_and_without_tls() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let project = Project::new().script("t.rhai", SMALL);
    project.write("cert.pem", identity.cert.pem()).write("key.pem", identity.signing_key.serialize_pem());
    let mut roots = rustls::RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    #[expect(deprecated, reason = "ring is the one crypto library that Weft builds")]
    let tls = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    for args in [&[][..], &["--tls-cert", "cert.pem", "--tls-key", "key.pem"]] {
        let host = project.serve_with(args);
        assert_eq!(host.url.starts_with("https://"), !args.is_empty());
        for version in [http::Version::HTTP_11, http::Version::HTTP_2] {
            let is_http2 = version == http::Version::HTTP_2;
            let connector = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
            let connector = if is_http2 { connector.enable_http2().build() } else { connector.enable_http1().build() };
            let client = Client::builder(TokioExecutor::new()).http2_only(is_http2).build::<_, Empty<Bytes>>(connector);
            let response = client.get(format!("{}/t", host.url).parse().unwrap()).await.unwrap();
            assert_eq!(response.version(), version);
            assert_eq!(response.collect().await.unwrap().to_bytes(), format!("{:?}", host.address()));
        }
    }
}

#[test]
fn a_renewed_certificate_is_taken_up_once_its_key_is_there_too() {
    let [old, new] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let project =
        Project::new().script("t.rhai", SMALL).write("old.pem", old.cert.pem()).write("new.pem", new.cert.pem());
    project.write("cert.pem", old.cert.pem()).write("key.pem", old.signing_key.serialize_pem());
    let host = project.serve_with(&["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    let presents = |name| {
        let mut curl = Command::new("curl");
        curl.args(["-sf", "--noproxy", "*", "--cacert"]).arg(project.path(name)).arg(format!("{}/t", host.url));
        curl.output().unwrap().status.success()
    };
    project.write("cert.pem", new.cert.pem());
    host.wait_for_log("key.pem is not the key of cert.pem");
    assert_eq!(["old.pem", "new.pem"].map(presents), [true, false]);
    project.write("key.pem", new.signing_key.serialize_pem());
    host.wait_for_log("reloaded the certificate");
    assert_eq!(["old.pem", "new.pem"].map(presents), [false, true]);
}

#[test]
fn answers_are_compressed_for_clients_that_ask() {
    let host = serve_each(&Project::new(), &[("{n}", "from(0..parse_int(req.params.n)).to_list()")]);
    let asking = |path| host.request("GET", path).header("accept-encoding", "br, gzip").send();
    assert_eq!(asking("/t/3").text(), "[0,1,2]");
    for path in ["/t/500", "/t/40000"] {
        let (plain, packed, mut inflated) = (host.get(path), asking(path), Vec::new());
        assert_eq!((plain.header("content-encoding"), packed.header("vary")), ("", "accept-encoding"));
        GzDecoder::new(&packed.body[..]).read_to_end(&mut inflated).unwrap();
        assert!(inflated == plain.body && packed.body.len() < plain.body.len() * 2 / 3);
    }
}

#[test]
fn no_transform_keeps_an_answer_plain_however_it_is_written() {
    for control in [r#""private, no-transform""#, r#"["private", "No-Transform"]"#] {
        let script = format!(r#"from(0..500).to_list().map(|all| response(all).header("cache-control", {control}))"#);
        let host = serve_each(&Project::new(), &[("secret", &script)]);
        let answer = host.request("GET", "/t/secret").header("accept-encoding", "gzip").send();
        assert_eq!((answer.header("content-encoding"), &answer.json()[499]), ("", &499.into()), "{control}");
    }
}

#[test]
fn a_large_answer_reaches_a_slow_reader_whole() {
    let backend = Backend::start(|_| Answer::bytes("application/octet-stream", vec![7; 10 << 20]));
    let host = serve_each(&calling(&backend, ""), &[("large", "api::get(1)")]);
    let (mut reply, mut piece) = (host.request("GET", "/t/large").stream(), vec![0; 512 << 10]);
    for _ in 0..20 {
        std::thread::sleep(std::time::Duration::from_millis(30));
        reply.body.read_exact(&mut piece).unwrap();
        assert!(piece == [7; 512 << 10]);
    }
    assert_eq!(reply.body.read(&mut piece).unwrap(), 0);
}

#[test]
fn two_workers_wait_on_200_calls_at_once() {
    let all_there = Arc::new(Barrier::new(200));
    let backend = Backend::start(move |_| {
        all_there.wait();
        Answer::json(1)
    });
    let host = serve_each(&calling(&backend, ""), &[("wait", "api::get(1)")]);
    let sockets: Vec<_> = (0..200).map(|_| send_raw(&host, "GET /t/wait HTTP/1.0\r\n\r\n")).collect();
    assert!(sockets.into_iter().map(until_closed).all(|answer| answer.contains(" 200 OK")));
}

#[test]
fn oversized_requests_are_told_why() {
    let host = Project::new().script("t.rhai", SMALL).config("[apps.t]\nlimits.max_body = '1KiB'").serve();
    assert_eq!(host.request("POST", "/t").body([b'x'; 1024]).send().json(), 1024);
    // The client writes all before it reads, as most do.
    for size in [1025, 20 << 20] {
        assert_eq!(host.request("POST", "/t").body(vec![b'x'; size]).send().expect(413).json()["kind"], "too_large");
    }
    let chunks = "POST /t HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked\r\n\r\n".to_owned()
        + "1\r\nx\r\n".repeat(2000).as_str();
    assert!(until_closed(send_raw(&host, chunks)).starts_with("HTTP/1.1 413"));
    let large_head = format!("GET /t HTTP/1.1\r\nhost: x\r\nx-large: {}\r\n\r\n", "x".repeat(1 << 20));
    assert!(until_closed(send_raw(&host, large_head)).starts_with("HTTP/1.1 431"));
}

#[test]
fn a_refused_request_leaves_its_connection_usable() {
    let host = Project::new().script("t.rhai", SMALL).serve();
    let refused = "POST /absent HTTP/1.1\r\nhost: x\r\ncontent-length: 2\r\n\r\n{}";
    let answers =
        until_closed(send_raw(&host, format!("{refused}GET /t HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n")));
    assert!(answers.starts_with("HTTP/1.1 404") && answers.ends_with("\"x\""), "{answers}");
}

#[test]
fn slow_and_idle_clients_are_cut_off_and_quiet_streams_are_not() {
    let project = Project::new().script("t.rhai", SMALL).script("late.rhai", "fn GET(req) { sse(timer(3000)) }");
    let host = project.serve_with(&["--client-timeout", "700ms", "--idle-timeout", "700ms"]);
    let mut late = host.request("GET", "/late").stream();
    let stalled_body = "POST /t HTTP/1.1\r\nhost: x\r\ncontent-length: 9\r\n\r\n123";
    let sockets = ["", "GET /t HTTP/1.1\r\nho", stalled_body, "GET /t HTTP/1.1\r\nhost: x\r\n\r\n"]
        .map(|sent| send_raw(&host, sent));
    let answers = sockets.map(|socket| until_closed(socket).chars().take(12).collect::<String>());
    assert_eq!(answers, ["", "", "HTTP/1.1 408", "HTTP/1.1 200"]);
    assert_eq!(late.event().unwrap(), "data: 0");
}

#[test]
fn it_serves_with_4_gib_of_address_space_and_few_files() {
    let project = Project::new().script("t.rhai", SMALL);
    let host = project.serve_under("ulimit -v 4194304 && ulimit -S -n 64", &["--workers", "16"]);
    let sockets: Vec<_> = (0..100).map(|_| send_raw(&host, "GET /t HTTP/1.0\r\nhost: x\r\n\r\n")).collect();
    assert!(sockets.into_iter().map(until_closed).all(|answer| answer.ends_with("\"x\"")));
}

#[test]
fn a_client_that_has_finished_sending_gets_its_answer() {
    let project = Project::new().script("t/now.rhai", SMALL);
    project.script("t/later.rhai", "fn GET(req) { timer(100).map(|n| \"later\") }");
    let host = project.script("t/feed.rhai", "fn GET(req) { sse(interval(100).take(2)) }").serve();
    let get = |path: &str| format!("GET {path} HTTP/1.1\r\nhost: x\r\n\r\n");
    let finish = |socket: TcpStream| {
        socket.shutdown(Shutdown::Write).unwrap();
        until_closed(socket)
    };
    for (request, ending) in [
        (get("/t/now"), "\"x\""),
        (get("/t/later"), "\"later\""),
        (get("/t/later") + &*get("/t/now"), "\"x\""),
        (get("/t/feed"), "data: 1\n\n\r\n0\r\n\r\n"),
        ("GET /t/later HTTP/1.0\r\n\r\n".into(), "\"later\""),
        ("POST /t/now HTTP/1.1\r\nhost: x\r\ncontent-length: 3\r\n\r\nabc".into(), "\r\n3"),
    ] {
        let answer = finish(send_raw(&host, &request));
        assert!(
            answer.starts_with("HTTP/1.") && answer[8..].starts_with(" 200") && answer.ends_with(ending),
            "{answer}"
        );
    }
    let streaming = send_raw(&host, get("/t/feed"));
    streaming.peek(&mut [0]).unwrap();
    let answer = finish(streaming);
    assert!(answer.contains("9\r\ndata: 1\n\n\r\n") && answer.ends_with("0\r\n\r\n"), "{answer}");
}

#[test]
fn a_client_that_leaves_is_noticed_though_there_is_nothing_to_send() {
    let project = Project::new().config("limits.request_timeout = '1h'");
    let host =
        project.script("t.rhai", "fn GET(req) { if req.query.feed == () { never() } else { sse(never()) } }").serve();
    let in_flight = || metric(&host.metrics(), "weft_requests_in_flight", &[("app", "t")]);
    for (path, version) in [("/t", "1.1"), ("/t", "1.0"), ("/t?feed", "1.1"), ("/t?feed", "1.0")] {
        let mut socket = send_raw(&host, format!("GET {path} HTTP/{version}\r\nhost: x\r\n\r\n"));
        eventually("the request is under way", || in_flight() == 1.0);
        // With input left unread, the close would be a reset and no FIN.
        assert!(path == "/t" || socket.read(&mut [0; 4096]).unwrap() > 0);
        drop(socket);
        let left = std::time::Instant::now();
        eventually("the request is cancelled", || in_flight() == 0.0);
        assert!(left.elapsed().as_secs() < 10, "only a heartbeat showed that the client of {path} had left");
    }
}
