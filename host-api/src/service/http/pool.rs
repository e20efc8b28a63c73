//! A worker's open connections, by address.

use std::{
    cell::{Cell, RefCell},
    io,
    net::SocketAddr,
    rc::Rc,
    time::Duration,
};

use foldhash::HashMap;
use tokio::time::Instant;

use super::{
    connection::Connection,
    http1::{IdleSockets, LONGEST_IDLE},
    http2,
};
use crate::service::{
    settings::BaseUrl,
    upstream::{Address, Upstream},
};

const SWEEP_EVERY: Duration = Duration::from_secs(2);

thread_local! {
    /// By the id of the address.
    static POOLS: RefCell<HashMap<u64, Rc<Pool>>> = RefCell::default();
}

pub struct Pool {
    pub url: BaseUrl,
    address: SocketAddr,
    pub http1: Rc<IdleSockets>,
    /// With the time of its last use. It stays here while in use, since it carries many calls at once.
    http2: RefCell<Option<(Rc<http2::Sender>, Instant)>>,
    may_be_http2: Cell<bool>,
    /// Kept only for connections that are seldom pinged.
    pub last_answer: Cell<Instant>,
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
            address: address.socket,
            http1: Rc::default(),
            http2: RefCell::default(),
            may_be_http2: Cell::new(upstream.settings.http2.unwrap_or(url.is_tls)),
            last_answer: Cell::new(Instant::now()),
            connecting: tokio::sync::Mutex::new(()),
            url,
        }
    }

    #[inline]
    pub fn take(&self, is_write: bool, now: Instant) -> Option<Connection> {
        // HTTP/2 says which requests a closing connection has not acted on, so writes need no special care there.
        self.share_http2(now).or_else(|| self.http1.take(is_write, now).map(Connection::Http1))
    }

    #[inline]
    fn share_http2(&self, now: Instant) -> Option<Connection> {
        let mut http2 = self.http2.borrow_mut();
        let (sender, used) = http2.as_mut().filter(|(sender, _)| !sender.is_closed())?;
        *used = now;
        Some(Connection::Http2(sender.clone()))
    }

    pub async fn connect(&self, upstream: &Upstream, timeout: Option<Duration>) -> io::Result<Connection> {
        let mut lock = None;
        if self.may_be_http2.get() {
            lock = self.connecting.try_lock().ok();
            if lock.is_none() {
                drop(self.connecting.lock().await);
                // If that gave no connection to share, all who waited try side by side.
                if let Some(shared) = self.share_http2(Instant::now()) {
                    return Ok(shared);
                }
            }
        }
        let connection = Connection::open(upstream, &self.url, self.address, timeout).await?;
        self.may_be_http2.set(connection.is_http2());
        if let Connection::Http2(sender) = &connection {
            self.http2.replace(Some((sender.clone(), Instant::now())));
        }
        drop(lock);
        Ok(connection)
    }

    /// Stops sharing the HTTP/2 connection, unless it has answered since then. The calls that are on it go on.
    pub fn retire_if_silent(&self, since: Instant, now: Instant) {
        if self.last_answer.get() <= since {
            self.http2.take();
            self.last_answer.set(now);
        }
    }

    /// Closes what is old, or closed at the other end. Returns whether any connection is left or may come back.
    fn sweep(&self, now: Instant) -> bool {
        let mut http2 = self.http2.borrow_mut();
        http2.take_if(|(sender, used)| now >= *used + LONGEST_IDLE || sender.is_closed());
        self.http1.sweep(now) || http2.is_some() || Rc::strong_count(&self.http1) > 1
    }
}

/// Closes this worker's idle connections to backends, to free their ports, descriptors and memory.
pub fn close_idle_connections() {
    POOLS.with_borrow(|pools| pools.values().for_each(|pool| pool.http1.close_all()));
}

/// The task that closes idle connections, while its worker has any. Sockets cannot outlive their runtime, so when the
/// runtime drops this task, it drops all the pools.
struct Sweeper;

impl Sweeper {
    async fn run(self) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let is_done = POOLS.with_borrow_mut(|pools| {
                pools.retain(|_, pool| pool.sweep(Instant::now()) || Rc::strong_count(pool) > 1);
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
