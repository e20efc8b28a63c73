//! Work grows no faster than the job. Polls are counted, since times would depend on the machine.

use std::{cell::Cell, rc::Rc, time::Duration};

use futures_util::StreamExt;
use weft_host_api::{
    Value,
    config::Limits,
    rx::{self, Inputs, Observable, Subscription},
    scope::{Origin, Scope},
    value::Func,
};

const CHILDREN: usize = 3000;

/// How often the children are polled, when they finish one by one, last first.
fn polls(join: fn(Inputs) -> Observable) -> usize {
    let polls = Rc::new(Cell::new(0));
    let child = |index| {
        let (polls, timer) = (polls.clone(), rx::timer(Duration::from_millis((CHILDREN - index) as u64)));
        Observable::from_fn(move || {
            let (polls, mut timer) = (polls.clone(), timer.subscribe());
            Subscription::from_poll(move |cx| {
                polls.update(|polls| polls + 1);
                timer.poll(cx)
            })
        })
    };
    let joined = join((0..CHILDREN).map(child).collect());
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build_local(Default::default()).unwrap();
    let scope = Scope::new(Origin::local("t", Limits { cpu: Duration::from_secs(60), ..Limits::default() }));
    runtime.block_on(scope.run(async move { joined.count().subscribe().next().await.unwrap() })).unwrap();
    polls.get()
}

fn as_array(inputs: Inputs) -> Value {
    inputs.into_iter().map(Value::from).collect()
}

fn itself() -> Func {
    Func::native(|args| Ok(args[0].clone()))
}

#[test]
fn each_of_thousands_of_children_is_polled_a_few_times() {
    let joins: [fn(Inputs) -> Observable; 7] = [
        rx::merge,
        rx::race,
        |inputs| rx::zip(inputs, None),
        |inputs| rx::combine_latest(inputs, None),
        |inputs| rx::all(&as_array(inputs)).unwrap(),
        |inputs| rx::from(&as_array(inputs)).unwrap().flat_map(itself(), CHILDREN),
        |inputs| rx::from(&as_array(inputs)).unwrap().flat_map_ordered(itself(), CHILDREN),
    ];
    for (index, join) in joins.into_iter().enumerate() {
        let polls = polls(join);
        assert!((CHILDREN..6 * CHILDREN).contains(&polls), "join {index} made {polls} polls");
    }
}
