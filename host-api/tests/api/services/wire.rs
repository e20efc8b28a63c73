//! HTTP/1.1 byte by byte, and HTTP/2 frame by frame, from backends on loopback that the test writes.

use std::cell::Cell;

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::spawn_local,
};

use super::*;

const CALLS: &str = "timeout = '30s'\nbreaker = false\ncalls.get.path = '/{id}'\n\
    calls.post = { method = 'POST', path = '/', encoding = 'raw' }\n";
const UPLOAD: usize = 16 << 20;
const POST_16_MIB: &str = "let text = \"x\"; for i in 0..24 { text += text; } s::post(text)";

/// `serve` is given each connection and its number. Returns the port.
pub async fn listen<F: Future<Output = ()> + 'static>(serve: impl Fn(TcpStream, usize) -> F + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    spawn_local(async move {
        for number in 0.. {
            let (socket, _) = listener.accept().await.unwrap();
            socket.set_nodelay(true).unwrap();
            spawn_local(serve(socket, number));
        }
    });
    port
}

async fn node_at(port: u16, keys: &str) -> Node {
    let network = Backend::on_loopback(|_| Plan::status(500)).await;
    Node::new(&network, &format!("url = 'http://127.0.0.1:{port}'\n{CALLS}{keys}"))
}

/// The next request's head, unless the connection has been closed.
pub async fn head(socket: &mut (impl AsyncRead + Unpin)) -> Option<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await.ok()?);
    }
    String::from_utf8(head).ok()
}

fn ok(body: impl ToString) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

#[test]
fn a_reply_reads_the_same_wherever_it_is_split() {
    const REPLY: &str = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\ncontent-type: text/plain\r\n\r\n\
        HTTP/1.1 200\r\ntransfer-encoding: chunked\r\n\r\n2;a=b\r\n[1\r\n3\r\n,2]\r\n0\r\nsum: 3\r\n\r\n";
    in_real_time(async {
        let port = listen(async |mut socket, number| {
            assert_eq!(number, 0, "the connection is kept");
            for at in 1..REPLY.len() {
                head(&mut socket).await;
                socket.write_all(&REPLY.as_bytes()[..at]).await.unwrap();
                sleep(1).await;
                socket.write_all(&REPLY.as_bytes()[at..]).await.unwrap();
            }
        });
        let node = node_at(port.await, "").await;
        for at in 1..REPLY.len() {
            assert_eq!(node.run("s::get(1)").await, "[1,2]", "at {at}");
        }
    });
}

#[test]
fn bytes_after_a_reply_never_reach_the_next_caller() {
    in_real_time(async {
        let both = [ok(1), ok("\"stray\"")].concat();
        for at in [ok("").len(), ok(1).len(), both.len()] {
            let (first, later) = (both[..at].to_owned(), both[at..].to_owned());
            let is_written = Rc::new(Cell::new(false));
            let flag = is_written.clone();
            let port = listen(move |mut socket, number| {
                let (first, later, flag) = (first.clone(), later.clone(), flag.clone());
                async move {
                    head(&mut socket).await;
                    socket.write_all(if number == 0 { first } else { ok(2) }.as_bytes()).await.unwrap();
                    sleep(5).await;
                    let _ = socket.write_all(later.as_bytes()).await;
                    sleep(5).await;
                    flag.set(true);
                    head(&mut socket).await;
                }
            });
            let node = node_at(port.await, "").await;
            assert_eq!(node.run("s::get(1)").await, "1");
            until(|| is_written.get()).await;
            assert_eq!(node.run("s::post(())").await, "2");
        }
    });
}

#[test]
fn a_connection_is_closed_when_its_reader_leaves_in_mid_body() {
    in_real_time(async {
        let is_closed = Rc::new(Cell::new(false));
        let flag = is_closed.clone();
        let port = listen(move |mut socket, number| {
            let flag = flag.clone();
            async move {
                head(&mut socket).await;
                let reply = ok(22);
                socket.write_all(&reply.as_bytes()[..reply.len() - usize::from(number == 0)]).await.unwrap();
                flag.set(head(&mut socket).await.is_none());
            }
        });
        let node = node_at(port.await, "").await;
        assert_eq!(node.run("s::get(1).timeout(200)").await, "!timeout");
        until(|| is_closed.get()).await;
        assert_eq!(node.run("s::get(2)").await, "22");
    });
}

#[test]
fn a_write_passes_over_any_number_of_half_closed_connections() {
    in_real_time(async {
        let (gate, closed) = (Rc::new(tokio::sync::Barrier::new(200)), Rc::new(Cell::new(0)));
        let count = closed.clone();
        let port = listen(move |mut socket, number| {
            let (gate, count) = (gate.clone(), count.clone());
            async move {
                head(&mut socket).await;
                if number < 200 {
                    gate.wait().await;
                }
                socket.write_all(ok(1).as_bytes()).await.unwrap();
                socket.shutdown().await.unwrap();
                count.update(|count| count + 1);
                head(&mut socket).await;
            }
        });
        let node = node_at(port.await, "").await;
        assert_eq!(node.run("from(0..200).flat_map(|id| s::get(id)).count()").await, "200");
        until(|| closed.get() == 200).await;
        sleep(5).await;
        assert_eq!(node.run("s::post(())").await, "1");
    });
}

#[test]
fn an_upload_goes_on_after_an_early_success() {
    in_real_time(async {
        for (early, late, answer) in [
            ("HTTP/1.1 202 Accepted\r\ncontent-length: 1\r\n\r\n1", "", "1"),
            ("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n", "1\r\n2\r\n0\r\n\r\n", "2"),
        ] {
            let received = Rc::new(Cell::new(None));
            let count = received.clone();
            let port = listen(move |mut socket, _| {
                let count = count.clone();
                async move {
                    head(&mut socket).await;
                    socket.write_all(early.as_bytes()).await.unwrap();
                    sleep(20).await;
                    let mut body = (&mut socket).take(UPLOAD as u64);
                    count.set(tokio::io::copy(&mut body, &mut tokio::io::sink()).await.ok());
                    socket.write_all(late.as_bytes()).await.unwrap();
                }
            });
            assert_eq!(node_at(port.await, "").await.run(POST_16_MIB).await, answer);
            until(|| received.get().is_some()).await;
            assert_eq!(received.get(), Some(UPLOAD as u64));
        }
    });
}

#[test]
fn an_early_refusal_ends_an_upload() {
    in_real_time(async {
        for lingers in [0, 60_000] {
            let port = listen(move |mut socket, _| async move {
                head(&mut socket).await;
                socket.write_all(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n").await.unwrap();
                sleep(lingers).await;
            });
            assert_eq!(node_at(port.await, "").await.run(POST_16_MIB).await, "!413");
        }
    });
}

#[test]
fn a_write_that_http2_turns_away_unread_is_sent_again() {
    in_real_time(async {
        for (reason, answer) in [(h2::Reason::REFUSED_STREAM, "null"), (h2::Reason::INTERNAL_ERROR, "!unavailable")] {
            let port = listen(move |socket, number| async move {
                let mut connection = h2::server::handshake(socket).await.unwrap();
                while let Some(Ok((_, mut respond))) = connection.accept().await {
                    match number {
                        0 => respond.send_reset(reason),
                        _ => drop(respond.send_response(http::Response::new(()), true)),
                    }
                }
            });
            assert_eq!(node_at(port.await, "http2 = true").await.run("s::post(())").await, answer);
        }
    });
}
