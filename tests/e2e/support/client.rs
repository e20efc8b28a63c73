//! A blocking HTTP/1.1 client, with a new connection for each request.

use std::io::{BufRead, BufReader, Read};

use http::{HeaderMap, HeaderName, HeaderValue};

use super::PATIENCE;

pub struct Request(http::Request<Vec<u8>>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// A reply whose body is read as it arrives. Dropping it disconnects.
pub struct Streamed {
    /// Its body is empty.
    pub head: Reply,
    pub body: BufReader<ureq::BodyReader<'static>>,
}

impl Request {
    pub fn new(method: &str, url: &str) -> Self {
        Self(http::Request::builder().method(method).uri(url).body(Vec::new()).unwrap())
    }

    /// Replaces any header of that name.
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.0
            .headers_mut()
            .insert(name.parse::<HeaderName>().unwrap(), HeaderValue::from_bytes(value.as_ref()).unwrap());
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        *self.0.body_mut() = body.into();
        self
    }

    /// Takes JSON text, or a `serde_json::Value`.
    pub fn json(self, body: impl ToString) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    #[track_caller]
    pub fn send(self) -> Reply {
        self.try_send().unwrap()
    }

    pub fn try_send(self) -> Result<Reply, ureq::Error> {
        let Streamed { mut head, mut body } = self.try_stream()?;
        body.read_to_end(&mut head.body)?;
        Ok(head)
    }

    #[track_caller]
    pub fn stream(self) -> Streamed {
        self.try_stream().unwrap()
    }

    fn try_stream(self) -> Result<Streamed, ureq::Error> {
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
        let agent = config.allow_non_standard_methods(true).timeout_global(Some(PATIENCE)).build().new_agent();
        let response = if self.0.body().is_empty() { agent.run(self.0.map(|_| ())) } else { agent.run(self.0) };
        let (parts, body) = response?.into_parts();
        let head = Reply { status: parts.status.as_u16(), headers: parts.headers, body: Vec::new() };
        Ok(Streamed { head, body: BufReader::new(body.into_reader()) })
    }
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_slice(&self.body) {
            Ok(json) => json,
            Err(error) => panic!("{error} in a {} reply: {}", self.status, self.text()),
        }
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }
}

impl Streamed {
    /// The next line, without its ending; `None` at the end of the body.
    pub fn line(&mut self) -> Option<String> {
        self.body.by_ref().lines().next().map(Result::unwrap)
    }

    /// The lines of the next server-sent event, joined by `\n`.
    pub fn event(&mut self) -> Option<String> {
        let lines: Vec<_> = std::iter::from_fn(|| self.line()).take_while(|line| !line.is_empty()).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}
