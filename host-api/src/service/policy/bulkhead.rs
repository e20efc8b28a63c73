//! The bulkhead: a bound on the calls under way, with no queue.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// Holds the count and not the bound, so that calls from before a reload still count after it.
#[derive(Default)]
pub(crate) struct Bulkhead {
    in_use: AtomicUsize,
}

pub(crate) struct Permit(Arc<Bulkhead>);

impl Bulkhead {
    pub fn in_use(&self) -> usize {
        self.in_use.load(Relaxed)
    }

    pub fn enter(self: &Arc<Self>, most: usize) -> Option<Permit> {
        self.in_use.try_update(Relaxed, Relaxed, |count| (count < most).then_some(count + 1)).ok()?;
        Some(Permit(self.clone()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.in_use.fetch_sub(1, Relaxed);
    }
}
