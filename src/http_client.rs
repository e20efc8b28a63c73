//! The HTTP client for the host's own requests: to etcd, other nodes, key issuers and trace collectors.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http::{Request, Response, Uri, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
use weft_host_api::proxy::{Proxy, host_of};

use crate::tls;

const NOT_AN_ADDRESS: &str = "expected an address such as http://host:port or https://host:port";
/// Far more than any answer that is meant, so that a wrong address cannot fill the node's memory.
const LARGEST_BODY: usize = 256 << 20;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
pub struct HttpClient(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl HttpClient {
    /// Certificates are read only if `needs_tls`, since that takes time and a system may have none.
    pub fn new(needs_tls: bool, ca: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<Self> {
        let tls = match needs_tls {
            true => tls::client_config(ca, identity)?,
            false => tls::trust_nobody(),
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(Duration::from_secs(15)));
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp);
        Ok(Self(Client::builder(TokioExecutor::new()).pool_idle_timeout(Duration::from_secs(20)).build(connector)))
    }

    /// Returns once the headers have come.
    pub async fn open(&self, request: Request<Bytes>) -> Result<Response<Incoming>> {
        // The outer layers of hyper's errors say nothing that a user can act on.
        let innermost = |error| anyhow!("{}", anyhow::Error::new(error).root_cause());
        self.0.request(request.map(Full::new)).await.map_err(innermost)
    }

    pub async fn fetch(&self, request: Request<Bytes>, timeout: Duration) -> Result<Response<Bytes>> {
        let exchange = async {
            let (head, body) = self.open(request).await?.into_parts();
            Ok(Response::from_parts(head, read_body(body, LARGEST_BODY).await?))
        };
        tokio::time::timeout(timeout, exchange).await.map_err(|_| anyhow!("no answer within {timeout:?}"))?
    }
}

pub async fn read_body(body: impl Body<Error: Into<BoxError>>, most: usize) -> Result<Bytes> {
    let named = |error: BoxError| match error.is::<LengthLimitError>() {
        true => anyhow!("the answer is larger than {most} bytes"),
        false => anyhow!(error),
    };
    Ok(Limited::new(body, most).collect().await.map_err(named)?.to_bytes())
}

/// Sends one request through a proxy, on a connection of its own. Returns once the headers have come.
pub async fn open_through(proxy: &Proxy, mut request: Request<Bytes>) -> Result<Response<Incoming>> {
    let url = request.uri().clone();
    let socket = TcpStream::connect((&*proxy.host, proxy.port)).await;
    let mut socket = socket.map_err(|error| anyhow!("cannot reach the proxy: {error}"))?;
    request.headers_mut().insert(header::HOST, url.authority().map_or("", |host| host.as_str()).try_into()?);
    if url.scheme_str() != Some("https") {
        request.headers_mut().extend(proxy.authorization.clone().map(|value| (header::PROXY_AUTHORIZATION, value)));
        return send_on(socket, request).await;
    }
    proxy.tunnel(&mut socket, host_of(&url), url.port_u16().unwrap_or(443)).await?;
    let tls = TlsConnector::from(Arc::new(tokio::task::spawn_blocking(|| tls::client_config(None, None)).await??));
    *request.uri_mut() = url.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    send_on(tls.connect(host_of(&url).to_owned().try_into()?, socket).await?, request).await
}

async fn send_on(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Bytes>,
) -> Result<Response<Incoming>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request.map(Full::new)).await?)
}

/// A server's address as users give it, with `http://` unless it says otherwise, and no final slash or fragment.
pub fn base_url(text: &str) -> Result<String, &'static str> {
    let url = whole_url(text)?;
    if url.query().is_some() {
        return Err(NOT_AN_ADDRESS);
    }
    Ok(url.to_string().trim_end_matches('/').into())
}

/// As [`base_url`], for a URL that nothing is appended to: it keeps its final slash, and may have a query.
pub fn whole_url(text: &str) -> Result<Uri, &'static str> {
    let text = text.trim();
    let url = if text.contains("://") { text.parse() } else { format!("http://{text}").parse::<Uri>() };
    let url = url.ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let Some((url, authority)) = url.as_ref().and_then(|url| Some((url, url.authority()?))) else {
        return Err(NOT_AN_ADDRESS);
    };
    if authority.as_str().contains('@') {
        return Err("an address cannot hold a user name or password");
    }
    // `Uri` takes a port that is no number for none, and the request would go to the default port.
    if authority.as_str() != authority.host() && authority.port_u16().is_none_or(|port| port == 0) {
        return Err("expected a port from 1 to 65535");
    }
    Ok(url.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_body_past_its_limit_is_refused() {
        let read = |most| read_body(Full::new(Bytes::from("12345")), most);
        assert_eq!(read(5).await.unwrap(), "12345");
        assert_eq!(read(4).await.unwrap_err().to_string(), "the answer is larger than 4 bytes");
    }

    #[test]
    fn an_address_is_read_as_it_is_pasted_and_a_bad_port_is_refused() {
        for (given, expected) in [
            (" localhost:8081/ ", "http://localhost:8081"),
            ("HTTPS://[::1]/weft/", "https://[::1]/weft"),
            ("http://127.0.0.1:8081/#/apps/tv?level=warn", "http://127.0.0.1:8081"),
        ] {
            assert_eq!(base_url(given).as_deref(), Ok(expected));
        }
        for given in ["127.0.0.1:80811", "http://localhost:8o81", "http://[::1]:", "localhost:0"] {
            assert_eq!(base_url(given), Err("expected a port from 1 to 65535"), "{given}");
        }
        assert!(["", "http://", "ftp://localhost", "a:b@localhost"].iter().all(|given| base_url(given).is_err()));
    }
}
