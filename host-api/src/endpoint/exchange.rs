//! One request to one app, from its head to its answer.

use std::{
    future::poll_fn,
    net::IpAddr,
    pin::pin,
    rc::Rc,
    sync::Arc,
    task::{Poll, ready},
};

use bytes::Bytes;
use compact_str::CompactString;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri, header, request::Parts};

use super::{
    App, Body, Handler, Problem, Route, etag, middleware,
    request::Request,
    response::{Rendered, ResponseContent, render},
    stream::Streaming,
};
use crate::{
    Error, ErrorKind, Result, clock,
    rate_limit::RateLimits,
    scope::{Deadline, Origin, Scope},
    value::Json,
};

pub static X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub static X_WEFT_RELEASE: HeaderName = HeaderName::from_static("x-weft-release");

/// Cheap to clone, and bound to its worker.
#[derive(Clone)]
pub struct Exchange(Rc<Routed>);

struct Routed {
    app: Arc<App>,
    scope: Rc<Scope>,
    method: Method,
    uri: Uri,
    route: Option<usize>,
    /// Its place among the route's.
    handler: Option<usize>,
}

pub struct Answer {
    pub response: Response<Body>,
    /// The cause, if this is an error response. A stream that fails later has [`Body::problem`].
    pub problem: Option<Problem>,
}

impl Exchange {
    /// Finds the route, and opens the request's scope. Nothing runs yet.
    pub fn new(app: &Arc<App>, parts: Parts, client_ip: IpAddr) -> Self {
        Self::with_rate_limits(app, parts, client_ip, Arc::clone)
    }

    /// `choose` is given the app's rate limits, and returns those to count in.
    #[inline]
    pub(crate) fn with_rate_limits(
        app: &Arc<App>,
        Parts { method, uri, headers, .. }: Parts,
        client_ip: IpAddr,
        choose: impl FnOnce(&Arc<RateLimits>) -> Arc<RateLimits>,
    ) -> Self {
        let settings = app.settings();
        let scope = Scope::new(Origin {
            id: request_id(&headers),
            headers,
            tenant: app.tenant.clone(),
            release: app.release.clone(),
            client_ip,
            limits: settings.map_or(app.program.config.limits, |settings| settings.limits),
            rate_limits: settings.and_then(|settings| settings.rate_limits.as_ref()).map(choose),
        });
        let (route, answered) =
            (app.routes.find(uri.path()), if method == Method::HEAD { &Method::GET } else { &method });
        let handler =
            route.and_then(|route| app.routes.all[route].handlers.iter().position(|it| it.method == answered));
        Self(Rc::new(Routed { route, handler, app: app.clone(), scope, method, uri }))
    }

    pub fn app(&self) -> &Arc<App> {
        &self.0.app
    }

    pub fn scope(&self) -> &Rc<Scope> {
        &self.0.scope
    }

    pub fn method(&self) -> &Method {
        &self.0.method
    }

    pub fn uri(&self) -> &Uri {
        &self.0.uri
    }

    pub fn route(&self) -> Option<&Route> {
        self.0.route.map(|index| &self.0.app.routes.all[index])
    }

    /// Its route's place in [`App::routes`].
    pub fn route_index(&self) -> Option<usize> {
        self.0.route
    }

    pub fn handler(&self) -> Option<&Handler> {
        self.route()?.handlers.get(self.0.handler?)
    }

    /// Runs the handler until its response starts. It needs a tokio `LocalRuntime`, and dropping it
    /// cancels the request. `claims` are those of a token that the caller has verified.
    pub async fn answer(&self, body: Bytes, claims: Option<Json>) -> Answer {
        let limits = &self.scope().origin.limits;
        if body.len() > limits.max_body {
            return self.refuse(Problem::too_large(limits.max_body));
        }
        let runner = self.scope().task_runner();
        let mut work = pin!(self.scope().run(self.clone().handle(body, claims)));
        // An answer that is ready at once needs no deadline.
        let mut deadline = None;
        let result = poll_fn(|cx| {
            if let Poll::Ready(result) = runner.poll(cx, |cx| work.as_mut().poll(cx)) {
                return Poll::Ready(result);
            }
            let deadline = deadline.get_or_insert_with(|| Deadline::at(clock::recent() + limits.request_timeout));
            ready!(deadline.poll_unpin(cx));
            let message = format!("no answer within {:?} (limits.request_timeout)", limits.request_timeout);
            Poll::Ready(Err(Error::new(ErrorKind::Timeout, message).public()))
        })
        .await;
        drop(runner);
        let response = match result {
            Ok(Ok(response)) => response,
            Ok(Err(problem)) => return self.refuse(problem),
            Err(error) => return self.refuse(self.fail(error)),
        };
        let mut response = response.map(|content| match content {
            ResponseContent::Full(bytes) => Body::full(bytes),
            ResponseContent::Download(download) => Body::passed_on(self, download),
            ResponseContent::Stream(format, items) => Body::streamed(Streaming::new(self.clone(), format, items)),
        });
        self.finish(&mut response);
        Answer { response, problem: None }
    }

    /// The answer for a request that will not run.
    pub fn refuse(&self, problem: Problem) -> Answer {
        let mut response = problem.response(&self.scope().origin.id);
        self.finish(&mut response);
        Answer { response, problem: Some(problem) }
    }

    /// Adds the headers that every answer of an app has.
    pub fn finish(&self, response: &mut Response<Body>) {
        response.headers_mut().insert(&X_WEFT_RELEASE, self.app().release_header.clone());
        finish(response, self.method(), &self.scope().origin.id);
    }

    pub(super) fn fail(&self, mut error: Error) -> Problem {
        if let Some(handler) = self.handler() {
            error = error.at(&handler.site);
        }
        Problem::logged(error, &self.scope().origin)
    }

    async fn handle(self, body: Bytes, claims: Option<Json>) -> Result<Rendered> {
        let returned = {
            let Some(route) = self.route() else { return Ok(Err(Problem::no_route())) };
            let Some(handler) = self.handler() else { return Ok(Err(wrong_method(route))) };
            let req = match Request::new(&self, route, body, claims)? {
                Ok(request) => request.to_value(&handler.fields)?,
                Err(problem) => return Ok(Err(problem)),
            };
            middleware::call(&self.app().program, &handler.layers, 0, req)?
        };
        let mut rendered = render(returned).await?;
        if let Ok(response) = &mut rendered {
            etag::apply(self.method(), &self.scope().origin.headers, response)?;
        }
        Ok(rendered)
    }
}

impl Answer {
    /// For a request that belongs to no app.
    pub fn without_app(parts: &Parts, problem: Problem) -> Self {
        let id = request_id(&parts.headers);
        let mut response = problem.response(&id);
        finish(&mut response, &parts.method, &id);
        Self { response, problem: Some(problem) }
    }
}

fn finish(response: &mut Response<Body>, method: &Method, id: &str) {
    response.headers_mut().insert(&X_REQUEST_ID, HeaderValue::from_str(id).expect("a request id is plain ASCII"));
    if method == Method::HEAD {
        let body = std::mem::take(response.body_mut());
        if let Some(length) = body.length().filter(|_| !matches!(response.status().as_u16(), 204 | 304)) {
            response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
        }
    }
}

fn wrong_method(route: &Route) -> Problem {
    let allowed = route.allowed_methods();
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", format!("this endpoint answers {allowed}"))
        .with_header(header::ALLOW, allowed.try_into().expect("methods are plain ASCII"))
}

/// The one that a client or proxy chose, if it is harmless in a log or a URL; otherwise a new one.
fn request_id(headers: &HeaderMap) -> CompactString {
    let is_plain = |id: &&str| {
        (1..=128).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:=".contains(&byte))
    };
    if let Some(id) = headers.get(&X_REQUEST_ID).and_then(|id| id.to_str().ok()).filter(is_plain) {
        return id.into();
    }
    let random = fastrand::u64(..);
    let digits: [u8; 16] = std::array::from_fn(|index| b"0123456789abcdef"[(random >> (index * 4)) as usize & 15]);
    CompactString::from_utf8(digits).expect("hex digits are ASCII")
}
