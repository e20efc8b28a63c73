//! Shares a worker between apps, however many requests each has.
//!
//! Each app has a fair queue. Once it has used its quota, its requests wait for the next turn, which
//! begins after the worker has looked at its sockets and run everyone else. In a turn, one
//! suspended request gets a slice, and the others share the quota.
//!
//! Waiting requests are woken ("called") one at a time, each by the one before, so a long queue costs no
//! wasted wake-ups. A request that has begun is never refused. New ones wait in a [`Backlog`], and begin at a [`Pace`]
//! that lets the others finish.

use std::{
    cell::{Cell, RefCell, RefMut},
    collections::VecDeque,
    rc::{Rc, Weak},
    sync::Arc,
    task::Waker,
    time::Duration,
};

use foldhash::HashMap;
use tokio::{sync::Notify, time::Instant};

use super::{
    Backlog, LONGEST_WAIT, Tenant,
    pace::{HIGHEST_COST, LONG_LAG, Pace},
};

const QUOTA: Duration = Duration::from_millis(1);
/// Each suspended request keeps a stack, and may hold its whole memory budget.
const MOST_SUSPENDED: usize = 16;
/// Requests that compute side by side delay each other, which is worth it only while there is time to spare.
const MOST_SUSPENDED_IN_CONGESTION: usize = 2;
/// However busy the requests under way are, a new one goes first once in this many turns.
const TURNS_PER_NEWCOMER: u32 = 8;
/// A new request may skip the queue, which saves a poll, until one has waited this long.
const LONG_WAIT: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct FairQueue {
    used: Cell<Duration>,
    /// One for each `Stage`.
    queues: [RefCell<VecDeque<Weak<Ticket>>>; 3],
    newcomers: RefCell<Backlog<Weak<Ticket>>>,
    /// Since when each reply that has no room yet has waited.
    unread_replies: RefCell<VecDeque<Weak<Instant>>>,
    pace: RefCell<Pace>,
    /// How long the first request under way had waited when this turn began.
    lag: Cell<Duration>,
    /// A new request has waited long, so others must not pass it.
    is_behind: Cell<bool>,
    /// One request is to run before any other in this turn; see [`reserve`](Self::reserve).
    is_reserved: Cell<bool>,
    has_turns: Cell<bool>,
    work_arrived: Notify,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// In the middle of reading a reply or compressing an answer.
    Continuing,
    UnderWay,
    Suspended,
}

/// A waiting request's place in the queue.
pub(super) struct Ticket {
    waker: RefCell<Waker>,
    is_called: Cell<bool>,
    pub is_refused: Cell<bool>,
    /// It belongs to a stream or the like, whose end new requests cannot wait for.
    pub is_long_running: Cell<bool>,
    pub since: Instant,
}

impl Ticket {
    fn new(waker: &Waker) -> Rc<Self> {
        let [is_called, is_refused, is_long_running] = Default::default();
        Rc::new(Self { waker: waker.clone().into(), is_called, is_refused, is_long_running, since: Instant::now() })
    }

    /// Whether its wait is over. If not, `waker` is woken when it is.
    pub fn is_called(&self, waker: &Waker) -> bool {
        self.waker.borrow_mut().clone_from(waker);
        self.is_called.get()
    }

    fn call(&self) {
        self.is_called.set(true);
        self.waker.borrow().wake_by_ref();
    }
}

/// The weak reference keeps the tenant's address from being used again.
type FairQueues = HashMap<*const Tenant, (std::sync::Weak<Tenant>, Rc<FairQueue>)>;

thread_local! {
    static FAIR_QUEUES: RefCell<FairQueues> = RefCell::default();
}

impl FairQueue {
    pub fn of(tenant: &Arc<Tenant>) -> Rc<Self> {
        FAIR_QUEUES.with_borrow_mut(|fair_queues| {
            if let Some((_, fair_queue)) = fair_queues.get(&Arc::as_ptr(tenant)) {
                return fair_queue.clone();
            }
            fair_queues.retain(|_, (tenant, _)| tenant.strong_count() > 0);
            fair_queues.entry(Arc::as_ptr(tenant)).or_insert((Arc::downgrade(tenant), Rc::default())).1.clone()
        })
    }

    /// Whether a request under way may run now, rather than join the queue.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.used.get() < QUOTA
            && !self.is_reserved.get()
            && self.queue(Stage::Suspended).borrow().len() < MOST_SUSPENDED
    }

    /// Lets a new request begin at once, if it may.
    #[inline]
    pub fn try_begin(&self) -> bool {
        self.has_room() && !self.is_behind.get() && self.try_book()
    }

    #[inline]
    fn try_book(&self) -> bool {
        let mut pace = self.pace.borrow_mut();
        !pace.applies() || {
            let now = Instant::now();
            pace.try_book(now, self.lag.get().max(now - self.oldest_unread_reply().unwrap_or(now)))
        }
    }

    #[inline]
    pub fn note_beginning(&self) {
        self.pace.borrow_mut().note_beginning();
    }

    /// Takes note of all the worker's time that a request has taken.
    #[inline]
    pub fn settle(&self, cost: Duration, is_cut_short: bool) {
        let cost = cost.min(HIGHEST_COST);
        self.pace.borrow_mut().settle(cost, is_cut_short);
        self.newcomers.borrow_mut().note_served(cost);
    }

    pub fn note_turned_away(&self) {
        self.newcomers.borrow_mut().note_turned_away(Instant::now());
    }

    /// The reply counts as work that lags until the result is dropped.
    pub fn note_unread_reply(&self) -> Rc<Instant> {
        let since = Rc::new(Instant::now());
        self.unread_replies().push_back(Rc::downgrade(&since));
        since
    }

    fn oldest_unread_reply(&self) -> Option<Instant> {
        self.unread_replies().front()?.upgrade().as_deref().copied()
    }

    /// Whether replies have lately run out of room. If the worker is idle meanwhile, their backend is behind, and more
    /// calls would slow it further. A longer wait is that of slow downloads, which must not stop the app's other requests.
    fn are_replies_behind(&self, now: Instant) -> bool {
        self.oldest_unread_reply().is_some_and(|since| now - since < LONGEST_WAIT)
    }

    /// From the first that still waits.
    fn unread_replies(&self) -> RefMut<'_, VecDeque<Weak<Instant>>> {
        let mut replies = self.unread_replies.borrow_mut();
        while replies.pop_front_if(|since| since.strong_count() == 0).is_some() {}
        replies
    }

    #[inline]
    pub fn charge(&self, time: Duration) {
        self.used.update(|used| used + time);
    }

    #[inline]
    fn queue(&self, stage: Stage) -> &RefCell<VecDeque<Weak<Ticket>>> {
        &self.queues[stage as usize]
    }

    /// A request that was woken but found no quota left goes back to the front.
    pub fn enqueue(self: &Rc<Self>, waker: &Waker, stage: Stage, was_called: bool) -> Rc<Ticket> {
        let (ticket, push) = (Ticket::new(waker), if was_called { VecDeque::push_front } else { VecDeque::push_back });
        push(&mut self.queue(stage).borrow_mut(), Rc::downgrade(&ticket));
        self.work_arrived.notify_waiters();
        self.start_turns();
        ticket
    }

    /// Returns `None` if so many wait that it could not be served in time.
    pub fn enqueue_newcomer(self: &Rc<Self>, waker: &Waker) -> Option<Rc<Ticket>> {
        let ticket = Ticket::new(waker);
        if !self.newcomers.borrow_mut().try_push(ticket.since, Rc::downgrade(&ticket)) {
            return None;
        }
        self.start_turns();
        Some(ticket)
    }

    /// Holds the others back until [`call_next`](Self::call_next), or until the next turn if that never comes.
    pub fn reserve(self: &Rc<Self>) {
        self.is_reserved.set(true);
        self.start_turns();
    }

    fn start_turns(self: &Rc<Self>) {
        if !self.has_turns.replace(true) {
            tokio::task::spawn_local(Turns(self.clone()).take());
        }
    }

    /// Wakes the next request. A request that was woken calls this once it has run.
    pub fn call_next(&self) {
        self.is_reserved.set(false);
        // A steady trickle of paced requests keeps backends busy while the replies to earlier ones are worked on.
        let newcomers_first = self.used.get() < QUOTA / 4 && self.lag.get() < LONG_LAG && self.pace.borrow().applies();
        let _ = self.has_room()
            && (self.call(Stage::Continuing)
                || newcomers_first && self.call_newcomer()
                || self.call(Stage::UnderWay)
                || !newcomers_first && self.call_newcomer());
    }

    /// Wakes the first request at this stage, and returns whether there was one.
    fn call(&self, stage: Stage) -> bool {
        let mut tickets = std::iter::from_fn(|| self.queue(stage).borrow_mut().pop_front());
        tickets.find_map(|ticket| ticket.upgrade()).inspect(|ticket| ticket.call()).is_some()
    }

    fn call_newcomer(&self) -> bool {
        let mut newcomers = self.newcomers.borrow_mut();
        if newcomers.is_empty() {
            return false;
        }
        let (now, suspended) = (Instant::now(), self.queue(Stage::Suspended).borrow());
        let ending_soon = suspended.iter().filter_map(Weak::upgrade).filter(|ticket| !ticket.is_long_running.get());
        if newcomers.is_congested(now) && ending_soon.count() >= MOST_SUSPENDED_IN_CONGESTION || !self.try_book() {
            return false;
        }
        let mut tickets = std::iter::from_fn(|| newcomers.pop(now));
        tickets.find_map(|ticket| ticket.upgrade()).inspect(|ticket| ticket.call()).is_some()
    }

    /// Returns when it began.
    fn begin_turn(&self, last_began: Option<Instant>) -> Instant {
        let (now, mut newcomers) = (Instant::now(), self.newcomers.borrow_mut());
        for ticket in std::iter::from_fn(|| newcomers.pop_expired(now)).filter_map(|it| it.upgrade()) {
            ticket.is_refused.set(true);
            ticket.call();
        }
        self.is_behind.set(newcomers.longest_wait(now) > LONG_WAIT);
        // The first may have been put back just now, and the second has waited about as long.
        let under_way = self.queue(Stage::UnderWay).borrow();
        let waits = under_way.iter().filter_map(Weak::upgrade).take(2).map(|ticket| now - ticket.since);
        self.lag.set(waits.max().unwrap_or_default());
        self.is_reserved.set(false);
        let used = self.used.take();
        let is_work_left = !under_way.is_empty() || !self.queue(Stage::Continuing).borrow().is_empty();
        if let Some(began) = last_began.filter(|_| is_work_left || self.are_replies_behind(now)) {
            self.pace.borrow_mut().note_lost(now, (now - began).saturating_sub(used));
        }
        now
    }

    fn has_work_under_way(&self) -> bool {
        self.is_reserved.get() || self.queues.iter().any(|queue| !queue.borrow().is_empty())
    }
}

struct Turns(Rc<FairQueue>);

impl Turns {
    async fn take(self) {
        let (fair_queue, mut turn) = (&self.0, 0_u32);
        let (mut is_held_back, mut turn_began) = (false, None);
        while fair_queue.has_work_under_way() || !fair_queue.newcomers.borrow().is_empty() {
            if is_held_back && !fair_queue.has_work_under_way() {
                let began = Instant::now();
                let is_idle = tokio::time::timeout(QUOTA, fair_queue.work_arrived.notified()).await.is_err();
                if is_idle && !fair_queue.are_replies_behind(began) {
                    fair_queue.pace.borrow_mut().note_idle(began.elapsed());
                }
            }
            tokio::task::yield_now().await;
            turn_began = Some(fair_queue.begin_turn(turn_began));
            turn = turn.wrapping_add(1);
            let newcomer_first = turn.is_multiple_of(TURNS_PER_NEWCOMER) || !fair_queue.has_work_under_way();
            is_held_back = newcomer_first && !(fair_queue.has_room() && fair_queue.call_newcomer());
            if !newcomer_first || is_held_back {
                fair_queue.call_next();
            }
            fair_queue.call(Stage::Suspended);
        }
    }
}

/// Resets the queue even if the runtime drops the task, since the thread's queues can outlive a runtime.
impl Drop for Turns {
    fn drop(&mut self) {
        self.0.has_turns.set(false);
        self.0.is_behind.set(false);
        self.0.is_reserved.set(false);
        self.0.lag.take();
    }
}
