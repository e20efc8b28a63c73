fn numbers(n) { items(from(0..n)) }
fn ending(source) { record(source.ignore_elements())[0] }

fn test_no_window_or_buffer_is_empty() {
    assert_eq(items(from(0..4).window(2).flat_map(|w| w.to_list())), [[0, 1], [2, 3]]);
    assert_eq(items(from(0..4).buffer(2)), [[0, 1], [2, 3]]);
    assert_eq(items(from([0, 0, 1]).split_when(|x| x == 0).flat_map(|w| w.to_list())), [[0], [0, 1]]);
    assert_eq(items(empty().window(2).count()), [0]);
}

fn test_items_are_kept_for_a_later_subscriber() {
    let groups = from(0..6).group_by(|x| x % 2);
    assert_eq(items(groups.concat_map(|g| g.to_list())), [[0, 2, 4], [1, 3, 5]]);
    assert_eq(items(groups.to_list().flat_map(|all| zip(all))), [[0, 1], [2, 3], [4, 5]]);
    assert_eq(items(interval(1).take(4).window(2).delay(50).concat_map(|w| w)), [0, 1, 2, 3]);
}

fn test_groups_keep_source_order_and_end_in_order() {
    for keys in [2, 5, 16, 17, 200] {
        for source in [from(0..1000), timer(1).flat_map(|t| 0..1000), interval(1).take(1000)] {
            let groups = source.group_by(|x| x % keys);
            assert_eq(items(groups.flat_map(|g| g)), numbers(1000), `${keys} keys`);
            assert_eq(items(groups.flat_map(|g| g.count().map(|n| g.key))), numbers(keys), `${keys} keys`);
        }
    }
}

fn test_order_holds_however_the_keys_fall() {
    let values = numbers(300).map(|x| x * x * 7919 % 1009);
    for keys in [2, 3, 7, 40] {
        assert_eq(items(from(values).group_by(|x| x % keys).flat_map(|g| g)), values, `${keys} keys`);
    }
}

fn test_a_window_ends_before_the_next_starts() {
    let windows = interval(10).take(5).split_when(|x| x % 2 == 0);
    assert_eq(items(windows.switch_map(|w| w.to_list())), [[0, 1], [2, 3], [4]]);
    assert_eq(items(windows.flat_map(|w| w.count().start_with("new"))), ["new", 2, "new", 2, "new", 1]);
}

fn test_a_group_may_have_several_subscribers() {
    let averages = from(1..7).group_by(|x| x % 2).flat_map(|g| zip(g.reduce(0, |a, x| a + x), g.count(), |sum, n| sum / n));
    assert_eq(items(averages), [3, 4]);
}

fn test_an_ignored_or_finished_group_blocks_nothing() {
    let groups = from(0..20000).group_by(|x| x % 2);
    assert_eq(items(groups.filter(|g| g.key == 1).flat_map(|g| g.count())), [10000]);
    assert_eq(items(groups.take(1).flat_map(|g| g.count())), [10000]);
    assert_eq(items(groups.flat_map(|g| g.first())), [0, 1]);
}

fn test_one_that_blocks_its_source_for_good_overflows() {
    let source = from(0..20000);
    assert_eq(ending(source.group_by(|x| x % 2).concat_map(|g| g.count()))[2], "overflow");
    assert_eq(ending(source.group_by(|x| x).flat_map(|g| g.count()))[2], "overflow");
    assert_eq(ending(source.window(10000).to_list())[2], "overflow");
    assert_eq(ending(source.group_by(|x| x % 2).flat_map(|g| g.concat_map(|x| if x == 0 { never() } else { [] })))[2], "overflow");
}

fn test_a_slow_subscriber_only_slows_the_source() {
    assert_eq(items(from(0..12000).window(6000).concat_map(|w| w.count().delay(100))), [6000, 6000]);
    let slow_and_fast = from(0..12000).group_by(|x| x % 2).flat_map(|g| g.buffer(50).concat_map(|b| from(b).delay(g.key)));
    assert_eq(items(slow_and_fast.count()), [12000]);
}

fn test_an_error_reaches_groups_after_their_items() {
    let groups = concat(0..3, error("x")).group_by(|x| x % 2);
    let seen = record(groups.flat_map(|g| g.on_error_return("failed").to_list()));
    assert_eq(seen, [[0, "next", [0, 2, "failed"]], [0, "next", [1, "failed"]], [0, "error", "script"]]);
}

fn test_head_and_tail() {
    let rows = interval(10).take(3).head_and_tail().flat_map(|parts| parts.tail.map(|x| [parts.head, x]));
    assert_eq(record(rows), [[20, "next", [0, 1]], [30, "next", [0, 2]], [30, "complete"]]);
    assert_eq(record(empty().head_and_tail()), [[0, "complete"]]);
    assert_eq(items(just(1).head_and_tail().flat_map(|parts| parts.tail)), []);
    assert_eq(record(interval(10).head_and_tail().map(|parts| parts.head)), [[10, "next", 0], [10, "complete"]]);
}
