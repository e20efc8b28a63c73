//! What the recipes' own tests cannot show with mocks. Each is served as its page gives it, over a real backend.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::{Arc, Barrier},
    time::{SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use ring::hmac;
use serde_json::{Value, json};

use crate::support::{Answer, Backend, Call, Host, eventually, metric, page};

const SECRET: &str = "a secret & more";

/// One backend stands for all the recipe's services, and [`SECRET`] for all its secrets.
fn serve(recipe: &str, answer: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> (Host, Backend) {
    let text = std::fs::read_to_string(format!("{}/docs/recipes/{recipe}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let (project, backend) = (page::project(&text).unwrap(), Backend::start(answer));
    let mut command = project.command(&["serve", "--log", "debug"]);
    for (name, _) in text.split("\"${").skip(1).filter_map(|rest| rest.split_once([':', '}'])) {
        command.env(name, if name.ends_with("_URL") { &backend.url } else { SECRET });
    }
    (Host::start(&project, &mut command), backend)
}

fn requests(backend: &Backend) -> Vec<String> {
    backend.calls().iter().map(|call| format!("{} {}", call.method, call.path)).collect()
}

fn body_of(call: &Call) -> Value {
    serde_json::from_slice(&call.body).unwrap()
}

/// Sends nothing more, and sets `is_closed` once the host has hung up.
fn wait_for_close(socket: &mut TcpStream, is_closed: &Mutex<bool>) -> std::io::Result<()> {
    let _ = socket.read_to_end(&mut Vec::new());
    *is_closed.lock() = true;
    Ok(())
}

#[test]
fn the_home_screen_drops_failed_rows_and_hangs_up_on_late_ones() {
    let is_closed = Arc::new(Mutex::new(false));
    let closed = is_closed.clone();
    let (host, _backend) = serve("home-screen", move |call| match (call.path.as_str(), closed.clone()) {
        ("/layouts/ada", _) => Answer::json(json!({ "rows": ["stuck", "new", "broken", "popular"] })),
        ("/rows/stuck?user=ada", closed) => Answer::raw(move |socket| wait_for_close(socket, &closed)),
        ("/rows/new?user=ada", _) => Answer::json(r#"{"videos": [1]}"#).after_ms(20),
        ("/rows/popular?user=ada", _) => Answer::json(r#"{"videos": [2]}"#),
        _ => Answer::empty(500),
    });
    let rows = json!([{ "name": "new", "place": 1, "videos": [1] }, { "name": "popular", "place": 3, "videos": [2] }]);
    // On a busy machine any row can miss the deadline.
    eventually("both good rows are in time", || host.get("/tv/home/ada").expect(200).json()["rows"] == rows);
    eventually("the late row's call is cancelled", || *is_closed.lock());
}

#[test]
fn a_checkout_is_finished_or_undone_after_its_client_has_left() {
    let undone = vec!["DELETE /reservations/k1", "DELETE /charges/k1"];
    for (status, rest) in [(201, vec!["PUT /reservations/k1/charge"]), (402, undone)] {
        let gate = Arc::new(Barrier::new(2));
        let reserving = gate.clone();
        let (host, backend) = serve("checkout", move |call| match &*call.method {
            "PUT" if call.path == "/reservations/k1" => {
                // The client leaves between these two.
                reserving.wait();
                reserving.wait();
                Answer::json(r#"{"cents": 1950}"#)
            }
            "POST" => Answer::json(r#"{"id": "ch_1"}"#).status(status).after_ms(100),
            _ => Answer::empty(204),
        });
        let order = r#"{"items": ["teapot"], "card": "visa", "cents": 1}"#;
        let head =
            "POST /shop/checkout HTTP/1.1\r\nhost: shop\r\nidempotency-key: k1\r\ncontent-type: application/json";
        let mut client = TcpStream::connect(host.address()).unwrap();
        write!(client, "{head}\r\ncontent-length: {}\r\n\r\n{order}", order.len()).unwrap();
        gate.wait();
        drop(client);
        eventually("the host sees it leave", || {
            metric(&host.metrics(), "weft_requests_total", &[("status", "499")]) == 1.0
        });
        gate.wait();
        host.stop();

        let (sent, charge) = (requests(&backend), backend.calls().remove(1));
        assert_eq!(sent, [vec!["PUT /reservations/k1", "POST /charges"], rest].concat());
        assert_eq!(charge.header("idempotency-key"), Some("k1"));
        assert_eq!(body_of(&charge), json!({ "card": "visa", "cents": 1950 }));
    }
}

#[test]
fn a_login_relays_each_cookie_in_a_header_of_its_own() {
    const COOKIES: [&str; 2] = ["session=s1; HttpOnly; Expires=Wed, 01 Jan 2031 00:00:00 GMT", "csrf=c1"];
    let (host, _backend) = serve("login", |call| {
        let ada = Answer::json(r#"{"name": "Ada", "role": 7}"#).header("x-internal", "1");
        match &*call.path {
            "/sessions" if body_of(call)["password"] == "open sesame" => {
                ada.status(201).header("Set-Cookie", COOKIES[0]).header("Set-Cookie", COOKIES[1])
            }
            "/me" if call.header("cookie") == Some("session=s1; csrf=c1") => ada,
            _ => Answer::empty(401).header("set-cookie", "tries=1"),
        }
    });
    let log_in = |password: &str| {
        let form = host.request("POST", "/account/session").header("content-type", "application/x-www-form-urlencoded");
        form.body(format!("email=ada%40example.com&password={password}")).send()
    };
    let reply = log_in("open+sesame").expect(200);
    assert_eq!(reply.headers.get_all("set-cookie").iter().collect::<Vec<_>>(), COOKIES);
    assert_eq!((reply.json(), reply.header("x-internal")), (json!({ "name": "Ada" }), ""));
    assert_eq!(log_in("guess").expect(401).header("set-cookie"), "");

    host.request("GET", "/account/session").header("cookie", "session=s1; csrf=c1").send().expect(200);
    host.get("/account/session").expect(401);
}

#[test]
fn paging_skips_and_repeats_nothing_while_items_arrive() {
    let orders = Arc::new(Mutex::new(vec![90, 80, 70, 60, 20]));
    let listed = orders.clone();
    let (host, backend) = serve("paging", move |call| {
        let number = |key| call.path.split(['?', '&']).find_map(|pair| pair.strip_prefix(key)?.parse::<usize>().ok());
        let times = if call.path.starts_with("/orders") { listed.lock().clone() } else { vec![85, 65, 30, 10] };
        let times = times.into_iter().filter(|time| number("after=").is_none_or(|after| *time < after));
        let items = times.take(number("limit=").unwrap()).map(|time| json!({ "id": time, "time": time }));
        Answer::json(items.collect::<Value>())
    });
    let (mut query, mut pages) = (Some(String::new()), Vec::<Value>::new());
    while let Some(next) = query {
        let page = host.get(&format!("/shop/history{next}")).expect(200).json();
        pages.push(page["items"].as_array().unwrap().iter().map(|item| item["time"].clone()).collect());
        query = page["next"].as_str().map(|cursor| format!("?cursor={cursor}"));
        orders.lock().insert(0, 100 + pages.len());
    }
    assert_eq!(Value::from(pages), json!([[90, 85, 80], [70, 65, 60], [30, 20, 10]]));
    assert!(backend.paths()[..2].contains(&"/orders?limit=4".into()));
}

#[test]
fn one_oauth_token_serves_all_requests_and_never_leaks() {
    let (host, backend) = serve("graphql", |call| match (&*call.path, call.header("authorization")) {
        ("/oauth/token", _) => Answer::json(r#"{"access_token": "tok-4711"}"#).after_ms(50),
        (_, Some("Bearer tok-4711")) => match body_of(call)["variables"]["id"].as_str().unwrap() {
            "refused" => Answer::json(r#"{"error": "tok-4711 is not allowed here"}"#).status(400),
            id => Answer::json(json!({ "data": { "product": { "name": id } } })),
        },
        _ => Answer::empty(401),
    });
    let get =
        |id: usize| assert_eq!(host.get(&format!("/shop/products/{id}")).json(), json!({ "name": id.to_string() }));
    std::thread::scope(|threads| (0..8).for_each(|id| drop(threads.spawn(move || get(id)))));
    get(8);
    let refused = host.get("/shop/products/refused").expect(502);
    host.wait_for_log("the partner failed");

    let logins: Vec<_> = backend.calls().into_iter().filter(|call| call.path == "/oauth/token").collect();
    let forms: Vec<_> = logins.iter().map(|call| String::from_utf8_lossy(&call.body)).collect();
    assert_eq!(forms, ["client_id=shop&client_secret=a%20secret%20%26%20more&grant_type=client_credentials"]);

    let ask = |command: &str| host.project.run(&[command, "shop", "--host", &host.admin_url]).succeeded().output();
    eventually("the requests are traced", || ask("traces").contains("oauth::token"));
    for shown in [format!("{:?}", refused.headers), refused.text(), host.log(), ask("logs"), ask("traces")] {
        assert!(!shown.contains("4711") && !shown.contains("a secret") && !shown.contains("a%20secret"), "{shown}");
    }
}

#[test]
fn an_image_passes_through_byte_for_byte() {
    let image: Vec<u8> = std::iter::repeat_n(0..=255, 4096).flatten().collect();
    let served = image.clone();
    let (host, backend) = serve("image", move |call| match (&*call.path, call.header("if-none-match")) {
        (_, Some("\"v1\"")) => Answer::empty(304).header("etag", "\"v1\""),
        ("/posters/7?width=800", _) => Answer::bytes("image/png", served.clone()).header("etag", "\"v1\""),
        ("/posters/8?width=200", _) => Answer::bytes("image/svg+xml", "<svg/>"),
        _ => Answer::bytes("text/html", "no such key in bucket art-internal").status(404),
    });
    let reply = host.request("GET", "/tv/posters/7?size=large").header("accept-encoding", "gzip").send().expect(200);
    assert!(reply.body == image);
    let headers = ["content-type", "etag", "cache-control"].map(|name| reply.header(name));
    assert_eq!(headers, ["image/png", "\"v1\"", "public, max-age=86400"]);

    let drawing = host.get("/tv/posters/8");
    assert_eq!((drawing.header("content-type"), &*drawing.text()), ("image/svg+xml", "<svg/>"));
    assert!(host.request("GET", "/tv/posters/7").header("if-none-match", "\"v1\"").send().expect(304).body.is_empty());
    assert!(!host.get("/tv/posters/..%2Fsecret").expect(404).text().contains("bucket"));
    assert_eq!(backend.paths().last().unwrap(), "/posters/..%2Fsecret?width=200");
}

#[test]
fn a_feed_resumes_from_the_last_event_id() {
    let is_closed = Arc::new(Mutex::new(false));
    let closed = is_closed.clone();
    let (host, _backend) = serve("live-feed", move |call| {
        if call.path != "/matches/42/events" {
            return Answer::empty(404);
        }
        let (after, closed) = (call.header("last-event-id").map_or(0, |id| id.parse().unwrap()), closed.clone());
        Answer::stream("text/event-stream", move |socket| {
            let events = (1..).zip(["goal", "odds", "card"]).skip(after).map(|(id, name)| {
                format!("id: {id}\nevent: {name}\ndata: {}\n\n", json!({ "minute": id, "player": "Ada" }))
            });
            // In one write, because a second could find that the client has already left.
            socket.write_all(events.collect::<String>().as_bytes())?;
            wait_for_close(socket, &closed)
        })
    });
    let goal = host.request("GET", "/sport/live/42").stream().event().unwrap();
    assert_eq!(goal, "event: goal\nid: 1\ndata: {\"minute\":1,\"player\":\"Ada\"}");
    eventually("the backend's stream closes with the client's", || *is_closed.lock());

    let next = host.request("GET", "/sport/live/42").header("last-event-id", "1").stream().event().unwrap();
    assert!(next.starts_with("event: card\nid: 3\n"), "{next}");
    let unknown = host.request("GET", "/sport/live/0").stream().event().unwrap();
    assert!(unknown.starts_with("event: error\n") && unknown.contains("no such match"), "{unknown}");
}

#[test]
fn a_webhook_is_checked_against_the_very_bytes_that_were_sent() {
    let (host, backend) = serve("webhook", |_| Answer::json("{}"));
    let body =
        "{ \"type\":\"payment.succeeded\",\r\n \"id\":\"ev_\\u0031\", \"by\":\"Zoë\", \"order\":7, \"cents\":1950 }\n";
    let deliver = |sent: &str, age: u64| {
        let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() - age;
        let key = hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes());
        let signature = hex::encode(hmac::sign(&key, format!("{seconds}.{body}").as_bytes()));
        let request = host.request("POST", "/hooks/payments").header("x-timestamp", seconds.to_string());
        request.header("x-signature", signature).json(sent).send().status
    };
    assert_eq!([deliver(body, 0), deliver(body.trim(), 0), deliver(body, 600)], [204, 401, 401]);
    host.request("POST", "/hooks/payments").json(body).send().expect(401);
    assert_eq!(requests(&backend), ["PUT /orders/7/payments/ev_1"]);
}
