//! Polls a request's code on a pooled stack, in slices, and drops it there too.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, Waker, ready},
};

use futures_util::Stream;

use super::{
    Scope,
    fair_queue::Stage,
    stack::{self, Job, Stack, Stop, Suspension},
    turn::Queued,
};
use crate::{ErrorKind, Result, budget};

/// A stream that runs within a scope; see [`Scope::run_stream`].
pub struct Driven<T: 'static>(Option<Driver<T>>);

struct Driver<T> {
    scope: Rc<Scope>,
    work: Rc<DrivenWork<T>>,
    suspended: Option<(Stack, Suspension)>,
    ticket: Option<Queued>,
}

type WorkStream<T> = Pin<Box<dyn Stream<Item = Result<T>>>>;

struct DrivenWork<T> {
    /// Absent while it is being polled, and after its end.
    items: Cell<Option<WorkStream<T>>>,
    waker: RefCell<Waker>,
    polled: Cell<Poll<Option<Result<T>>>>,
    ends_at_first_item: bool,
    is_cancelled: Cell<bool>,
    has_ended: Cell<bool>,
}

impl<T> Job for DrivenWork<T> {
    fn run(&self) {
        let mut polled = Poll::Ready(None);
        let mut items = self.items.take();
        if let Some(items) = items.as_mut().filter(|_| !self.is_cancelled.get()) {
            polled = items.as_mut().poll_next(&mut Context::from_waker(&self.waker.borrow()));
        }
        let goes_on = match &polled {
            Poll::Pending => true,
            Poll::Ready(Some(Ok(_))) => !self.ends_at_first_item,
            Poll::Ready(_) => false,
        };
        // Dropping can run scripts, so it belongs on this stack.
        self.items.set(items.filter(|_| goes_on));
        self.has_ended.set(!goes_on);
        self.polled.set(polled);
    }
}

impl<T> Driven<T> {
    pub(super) fn new(scope: Rc<Scope>, items: impl Stream<Item = Result<T>> + 'static, is_single: bool) -> Self {
        let work = DrivenWork {
            items: Cell::new(Some(Box::pin(items))),
            waker: RefCell::new(Waker::noop().clone()),
            polled: Cell::new(Poll::Pending),
            ends_at_first_item: is_single,
            is_cancelled: Cell::new(false),
            has_ended: Cell::new(false),
        };
        // Of what is made here, only `items` is freed within the scope.
        let work = budget::uncharged(|| Rc::new(work));
        Self(Some(Driver { scope, work, suspended: None, ticket: None }))
    }
}

impl<T: 'static> Driver<T> {
    /// Ready once the work has been polled, in however many slices.
    fn poll_once(&mut self, waker: &Waker) -> Poll<Result<()>> {
        let (schedule, is_resuming) =
            (&self.scope.schedule, matches!(self.suspended, Some((_, Suspension::SliceOver))));
        let has_turn = !self.scope.is_suspended.get() && schedule.has_turn.take();
        if !has_turn && self.ticket.as_ref().is_some_and(|ticket| !ticket.0.is_called(waker)) {
            return Poll::Pending;
        }
        let was_called = self.ticket.take().is_some();
        if !is_resuming && self.scope.is_suspended.get() {
            self.scope.wake_when_resumed(waker);
            return Poll::Pending;
        }
        if !is_resuming && !has_turn && !self.scope.fair_queue().has_room() {
            self.ticket = Some(Queued::new(&self.scope, waker, Stage::UnderWay, was_called));
            return Poll::Pending;
        }
        let (outer_waker, was_suspended) = (WAKER.replace(waker), self.suspended.is_some());
        let (stop, elapsed) = match self.suspended.take() {
            Some((stack, _)) => stack.resume(&self.scope),
            None => {
                self.work.waker.borrow_mut().clone_from(waker);
                stack::start(&self.scope, self.work.clone())
            }
        };
        WAKER.set(outer_waker);
        self.scope.charge_worker(elapsed);
        if !is_resuming && (schedule.must_call_next.take() || was_called) {
            self.scope.fair_queue().call_next();
        }
        self.scope.polls.update(|polls| polls.wrapping_add(1));
        self.scope.set_suspended(matches!(stop, Stop::Suspended(_, Suspension::SliceOver)));
        match stop {
            Stop::Finished => {
                // A wake-up that arrived during the suspension only resumed the old poll, which may
                // already have passed the source that woke. So poll again.
                if was_suspended {
                    waker.wake_by_ref();
                }
                Poll::Ready(Ok(()))
            }
            Stop::Failed(error) => {
                self.work.has_ended.set(true);
                Poll::Ready(Err(error))
            }
            Stop::Suspended(stack, why) => {
                self.suspended = Some((stack, why));
                self.ticket =
                    (why == Suspension::SliceOver).then(|| Queued::new(&self.scope, waker, Stage::Suspended, false));
                Poll::Pending
            }
        }
    }

    /// Lets a suspended poll finish, and then drops the work.
    fn poll_cancel(&mut self, waker: &Waker) -> Poll<()> {
        self.work.is_cancelled.set(true);
        while !self.work.has_ended.get() {
            // The request is cancelled, so there is nobody to report an error to.
            let _ = ready!(self.poll_once(waker));
        }
        Poll::Ready(())
    }
}

impl<T> Stream for Driven<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let Some(driver) = self.0.as_mut().filter(|driver| !driver.work.has_ended.get()) else {
            return Poll::Ready(None);
        };
        if let Err(error) = ready!(driver.poll_once(cx.waker())) {
            return Poll::Ready(Some(Err(error)));
        }
        let polled = driver.work.polled.replace(Poll::Pending);
        if matches!(&polled, Poll::Ready(Some(Err(error))) if error.kind == ErrorKind::Rejected) {
            driver.scope.schedule.is_cut_short.set(true);
        }
        match driver.scope.account.failure() {
            None => polled,
            Some(failure) => {
                drop(Self(self.0.take()));
                Poll::Ready(Some(Err(match polled {
                    // Prefer the script's own error, which may carry a line number.
                    Poll::Ready(Some(Err(error))) if error.kind == failure.kind => error,
                    _ => failure,
                })))
            }
        }
    }
}

impl<T> Drop for Driven<T> {
    fn drop(&mut self) {
        let Some(driver) = self.0.take().filter(|driver| !driver.work.has_ended.get()) else { return };
        driver.scope.schedule.is_cut_short.set(true);
        // If the runtime is going away, the work is leaked: its scripts could run with no budget.
        let mut driver = std::mem::ManuallyDrop::new(Some(driver));
        if tokio::runtime::Handle::try_current().is_err() {
            return;
        }
        let mut cancel = move |waker: &Waker| {
            ready!(driver.as_mut().map_or(Poll::Ready(()), |driver| driver.poll_cancel(waker)));
            *driver = None;
            Poll::Ready(())
        };
        super::BackgroundWork::spawn(poll_fn(move |cx| cancel(cx.waker())));
    }
}

thread_local! {
    /// The waker of the task that entered the running stack, or null.
    static WAKER: Cell<*const Waker> = const { Cell::new(std::ptr::null()) };
}

/// Waits for a future in the middle of a script, as a test does for a request.
///
/// # Panics
/// Outside [`Scope::run`] and [`Scope::run_stream`].
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    loop {
        // SAFETY: `poll_once` sets the pointer from a live reference for just as long as it runs.
        let waker = unsafe { WAKER.get().as_ref() }.expect("only a polled scope can wait").clone();
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => stack::suspend(Suspension::Waiting),
        }
    }
}

pub(super) fn run_now<T: 'static>(scope: &Rc<Scope>, work: impl FnOnce() -> Result<T> + 'static) -> Result<T> {
    struct Once<F, T>(Cell<Option<F>>, Cell<Option<T>>);

    impl<F: FnOnce() -> T, T> Job for Once<F, T> {
        fn run(&self) {
            self.1.set(self.0.take().map(|work| work()));
        }
    }

    let job = Rc::new(Once(Cell::new(Some(work)), Cell::new(None)));
    let mut stop = stack::start(scope, job.clone()).0;
    loop {
        stop = match stop {
            Stop::Suspended(stack, _) => stack.resume(scope).0,
            Stop::Failed(error) => return Err(error),
            Stop::Finished => break,
        };
    }
    let output = job.1.take().expect("a finished job has its output")?;
    scope.account.failure().map_or(Ok(output), Err)
}
