use std::{cell::Cell, future::pending};

use futures_util::FutureExt;

use super::{fair_queue::FairQueue, *};
use crate::{ErrorKind, budget};

fn scope_of(tenant: &Arc<Tenant>, limits: Limits) -> Rc<Scope> {
    Scope::new(Origin { tenant: tenant.clone(), ..Origin::local("", limits) })
}

fn scope(limits: Limits) -> Rc<Scope> {
    scope_of(&Tenant::new("app"), limits)
}

fn patient() -> Limits {
    Limits { cpu: Duration::from_secs(60), ..Limits::default() }
}

/// An app whose requests take 10 ms each.
async fn costly_app() -> Arc<Tenant> {
    let tenant = Tenant::new("costly");
    for _ in 0..50 {
        let scope = scope_of(&tenant, patient());
        assert!(scope.begin().await);
        scope.charge_worker(Duration::from_millis(10));
        drop(scope);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    tenant
}

#[tokio::test(flavor = "local")]
async fn a_failure_sticks_even_if_it_is_swallowed() {
    let work = async {
        while budget::tick().is_ok() {}
        assert!(budget::tick().is_err());
        Ok("fine")
    };
    let error = scope(Limits { cpu: Duration::from_millis(5), ..Limits::default() }).run(work).await.unwrap_err();
    assert_eq!((error.kind, &*error.message), (ErrorKind::Limit, "the script ran for more than 5ms (limits.cpu)"));
}

#[tokio::test(flavor = "local")]
async fn memory_counts_what_is_held_and_not_what_was_freed() {
    let limits = Limits { memory: 1 << 20, ..patient() };
    let allocate = |keep: bool| async move {
        let mut kept = Vec::new();
        for _ in 0..100 {
            kept.extend(Some(vec![1u8; 100_000]).filter(|_| keep));
            budget::tick()?;
        }
        Ok(kept.len())
    };
    assert_eq!(scope(limits).run(allocate(false)).await.unwrap(), 0);
    assert!(scope(limits).run(allocate(true)).await.unwrap_err().message.contains("limits.memory"));
}

#[tokio::test(flavor = "local")]
async fn a_wake_up_that_comes_while_a_poll_is_suspended_is_not_lost() {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let is_sent = Rc::new(Cell::new(false));
    let flag = is_sent.clone();
    let compute = async move {
        tokio::task::spawn_local(async move { flag.set(sender.send(()).is_ok()) });
        while !is_sent.get() && budget::tick().is_ok() {}
    };
    let work = async { Ok(futures_util::future::join(receiver, compute).await.0.is_ok()) };
    // In a task of its own, which the timeout cannot wake.
    let running = tokio::task::spawn_local(scope(patient()).run(work));
    assert!(tokio::time::timeout(Duration::from_secs(10), running).await.expect("it hangs").unwrap().unwrap());
}

#[tokio::test(flavor = "local")]
async fn a_panic_fails_one_request() {
    let error = scope(patient()).run::<(), _>(async { panic!("on purpose") }).await.unwrap_err();
    assert_eq!(error.message, "the host panicked");
    assert!(Scope::try_current().is_none());
    assert_eq!(scope(patient()).run(async { Ok(1) }).await.unwrap(), 1);
}

#[tokio::test(flavor = "local")]
async fn a_worker_is_shared_between_apps_and_not_between_requests() {
    let (slices, last) = (Rc::new([Cell::new(0), Cell::new(0)]), Rc::new(Cell::new(usize::MAX)));
    let (crowd, single) = (Tenant::new("crowd"), Tenant::new("single"));
    let spinners = (0..=12).map(|request| {
        let (slices, last, app) = (slices.clone(), last.clone(), usize::from(request == 12));
        let spin = async move {
            while slices[1].get() < 50 {
                if last.replace(request) != request {
                    slices[app].update(|count| count + 1);
                }
                budget::tick()?;
            }
            Ok(())
        };
        tokio::task::spawn_local(scope_of([&crowd, &single][app], patient()).run(spin))
    });
    for spinner in spinners.collect::<Vec<_>>() {
        spinner.await.unwrap().unwrap();
    }
    // Sharing between requests would give the crowd 600.
    assert!(slices[0].get() < 100, "the crowd had {} slices to the other app's 50", slices[0].get());
}

#[tokio::test(flavor = "local")]
async fn a_crowd_starts_in_order_and_what_was_begun_is_finished_first() {
    let (tenant, started, most_open) = (Tenant::new("crowd"), Rc::new(RefCell::new(Vec::new())), Rc::new(Cell::new(0)));
    let open = Rc::new(Cell::new(0));
    let requests = (0..300).map(|request| {
        let (started, open, most_open) = (started.clone(), open.clone(), most_open.clone());
        let work = async move {
            started.borrow_mut().push(request);
            open.update(|open| open + 1);
            most_open.update(|most| most.max(open.get()));
            for _ in 0..2 {
                std::thread::sleep(Duration::from_micros(300));
                tokio::task::yield_now().await;
            }
            open.update(|open| open - 1);
            Ok(())
        };
        let scope = scope_of(&tenant, patient());
        tokio::task::spawn_local(async move { if scope.begin().await { scope.run(work).await } else { Ok(()) } })
    });
    for request in requests.collect::<Vec<_>>() {
        request.await.unwrap().unwrap();
    }
    assert!(most_open.get() < 100, "{} were open at once", most_open.get());
    assert!(started.borrow().iter().skip(200).is_sorted());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn work_before_admission_waits_for_its_turn_and_is_refused_when_that_takes_too_long() {
    let (tenant, done) = (Tenant::new("crowd"), Rc::new(Cell::new(0)));
    let requests = Vec::from_iter((0..500).map(|_| {
        let (scope, done) = (scope_of(&tenant, patient()), done.clone());
        let work = move |scope: &Scope| {
            scope.charge_worker(Duration::from_millis(1));
            done.update(|done| done + 1);
        };
        tokio::task::spawn_local(async move {
            scope.begin_with(|| work(&scope)).await.map(|()| scope.begin().now_or_never())
        })
    }));
    // Tasks start in order, so all have come to the queue once this one has run.
    tokio::task::spawn_local(async {}).await.unwrap();
    assert!(done.get() < 5, "{} had no turn", done.get());
    tokio::time::advance(LONGEST_WAIT).await;
    while requests.iter().filter(|request| request.is_finished()).count() == done.get() {
        tokio::task::yield_now().await;
    }
    assert!(requests.iter().any(|request| !request.is_finished()), "one turn has refused them all");
    while requests.iter().any(|request| !request.is_finished()) {
        tokio::time::advance(Duration::from_millis(5)).await;
    }

    let results = futures_util::future::try_join_all(requests).await.unwrap();
    assert!(done.get() < 100, "{} were served", done.get());
    assert_eq!(results.iter().flatten().count(), done.get());
    assert!(results.iter().flatten().all(|second_turn| *second_turn == Some(true)));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn requests_that_are_cut_short_do_not_make_the_next_look_cheap() {
    let tenant = costly_app().await;
    let begun = async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let scope = scope_of(&tenant, patient());
        assert!(scope.begin().await);
        scope
    };
    for _ in 0..50 {
        assert!(begun().await.run(pending::<Result<()>>()).now_or_never().is_none());
        let refused = async { Err::<(), _>(crate::Error::new(ErrorKind::Rejected, "no room")) };
        begun().await.run(refused).await.unwrap_err();
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    let crowd = Vec::from_iter((0..100).map(|_| scope_of(&tenant, patient())));
    assert_eq!(crowd.iter().filter(|scope| scope.begin().now_or_never().is_some()).count(), 3);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_request_behind_more_work_than_can_be_done_in_time_is_refused_at_once() {
    let tenant = costly_app().await;
    let request = || {
        let scope = scope_of(&tenant, patient());
        async move { scope.begin_with(|| scope.charge_worker(Duration::from_millis(10))).await }
    };
    let crowd = Vec::from_iter((0..200).map(|_| tokio::task::spawn_local(request())));
    while crowd.iter().filter(|request| request.is_finished()).count() < 20 {
        tokio::time::advance(Duration::from_millis(1)).await;
    }
    // The first few take the places of those that have been served.
    let outcomes = Vec::from_iter((0..40).map(|_| request().now_or_never()));
    assert_eq!((outcomes[0], &outcomes[20..]), (None, &[Some(None); 20][..]));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn requests_stop_beginning_while_replies_wait_for_room_unless_that_lasts() {
    let (tenant, begun) = (costly_app().await, Rc::new(RefCell::new(Vec::new())));
    let _unread = FairQueue::of(&tenant).note_unread_reply();
    let begun_in = async |millis| {
        let before = begun.borrow().len();
        for _ in 0..millis / 10 {
            let (scope, begun) = (scope_of(&tenant, patient()), begun.clone());
            tokio::task::spawn_local(async move {
                if scope.begin().await {
                    begun.borrow_mut().push(scope);
                }
            });
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        begun.borrow().len() - before
    };
    begun_in(200).await;
    assert_eq!(begun_in(490).await, 0);
    assert!(begun_in(300).await > 3);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn tasks_end_on_time_whoever_runs_them_and_whenever_their_request_ends() {
    for (steps, request_millis) in [0, 1, 2, 5].into_iter().flat_map(|steps| [0, 5, 15, 100].map(|at| (steps, at))) {
        let (scope, start, ends) = (scope(patient()), Instant::now(), Rc::new(RefCell::new(Vec::new())));
        let mut request = std::pin::pin!(async {
            for ends in [ends.clone(), ends.clone()] {
                scope.spawn(async move {
                    for _ in 0..steps {
                        tokio::time::sleep(Duration::from_millis(10)).await;
                    }
                    ends.borrow_mut().push(start.elapsed().as_millis());
                });
            }
            tokio::time::sleep(Duration::from_millis(request_millis)).await;
        });
        let runner = scope.task_runner();
        poll_fn(|cx| runner.poll(cx, |cx| request.as_mut().poll(cx))).await;
        drop(runner);
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(*ends.borrow(), [steps * 10; 2], "beside a request of {request_millis} ms");
    }
}

#[tokio::test(flavor = "local")]
async fn cancelled_work_is_dropped_within_its_scope() {
    struct DropProbe(Rc<Cell<Option<bool>>>);

    impl Drop for DropProbe {
        fn drop(&mut self) {
            self.0.set(Some(Scope::try_current().is_some()));
        }
    }

    let had_scope = Rc::new(Cell::new(None));
    let probe = DropProbe(had_scope.clone());
    let mut work = Box::pin(scope(patient()).run::<(), _>(async move { (pending().await, probe).0 }));
    assert!(futures_util::poll!(&mut work).is_pending());
    drop(work);
    BackgroundWork::all_done().await;
    assert_eq!(had_scope.get(), Some(true));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_stream_has_its_calls_anew_each_second() {
    let scope = scope(Limits { calls: 2, ..Limits::default() });
    scope.start_streaming();
    for _ in 0..3 {
        assert!(scope.count_call().is_ok() && scope.count_call().is_ok());
        tokio::time::advance(Duration::from_secs(1)).await;
    }
    assert_eq!((0..3).map(|_| scope.count_call().is_ok()).collect::<Vec<_>>(), [true, true, false]);
}
