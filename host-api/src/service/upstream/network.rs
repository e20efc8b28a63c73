//! Name lookup and sockets, behind a trait so that tests can run on a paused clock.

use std::{io, net::SocketAddr};

use futures_util::future::LocalBoxFuture;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, lookup_host},
};

use crate::tcp::Tcp;

pub trait BackendSocket: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> BackendSocket for T {}

/// The default methods use the operating system.
pub trait Network: Send + Sync {
    fn resolve<'a>(&'a self, host: &'a str, port: u16) -> LocalBoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        Box::pin(async move { Ok(lookup_host((host, port)).await?.collect()) })
    }

    fn connect(&self, address: SocketAddr) -> LocalBoxFuture<'_, io::Result<Box<dyn BackendSocket>>> {
        Box::pin(async move {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            Ok(Box::new(Tcp(socket)) as Box<dyn BackendSocket>)
        })
    }
}

pub struct SystemNetwork;

impl Network for SystemNetwork {}
