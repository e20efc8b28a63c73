//! The balancer: addresses take turns, and those that fail sit out for a while.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::service::http::Address;

/// So many faults in a row eject an address. Failing to connect is enough by itself.
const FAULTS_TO_EJECT: u32 = 3;
const FIRST_EJECTION: Duration = Duration::from_secs(1);
const LONGEST_EJECTION: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(crate) struct Health {
    faults_in_a_row: AtomicU32,
    /// When it began, and how long it lasts.
    ejection: Mutex<Option<(Instant, Duration)>>,
}

impl Health {
    pub fn succeeded(&self) {
        if self.faults_in_a_row.load(Relaxed) > 0 {
            self.faults_in_a_row.store(0, Relaxed);
            *self.ejection.lock() = None;
        }
    }

    pub fn failed(&self) {
        if self.faults_in_a_row.load(Relaxed) + 1 < FAULTS_TO_EJECT {
            self.faults_in_a_row.fetch_add(1, Relaxed);
        } else {
            self.eject();
        }
    }

    pub fn eject(&self) {
        self.faults_in_a_row.store(FAULTS_TO_EJECT, Relaxed);
        self.ejection.lock().get_or_insert_with(|| (Instant::now(), FIRST_EJECTION));
    }

    /// When an ejection is over, one call tries the address, and the next ejection starts meanwhile.
    fn admits(&self, now: Instant) -> bool {
        if self.faults_in_a_row.load(Relaxed) < FAULTS_TO_EJECT {
            return true;
        }
        let mut ejection = self.ejection.lock();
        let Some((since, length)) = *ejection else { return true };
        let is_over = now >= since + length;
        if is_over {
            *ejection = Some((now, (length * 2).min(LONGEST_EJECTION)));
        }
        is_over
    }
}

/// The next healthy address, by choice one that this call has not `tried`. If none is healthy, any
/// is better than none. Those that are `unreachable` are never picked.
pub(crate) fn pick<'a>(
    addresses: &'a [Arc<Address>],
    turn: &AtomicUsize,
    tried: &[Arc<Address>],
    unreachable: &[u64],
    now: Instant,
) -> Option<&'a Arc<Address>> {
    let count = addresses.len();
    let first = if count > 1 { turn.fetch_add(1, Relaxed) % count } else { 0 };
    let in_turn = || {
        let rotated = addresses[first..].iter().chain(&addresses[..first]);
        rotated.enumerate().filter(|(_, address)| !unreachable.contains(&address.id))
    };
    let is_new = |address: &Address| !tried.iter().any(|old| old.id == address.id);
    let (skipped, address) = (in_turn().find(|(_, address)| is_new(address) && address.health.admits(now)))
        .or_else(|| in_turn().find(|(_, address)| address.health.admits(now)))
        .or_else(|| in_turn().find(|(_, address)| is_new(address)))
        .or_else(|| in_turn().next())?;
    // Otherwise the neighbour of an ejected address would get all of its share.
    if skipped > 0 {
        turn.fetch_add(skipped, Relaxed);
    }
    Some(address)
}
