//! Work that outlives its request, and that a shutdown waits for.

use std::{cell::Cell, time::Duration};

thread_local! {
    static ERRANDS: Cell<usize> = const { Cell::new(0) };
}

/// While one is held, its worker does not stop.
pub struct Errand(std::marker::PhantomData<*const ()>);

impl Errand {
    pub fn begin() -> Self {
        ERRANDS.set(ERRANDS.get() + 1);
        Self(std::marker::PhantomData)
    }

    /// Runs `work` as a task of its own, which is an errand until it ends.
    pub fn spawn(work: impl Future<Output = ()> + 'static) {
        let errand = Self::begin();
        tokio::task::spawn_local(async move {
            work.await;
            drop(errand);
        });
    }

    /// Waits until this thread has none.
    pub async fn all_done() {
        while ERRANDS.get() > 0 {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        ERRANDS.set(ERRANDS.get() - 1);
    }
}
