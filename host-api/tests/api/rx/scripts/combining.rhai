fn after(ms, item) { just(item).delay(ms) }
fn numbers(n) { items(from(0..n)) }

fn test_all_fills_a_map_or_an_array() {
    let page = all(#{ a: after(30, 1), b: after(10, 2), none: empty(), plain: [1, 2] });
    assert_eq(record(page), [[30, "next", #{ a: 1, b: 2, none: (), plain: [1, 2] }], [30, "complete"]]);
    assert_eq(items(all([after(5, 1), "x", just(())])), [[1, "x", ()]]);
    assert_eq(items(concat(all([]), all(#{}), all(parse_json("{\"z\":1}")))), [[], #{}, #{ z: 1 }]);
}

fn test_all_fails_with_its_first_error_or_a_second_item() {
    assert_eq(record(all([never(), never().timeout(7)])), [[7, "error", "timeout"]]);
    let message = items(all(#{ ticks: interval(5) }).on_error_resume(|e| [e.message]))[0];
    assert(message.contains("`ticks`") && message.contains("to_list"), message);
}

fn test_array_forms_take_any_length() {
    for n in [1, 2, 16, 17, 100] {
        let expected = numbers(n);
        let inputs = expected.map(|i| after(200 - i, i));
        let reversed = expected.map(|i| n - 1 - i);
        assert_eq(items(zip(inputs)), [expected]);
        assert_eq(items(combine_latest(inputs)), [expected]);
        assert_eq(items(all(inputs)), [expected]);
        assert_eq(items(concat(inputs)), expected);
        assert_eq(items(merge(inputs)), reversed);
        assert_eq(items(race(inputs)), [n - 1]);
    }
}

fn test_array_forms_of_nothing_complete() {
    for source in [zip([]), combine_latest([]), concat([]), merge([]), race([])] {
        assert_eq(record(source), [[0, "complete"]]);
    }
}

fn test_arrays_and_ranges_stand_for_observables() {
    assert_eq(items(concat([1, 2], 3..=4, [5])), [1, 2, 3, 4, 5]);
    assert_eq(items(zip([[1, 2], [3, 4]])), [[1, 3], [2, 4]]);
    assert_eq(items(merge([1, 2])), [1, 2]);
    assert_eq(items(empty().switch_if_empty([1, 2]).flat_map(|x| 0..x)), [0, 0, 1]);
    assert_eq(items(from(9223372036854775806..=9223372036854775807)).len(), 2);
}

fn test_an_array_that_is_a_value_stays_one_item() {
    assert_eq(items(empty().default_if_empty([]).start_with([1])), [[1], []]);
    assert_eq(items(error("x").on_error_return([1, 2])), [[1, 2]]);
}

fn test_zip_ends_once_a_finished_input_has_nothing_queued() {
    assert_eq(record(zip([1, 2], interval(10))), [[10, "next", [1, 0]], [20, "next", [2, 1]], [20, "complete"]]);
    assert_eq(record(zip(never(), timer(10).ignore_elements())), [[10, "complete"]]);
    assert_eq(record(zip(never(), never().timeout(5))), [[5, "error", "timeout"]]);
}

fn test_zip_goes_on_past_its_read_ahead() {
    assert_eq(items(zip(0..500, interval(1), |a, b| a - b).distinct()), [0]);
    assert_eq(items(zip(numbers(20).map(|i| interval(i + 1).take(100))).count()), [100]);
}

fn test_any_signal_wins_a_race() {
    assert_eq(record(race(timer(20), timer(10).ignore_elements())), [[10, "complete"]]);
    assert_eq(record(race(timer(20), never().timeout(10))), [[10, "error", "timeout"]]);
    assert_eq(items(race(from([1, 2]), just(3))), [1, 2]);
}

fn test_take_until_ignores_an_empty_notifier() {
    assert_eq(items(interval(10).take(2).take_until(empty())), [0, 1]);
    assert_eq(items(just(1).take_until(just(0))), []);
}

fn test_expand_goes_breadth_first_and_one_at_a_time() {
    let tree = just(1).expand(|x| if x < 4 { from([2 * x, 2 * x + 1]).delay(10) } else { [] });
    assert_eq(record(tree).map(|event| event[0]), [0, 10, 10, 20, 20, 30, 30, 30]);
    assert_eq(items(tree), [1, 2, 3, 4, 5, 6, 7]);
}

fn test_paging_fetches_no_page_that_is_not_needed() {
    mock("note::get", |page| after(10, #{ next: page + 1, rows: [page, page] }));
    let pages = note::get(1).expand(|page| note::get(page.next));
    assert_eq(items(pages.flat_map(|page| page.rows).take(4)), [1, 1, 2, 2]);
    assert_eq(items(pages.concat_map(|page| after(500, page.next)).take(2)), [2, 3]);
    assert_eq(calls("note::get"), [[1], [2], [1], [2]]);
}

fn test_flat_map_runs_256_at_once_by_default() {
    for source in [from(0..600).flat_map(|x| timer(10)), from(0..600).flat_map_ordered(|x| timer(10))] {
        assert_eq(items(source.buffer_time(5).map(|batch| batch.len())), [256, 256, 88]);
    }
}

fn test_flat_map_ordered_keeps_order_past_what_it_holds() {
    let rows = from(0..40).flat_map_ordered(|row| from(0..100).map(|x| row * 100 + x).delay(50 - row));
    assert_eq(items(rows), numbers(4000));
}

fn test_flat_map_keeps_arrays_whole() {
    assert_eq(items(from(0..3).flat_map(|row| (row * 1000)..(row * 1000 + 1000))), numbers(3000));
}

fn test_a_failed_sibling_ends_ordered_results_at_once() {
    assert_eq(record(from([100, 10]).flat_map_ordered(|ms| never().timeout(ms))), [[10, "error", "timeout"]]);
}

fn test_an_input_that_never_runs_dry_starves_nobody() {
    let flood = timer(1).flat_map(|t| 0..9000000000);
    let word = after(1, "word");
    for source in [merge(flood, word), from([flood, word]).flat_map(|inner| inner),
                   concat(just(flood), after(1, just("word"))).flat_map(|inner| inner),
                   concat(just(flood), after(1, just("word"))).switch_map(|inner| inner)] {
        assert_eq(items(source.take(2000).filter(|x| x == "word")), ["word"]);
    }
}

fn test_distinct_compares_by_content() {
    let maps = [#{ a: 1, b: [2] }, parse_json("{\"b\": [2.0], \"a\": 1}"), #{ a: "1", b: [2] }];
    assert_eq(items(from(maps).distinct()).len(), 2);
    assert_eq(items(from(maps).distinct_until_changed()).len(), 2);
}

fn test_to_map_has_text_keys_and_the_last_duplicate_wins() {
    assert_eq(items(from([1, 2, 3]).to_map(|x| x % 2)), [#{ "0": 2, "1": 3 }]);
}

fn test_an_absent_field_is_false() {
    assert_eq(items(from([#{ on: true }, #{}]).filter(|x| x.on).count()), [1]);
}

fn test_each_subscription_runs_anew() {
    let source = from([1, 1, 2]).distinct().scan(0, |sum, x| sum + x).skip(1).enumerate();
    assert_eq(items(concat(source, source)), [[0, 3], [0, 3]]);
}

// Were each step to copy its total, this would run out of time.
fn test_reduce_builds_large_collections() {
    let pushed = from(0..30000).reduce([], |list, x| { list.push(x); list });
    assert_eq(items(pushed), [numbers(30000)]);
    let counts = numbers(30000).reduce(|seen, x| {
        if x % 3 == 0 { return seen; }
        let key = `k${x / 2}`;
        seen[key] = (seen[key] ?? 0) + 1;
        if x > 0 { seen } else { () }
    }, #{});
    assert_eq([counts.len(), counts.k0, counts.k2], [15000, 1, 2]);
}

fn test_reduce_keeps_digits_and_leaves_its_seed_alone() {
    let seed = [];
    let prices = from(0..3000).map(|x| parse_json(`{"p":${x}.10}`)).reduce(seed, |list, x| { list.push(x.p); list });
    for found in items(concat(prices, prices)) {
        assert_eq(to_json([found[0], found[1500], found[2999], found.len(), seed]), "[0.10,1500.10,2999.10,3000,[]]");
    }
}

fn unchanged(list) { list }

fn test_a_function_that_returns_its_parameter_leaves_the_argument_alone() {
    let list = [1];
    list.push(2);
    let same = |x| { log::info("kept on Rhai"); x };
    assert_eq([unchanged(list), same.call(list), list.map(same), list.filter(|x| x > 0), list], [[1, 2]].flat_map(|l| [l, l, l, l, l]));
}
