//! The listening socket, and the spreading of its connections over the workers.

use std::{
    io,
    net::SocketAddr,
    pin::pin,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;
use weft_host_api::scope::BackgroundWork;

use super::{Options, Worker, WorkerHandle, connection};
use crate::tls;

/// The system lowers it to its own maximum.
const BACKLOG: u32 = 8192;

pub struct Listener {
    /// The address as bound, such as `http://127.0.0.1:8080`.
    pub url: String,
    socket: std::net::TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    pub async fn bind(options: &Options) -> Result<Self> {
        let identity = options.tls_cert.as_ref().zip(options.tls_key.as_ref());
        let tls = identity.map(|(cert, key)| tls::acceptor(cert, key)).transpose()?;
        let socket =
            listen(&options.listen).await.with_context(|| format!("cannot listen on {} (--listen)", options.listen))?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, socket.local_addr()?);
        Ok(Self { url, socket, tls })
    }

    /// Gives each connection to the worker that has fewest, until the node stops.
    pub(super) async fn accept_for(self, workers: Vec<WorkerHandle>, here: Rc<Worker>) {
        let _background_work = BackgroundWork::begin();
        let mut last = 0;
        let hand_out = |socket| {
            let in_turn = (1..=workers.len()).map(|step| (last + step) % workers.len());
            last = in_turn.min_by_key(|index| workers[*index].connections()).unwrap_or(0);
            let (tls, count) = (self.tls.clone(), workers[last].count_connection());
            workers[last].run(move |worker| async move {
                connection::serve(socket, tls, worker).await;
                drop(count);
            });
        };
        if let Err(error) = accept(self.socket, here.node.stopping(), hand_out).await {
            tracing::error!("cannot accept connections: {error}");
        }
    }
}

/// After a failure to accept. The cause is most likely a lack of file descriptors, which the node is about to free.
pub async fn pause_after(error: &io::Error, last_logged: &mut Option<Instant>) {
    if last_logged.is_none_or(|logged| logged.elapsed() > Duration::from_secs(1)) {
        tracing::error!("cannot accept a connection: {error}");
        *last_logged = Some(Instant::now());
    }
    tokio::time::sleep(Duration::from_millis(20)).await;
}

async fn listen(address: &str) -> io::Result<std::net::TcpListener> {
    let addresses = tokio::net::lookup_host(address).await?;
    let address = addresses.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)?.into_std()
}

async fn accept(
    socket: std::net::TcpListener,
    stopping: impl Future<Output = ()>,
    mut hand_out: impl FnMut(std::net::TcpStream),
) -> io::Result<()> {
    let (socket, mut stopping) = (TcpListener::from_std(socket)?, pin!(stopping));
    let mut last_logged = None;
    loop {
        let accepted = tokio::select! {
            biased;
            () = &mut stopping => break,
            accepted = socket.accept() => accepted,
        };
        match accepted.and_then(|(stream, _)| stream.into_std()) {
            Ok(stream) => hand_out(stream),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                pause_after(&error, &mut last_logged).await;
            }
        }
    }
    // Clients in the backlog believe that they are connected, and may have sent their requests.
    for stream in socket.into_std()?.incoming().map_while(Result::ok).take(BACKLOG as usize) {
        stream.set_nonblocking(true)?;
        hand_out(stream);
    }
    Ok(())
}
