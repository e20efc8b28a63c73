//! The steps between a request's head and its app's handler, in order.

use std::{net::IpAddr, rc::Rc};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, Version, header, request::Parts};
use hyper::body::Body;
use weft_host_api::{
    clock,
    endpoint::{Answer, Exchange, Problem, app_name},
    scope::Holding,
};

use super::{
    Claims, ClientIp, Worker, canary,
    connection_state::{NextWrite, OpenRequest},
    cors, jwt, lifetime,
    request_state::RequestState,
    response_body::ResponseBody,
    upload,
};

impl Worker {
    /// Answers a request from `weft run` or the console. [`Claims`] among its extensions replace token verification.
    pub async fn respond(self: Rc<Self>, request: Request<Bytes>) -> Response<ResponseBody> {
        self.respond_on(request.map(http_body_util::Full::new), None).await
    }

    /// Routes before returning, so that the future, which is moved for each request, need not hold the head.
    pub(super) fn respond_on<B: Body<Data = Bytes> + Unpin>(
        self: Rc<Self>,
        request: Request<B>,
        open: Option<OpenRequest>,
    ) -> impl Future<Output = Response<ResponseBody>> {
        let (mut parts, mut body) = request.into_parts();
        let (is_http2, can_chunk) = (parts.version == Version::HTTP_2, parts.version == Version::HTTP_11);
        if let Some(open) = open.as_ref().filter(|_| is_http2) {
            open.conn.is_http2.set(true);
            parts.headers.extend(missing_host(&parts).map(|host| (header::HOST, host)));
        }
        let claims = parts.extensions.remove::<Claims>();
        let peer = open.as_ref().and_then(|open| open.conn.peer);
        let peer = peer.unwrap_or_else(|| parts.extensions.remove::<ClientIp>().unwrap_or_default().0);
        let routed = self.route(parts, peer);
        let mut state = RequestState::begin(self, routed.as_ref().ok().cloned(), open);
        async move {
            let mut answer = match routed {
                Ok(exchange) => {
                    let answer = run(&exchange, &mut state, &mut body, claims).await;
                    let mut answer = answer.unwrap_or_else(|problem| exchange.refuse(problem));
                    cors::add_headers(&exchange, answer.response.headers_mut());
                    answer
                }
                Err(answer) => *answer,
            };
            if let Some(open) = state.open.as_ref().filter(|_| !is_http2) {
                let is_read = match state.has_read_body {
                    Some(is_whole) => is_whole,
                    None => upload::discard_small(&mut body, &state.worker.node).await,
                };
                open.conn.has_refused_body.set(!is_read);
                open.conn.is_streaming.set(state.streaming_since.is_some());
                let has_length = || {
                    answer.response.body().length().is_some()
                        || answer.response.headers().contains_key(header::CONTENT_LENGTH)
                };
                open.conn.next_write.set(match state.streaming_since {
                    None => NextWrite::Body,
                    Some(_) if can_chunk && !has_length() => NextWrite::ChunkSize,
                    Some(_) => NextWrite::UnframedStream,
                });
                // Tell the client now not to reuse this connection.
                if !is_read || state.worker.node.live.is_draining() {
                    answer.response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
            }
            ResponseBody::of(answer, state)
        }
    }

    fn route(&self, parts: Parts, peer: IpAddr) -> Result<Exchange, Box<Answer>> {
        let (table, client_ip) = (self.node.live.table(), self.node.ingress.client_ip(peer, &parts.headers));
        match table.apps.get(&*app_name(parts.uri.path())) {
            Some(serving) => Ok(Exchange::new(canary::choose(serving, &parts.headers), parts, client_ip)),
            None => Err(Box::new(Answer::without_app(&parts, Problem::no_route()))),
        }
    }
}

async fn run<B: Body<Data = Bytes> + Unpin>(
    exchange: &Exchange,
    state: &mut RequestState,
    body: &mut B,
    mut claims: Option<Claims>,
) -> Result<Answer, Problem> {
    let node = &state.worker.node;
    if let Some(preflight) = cors::preflight(exchange) {
        return preflight;
    }
    let is_limited_by_address = exchange.is_limited_by_address();
    if is_limited_by_address == Some(true) {
        exchange.check_rate_limit(None).await?;
    }
    if let Some(settings) = jwt::required(exchange).filter(|_| claims.is_none()) {
        claims = Box::pin(jwt::authenticate(exchange, settings, node)).await?;
    }
    if is_limited_by_address == Some(false) {
        exchange.check_rate_limit(claims.as_ref().map(|claims| &claims.json)).await?;
    }
    let admission = state.admission.insert(exchange.admit()?);
    let origin = &exchange.scope().origin;
    let (mut bytes, mut holding) = (Bytes::new(), Holding::new(&origin.tenant));
    if !body.is_end_stream() {
        state.has_read_body = Some(false);
        bytes = Box::pin(upload::read(body, origin.limits.max_body, node, |size| holding.resize(size))).await?;
    }
    state.has_read_body = Some(true);
    admission.check_repetition(state.open.as_ref().and_then(|open| open.conn.peer), &bytes)?;
    admission.wait_for_turn().await?;
    let expiry = claims.as_ref().and_then(|claims| claims.expiry);
    let answer = exchange.answer(bytes, claims.map(|claims| claims.json)).await;
    if answer.response.body().as_full().is_none() {
        state.streaming_since = Some(clock::now());
        // A download ends by itself, so it is finished like any other answer.
        let is_endless = !answer.response.body().is_passed_on();
        state.stream_end = is_endless.then(|| lifetime::watch(node.clone(), exchange.app(), expiry));
    }
    Ok(answer)
}

/// HTTP/2 has the host in its URI, and scripts should not have to know.
fn missing_host(parts: &Parts) -> Option<HeaderValue> {
    parts.uri.authority().filter(|_| !parts.headers.contains_key(header::HOST))?.as_str().try_into().ok()
}
