//! Event streams and NDJSON from backends, alone and shared.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use super::{backend::gzip, *};

const CALLS: &str = "max_response = '2kB'\nforward_headers = ['authorization']\ncalls.get.path = '/'\n\
    calls.full = { path = '/', reply = 'full' }\ncalls.hot = { path = '/', shared = true, fallback = 'none' }";
const SSE: &str = "text/event-stream";
const NDJSON: &str = "application/x-ndjson";

/// The same however the bytes are cut up, and with gzip.
async fn read(code: &str, content_type: &'static str, text: &str) -> String {
    let mut answers = Vec::new();
    for (size, is_gzip) in [(1, false), (2, false), (7, true), (usize::MAX, false)] {
        let bytes = if is_gzip { gzip(text.as_bytes()) } else { text.into() };
        let backend = Backend::in_memory(move |_| {
            let plan =
                Plan::stream(content_type, stream::iter(bytes.chunks(size).map(<[u8]>::to_vec).collect::<Vec<_>>()));
            if is_gzip { plan.header("content-encoding", "gzip") } else { plan }
        });
        answers.push(Node::new(&backend, CALLS).run(code).await);
    }
    answers.dedup();
    answers.join(" OR ")
}

/// Each call gets a feed of its own.
fn feeding() -> (Backend, Arc<Mutex<Vec<UnboundedSender<String>>>>) {
    let feeds = Arc::<Mutex<Vec<_>>>::default();
    let own = feeds.clone();
    let backend = Backend::in_memory(move |_| {
        let (plan, feed) = Plan::feed();
        own.lock().push(feed);
        plan
    });
    (backend, feeds)
}

/// Writes events of about 1 kB for as long as they are read, and counts them.
fn firehose() -> (Backend, Arc<AtomicUsize>) {
    let written = Arc::new(AtomicUsize::new(0));
    let own = written.clone();
    let backend = Backend::in_memory(move |_| {
        let (written, padding) = (own.clone(), "x".repeat(1000));
        let event = move || format!("data: [{}, \"{padding}\"]\n\n", written.fetch_add(1, Relaxed));
        Plan::stream(SSE, stream::repeat_with(event))
    });
    (backend, written)
}

#[test]
fn events_are_parsed_however_they_arrive() {
    paused(async {
        let text = "\u{feff}data: {\"a\":\r\ndata:1}\r\n\r\n: hello\n\nevent: tick\rid: 7\rdata: é\r\rretry: 5\ndata: [DONE]\n\n";
        assert_eq!(read("s::get().map(|x| x?.len())", SSE, text).await, "1 1 6");
        let fields = "s::full().map(|e| [e.event, e.id])";
        assert_eq!(read(fields, SSE, text).await, r#"["message",null] ["tick","7"] ["message","7"]"#);
        assert_eq!(read("s::get()", NDJSON, "{\"a\":1}\r\n\n2\n\"end\"").await, r#"{"a":1} 2 "end""#);
    });
}

#[test]
fn a_bad_stream_never_looks_complete() {
    paused(async {
        let long = "1".repeat(2100);
        for (content_type, text) in [
            (SSE, "data: 1\n\ndata: {\"a\n\ndata: 2\n\n".to_owned()),
            (SSE, "data: 1\n\ndata: 2\n".into()),
            (SSE, "data: 1\n\nda".into()),
            (SSE, format!("data: 1\n\ndata: {long}\n\n")),
            (SSE, format!("data: 1\n\n{}\n", "data: x\n".repeat(1100))),
            (NDJSON, "1\nnope\n2\n".into()),
            (NDJSON, "1\n[2".into()),
            (NDJSON, format!("1\n{long}\n")),
        ] {
            for code in ["s::get()", "s::hot()"] {
                assert_eq!(read(code, content_type, &text).await, "1 !invalid_response", "{text}");
            }
        }
    });
}

#[test]
fn a_stream_outlasts_the_timeout_and_holds_its_permit_until_it_is_dropped() {
    paused(async {
        let (backend, feeds) = feeding();
        let node = Node::new(&backend, CALLS);
        let both = node.spawn("merge(s::get(), s::get()).take(2)");
        sleep(60_000).await;
        assert_eq!(node.call("get").bulkhead_in_use(), 2);
        feeds.lock().iter().for_each(|feed| feed.send("data: 1\n\n".into()).unwrap());
        assert_eq!(both.await.unwrap(), "1 1");
        sleep(1).await;
        assert_eq!((node.call("get").bulkhead_in_use(), backend.state().open_connections), (0, 0));
    });
}

#[test]
fn a_stream_is_read_only_on_demand() {
    paused(async {
        let (backend, written) = firehose();
        let node = Node::new(&backend, CALLS);
        let mut items = node.items(&node.scope(&[]), "s::get()");
        items.next().await.unwrap().unwrap();
        sleep(60_000).await;
        assert!(written.load(Relaxed) < 1000);
    });
}

#[test]
fn long_streams_and_many_calls_leave_the_memory_account_level() {
    paused(async {
        let (streaming, _) = firehose();
        let limits = "\n[limits]\nmemory = '400kB'\ncalls = 100000";
        let node = Node::new(&streaming, &format!("{CALLS}{limits}"));
        assert_eq!(node.run("concat(s::get().take(3000), s::hot().take(3000)).count()").await, "6000");
        assert_eq!(node.run("s::get().take(3000).to_list()").await, "!limit");

        let backend = Backend::in_memory(|seen| Plan::items(seen.ids().into_iter().chain(0..10)).after(2));
        let calls = "calls.get.path = '/{id}'\ncalls.post = { method = 'POST', path = '/' }\n\
            calls.many = { path = '/{id}', batch = { path = '/{id}', param = 'id', key = 'id' } }\n\
            calls.kept = { path = '/{id}', cache.ttl = '1h' }";
        let node = Node::new(&backend, &format!("{calls}{limits}"));
        for call in [
            "merge(s::get(`${id}`), s::get(id))",
            "merge(s::many(`${id}`), s::many(id + 1))",
            "merge(s::kept(id), s::post([id, id]))",
            "merge(s::get(id), s::many(id)).timeout(1).on_error_resume(|e| [1, 2])",
        ] {
            assert_eq!(node.run(&format!("from(0..2500).concat_map(|id| {call}).count()")).await, "5000", "{call}");
        }
        assert_eq!(node.run("from(0..2500).concat_map(|id| s::get(id)).to_list()").await, "!limit");
    });
}

#[test]
fn looking_into_wide_replies_neither_costs_nor_earns_memory() {
    paused(async {
        let backend = Backend::in_memory(|_| Plan::json(format!("{:?}", [[0]; 1000])));
        let calls = "calls.get.path = '/{id}'\ncalls.kept = { path = '/{id}', cache.ttl = '1h' }";
        let node = Node::new(&backend, &format!("{calls}\n[limits]\nmemory = '400kB'"));
        assert_eq!(node.run("from(0..300).concat_map(|id| s::kept(id).map(|all| all[500])).count()").await, "300");
        let hoard = "from(0..300).concat_map(|id| s::get(id).map(|all| all[500].to_json() + all.to_json().sub_string(0, 2000)))";
        assert_eq!(node.run(&format!("{hoard}.to_list()")).await, "!limit");
    });
}

#[test]
fn subscribers_share_a_connection_unless_their_credentials_differ() {
    paused(async {
        let (backend, feeds) = feeding();
        let node = Node::new(&backend, CALLS);
        let subscribe = |user| tokio::task::spawn_local(node.run_as(user, "s::hot()"));
        let (ann, first, bob) = (subscribe("ann"), subscribe("ann"), subscribe("bob"));
        sleep(1).await;
        let publish = |number| {
            for (feed, seen) in feeds.lock().iter().zip(&backend.state().seen) {
                feed.send(format!("data: {}{number}\n\n", seen.header("authorization"))).unwrap();
            }
        };
        publish(1);
        sleep(1).await;
        first.abort();
        let late = subscribe("ann");
        sleep(1).await;
        publish(2);
        feeds.lock().clear();
        let answers = [ann.await.unwrap(), late.await.unwrap(), bob.await.unwrap()];
        assert_eq!(answers, [r#""ann1" "ann2""#, r#""ann2""#, r#""bob1" "bob2""#]);
        assert_eq!(backend.calls(), 2);

        let last = subscribe("ann");
        sleep(1).await;
        last.abort();
        sleep(1).await;
        assert!(feeds.lock()[0].is_closed());
        backend.answer(|_| Plan::status(503));
        assert_eq!(node.run("merge(s::hot(), s::hot())").await, r#""none" "none""#);
    });
}

#[test]
fn a_newcomer_does_not_wait_for_one_who_has_stalled() {
    paused(async {
        let (backend, _) = firehose();
        let node = Node::new(&backend, CALLS);
        let mut stalled = node.items(&node.scope(&[]), "s::hot()");
        stalled.next().await.unwrap().unwrap();
        sleep(100).await;
        assert_eq!(node.run("s::hot().timeout(5).take(2000).count()").await, "2000");
    });
}

#[test]
fn large_replies_take_turns_so_that_they_fit_in_the_request_s_memory() {
    paused(async {
        let backend = Backend::in_memory(|_| {
            let pieces = stream::iter(0..4).then(|_| sleep(10)).map(|()| vec![b'x'; 300_000]);
            Plan::stream("text/plain", pieces).header("content-length", "1200000")
        });
        let node = Node::new(&backend, "calls.get.path = '/{id}'\n[limits]\nmemory = '10MB'");
        let fan_out = node.spawn("from(0..40).flat_map(|id| s::get(id).map(|text| id)).count()");
        until(|| node.count("get", Outcome::Success) > 0).await;
        assert!(node.count("get", Outcome::Success) < 40);
        assert_eq!(fan_out.await.unwrap(), "40");
    });
}

#[test]
fn a_stalled_subscriber_overflows_and_holds_up_nobody() {
    paused(async {
        let (backend, _) = firehose();
        let node = Node::new(&backend, CALLS);
        let start = tokio::time::Instant::now();
        let mut stalled = node.items(&node.scope(&[]), "s::hot()");
        // Slower than the backend, but the fastest that there is.
        let steady =
            node.spawn("s::hot().take(6000).buffer(100).concat_map(|events| just(events[0][0]).delay(1)).last()");
        stalled.next().await.unwrap().unwrap();
        assert_eq!(steady.await.unwrap(), "5900");
        assert!(start.elapsed().as_millis() < 200);
        assert_eq!(show(stalled.next().await.unwrap()), "!overflow");
    });
}
