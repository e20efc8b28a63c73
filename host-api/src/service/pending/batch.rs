//! A request's batches, and which of them an id can join.

use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
    sync::Arc,
};

use smallvec::SmallVec;
use tokio::time::Instant;

use super::{
    call::PendingCall,
    ids::{Id, Ids},
    table::PendingTable,
};
use crate::{
    Value,
    scope::Scope,
    service::template::{Args, Arguments},
    trace::{SpanIndex, SpanLabel},
};

/// A request's batches for one call and one set of other arguments.
pub struct BatchGroup {
    latest: Rc<Batch>,
    /// The ids of earlier batches that may still be under way, each with its batch and slot.
    earlier: PendingTable<Id, (Rc<Batch>, u32)>,
}

pub struct Batch {
    pub call: Rc<PendingCall>,
    pub ids: RefCell<Ids>,
    /// It is full or has been sent, and takes no new ids.
    pub is_closed: Cell<bool>,
    /// When it was sent, and with how many ids.
    pub sent: Cell<Option<(Instant, u32)>>,
    /// Its request and the arguments of its first call, for [`surely_takes`](Self::surely_takes). Only the first batch
    /// of a group has them, since for a later one an id must be looked for in the earlier ones.
    origin: Option<(Weak<Scope>, Args)>,
    /// A span for each line of the script that takes part, by the address of the line's label.
    spans: RefCell<SmallVec<[(usize, SpanIndex); 2]>>,
}

impl BatchGroup {
    pub fn new(first: Rc<Batch>) -> Self {
        Self { latest: first, earlier: PendingTable::default() }
    }

    /// Gives the id a slot in a batch that has it already or has room for it.
    #[inline]
    pub fn place(&mut self, id: &Id, is_quoted: bool, max: usize, scope: &Scope) -> Option<(Rc<Batch>, u32)> {
        if let Some((batch, slot)) = self.earlier.get(id)
            && batch.is_current(scope)
            && batch.ids.borrow_mut().rejoin(*slot)
        {
            return Some((batch.clone(), *slot));
        }
        let batch = Some(&self.latest).filter(|batch| batch.is_current(scope))?;
        let slot = match batch.is_closed.get() {
            false => batch.add(id, is_quoted, max),
            true => batch.ids.borrow_mut().rejoin_id(id)?,
        };
        Some((batch.clone(), slot))
    }

    /// Makes `next` the batch that new ids join.
    pub fn move_on_to(&mut self, next: Rc<Batch>) {
        let last = std::mem::replace(&mut self.latest, next);
        if last.call.is_joinable() {
            for (slot, id) in last.ids.borrow().wanted() {
                let entry = self.earlier.entry(id.clone(), |(batch, _)| batch.call.is_joinable());
                entry.insert_entry((last.clone(), slot));
            }
        }
    }

    pub fn is_pending(&self) -> bool {
        self.latest.call.is_joinable()
    }
}

impl Batch {
    pub fn new(call: Rc<PendingCall>, max: usize, args: Arguments<'_>, scope: &Rc<Scope>, is_first: bool) -> Rc<Self> {
        // `false` stands for all that is not quick to compare, and equals nothing.
        let comparable = |value: &Value| match value {
            Value::Unit | Value::Int(_) | Value::Str(_) => value.clone(),
            Value::Map(_) if value.depth() == 1 => value.clone(),
            _ => Value::False,
        };
        Rc::new(Self {
            call,
            ids: RefCell::new(Ids::new(max)),
            is_closed: Cell::new(false),
            sent: Cell::new(None),
            origin: is_first.then(|| (Rc::downgrade(scope), args.values.iter().map(comparable).collect())),
            spans: RefCell::default(),
        })
    }

    /// Whether it is still under way, and its reply will show the request's own writes.
    #[inline]
    fn is_current(&self, scope: &Scope) -> bool {
        self.call.is_joinable() && self.sent.get().is_none_or(|(when, _)| !scope.calls().has_written_since(when))
    }

    /// A quick check that this call belongs in this batch. It may say no when the answer is yes.
    #[inline]
    pub fn surely_takes(&self, args: Arguments<'_>, scope: &Rc<Scope>) -> bool {
        let Some((owner, first)) = &self.origin else { return false };
        let is_same = |(index, pair): (usize, (&Value, &Value))| match pair {
            _ if args.batched == Some(index) => true,
            (Value::Unit, Value::Unit) => true,
            (Value::Int(a), Value::Int(b)) => a == b,
            (Value::Str(a), Value::Str(b)) => std::ptr::eq::<str>(&**a, &**b),
            (Value::Map(a), Value::Map(b)) => Rc::ptr_eq(a, b),
            _ => false,
        };
        owner.as_ptr() == Rc::as_ptr(scope)
            && !self.is_closed.get()
            && self.call.is_joinable()
            && first.iter().zip(args.values).enumerate().all(is_same)
    }

    /// An argument of its first call, if that is quick to compare.
    #[inline]
    pub fn first_argument(&self, index: usize) -> Option<&Value> {
        self.origin.as_ref()?.1.get(index)
    }

    /// Returns the id's slot. The id that fills the batch sends it.
    #[inline]
    pub fn add(&self, id: &Id, is_quoted: bool, max: usize) -> u32 {
        let slot = self.ids.borrow_mut().add(id, is_quoted);
        if slot as usize + 1 == max {
            self.is_closed.set(true);
            self.call.wake_task();
        }
        slot
    }

    /// Counts one more call in the span of the line with this label.
    #[inline]
    pub fn span_of(&self, label: &Arc<SpanLabel>, scope: &Scope) -> SpanIndex {
        let (mut spans, line) = (self.spans.borrow_mut(), Arc::as_ptr(label).addr());
        if let Some(&(_, span)) = spans.iter().find(|(known, _)| *known == line) {
            scope.trace().update(span, |span| span.count += 1);
            return span;
        }
        let span = self.call.add_span(label, scope);
        spans.push((line, span));
        span
    }
}
