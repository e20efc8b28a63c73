//! A programmable HTTP backend, which is also the network that leads to it.

use std::{collections::HashMap, convert::Infallible, future::poll_fn, io, net::SocketAddr, sync::Arc, task::Poll};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, future::LocalBoxFuture, stream};
use http::{HeaderMap, Request, Response, Version};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::{Semaphore, mpsc},
};
use tokio_rustls::TlsAcceptor;
use weft_host_api::service::{BackendSocket, Network, SystemNetwork};

use super::sleep;

#[derive(Clone)]
pub struct Backend(Arc<Mutex<State>>);

pub struct State {
    answer: Box<dyn FnMut(&Seen) -> Plan + Send>,
    /// Without one, its sockets are in memory and it is at every address.
    listener: Option<SocketAddr>,
    pub seen: Vec<Seen>,
    /// The requests whose delay it has sat out.
    pub answered: usize,
    pub connections: usize,
    pub open_connections: usize,
    pub names: HashMap<&'static str, Vec<SocketAddr>>,
    /// In memory, these ports refuse connections, and these never answer.
    pub refusing: Vec<u16>,
    pub silent: Vec<u16>,
    /// The first this many connections stay open, but are no longer read or written.
    pub frozen: usize,
    /// In memory, a connection beyond this many fails with this `errno`.
    pub most_connections: Option<(usize, i32)>,
}

#[derive(Clone)]
pub struct Seen {
    /// As in `GET /a?b`.
    pub line: String,
    pub headers: HeaderMap,
    pub body: String,
    pub port: u16,
    pub version: Version,
}

pub struct Plan {
    response: Response<UnsyncBoxBody<Bytes, Infallible>>,
    delay: u64,
    gate: Option<Arc<Semaphore>>,
}

impl Backend {
    pub fn in_memory(answer: impl FnMut(&Seen) -> Plan + Send + 'static) -> Self {
        let (listener, seen, answered, connections, open_connections, names, refusing, silent) = Default::default();
        let answer = Box::new(answer);
        let state = State {
            answer,
            listener,
            seen,
            answered,
            connections,
            open_connections,
            names,
            refusing,
            silent,
            frozen: 0,
            most_connections: None,
        };
        Self(Arc::new(Mutex::new(state)))
    }

    pub async fn on_loopback(answer: impl FnMut(&Seen) -> Plan + Send + 'static) -> Self {
        let backend = Self::in_memory(answer);
        backend.listen(None).await;
        backend
    }

    /// Listens on one more port, which becomes its URL.
    pub async fn listen(&self, tls: Option<TlsAcceptor>) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, backend) = (listener.local_addr().unwrap(), self.clone());
        self.state().listener = Some(address);
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let (backend, tls) = (backend.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        None => backend.serve(socket, address.port()).await,
                        Some(tls) if let Ok(socket) = tls.accept(socket).await => {
                            backend.serve(socket, address.port()).await
                        }
                        Some(_) => {}
                    }
                });
            }
        });
        address
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn url(&self) -> String {
        self.state().listener.map_or("http://127.0.0.1:1".into(), |address| format!("http://{address}"))
    }

    pub fn answer(&self, answer: impl FnMut(&Seen) -> Plan + Send + 'static) {
        self.state().answer = Box::new(answer);
    }

    pub fn calls(&self) -> usize {
        self.state().seen.len()
    }

    /// The requests since this was last asked.
    pub fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.state().seen)
    }

    pub fn lines(&self) -> Vec<String> {
        self.take().into_iter().map(|seen| seen.line).collect()
    }

    async fn serve(self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, port: u16) {
        self.state().connections += 1;
        self.state().open_connections += 1;
        let service = hyper::service::service_fn(|request| self.clone().respond(request, port));
        let (number, server) = (self.state().connections, auto::Builder::new(TokioExecutor::new()));
        let mut serving = Box::pin(server.serve_connection(TokioIo::new(socket), service));
        let is_frozen = || number <= self.state().frozen;
        let _ = poll_fn(|cx| if is_frozen() { Poll::Pending } else { serving.as_mut().poll(cx) }).await;
        self.state().open_connections -= 1;
    }

    async fn respond(
        self,
        request: Request<Incoming>,
        port: u16,
    ) -> hyper::Result<Response<UnsyncBoxBody<Bytes, Infallible>>> {
        let (head, body) = request.into_parts();
        let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into();
        let line = format!("{} {}", head.method, head.uri.path_and_query().unwrap());
        let seen = Seen { line, headers: head.headers, body, port, version: head.version };
        let plan = (self.state().answer)(&seen);
        self.state().seen.push(seen);
        if plan.delay > 0 {
            sleep(plan.delay).await;
        }
        if let Some(gate) = plan.gate {
            gate.acquire().await.unwrap().forget();
        }
        self.state().answered += 1;
        Ok(plan.response)
    }
}

impl Network for Backend {
    fn resolve<'a>(&'a self, host: &'a str, _port: u16) -> LocalBoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        Box::pin(async move { self.state().names.get(host).cloned().ok_or(io::ErrorKind::NotFound.into()) })
    }

    fn connect(&self, address: SocketAddr) -> LocalBoxFuture<'_, io::Result<Box<dyn BackendSocket>>> {
        if self.state().listener.is_some() {
            return SystemNetwork.connect(address);
        }
        Box::pin(async move {
            if self.state().silent.contains(&address.port()) {
                std::future::pending::<()>().await;
            }
            if self.state().refusing.contains(&address.port()) {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            let (open, most) = {
                let state = self.state();
                (state.open_connections, state.most_connections)
            };
            if let Some((_, errno)) = most.filter(|(most, _)| open >= *most) {
                return Err(io::Error::from_raw_os_error(errno));
            }
            let (near, far) = tokio::io::duplex(16 << 10);
            tokio::spawn(self.clone().serve(far, address.port()));
            Ok(Box::new(near) as Box<dyn BackendSocket>)
        })
    }
}

impl Seen {
    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The numbers after the last `=` or `/`.
    pub fn ids(&self) -> Vec<u64> {
        self.line.rsplit(['=', '/']).next().unwrap().split(',').filter_map(|id| id.parse().ok()).collect()
    }
}

impl Plan {
    pub fn status(status: u16) -> Self {
        let response = Response::builder().status(status).body(Full::default().boxed_unsync()).unwrap();
        Self { response, delay: 0, gate: None }
    }

    pub fn bytes(content_type: &str, body: impl Into<Bytes>) -> Self {
        let mut plan = Self::status(200).header("content-type", content_type);
        *plan.response.body_mut() = Full::new(body.into()).boxed_unsync();
        plan
    }

    pub fn json(body: impl ToString) -> Self {
        Self::bytes("application/json", body.to_string())
    }

    /// `[{"id":…}, …]`
    pub fn items(ids: impl IntoIterator<Item = u64>) -> Self {
        Self::json(serde_json::Value::from_iter(ids.into_iter().map(|id| serde_json::json!({ "id": id }))))
    }

    pub fn stream<B: Into<Bytes>>(content_type: &str, chunks: impl Stream<Item = B> + Send + 'static) -> Self {
        let mut plan = Self::status(200).header("content-type", content_type);
        *plan.response.body_mut() = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk.into())))).boxed_unsync();
        plan
    }

    /// An event stream that the test writes as it goes.
    pub fn feed() -> (Self, mpsc::UnboundedSender<String>) {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        (Self::stream("text/event-stream", stream::poll_fn(move |cx| receiver.poll_recv(cx))), sender)
    }

    pub fn with_status(mut self, status: u16) -> Self {
        *self.response.status_mut() = status.try_into().unwrap();
        self
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.response.headers_mut().append(name, value.parse().unwrap());
        self
    }

    pub fn after(self, delay: u64) -> Self {
        Self { delay, ..self }
    }

    /// It is sent once the gate is given a permit.
    pub fn behind(self, gate: &Arc<Semaphore>) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}
