//! Faults that similar systems have shipped, against real sockets.

use tokio::sync::Semaphore;
use weft_host_api::service::BreakerState;

use super::*;

const PLAIN: &str = "timeout = '30s'\nbreaker = { min_calls = 1, sleep = '10ms' }\ncalls.get.path = '/{id}'\n";
const BATCHED: &str = "timeout = '30s'\n\
    calls.get = { path = '/{id}', batch = { path = '/?ids={id}', param = 'id', key = 'id', max = 100 } }";
const EACH_ID: &str = ".flat_map_ordered(|id| s::get(id).map(|x| x.id).on_error_resume(|e| just(-e.status)))";

/// Answers with the status that the id ends in. For ids over 1000, it waits for the gate first.
async fn gated() -> (Backend, Arc<Semaphore>) {
    let gate = Arc::new(Semaphore::new(0));
    let own = gate.clone();
    let backend = Backend::on_loopback(move |seen| {
        let plan = Plan::json(1).with_status(seen.ids()[0] as u16 % 1000);
        if seen.ids()[0] > 1000 { plan.behind(&own) } else { plan }
    });
    (backend.await, gate)
}

async fn trip(node: &Node) {
    assert_eq!(node.run("s::get(500)").await, "!500");
    assert_eq!(node.call("get").breaker_state(), BreakerState::Open);
    sleep(20).await;
}

#[test]
fn a_probe_whose_client_disconnects_allows_another() {
    in_real_time(async {
        let (backend, _gate) = gated().await;
        let node = Node::new(&backend, PLAIN);
        trip(&node).await;
        let probe = node.spawn("s::get(1200)");
        until(|| backend.calls() == 2).await;
        assert_eq!(node.run("s::get(200)").await, "!circuit_open");
        probe.abort();
        until(|| node.count("get", Outcome::Cancelled) == 1).await;
        assert_eq!(node.run("s::get(200)").await, "1");
    });
}

#[test]
fn only_the_probe_decides() {
    in_real_time(async {
        let (backend, gate) = gated().await;
        let node = Node::new(&backend, PLAIN);
        let mut held = Vec::new();
        for code in ["s::get(1200)", "s::get(1500)", "s::get(2200)"] {
            held.push(node.spawn(code));
            until(|| backend.calls() == held.len()).await;
        }
        trip(&node).await;
        let probe = node.spawn("s::get(3200)");
        until(|| backend.calls() == 5).await;
        held.pop().unwrap().abort();
        gate.add_permits(2);
        until(|| node.call("get").bulkhead_in_use() == 1).await;
        assert_eq!(node.call("get").breaker_state(), BreakerState::HalfOpen);
        gate.add_permits(2);
        assert_eq!(probe.await.unwrap(), "1");
        assert_eq!(node.call("get").breaker_state(), BreakerState::Closed);
    });
}

#[test]
fn a_probe_closes_the_breaker_with_a_404_or_under_take_or_zip() {
    in_real_time(async {
        let (backend, _gate) = gated().await;
        let node = Node::new(&backend, PLAIN);
        for probe in ["s::get(404)", "s::get(200).take(1)", "zip(s::get(200), just(1), |a, b| a)"] {
            trip(&node).await;
            node.run(probe).await;
            assert_eq!(node.call("get").breaker_state(), BreakerState::Closed, "{probe}");
        }
    });
}

#[test]
fn a_zip_that_fails_a_thousand_times_holds_no_permits() {
    in_real_time(async {
        let (backend, _gate) = gated().await;
        let node =
            Node::new(&backend, "timeout = '30s'\nbreaker = false\nmax_concurrent = 8\ncalls.get.path = '/{id}'");
        for _ in 0..1000 {
            assert_eq!(node.run("zip(s::get(1200), s::get(500), |a, b| a)").await, "!500");
        }
        until(|| node.call("get").bulkhead_in_use() == 0).await;
        assert_eq!(node.count("get", Outcome::Cancelled), 1000);
    });
}

#[test]
fn a_batch_sends_each_id_once_and_matches_by_key() {
    in_real_time(async {
        let backend = Backend::on_loopback(|_| Plan::items([9, 2, 1])).await;
        let node = Node::new(&backend, BATCHED);
        assert_eq!(node.run(&format!("from([1, 1, 2]){EACH_ID}")).await, "1 1 2");
        assert_eq!(node.run(&format!("from([1, 3, 2]){EACH_ID}")).await, "1 -404 2");
        assert_eq!(backend.lines(), ["GET /?ids=1,2", "GET /?ids=1,3,2"]);
    });
}

#[test]
fn a_failed_batch_fails_only_its_own_ids() {
    in_real_time(async {
        let answer =
            |seen: &backend::Seen| if seen.ids().contains(&150) { Plan::status(500) } else { Plan::items(seen.ids()) };
        let backend = Backend::on_loopback(answer).await;
        let answers = Node::new(&backend, BATCHED).run(&format!("from(0..250){EACH_ID}")).await;
        let expected = (0..250).map(|id| if (100..200).contains(&id) { -500 } else { id }.to_string());
        assert_eq!(answers, expected.collect::<Vec<_>>().join(" "));
        assert_eq!(backend.calls(), 3);
    });
}

#[test]
fn a_cache_miss_outlives_the_request_that_began_it() {
    in_real_time(async {
        for batch in ["", "calls.get.batch = { path = '/?ids={id}', param = 'id' }"] {
            let gate = Arc::new(Semaphore::new(0));
            let own = gate.clone();
            let backend = Backend::on_loopback(move |_| Plan::json(r#"{"1":{"1":1}}"#).behind(&own)).await;
            let node = Node::new(&backend, &format!("{PLAIN}calls.get.cache.ttl = '1h'\n{batch}"));
            let first = node.spawn("s::get(1)");
            until(|| backend.calls() == 1).await;
            let second = node.spawn("s::get(1).map(|x| x.len())");
            until(|| node.count("get", Outcome::Merged) == 1).await;
            first.abort();
            sleep(10).await;
            gate.add_permits(1);
            assert_eq!((second.await.unwrap(), backend.calls()), ("1".into(), 1));
        }
    });
}

#[test]
fn no_call_follows_the_timeout() {
    in_real_time(async {
        let (backend, _gate) = gated().await;
        let node = Node::new(&backend, "timeout = '100ms'\nretries = 100\ncalls.get.path = '/{id}'");
        assert_eq!(node.run("s::get(503)").await, "!timeout");
        let attempts = node.count("get", Outcome::Retried) + 1;
        sleep(300).await;
        assert!(backend.calls() as u64 <= attempts && node.count("get", Outcome::Retried) + 1 == attempts);
    });
}

#[test]
fn a_name_that_fails_recovers_and_moves_is_followed() {
    in_real_time(async {
        let backend = Backend::in_memory(|seen| Plan::json(seen.port));
        let addresses = [backend.listen(None).await, backend.listen(None).await];
        let node =
            Node::new(&backend, "url = 'http://api.test'\ntimeout = '30s'\nbreaker = false\ncalls.get.path = '/'");
        assert_eq!(node.run("s::get()").await, "!unavailable");
        for address in addresses {
            backend.state().names.insert("api.test", vec![address]);
            tokio::time::pause();
            tokio::time::advance(Duration::from_secs(5)).await;
            tokio::time::resume();
            node.run("s::get()").await;
            assert_eq!(node.run("s::get()").await, address.port().to_string());
        }
        backend.state().names.clear();
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(5)).await;
        tokio::time::resume();
        assert_eq!(node.run("concat(s::get(), s::get())").await, format!("{0} {0}", addresses[1].port()));
        assert_eq!(backend.take().pop().unwrap().header("host"), "api.test");
    });
}
