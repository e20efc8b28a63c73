//! A worker's open connections, by address.

use std::{
    cell::{Cell, RefCell},
    io,
    rc::Rc,
    time::Duration,
};

use foldhash::HashMap;

use super::{Address, Upstream, link::Link};
use crate::service::{outgoing::Outgoing, settings::BaseUrl};

const MOST_IDLE: usize = 1024;
const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// A connection that is idle for this many sweeps is closed.
const MOST_SWEEPS: u8 = 15;

thread_local! {
    static POOLS: RefCell<HashMap<u64, Rc<Pool>>> = RefCell::default();
}

pub struct Pool {
    url: BaseUrl,

    /// Each with the sweeps that it has seen. The most recently used is last. An HTTP/2 connection
    /// stays here while it is in use.
    idle: RefCell<Vec<(Link, u8)>>,
    may_be_http2: Cell<bool>,
    /// While it may be HTTP/2, one call connects and the others wait to share its connection.
    connecting: tokio::sync::Mutex<()>,
}

impl Pool {
    pub fn of(upstream: &Upstream, address: &Address) -> Rc<Self> {
        POOLS.with_borrow_mut(|pools| {
            if pools.is_empty() {
                tokio::task::spawn_local(Sweeper.run());
            }
            pools.entry(address.id).or_insert_with(|| Rc::new(Self::new(upstream, address))).clone()
        })
    }

    fn new(upstream: &Upstream, address: &Address) -> Self {
        let url = upstream.settings.urls[address.url].clone();
        Self {
            idle: RefCell::default(),
            may_be_http2: Cell::new(upstream.settings.http2.unwrap_or(url.is_tls)),
            connecting: tokio::sync::Mutex::new(()),
            url,
        }
    }

    pub fn take(&self) -> Option<Link> {
        let mut idle = self.idle.borrow_mut();
        loop {
            let (mut link, _) = idle.pop()?;
            if let Some(shared) = link.share() {
                idle.push((shared, 0));
            }
            if link.is_ready() {
                return Some(link);
            }
        }
    }

    /// Takes back a connection whose reply has been read to its end.
    pub fn put(&self, link: Link) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < MOST_IDLE {
            idle.push((link, 0));
        }
    }

    pub async fn connect(
        &self,
        upstream: &Upstream,
        address: &Address,
        patience: Option<Duration>,
    ) -> io::Result<Link> {
        let mut turn = None;
        if self.may_be_http2.get() {
            turn = self.connecting.try_lock().ok();
            if turn.is_none() {
                drop(self.connecting.lock().await);
                // If that gave no connection to share, all who waited try side by side.
                if let Some(shared) = self.idle.borrow().last().and_then(|(link, _)| link.share()) {
                    return Ok(shared);
                }
            }
        }
        let link = Link::open(upstream, address, patience).await?;
        self.may_be_http2.set(link.is_http2());
        if let Some(shared) = link.share() {
            self.idle.replace(vec![(shared, 0)]);
        }
        drop(turn);
        Ok(link)
    }

    pub fn scheme(&self) -> &'static str {
        if self.url.is_tls { "https" } else { "http" }
    }

    #[inline]
    pub fn host(&self) -> &[u8] {
        self.url.authority.as_str().as_bytes()
    }

    /// What goes before a request's target.
    #[inline]
    pub fn root_for(&self, request: &Outgoing) -> &[u8] {
        if self.url.prefix.is_empty() && !request.target.starts_with(b"/") { b"/" } else { self.url.prefix.as_bytes() }
    }

    /// Closes what is old or closed at the other end. Returns whether anything is left.
    fn sweep(&self) -> bool {
        let mut idle = self.idle.borrow_mut();
        idle.retain_mut(|(link, sweeps)| {
            *sweeps += 1;
            *sweeps <= MOST_SWEEPS && link.is_ready()
        });
        !idle.is_empty()
    }
}

/// Runs while its worker has pools. Connections cannot outlive their runtime, so they go with it.
struct Sweeper;

impl Sweeper {
    async fn run(self) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let is_done = POOLS.with_borrow_mut(|pools| {
                pools.retain(|_, pool| pool.sweep() || Rc::strong_count(pool) > 1);
                pools.is_empty()
            });
            if is_done {
                return;
            }
        }
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        drop(POOLS.try_with(RefCell::take));
    }
}
