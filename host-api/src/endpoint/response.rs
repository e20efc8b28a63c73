//! From what a handler returns to a status, headers and content.

use std::rc::Rc;

use bytes::Bytes;
use futures_util::StreamExt;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use super::{Problem, stream::Format};
use crate::{
    Error, Result, Value, budget,
    rx::{Observable, Subscription},
    service::{Download, DownloadHandle},
    text::{essence, is_json_lines, relabel_as_utf8},
    value::{Opaque, depth_around},
};

pub(super) static NO_STORE: HeaderValue = HeaderValue::from_static("no-store");

/// What `response`, `text`, `redirect`, `sse` and `ndjson` make.
#[derive(Clone)]
pub struct Response {
    pub form: ResponseForm,
    pub value: Value,
    pub status: Option<StatusCode>,
    /// Each name replaces what was set before it. No values means no such header.
    pub headers: Vec<(HeaderName, Rc<[HeaderValue]>)>,
    depth: u16,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ResponseForm {
    /// As if the handler had returned the value.
    Value,
    Text,
    Stream(Format),
    /// The handler's observable was empty.
    Missing,
}

impl Response {
    pub fn new(form: ResponseForm, value: Value) -> Self {
        Self { form, depth: depth_around([&value]), value, status: None, headers: Vec::new() }
    }

    fn status(&self) -> StatusCode {
        self.status.unwrap_or(match self.form {
            ResponseForm::Missing => StatusCode::NOT_FOUND,
            _ if self.value.is_unit() => StatusCode::NO_CONTENT,
            _ if self.value.as_opaque::<DownloadHandle>().is_some_and(|body| body.is_partial) => {
                StatusCode::PARTIAL_CONTENT
            }
            _ => StatusCode::OK,
        })
    }

    /// For nested responses: the outer status and headers override the inner ones.
    fn absorb(&mut self, inner: &Self) {
        self.headers.splice(..0, inner.headers.iter().cloned());
        self.status = self.status.or(inner.status);
        (self.form, self.value) = (inner.form, inner.value.clone());
    }
}

impl Opaque for Response {
    fn type_name(&self) -> &'static str {
        "response"
    }

    fn property(&self, name: &str) -> Option<Value> {
        match name {
            "status" => Some(i64::from(self.status().as_u16()).into()),
            "body" => Some(self.value.clone()),
            _ => None,
        }
    }

    fn depth(&self) -> u16 {
        self.depth
    }
}

pub(super) enum ResponseContent {
    Full(Bytes),
    Stream(Format, Observable),
    Download(Box<Download>),
}

pub(super) type Rendered = Result<http::Response<ResponseContent>, Problem>;

/// Serialises what a handler returned, unless it is a stream.
pub(super) async fn render(returned: Value) -> Result<Rendered> {
    let response = settle(returned).await?;
    if response.form != ResponseForm::Missing {
        return serialise(response).map(Ok);
    }
    let problem = Problem::new(response.status(), "not_found", "there is no such item");
    let headers = response.headers.iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
    Ok(Err(headers.fold(problem, |problem, (name, value)| problem.with_header(name.clone(), value.clone()))))
}

/// Emits the response that a handler's result stands for, as a middleware sees it.
pub(super) fn settled(returned: Value) -> Subscription {
    let mut response = Box::pin(settle(returned));
    Subscription::later(move |cx| response.as_mut().poll(cx).map(|done| Subscription::ready(done.map(Value::opaque))))
}

/// Waits for the one item of each observable that stands where the content should.
async fn settle(returned: Value) -> Result<Response> {
    let mut response =
        Response { form: ResponseForm::Value, value: returned, status: None, headers: Vec::new(), depth: 0 };
    while response.form == ResponseForm::Value {
        match std::mem::take(&mut response.value) {
            Value::Observable(observable) => {
                let mut items = observable.subscribe();
                let Some(item) = items.next().await.transpose()? else {
                    (response.form, response.status) = (ResponseForm::Missing, None);
                    response.headers.clear();
                    break;
                };
                if items.next().await.transpose()?.is_some() {
                    let advice = "gather them with `to_list()`, or stream them with `sse` or `ndjson`";
                    return Err(Error::script(format!("the handler's observable has a second item; {advice}")).public());
                }
                response.value = item;
            }
            ref value if let Some(inner) = value.as_opaque::<Response>() => response.absorb(inner),
            value => {
                response.value = value;
                break;
            }
        }
        budget::tick()?;
    }
    response.depth = depth_around([&response.value]);
    Ok(response)
}

fn serialise(response: Response) -> Result<http::Response<ResponseContent>> {
    let (status, Response { form, value, headers: chosen, .. }) = (response.status(), response);
    // Leaves room for the headers that the host adds.
    let mut headers = HeaderMap::with_capacity(6);
    let form = match form {
        // Send it as it is: quoted as JSON, it would not match the content type.
        ResponseForm::Value if chosen.iter().any(is_other_than_json) && value.as_str().is_some() => ResponseForm::Text,
        form => form,
    };
    let is_written_here =
        !matches!(value, Value::Bytes(_) | Value::Unit) && value.as_opaque::<DownloadHandle>().is_none();
    let (content, content_type) = match (form, value) {
        _ if matches!(status.as_u16(), 204 | 205 | 304) => (ResponseContent::Full(Bytes::new()), None),
        (_, Value::Unit) => (ResponseContent::Full(Bytes::new()), None),
        (ResponseForm::Stream(format), Value::Observable(items)) => {
            // Asks proxies such as nginx not to buffer the stream.
            headers.insert("x-accel-buffering", const { HeaderValue::from_static("no") });
            (ResponseContent::Stream(format, items), Some(format.content_type()))
        }
        (_, ref value) if let Some(handle) = value.as_opaque::<DownloadHandle>() => {
            let download = handle.take().ok_or_else(|| Error::script("a streamed body can be sent only once"))?;
            download.describe(&mut headers);
            (ResponseContent::Download(download), None)
        }
        (ResponseForm::Text, value) => {
            let text = value.scalar_text().unwrap_or_default().into_owned();
            (ResponseContent::Full(text.into()), Some(const { HeaderValue::from_static("text/plain; charset=utf-8") }))
        }
        (_, Value::Bytes(blob)) => {
            let content_type =
                blob.content_type.clone().unwrap_or(HeaderValue::from_static("application/octet-stream"));
            (ResponseContent::Full(blob.data.clone()), Some(content_type))
        }
        (_, value) => (
            ResponseContent::Full(value.to_json_bytes()?),
            Some(const { HeaderValue::from_static("application/json") }),
        ),
    };
    if let Some(content_type) = content_type {
        headers.insert(header::CONTENT_TYPE, content_type);
    }
    headers.insert(header::CACHE_CONTROL, NO_STORE.clone());
    for (name, values) in chosen {
        if headers.len() + values.len() > MOST_HEADERS {
            return Err(too_many_headers());
        }
        headers.remove(&name);
        headers.extend(values.iter().map(|value| (name.clone(), value.clone())));
        if is_written_here && name == header::CONTENT_TYPE {
            headers.get_mut(&name).into_iter().for_each(relabel_as_utf8);
        }
    }
    let mut response = http::Response::new(content);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(response)
}

fn is_other_than_json((name, values): &(HeaderName, Rc<[HeaderValue]>)) -> bool {
    let names_json = |value: &HeaderValue| {
        let media_type = essence(&String::from_utf8_lossy(value.as_bytes()));
        media_type.contains("json") && !is_json_lines(&media_type) && !media_type.ends_with("json-seq")
    };
    name == header::CONTENT_TYPE && !values.iter().all(names_json)
}

/// A generous bound: clients and proxies refuse responses with far fewer headers.
pub const MOST_HEADERS: usize = 256;

pub fn too_many_headers() -> Error {
    Error::script(format!("a response can have at most {MOST_HEADERS} headers")).public()
}
