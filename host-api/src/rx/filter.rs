//! Operators that pass on some of the items, unchanged.

use std::{
    collections::VecDeque,
    task::{Poll, ready},
};

use foldhash::HashSet;

use super::{COMPLETE, Observable, Subscription, closure::content_of, emit, empty, handoff::settling, next_item};
use crate::{Result, Value, value::Func};

impl Subscription {
    #[inline]
    pub(super) fn retain(mut self, mut keeps: impl FnMut(&Value) -> Result<bool> + 'static) -> Self {
        Self::from_poll(move |cx| {
            loop {
                let item = next_item!(self, cx);
                if keeps(&item)? {
                    return emit(item);
                }
            }
        })
    }
}

impl Observable {
    pub fn filter(self, keeps: Func) -> Self {
        self.lift(move |source| {
            let keeps = keeps.clone();
            source.retain(move |item| keeps.holds_for("filter", item))
        })
    }

    pub fn take(self, count: usize) -> Self {
        if count == 0 {
            return empty();
        }
        self.lift(move |mut source| {
            if source.is_just() {
                return source;
            }
            let mut left = count;
            Subscription::from_poll(move |cx| {
                let item = next_item!(source, cx);
                left -= 1;
                if left == 0 {
                    source.cancel();
                }
                emit(item)
            })
        })
    }

    pub fn take_while(self, goes_on: Func) -> Self {
        self.lift(move |mut source| {
            let goes_on = goes_on.clone();
            Subscription::from_poll(move |cx| {
                let item = next_item!(source, cx);
                if goes_on.holds_for("take_while", &item)? { emit(item) } else { COMPLETE }
            })
        })
    }

    pub fn take_until(self, notifier: Self) -> Self {
        Self::from_fn(move || {
            let mut notifier = notifier.subscribe();
            let is_over = notifier.is_just() || notifier.has_failed();
            let mut source = if is_over { Subscription::empty() } else { self.subscribe() };
            settling(move |cx| match notifier.poll(cx)? {
                Poll::Ready(Some(_)) => COMPLETE,
                _ => source.poll(cx),
            })
        })
    }

    pub fn take_last(self, count: usize) -> Self {
        if count == 0 {
            return empty();
        }
        self.lift(move |mut source| {
            let mut kept = VecDeque::new();
            Subscription::from_poll(move |cx| {
                while let Some(item) = ready!(source.poll(cx)?) {
                    if kept.len() == count {
                        kept.pop_front();
                    }
                    kept.push_back(item);
                }
                Poll::Ready(kept.pop_front().map(Ok))
            })
        })
    }

    pub fn skip(self, count: usize) -> Self {
        self.lift(move |source| {
            let mut left = count;
            source.retain(move |_| Ok(left.checked_sub(1).map(|fewer| left = fewer).is_none()))
        })
    }

    pub fn skip_while(self, skips: Func) -> Self {
        self.lift(move |source| {
            let (skips, mut has_begun) = (skips.clone(), false);
            source.retain(move |item| {
                has_begun = has_begun || !skips.holds_for("skip_while", item)?;
                Ok(has_begun)
            })
        })
    }

    pub fn distinct(self, key: Option<Func>) -> Self {
        self.lift(move |source| {
            let (key, mut seen) = (key.clone(), HashSet::default());
            source.retain(move |item| Ok(seen.insert(content_of(key.as_ref(), item)?)))
        })
    }

    pub fn distinct_until_changed(self, key: Option<Func>) -> Self {
        self.lift(move |source| {
            let (key, mut previous) = (key.clone(), None);
            source.retain(move |item| {
                let content = Some(content_of(key.as_ref(), item)?);
                Ok(std::mem::replace(&mut previous, content) != previous)
            })
        })
    }

    pub fn ignore_elements(self) -> Self {
        self.lift(|source| source.retain(|_| Ok(false)))
    }
}
