//! One connection to a backend, in either version of HTTP.

use std::{io, net::SocketAddr, rc::Rc, time::Duration};

use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;

use super::{
    body::ReplyBody,
    error::SendError,
    head::{ReplyHead, keeps_headers},
    http1::{self, IdleSockets},
    http2,
};
use crate::service::{
    outgoing::Outgoing,
    settings::{BaseUrl, CallSettings},
    upstream::{BackendSocket, Upstream},
};

pub enum Connection {
    Http1(Box<dyn BackendSocket>),
    Http2(Rc<http2::Sender>),
}

impl Connection {
    pub async fn open(
        upstream: &Upstream,
        url: &BaseUrl,
        address: SocketAddr,
        connect_timeout: Option<Duration>,
    ) -> io::Result<Self> {
        let connecting = upstream.network.connect(address);
        let mut socket = match connect_timeout {
            Some(connect_timeout) => tokio::time::timeout(connect_timeout, connecting).await??,
            None => connecting.await?,
        };
        let mut is_http2 = upstream.settings.http2 == Some(true);
        // Plain HTTP/1.1 needs no tunnel: the proxy forwards each request.
        if let Some(proxy) = url.proxy.as_ref().filter(|_| url.is_tls || is_http2) {
            proxy.tunnel(&mut socket, &url.host, url.port).await?;
        }
        if let Some(config) = upstream.tls.clone().filter(|_| url.is_tls) {
            let name = ServerName::try_from(url.host.clone()).map_err(io::Error::other)?;
            let secured = TlsConnector::from(config).connect(name, socket).await?;
            is_http2 |= secured.get_ref().1.alpn_protocol() == Some(b"h2");
            socket = Box::new(secured);
        }
        Ok(if is_http2 {
            Self::Http2(http2::open(socket, upstream.settings.is_grpc).await?)
        } else {
            Self::Http1(socket)
        })
    }

    pub fn is_http2(&self) -> bool {
        matches!(self, Self::Http2(_))
    }

    pub async fn send(
        self,
        url: &BaseUrl,
        idle: &Rc<IdleSockets>,
        request: &Outgoing,
        settings: &CallSettings,
    ) -> Result<(ReplyHead, ReplyBody), SendError> {
        match self {
            Self::Http1(socket) => {
                http1::send(socket, url, idle, request, settings).await.map(|(head, body)| (head, body.into()))
            }
            Self::Http2(sender) => Box::pin(sender.send(url, request, keeps_headers(settings)))
                .await
                .map(|(head, body)| (head, body.into())),
        }
    }
}
