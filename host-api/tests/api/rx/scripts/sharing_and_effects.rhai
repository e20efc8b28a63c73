fn note(what) { note::put(what).detach() }
fn notes() { calls("note::put").map(|args| args[0]) }
fn listen() { mock("note::put", |what| ()) }

fn test_do_on_next_and_do_on_error_see_what_passes() {
    listen();
    let watched = concat([1, 2], error("boom")).do_on_next(|x| note(x)).do_on_error(|e| note(e.message));
    assert_eq(record(watched), [[0, "next", 1], [0, "next", 2], [0, "error", "script"]]);
    assert_eq(notes(), [1, 2, "boom"]);
}

fn test_do_finally_runs_once_however_it_ends() {
    listen();
    record(just(1).do_finally(|| note("complete")));
    record(error("x").do_finally(|| note("error")));
    record(interval(10).do_finally(|| note("take")).take(1));
    record(never().do_finally(|| note("timeout")).timeout(10));
    record(zip(never().do_finally(|| note("sibling")), never().timeout(10)));
    record(never().do_finally(|| note("left")), 10);
    assert_eq(notes(), ["complete", "error", "take", "timeout", "sibling", "left"]);
}

fn test_a_failing_cleanup_leaves_the_result_alone() {
    assert_eq(record(just(1).do_finally(|| { throw "x" })), [[0, "next", 1], [0, "complete"]]);
}

fn test_using_cleans_up_after_each_subscription() {
    listen();
    let held = using(|| "lock", |r| never().do_finally(|| note("inner")), |r| note(r));
    record(held.timeout(5).retry(1));
    assert_eq(record(using(|| "key", |r| { throw "x" }, |r| note(r))), [[0, "error", "script"]]);
    assert_eq(record(using(|| { throw "x" }, |r| never(), |r| note("unheld"))), [[0, "error", "script"]]);
    assert_eq(notes(), ["inner", "lock", "inner", "lock", "key"]);
}

fn test_cache_runs_once() {
    mock("note::get", |id| just(id).delay(10));
    let cached = note::get(7).cache();
    assert_eq(calls("note::get"), []);
    assert_eq(record(concat(zip(cached, cached), cached)), [[10, "next", [7, 7]], [10, "next", 7], [10, "complete"]]);
    assert_eq(calls("note::get"), [[7]]);
}

fn test_cache_outlasts_a_subscriber_that_leaves() {
    let cached = interval(10).take(3).cache();
    assert_eq(items(concat(cached.take(1), cached)), [0, 0, 1, 2]);
}

fn test_share_starts_with_the_nth_subscriber() {
    let live = interval(10).take(2).share(2);
    let both = merge(live.map(|x| `a${x}`), timer(100).flat_map(|t| live.map(|x| `b${x}`)));
    assert_eq(record(both).map(|event| event[0]), [110, 110, 120, 120, 120]);
    assert_eq(items(defer(|| { let s = from(0..1000).share(2); zip(s.count(), s.last()) })), [[1000, 999]]);
}

fn test_share_never_restarts() {
    listen();
    let live = interval(10).do_finally(|| note("stopped")).share();
    assert_eq(record(concat(live.take(1), live)), [[10, "next", 0], [10, "complete"]]);
    assert_eq(notes(), ["stopped"]);
    assert_eq(record(never().timeout(5).share().retry(3)), [[5, "error", "timeout"]]);
}

fn test_share_goes_on_when_a_slow_subscriber_leaves() {
    let live = from(0..5000).share(2);
    let stalled = live.concat_map(|x| never()).take_until(timer(50));
    assert_eq(record(merge(stalled, live.count())), [[50, "next", 5000], [50, "complete"]]);
}

fn test_detach_starts_now_and_replays_its_result() {
    let started = timer(100).detach();
    advance(60);
    assert_eq(record(started), [[40, "next", 0], [40, "complete"]]);
    assert_eq(record(started), [[0, "next", 0], [0, "complete"]]);
    assert_eq(record(error("x").detach()), [[0, "error", "script"]]);
}

fn test_detach_ignores_cancellation() {
    listen();
    let checkout = timer(100).flat_map(|t| note::put("paid")).detach();
    assert_eq(record(checkout.timeout(10)), [[10, "error", "timeout"]]);
    assert_eq(notes(), ["paid"]);
}

fn test_detached_work_has_a_time_limit() {
    assert_eq(record(interval(1000).ignore_elements().detach()), [[30000, "error", "timeout"]]);
}

fn nested_caches() { defer(|| just(nested_caches())).cache() }

fn test_a_long_chain_of_caches_is_dropped_safely() {
    assert_eq(items(just(nested_caches()).expand(|cached| cached).take(30000).count()), [30000]);
}
