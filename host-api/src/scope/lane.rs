//! Shares a worker between apps, however many requests each has.
//!
//! Each app has a lane. Once it has used its quota, its requests wait for the next turn, which
//! begins after the worker has looked at its sockets and run everyone else. In a turn, one
//! suspended request gets a slice, and the others share the quota.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    rc::{Rc, Weak},
    sync::Arc,
    task::Waker,
    time::Duration,
};

use foldhash::HashMap;

use super::Tenant;

const QUOTA: Duration = Duration::from_millis(1);
/// Each suspended request keeps a stack, and may hold its whole memory budget.
const MOST_SUSPENDED: usize = 16;
const WOKEN_PER_TURN: usize = 128;

#[derive(Default)]
pub(super) struct Lane {
    used: Cell<Duration>,
    waiting: RefCell<VecDeque<Weak<Ticket>>>,
    suspended: RefCell<VecDeque<Weak<Ticket>>>,
    has_turns: Cell<bool>,
}

/// A place in one of a lane's queues.
pub(super) struct Ticket {
    waker: RefCell<Waker>,
    is_called: Cell<bool>,
}

impl Ticket {
    /// If not, the waker is woken when it is.
    pub fn is_called(&self, waker: &Waker) -> bool {
        self.waker.borrow_mut().clone_from(waker);
        self.is_called.get()
    }
}

/// The weak reference keeps the tenant's address from being used again.
type Lanes = HashMap<*const Tenant, (std::sync::Weak<Tenant>, Rc<Lane>)>;

thread_local! {
    static LANES: RefCell<Lanes> = RefCell::default();
}

impl Lane {
    pub fn of(tenant: &Arc<Tenant>) -> Rc<Self> {
        LANES.with_borrow_mut(|lanes| {
            if let Some((_, lane)) = lanes.get(&Arc::as_ptr(tenant)) {
                return lane.clone();
            }
            lanes.retain(|_, (tenant, _)| tenant.strong_count() > 0);
            lanes.entry(Arc::as_ptr(tenant)).or_insert((Arc::downgrade(tenant), Rc::default())).1.clone()
        })
    }

    pub fn has_room(&self) -> bool {
        self.used.get() < QUOTA && self.suspended.borrow().len() < MOST_SUSPENDED
    }

    pub fn charge(&self, time: Duration) {
        self.used.update(|used| used + time);
    }

    pub fn enqueue(self: &Rc<Self>, waker: &Waker, is_suspended: bool) -> Rc<Ticket> {
        let ticket = Rc::new(Ticket { waker: RefCell::new(waker.clone()), is_called: Cell::new(false) });
        let queue = if is_suspended { &self.suspended } else { &self.waiting };
        queue.borrow_mut().push_back(Rc::downgrade(&ticket));
        if !self.has_turns.replace(true) {
            tokio::task::spawn_local(Turns(self.clone()).take());
        }
        ticket
    }
}

struct Turns(Rc<Lane>);

impl Turns {
    async fn take(self) {
        let lane = &self.0;
        while !(lane.waiting.borrow().is_empty() && lane.suspended.borrow().is_empty()) {
            tokio::task::yield_now().await;
            lane.used.take();
            if lane.has_room() {
                call(&lane.waiting, WOKEN_PER_TURN);
            }
            call(&lane.suspended, 1);
        }
    }
}

/// Also when the task is dropped with its runtime, which a thread's lanes can outlive.
impl Drop for Turns {
    fn drop(&mut self) {
        self.0.has_turns.set(false);
    }
}

fn call(queue: &RefCell<VecDeque<Weak<Ticket>>>, most: usize) {
    let tickets = std::iter::from_fn(|| queue.borrow_mut().pop_front());
    for ticket in tickets.filter_map(|ticket| ticket.upgrade()).take(most) {
        ticket.is_called.set(true);
        ticket.waker.borrow().wake_by_ref();
    }
}
