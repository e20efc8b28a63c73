//! Calls on a node that is short of places, sockets or memory, on a paused clock.

use futures_util::future::join_all;
use tokio::time::Instant;
use weft_host_api::{scope::ShedReason, service::BreakerState};

use super::*;

const GET: &str = "calls.get.path = '/{id}'\nbreaker.min_calls = 1\n";
/// Takes an eighth of the default bulkhead.
const FAN_OUT: &str = "from(0..64).flat_map(|id| s::get(id)).count()";

/// Starts a request every `gap` milliseconds. Gives each one's output, and the milliseconds that it took.
async fn offer(node: &Node, code: &str, gap: u64, count: usize) -> Vec<(String, u128)> {
    let mut requests = Vec::new();
    for _ in 0..count {
        let (request, began) = (node.run(code), Instant::now());
        requests.push(tokio::task::spawn_local(async move { (request.await, began.elapsed().as_millis()) }));
        sleep(gap).await;
    }
    join_all(requests).await.into_iter().map(Result::unwrap).collect()
}

#[test]
fn a_full_bulkhead_finishes_the_fan_outs_that_it_begins() {
    for (settings, most_connections) in [("", 512), ("max_concurrent = 256", 256)] {
        paused(async {
            let backend = Backend::in_memory(|_| Plan::json(1).after(200));
            let node = Node::new(&backend, &format!("{GET}{settings}"));
            // Three times what 512 places carry, for two seconds.
            let ends = offer(&node, FAN_OUT, 8, 250).await;
            let served = ends.iter().filter(|(output, _)| output == "64").count();
            assert!(ends.iter().all(|(output, _)| output == "64" || output == "!rejected"));
            assert!(served >= most_connections / 64 * 9, "{served} were served with `{settings}`");
            assert_eq!((backend.calls(), backend.state().connections), (served * 64, most_connections));
            assert!(ends[150..].iter().all(|(output, took)| *took <= if output == "64" { 450 } else { 100 }));
            assert_eq!(
                (node.call("get").breaker_state(), node.call("get").bulkhead_in_use()),
                (BreakerState::Closed, 0)
            );
        });
    }
}

#[test]
fn a_bulkhead_refuses_at_once_the_requests_that_it_could_not_let_in_in_time() {
    paused(async {
        let backend = Backend::in_memory(|_| Plan::json(1).after(100));
        // Twelve times what 512 places carry, and over before any request has waited 700 ms.
        let ends = offer(&Node::new(&backend, GET), FAN_OUT, 1, 600).await;
        let at_once = ends.iter().filter(|(output, took)| output == "!rejected" && *took == 0).count();
        assert!(at_once >= 250, "{at_once} were refused at once");
        assert_eq!(backend.calls(), 64 * ends.iter().filter(|(output, _)| output == "64").count());
    });
}

#[test]
fn a_burst_waits_for_the_default_bulkhead() {
    paused(async {
        let backend = Backend::in_memory(|_| Plan::json(1).after(96));
        let ends = offer(&Node::new(&backend, GET), FAN_OUT, 4, 50).await;
        assert!(ends.iter().all(|(output, _)| output == "64"), "{ends:?}");
    });
}

#[test]
fn a_request_does_not_wait_for_its_own_calls() {
    paused(async {
        let backend = Backend::in_memory(|_| Plan::json(1).after(100));
        let node = Node::new(&backend, &format!("{GET}max_concurrent = 2"));
        let code = "from(0..3).flat_map(|id| s::get(id).on_error_return(0))";
        assert_eq!(node.run(code).await, "0 1 1");
    });
}

#[test]
fn a_call_that_spent_its_time_waiting_is_no_fault_of_the_backend() {
    paused(async {
        let backend = Backend::in_memory(|_| Plan::json(1).after(600));
        let node = Node::new(&backend, GET);
        let ends = offer(&node, FAN_OUT, 1, 9).await;
        assert_eq!((&*ends[7].0, &*ends[8].0), ("64", "!rejected"));
        assert_eq!((node.count("get", Outcome::Timeout), node.call("get").breaker_state()), (0, BreakerState::Closed));
    });
}

#[test]
fn a_cancelled_read_keeps_its_connection_only_for_a_small_reply_that_comes_soon() {
    let plan = |seen: &backend::Seen| match seen.ids()[0] {
        0 => Plan::json(1).after(100),
        1 => Plan::stream("application/json", stream::iter(["[1", "]"])).after(100),
        2 => Plan::json(1).after(300),
        3 => Plan::json("1".repeat(100_000)).after(100),
        _ => Plan::stream("text/event-stream", stream::pending::<Vec<u8>>()).after(100),
    };
    for (id, open_connections) in [1, 1, 0, 0, 0].into_iter().enumerate() {
        paused(async {
            let backend = Backend::in_memory(plan);
            let node = Node::new(&backend, GET);
            assert_eq!(node.run(&format!("s::get({id}).timeout(10)")).await, "!timeout");
            sleep(if id < 3 { 210 } else { 95 }).await;
            assert_eq!((backend.state().open_connections, node.call("get").bulkhead_in_use()), (open_connections, 0));
            assert_eq!(node.run("s::get(0)").await, "1");
            assert_eq!(backend.state().connections, 2 - open_connections, "for {id}");
        });
    }
}

#[test]
fn a_lack_of_sockets_frees_idle_ones_and_spares_the_breaker() {
    for errno in [libc::EMFILE, libc::EADDRNOTAVAIL] {
        paused(async {
            let backend = Backend::in_memory(|_| Plan::json(1).after(200));
            let node = Node::new(&backend, &format!("{GET}calls.other = {{ path = '/', url = 'http://127.0.0.1:2' }}"));
            backend.state().most_connections = Some((1, errno));
            assert_eq!(node.run("s::other()").await, "1");
            let scope = node.scope(&[]);
            assert_eq!(node.run_in(&scope, "s::get(1)").await, "1");
            assert_eq!(node.run_in(&scope, "merge(s::get(1), s::get(2))").await, "!rejected");
            assert_eq!(scope.origin.tenant.shed_count(ShedReason::Sockets), 1);
            assert_eq!(node.call("get").breaker_state(), BreakerState::Closed);
        });
    }
}

#[test]
fn a_reply_counts_towards_its_app_from_its_first_byte() {
    paused(async {
        let backend = Backend::in_memory(|_| {
            let start = stream::iter([" ".repeat(100_000)]).chain(stream::pending());
            Plan::stream("application/json", start).header("content-length", "1048576")
        });
        let node = Node::new(&backend, GET);
        let scope = node.scope(&[]);
        let tenant = &scope.origin.tenant;
        tenant.allow_growth(3 << 19);
        let first = tokio::task::spawn_local(node.run_in(&scope, "s::get(1)"));
        sleep(10).await;
        assert_eq!(tenant.held_bytes(), 1 << 20);
        assert_eq!(node.run_in(&scope, "s::get(2)").await, "!rejected");
        first.abort();
        sleep(10).await;
        assert_eq!((tenant.held_bytes(), tenant.shed_count(ShedReason::Memory)), (0, 1));
        assert_eq!(node.call("get").breaker_state(), BreakerState::Closed);
    });
}

#[test]
fn large_replies_wait_unread_for_their_app_s_room_and_no_backend_is_blamed() {
    paused(async {
        let backend = Backend::in_memory(|_| {
            let rest = stream::once(sleep(300)).map(|()| " ".repeat((1 << 20) - 1));
            Plan::stream("application/json", stream::iter(["1".into()]).chain(rest)).header("content-length", "1048576")
        });
        let node = Node::new(&backend, &format!("{GET}timeout = '1s'"));
        let tenant = weft_host_api::scope::Tenant::new("t");
        tenant.set_reply_room(2 << 20);
        let request = |node: &Node| {
            let limits = weft_host_api::config::Limits { cpu: Duration::from_secs(60), ..node.config.limits };
            let scope = Scope::new(Origin { tenant: tenant.clone(), ..Origin::local("t", limits) });
            tokio::task::spawn_local(node.run_in(&scope, "s::get(1)"))
        };
        let requests = Vec::from_iter((0..5).map(|_| request(&node)));
        sleep(100).await;
        assert_eq!(tenant.held_bytes(), 2 << 20);
        assert!(join_all(requests).await.into_iter().all(|output| output.unwrap() == "1"));

        let hurried = Node::new(&backend, &format!("{GET}timeout = '100ms'"));
        let _holders = [request(&node), request(&node)];
        sleep(10).await;
        assert_eq!(request(&hurried).await.unwrap(), "!rejected");
        assert_eq!(hurried.call("get").breaker_state(), BreakerState::Closed);
    });
}

#[test]
fn a_large_reply_is_used_before_the_next_is_scanned() {
    paused(async {
        let backend = Backend::in_memory(|_| Plan::json(format!("[{}1]", " ".repeat(100_000))).after(10));
        let node = Rc::new(Node::new(&backend, GET));
        let (tenant, used) = (weft_host_api::scope::Tenant::new("t"), Rc::new(RefCell::new(Vec::new())));
        let requests = (0..16).map(|_| {
            let scope = Scope::new(Origin { tenant: tenant.clone(), ..Origin::local("t", node.config.limits) });
            let (mut items, node, used) = (node.items(&scope, "s::get(1)"), node.clone(), used.clone());
            tokio::task::spawn_local(async move {
                items.next().await.unwrap().unwrap();
                used.borrow_mut().push(node.count("get", Outcome::Success));
            })
        });
        join_all(Vec::from_iter(requests)).await;
        assert_eq!(*used.borrow(), Vec::from_iter(1..=16));
    });
}
