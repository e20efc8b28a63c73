//! Pairs up the items of several inputs by position.

use std::task::{Context, Poll};

use smallvec::SmallVec;

use super::{COMPLETE, Observable, Signal, Subscription, fan::Fan, handoff::settling, queue::Queue};
use crate::{Result, Value, value::Func};

pub type Inputs = SmallVec<[Observable; 4]>;
pub(super) type Row = SmallVec<[Value; 4]>;

/// Subscribes to all the inputs, or to those up to one that fails at once.
#[inline]
pub(super) fn subscribe_all(inputs: &[Observable]) -> SmallVec<[Subscription; 4]> {
    let mut subscriptions = SmallVec::<[Subscription; 4]>::with_capacity(inputs.len());
    for input in inputs {
        if subscriptions.last().is_some_and(Subscription::has_failed) {
            break;
        }
        subscriptions.push(input.subscribe());
    }
    subscriptions
}

/// One item of each input as one item: what `combine` makes of them, or else an array.
#[inline]
pub(super) fn combined(combine: Option<&Func>, row: Row) -> Result<Value> {
    match combine {
        Some(combine) => combine.call(&row),
        None => Ok(row.into_vec().into()),
    }
}

pub fn zip(inputs: Inputs, combine: Option<Func>) -> Observable {
    Observable::from_fn(move || {
        let mut subscriptions = subscribe_all(&inputs);
        if let Some(failed) = subscriptions.iter().position(Subscription::has_failed) {
            return subscriptions.swap_remove(failed);
        }
        if subscriptions.is_empty() || subscriptions.iter().any(Subscription::has_ended) {
            return Subscription::empty();
        }
        if subscriptions.iter().all(Subscription::is_just) {
            let row = subscriptions.iter_mut().filter_map(|input| input.take_ready()?.ok()).collect();
            return Subscription::ready(combined(combine.as_ref(), row));
        }
        let capacity = inputs.iter().map(Observable::read_ahead).min().unwrap_or(0).max(1);
        let mut zip =
            Zip { inputs: Fan::new(), combine: combine.clone(), lacking: inputs.len(), capacity, is_over: false };
        for mut subscription in subscriptions {
            let mut queue = Queue::default();
            if let Some(Ok(item)) = subscription.take_ready() {
                queue.push(item);
                zip.lacking -= 1;
            }
            zip.inputs.add(subscription, queue);
        }
        settling(move |cx| zip.poll(cx))
    })
}

struct Zip {
    inputs: Fan<Queue>,
    combine: Option<Func>,
    /// How many inputs have nothing queued.
    lacking: usize,
    capacity: usize,
    is_over: bool,
}

impl Zip {
    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Signal> {
        if self.is_over {
            return COMPLETE;
        }
        self.inputs.begin(cx);
        while let Some(index) = self.inputs.next_due() {
            if self.inputs.has_ended(index) || self.inputs[index].len() >= self.capacity {
                continue;
            }
            match self.inputs.poll(index, cx)? {
                Poll::Ready(Some(item)) => {
                    self.lacking -= usize::from(self.inputs[index].is_empty());
                    self.inputs[index].push(item);
                    if self.lacking == 0 {
                        return Poll::Ready(Some(self.take_row(index)));
                    }
                    if !self.inputs.has_ended(index) {
                        self.inputs.poll_first(index);
                    }
                }
                Poll::Ready(None) if self.inputs[index].is_empty() => return COMPLETE,
                _ => {}
            }
        }
        Poll::Pending
    }

    /// `last` is the input whose item completed the row.
    #[inline]
    fn take_row(&mut self, last: usize) -> Result<Value> {
        let mut row = Row::with_capacity(self.inputs.len());
        self.inputs.poll_first(last);
        for index in 0..self.inputs.len() {
            row.extend(self.inputs[index].pop());
            self.inputs.poll_later(index);
            if self.inputs[index].is_empty() {
                self.lacking += 1;
                self.is_over |= self.inputs.has_ended(index);
            }
        }
        combined(self.combine.as_ref(), row)
    }
}
