//! The items that have been dealt and not yet read, and who waits for which.

use std::{
    collections::{BTreeSet, VecDeque},
    task::Waker,
};

use foldhash::HashMap;

use crate::{
    Value,
    rx::{BACKLOG, handoff, queue::Queue},
};

/// Parts are numbered as they open.
pub(super) type PartId = u64;

/// The stream of the parts themselves. It comes last, which is also when it ends.
pub(super) const OUTER: PartId = PartId::MAX;

/// A part, or the outer stream, for as long as anybody can still read it.
#[derive(Default)]
pub(super) struct Lane {
    pub items: Queue,
    pub is_closed: bool,
    pub is_subscribed: bool,
    pub waker: Option<Waker>,
    /// The step of the run at which its reader last let the others go first, and how many times.
    pub yielded: (u64, u8),
}

pub(super) struct Parts {
    lanes: HashMap<PartId, Lane>,
    /// The keys of `lanes`.
    pub in_order: BTreeSet<PartId>,
    /// Parts that the outer stream has yet to emit, with their keys.
    pub unannounced: VecDeque<(PartId, Option<Value>)>,
    /// The lanes that have a waker.
    pub waiting: BTreeSet<PartId>,
    /// A lane with no room for another item, which stops the run.
    pub full: Option<PartId>,
    /// The reader that is being polled, and whether another has been given something meanwhile.
    pub current: PartId,
    pub has_news_for_others: bool,
    next_id: PartId,
}

impl Parts {
    pub fn new() -> Self {
        let lanes = HashMap::from_iter([(OUTER, Lane::default())]);
        Self {
            lanes,
            in_order: BTreeSet::from([OUTER]),
            unannounced: VecDeque::new(),
            waiting: BTreeSet::new(),
            full: None,
            current: OUTER,
            has_news_for_others: false,
            next_id: 0,
        }
    }

    /// Once the outer stream has been cancelled, a new part has no lane, and its items are dropped.
    pub fn open(&mut self, key: Option<Value>) -> PartId {
        self.next_id += 1;
        if self.lanes.contains_key(&OUTER) {
            self.lanes.insert(self.next_id, Lane::default());
            self.in_order.insert(self.next_id);
            self.unannounced.push_back((self.next_id, key));
            self.wake(OUTER);
            if self.unannounced.len() >= BACKLOG {
                self.full = Some(OUTER);
            }
        }
        self.next_id
    }

    pub fn push(&mut self, id: PartId, item: Value) {
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        lane.items.push(item);
        if lane.items.len() >= BACKLOG {
            self.full = Some(id);
        }
        self.wake(id);
    }

    pub fn close(&mut self, id: PartId) {
        if let Some(lane) = self.lanes.get_mut(&id) {
            lane.is_closed = true;
            self.full = self.full.filter(|full| *full != id);
            self.wake(id);
        }
    }

    pub fn wake(&mut self, id: PartId) {
        self.has_news_for_others |= id != self.current && (id == OUTER || self.lane(id).is_subscribed);
        if let Some(waker) = self.stop_waiting(id) {
            handoff::wake(&waker);
        }
    }

    pub fn wait(&mut self, id: PartId, waker: &Waker) {
        self.lane(id).waker = Some(waker.clone());
        self.waiting.insert(id);
    }

    pub fn stop_waiting(&mut self, id: PartId) -> Option<Waker> {
        let waker = self.lanes.get_mut(&id)?.waker.take()?;
        self.waiting.remove(&id);
        Some(waker)
    }

    pub fn lane(&mut self, id: PartId) -> &mut Lane {
        self.lanes.get_mut(&id).expect("a lane lasts as long as its reader")
    }

    /// Forgets a lane that nobody can read any more.
    pub fn abandon(&mut self, id: PartId) {
        self.stop_waiting(id);
        self.lanes.remove(&id);
        self.in_order.remove(&id);
        if id == OUTER {
            for (unseen, _) in std::mem::take(&mut self.unannounced) {
                self.abandon(unseen);
            }
        }
    }
}
