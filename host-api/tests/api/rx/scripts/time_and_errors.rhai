fn times(source) { record(source).map(|event| event[0]) }
fn caught(source) { items(source.on_error_resume(|e| just(e)))[-1] }
fn slowly(source, ms) { source.concat_map(|x| just(x).delay(ms)) }

fn test_a_late_consumer_gets_missed_ticks_at_once() {
    let late = interval(10).take(5).head_and_tail().flat_map(|parts| timer(35).flat_map(|t| parts.tail));
    assert_eq(times(late), [45, 45, 45, 50, 50]);
}

fn test_delay_passes_an_error_at_once() {
    assert_eq(record(timeline([[5, "next", 1], [10, "error", "status"]]).delay(100)), [[10, "error", "status"]]);
    assert_eq(record(timeline([[5, "next", 1], [50, "complete"]]).delay(10)), [[15, "next", 1], [50, "complete"]]);
    assert_eq(record(from([1, 2]).delay(0)), [[0, "next", 1], [0, "next", 2], [0, "complete"]]);
}

fn test_sample_emits_the_pending_item_at_completion() {
    let source = timeline([[5, "next", 1], [215, "next", 2], [330, "next", 3], [340, "complete"]]);
    assert_eq(record(source.sample(100)), [[100, "next", 1], [300, "next", 2], [340, "next", 3], [340, "complete"]]);
}

fn test_buffer_time_is_timed_from_the_first_item_and_drops_its_batch_on_error() {
    let source = timeline([[500, "next", 1], [590, "next", 2], [700, "next", 3], [710, "error", "script"]]);
    assert_eq(record(source.buffer_time(100)), [[600, "next", [1, 2]], [710, "error", "script"]]);
}

fn test_timers_upstream_stay_on_time_behind_a_busy_operator() {
    let bursts = timeline([[0, "next", 1], [30, "next", 2], [60, "next", 3], [90, "complete"]]);
    assert_eq(items(slowly(bursts.debounce(10), 100)), [1, 2, 3]);
    assert_eq(items(zip(bursts.throttle(10), interval(100), |x, t| x)), [1, 2, 3]);
}

fn test_a_slow_consumer_is_not_held_against_a_timeout() {
    assert_eq(items(slowly(interval(5).take(100).timeout(10), 50).count()), [100]);
}

fn test_retry_backoff_doubles_with_jitter() {
    let seen = [];
    for round in 0..20 {
        let at = times(concat(just(1), error("x")).retry_backoff(3, 100));
        assert_eq(at.len(), 5);
        for step in 0..3 {
            let wait = at[step + 1] - at[step];
            assert(wait >= 75 << step && wait <= 100 << step, `wait ${step} was ${wait}`);
        }
        seen.push(at[3]);
    }
    assert(items(from(seen).distinct()).len() > 1, "no jitter");
    assert_eq(record(error("x").retry_backoff(0, 100)), [[0, "error", "script"]]);
}

fn test_retry_when_fails_with_the_error_of_its_observable() {
    assert_eq(record(error("x").retry_when(|e, attempt| never().timeout(5))), [[5, "error", "timeout"]]);
}

fn test_only_resume_and_map_stop_an_abort() {
    let denied = defer(|| abort(403, "no"));
    for source in [denied.on_error_return(1), denied.on_error_complete(), denied.retry(2),
                   denied.retry_backoff(2, 10), denied.retry_when(|e, attempt| empty())] {
        assert_eq(record(source), [[0, "error", "abort"]]);
    }
    assert_eq(caught(denied).status, 403);
    assert_eq(caught(denied.on_error_map(|e| "never")), #{ kind: "abort", message: "never", status: 403 });
}

fn test_nothing_stops_a_limit() {
    let spent = timeline([[0, "error", "limit"]]);
    for source in [spent.on_error_return(1), spent.on_error_resume(|e| [1]), spent.on_error_map(|e| abort(400, "x"))] {
        assert_eq(record(source), [[0, "error", "limit"]]);
    }
}

fn test_on_error_map_keeps_kind_and_status() {
    mock("note::get", |id| abort(404, "gone"));
    let e = caught(note::get(1).on_error_map(|e| "no such note"));
    assert_eq([e.kind, e.status, e.service, e.message], ["status", 404, "note", "no such note"]);
    assert_eq(caught(note::get(1).on_error_map(|e| abort(410, "gone"))).status, 410);
}

fn test_a_handler_handles_one_error_only() {
    assert_eq(caught(error("first").on_error_resume(|e| error("second"))).message, "second");
}

fn test_overflow_strategies() {
    let source = interval(10).take(10);
    assert_eq(items(slowly(source.on_backpressure_buffer(2, "drop_oldest"), 1000)), [0, 8, 9]);
    assert_eq(items(slowly(source.on_backpressure_buffer(2, "drop_newest").map(|x| x), 1000)), [0, 1, 2]);
    let failing = record(slowly(source.on_backpressure_buffer(2, "error"), 1000));
    assert_eq(failing, [[1010, "next", 0], [2010, "next", 1], [3010, "next", 2], [3010, "error", "overflow"]]);
    assert_eq(items(zip(source.on_backpressure_buffer(1, "drop_oldest"), interval(1000), |x, t| x)), [0, 9]);
}

fn test_a_consumer_that_keeps_up_loses_nothing() {
    let bursts = interval(10).take(3).flat_map(|t| 0..5000);
    assert_eq(items(bursts.on_backpressure_buffer(1, "error").count()), [15000]);
}
