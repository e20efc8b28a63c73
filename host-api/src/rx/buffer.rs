//! Operators that collect items into arrays.

use std::{task::Poll, time::Duration};

use super::{COMPLETE, Observable, Subscription, emit, timer::Timer};
use crate::Value;

impl Observable {
    /// Emits a batch once it has `size` items, or `age` after its first.
    pub fn buffer(self, size: usize, age: Option<Duration>) -> Self {
        self.lift(move |mut source| {
            let (mut batch, mut timer) = (Vec::<Value>::new(), Timer::default());
            Subscription::from_poll(move |cx| {
                while batch.len() < size && !timer.is_due() {
                    match source.poll(cx)? {
                        Poll::Ready(Some(item)) => batch.push(item),
                        Poll::Ready(None) if batch.is_empty() => return COMPLETE,
                        Poll::Pending if timer.poll(cx).is_pending() => return Poll::Pending,
                        _ => break,
                    }
                    if let Some(age) = age {
                        timer.ensure(age);
                    }
                }
                timer.clear();
                emit(std::mem::take(&mut batch).into())
            })
        })
    }
}
