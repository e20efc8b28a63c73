//! A test's request to an app, and its answer as data.

use std::{
    net::{IpAddr, Ipv4Addr},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header, request::Parts};
use percent_encoding::utf8_percent_encode;

use super::{
    session::{Session, never_ends, settle, within},
    timeline::{MOST_EVENTS, Recording},
};
use crate::{
    Error, Result, Value,
    diagnostic::did_you_mean,
    endpoint::{Answer, App, Exchange, Problem, app_name},
    multipart,
    service::template::{Encoding, encode_body},
    text::{ESCAPED_WHEN_TYPED, essence, is_json},
    value::{Blob, Json, MapRef},
};

const OPTIONS: [&str; 5] = ["headers", "body", "claims", "client_ip", "disconnect_at"];
/// The status of a request whose client left before the answer, as proxies log it.
const CLIENT_LEFT: i64 = 499;
/// With no `disconnect_at`, a stream that lasts longer is taken for one with no end.
const LONGEST_STREAM: Duration = Duration::from_secs(7 * 24 * 3600);

pub(crate) struct TestRequest {
    head: Parts,
    body: Bytes,
    claims: Option<Json>,
    client_ip: IpAddr,
    disconnect_at: Option<Duration>,
}

impl TestRequest {
    pub fn new(method: &str, path: &str, options: Option<MapRef<'_>>) -> Result<Self, String> {
        if let Some((unknown, _)) = options.and_then(|map| map.entries().find(|(key, _)| !OPTIONS.contains(&&**key))) {
            let advice = did_you_mean(&unknown, OPTIONS).unwrap_or_else(|| format!("there are {}", OPTIONS.join(", ")));
            return Err(format!("there is no option `{unknown}`; {advice}"));
        }
        let option = |name| options.and_then(|options| options.get(name)).filter(|value| !value.is_unit());
        let (mut head, ()) = http::Request::new(()).into_parts();
        head.method = method.to_uppercase().parse().map_err(|_| format!("`{method}` is not an HTTP method"))?;
        head.uri =
            (utf8_percent_encode(path, ESCAPED_WHEN_TYPED).to_string().parse().ok().filter(|_| path.starts_with('/')))
                .ok_or_else(|| format!("`{path}` is not a path, such as `/tv/home?page=2`"))?;
        head.headers = option("headers").map_or(Ok(HeaderMap::new()), |headers| read_headers(&headers))?;
        let body = option("body").map(|body| encode(&body, &mut head.headers)).transpose();
        let claims = option("claims").map(|claims| claims.to_document()).transpose();
        let millis = |at: Value| at.as_int().and_then(|at| u32::try_from(at).ok()).map(u64::from);
        let disconnect_at =
            option("disconnect_at").map(|at| millis(at).ok_or("`disconnect_at` must be whole milliseconds"));
        let client_ip = option("client_ip").map(|address| {
            address
                .as_str()
                .and_then(|text| text.parse().ok())
                .ok_or("`client_ip` must be an address, such as \"203.0.113.7\"")
        });
        Ok(Self {
            head,
            client_ip: client_ip.transpose()?.unwrap_or(Ipv4Addr::LOCALHOST.into()),
            body: body.map_err(|error| format!("`body`: {error}"))?.unwrap_or_default(),
            claims: claims.map_err(|error| format!("`claims`: {error}"))?,
            disconnect_at: disconnect_at.transpose()?.map(Duration::from_millis),
        })
    }
}

fn read_headers(given: &Value) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (name, value) in given.as_map().ok_or("`headers` must be a map")?.entries() {
        let refusal = || format!("`{name}: {value:?}` cannot be sent as a header");
        let parsed_name: http::HeaderName = name.parse().map_err(|_| refusal())?;
        let values = value.as_array().map_or_else(|| vec![value.clone()], |values| values.iter().collect());
        for value in values.iter().filter(|value| !value.is_unit()) {
            let text = value.scalar_text().and_then(|text| HeaderValue::from_bytes(text.as_bytes()).ok());
            headers.append(&parsed_name, text.ok_or_else(refusal)?);
        }
    }
    Ok(headers)
}

/// Text and bytes go as they are, and the rest as JSON, or as a form if the headers say so.
fn encode(body: &Value, headers: &mut HeaderMap) -> Result<Bytes> {
    let form_encoding = match &*media_type(headers) {
        "application/x-www-form-urlencoded" => Some(Encoding::Form),
        multipart::MEDIA_TYPE => Some(Encoding::Multipart),
        _ => None,
    };
    let (bytes, content_type) = match body {
        Value::Bytes(blob) => (blob.data.clone(), "application/octet-stream"),
        _ if let Some(text) = body.as_str() => (text.into_owned().into(), "text/plain"),
        _ if let Some(encoding) = form_encoding
            && let Some(form) = encode_body(body, encoding)? =>
        {
            // A multipart body's content type has its boundary.
            headers.insert(header::CONTENT_TYPE, form.content_type);
            return Ok(form.bytes);
        }
        _ => (body.to_json_bytes()?, "application/json"),
    };
    headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
    Ok(bytes)
}

fn media_type(headers: &HeaderMap) -> String {
    essence(headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or(""))
}

/// As much of an answer as the client has got.
struct Received {
    status: i64,
    headers: HeaderMap,
    body: Value,
    /// Only for a stream.
    items: Option<Vec<Value>>,
    recording: Recording,
}

impl Session {
    pub fn request(self: &Rc<Self>, request: TestRequest) -> Result<Value> {
        let name = app_name(request.head.uri.path());
        let app = match self.apps.get(&*name) {
            Some(None) => return Err(Error::script(format!("the app `{name}` does not load; `weft check` says why"))),
            known => known.cloned().flatten(),
        };
        let (headers, recording) = (HeaderMap::new(), Recording::new());
        let mut received = Received { status: CLIENT_LEFT, headers, body: Value::Unit, items: None, recording };
        self.wait("`request`", async {
            let (limit, leaves) = (request.disconnect_at.unwrap_or(LONGEST_STREAM), request.disconnect_at.is_some());
            let outcome = within(Some(limit), self.exchange(app, request, &mut received)).await;
            // Cancelled work is dropped by a separate task, so let that run.
            settle().await;
            outcome.unwrap_or_else(|| if leaves { Ok(()) } else { Err(never_ends("`request`")) })
        })?;
        Ok(received.into_value())
    }

    async fn exchange(
        self: &Rc<Self>,
        app: Option<Arc<App>>,
        request: TestRequest,
        received: &mut Received,
    ) -> Result<()> {
        let answer = match app {
            Some(app) => {
                let rate_limits = |configured: &Arc<_>| self.rate_limits(&app.tenant.name, configured);
                let exchange = Exchange::with_rate_limits(&app, request.head, request.client_ip, rate_limits);
                exchange.scope().calls().use_mocks(self.clone());
                match exchange.check_rate_limit(request.claims.as_ref()).await {
                    Ok(()) => exchange.answer(request.body, request.claims).await,
                    Err(problem) => exchange.refuse(problem),
                }
            }
            None => Answer::without_app(&request.head, Problem::no_route()),
        };
        answer.problem.as_ref().and_then(|problem| problem.error.as_ref()).inspect(|error| self.notice(error));
        let (head, mut body) = answer.response.into_parts();
        (received.status, received.headers) = (head.status.as_u16().into(), head.headers);
        if let Some(full) = body.as_full() {
            received.body = decode(full.clone(), &received.headers);
            return Ok(());
        }
        let (is_sse, items) = (media_type(&received.headers) == "text/event-stream", received.items.insert(Vec::new()));
        while let Some(chunk) = body.chunk().await {
            let text = String::from_utf8_lossy(&chunk);
            let mut arrived: Vec<_> = match is_sse {
                true => text.split_terminator("\n\n").filter_map(read_event).collect(),
                false => text.lines().map(json_or_text).collect(),
            };
            items.extend(arrived.iter().cloned());
            // The last one of a stream that failed is its error.
            arrived.truncate(arrived.len().saturating_sub(body.problem().is_some().into()));
            arrived.into_iter().for_each(|item| received.recording.item(item));
            if items.len() > MOST_EVENTS {
                return Err(never_ends("`request`"));
            }
        }
        received.recording.end(body.problem().map(|problem| problem.kind));
        Ok(())
    }
}

impl Received {
    fn into_value(self) -> Value {
        let text = |value: &HeaderValue| Value::from(String::from_utf8_lossy(value.as_bytes()));
        let headers = self.headers.keys().map(|name| {
            let values: Vec<_> = self.headers.get_all(name).iter().map(text).collect();
            let is_list = values.len() > 1 || name == header::SET_COOKIE;
            (name.as_str(), if is_list { values.into() } else { values[0].clone() })
        });
        Value::map([
            ("status", self.status.into()),
            ("headers", Value::map(headers).into_headers()),
            ("elapsed", self.recording.elapsed()),
            ("timeline", self.items.is_some().then_some(self.recording.events).into()),
            ("body", self.items.map_or(self.body, Value::from)),
        ])
    }
}

fn decode(body: Bytes, headers: &HeaderMap) -> Value {
    match std::str::from_utf8(&body) {
        Ok("") => Value::Unit,
        Ok(text) if is_json(&media_type(headers)) => json_or_text(text),
        Ok(text) => text.into(),
        Err(_) => Blob { data: body, content_type: headers.get(header::CONTENT_TYPE).cloned() }.into(),
    }
}

fn json_or_text(text: &str) -> Value {
    Json::parse(Bytes::copy_from_slice(text.as_bytes())).map_or_else(|_| text.into(), Value::from)
}

/// One server-sent event, as the script made it: its data alone, unless it has a name or an id.
fn read_event(block: &str) -> Option<Value> {
    let field = |prefix: &'static str| block.lines().filter_map(move |line| line.strip_prefix(prefix));
    field("data: ").next()?;
    let data = json_or_text(&field("data: ").collect::<Vec<_>>().join("\n"));
    let labels = [("event", "event: "), ("id", "id: ")];
    let labels: Vec<_> = labels.iter().filter_map(|(key, prefix)| Some((*key, field(prefix).next()?.into()))).collect();
    Some(if labels.is_empty() { data } else { Value::map(labels.into_iter().chain([("data", data)])) })
}
