//! The idle HTTP/1.1 connections to one address, and for how long each may be reused.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use tokio::time::Instant;

use super::input::is_quiet;
use crate::{clock, service::upstream::BackendSocket};

const MOST_IDLE: usize = 1024;
pub const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// A write cannot be repeated if the backend closes the connection just as it is sent. Many servers do not say
/// when they would, and some do so after 2 s.
const LONGEST_IDLE_FOR_WRITES: Duration = Duration::from_secs(1);
/// A connection is given up this long before the backend would close it, or at half of a short timeout.
const MARGIN: Duration = Duration::from_secs(1);

pub struct IdleSockets {
    /// Each with the time of its last use, the latest last.
    sockets: RefCell<Vec<(Box<dyn BackendSocket>, Instant)>>,
    longest_idle: Cell<Duration>,
}

impl Default for IdleSockets {
    fn default() -> Self {
        Self { sockets: RefCell::default(), longest_idle: Cell::new(LONGEST_IDLE) }
    }
}

impl IdleSockets {
    /// Takes note of what a reply's `Keep-Alive` says.
    #[inline]
    pub(super) fn set_idle_timeout(&self, timeout: Option<Duration>) {
        let with_margin = |timeout: Duration| (timeout - MARGIN.min(timeout / 2)).min(LONGEST_IDLE);
        self.longest_idle.set(timeout.map_or(LONGEST_IDLE, with_margin));
    }

    pub fn take(&self, is_write: bool, now: Instant) -> Option<Box<dyn BackendSocket>> {
        let longest = self.longest_idle.get().min(if is_write { LONGEST_IDLE_FOR_WRITES } else { LONGEST_IDLE });
        let mut sockets = self.sockets.borrow_mut();
        loop {
            let (mut socket, _) = sockets.pop_if(|(_, used)| now < *used + longest)?;
            if is_quiet(&mut *socket) {
                return Some(socket);
            }
        }
    }

    /// Takes back a connection whose reply has been read to its end.
    pub(super) fn put(&self, socket: Box<dyn BackendSocket>) {
        let mut sockets = self.sockets.borrow_mut();
        if sockets.len() < MOST_IDLE {
            sockets.push((socket, clock::recent()));
        }
    }

    pub fn close_all(&self) {
        self.sockets.take();
    }

    /// Closes those that are old, or closed at the other end. Returns whether any is left.
    pub fn sweep(&self, now: Instant) -> bool {
        let mut sockets = self.sockets.borrow_mut();
        sockets.retain_mut(|(socket, used)| now < *used + self.longest_idle.get() && is_quiet(&mut **socket));
        !sockets.is_empty()
    }
}
