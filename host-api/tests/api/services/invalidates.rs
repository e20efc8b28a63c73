//! `invalidates`, on a paused clock.

use super::*;

const CALLS: &str = "forward_headers = ['authorization']
    calls.item = { path = '/{id}{?lang}', cache = { ttl = '1m', stale_if_error = '1h' } }
    calls.list = { path = '/list{?page}', cache.ttl = '1m' }
    calls.row = { path = '/{id}', cache.ttl = '1m', batch = { path = '/?ids={id}', param = 'id' } }
    calls.save = { method = 'PUT', path = '/{id}', invalidates = ['item', 's::list', 'row'] }";

/// A read gives the number of writes before it arrived, after `delay` ms.
fn counting_writes(delay: u64) -> Backend {
    let mut writes = 0;
    Backend::in_memory(move |seen| match &seen.line {
        line if line.starts_with("PUT") => {
            writes += 1;
            Plan::json(0)
        }
        line if line.contains("ids=") => Plan::json(format!(r#"{{"1": {writes}}}"#)).after(delay),
        _ => Plan::json(writes).after(delay),
    })
}

#[test]
fn a_write_drops_the_entries_that_share_its_arguments_for_all_users() {
    paused(async {
        let node = Node::new(&counting_writes(1), CALLS);
        let read = |user| {
            node.run_as(user, "concat(s::item(1, `de`), s::item(1, ()), s::item(2, `de`), s::list(1), s::row(1))")
        };
        // The second time fills the worker's own cache.
        assert_eq!([read("ada").await, read("ada").await, read("bob").await], ["0 0 0 0 0"; 3]);
        node.run_as("ada", "s::save(`1`, 5)").await;
        assert_eq!([read("ada").await, read("ada").await, read("bob").await], ["1 1 0 1 1"; 3]);
        assert_eq!(node.count("item", Outcome::Success), 6 + 4);
    });
}

#[test]
fn a_write_drops_the_entry_for_its_path_however_the_segments_are_given() {
    let calls = "calls.file = { path = '/files{/rest*}', cache.ttl = '1m' }
        calls.save = { method = 'PUT', path = '/files{/rest*}', invalidates = ['file'] }";
    for rest in ["[`a`, 7]", "`a/7`", "`/a/7`"] {
        paused(async {
            let node = Node::new(&counting_writes(1), calls);
            let read = "concat(s::file([`a`, 7]), s::file(`a/7`), s::file(`a7`), s::file(`7/a`))";
            assert_eq!(node.run(read).await, "0 0 0 0");
            node.run(&format!("s::save({rest}, 5)")).await;
            assert_eq!(node.run(read).await, "1 1 0 0", "{rest}");
        });
    }
}

#[test]
fn a_load_that_began_before_a_write_is_neither_joined_nor_kept() {
    for (read, is_replaced) in
        [("s::item(1, ())", true), ("s::item(1, ())", false), ("s::row(1)", true), ("s::row(1)", false)]
    {
        paused(async {
            let backend = counting_writes(100);
            let node = Node::new(&backend, CALLS);
            let early = node.spawn(read);
            sleep(10).await;
            node.run("s::save(1, 5)").await;
            // A later load overtakes the early one.
            backend.answer(|seen| Plan::json(if seen.line.contains("ids=") { r#"{"1": 1}"# } else { "1" }));
            if is_replaced {
                assert_eq!(node.run(read).await, "1");
            }
            assert_eq!([early.await.unwrap(), node.run(read).await, node.run(read).await], ["0", "1", "1"]);
            assert_eq!(backend.calls(), 3);
        });
    }
}

#[test]
fn a_request_s_own_batch_from_before_another_s_write_is_not_kept() {
    paused(async {
        let node = Node::new(&counting_writes(100), CALLS);
        let both = node.spawn("merge(s::row(1), timer(50).flat_map(|_n| s::row(1)))");
        sleep(10).await;
        node.run("s::save(1, 5)").await;
        assert_eq!([both.await.unwrap(), node.run("s::row(1)").await], ["0 1", "1"]);
    });
}

#[test]
fn a_write_that_may_have_arrived_drops_even_the_stale_entry() {
    for plan in [|| Plan::status(500), || Plan::json(0).after(5000)] {
        paused(async {
            let backend = counting_writes(1);
            let node = Node::new(&backend, CALLS);
            node.run("concat(s::item(1, ()), s::item(2, ()))").await;
            sleep(61_000).await;
            backend.answer(move |seen| if seen.line.starts_with("PUT") { plan() } else { Plan::status(503) });
            node.run("s::save(1, 5)").await;
            assert_eq!(node.run("concat(s::item(2, ()), s::item(1, ()))").await, "0 !503");
        });
    }
}

#[test]
fn a_write_that_was_never_sent_drops_nothing() {
    paused(async {
        let node = Node::new(&counting_writes(1), CALLS);
        node.run("s::item(1, ())").await;
        node.config.services.service("s").unwrap().force_breakers(weft_host_api::service::Forced::Open);
        assert_eq!([node.run("s::save(1, 5)").await, node.run("s::item(1, ())").await], ["!circuit_open", "0"]);
    });
}

#[test]
fn a_write_under_an_old_config_reaches_the_new_one_s_cache() {
    paused(async {
        let mut node = Node::new(&counting_writes(1), CALLS);
        let write = node.spawn("timer(100).flat_map(|_n| s::save(1, 5))");
        node.reload(&CALLS.replace("'1m'", "'2m'"));
        assert_eq!(node.run("s::item(1, ())").await, "0");
        write.await.unwrap();
        assert_eq!(node.run("s::item(1, ())").await, "1");
    });
}
