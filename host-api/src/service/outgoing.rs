//! A call's request, filled in from its arguments and ready for any number of attempts.

use std::{cell::Cell, rc::Rc};

use bytes::{Bytes, BytesMut};
use http::{
    HeaderMap, HeaderName, HeaderValue, Method,
    header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, USER_AGENT},
};

use super::{
    BatchSettings, Settings,
    template::{Arguments, Gap, encode_body},
};
use crate::{Error, Result, scope::Scope};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

thread_local! {
    /// Many calls cut their short texts from one block, and so allocate nothing for them.
    static BLOCK: Cell<BytesMut> = Cell::default();
}

pub(crate) struct Outgoing {
    pub method: Method,
    /// The path and query.
    pub target: Bytes,
    pub body: Bytes,
    pub span_id: u64,
    pub scope: Rc<Scope>,
    /// The `traceparent`, and then the request id.
    ids: Bytes,
    /// A later one replaces an earlier one of its name.
    headers: Vec<(HeaderName, HeaderValue)>,
}

/// A batch's request, with the place for its ids left open.
pub(crate) struct Draft {
    pub request: Outgoing,
    pub gap: Gap,
    is_gap_in_body: bool,
}

impl Outgoing {
    pub fn new(settings: &Settings, args: Arguments<'_>, scope: &Rc<Scope>) -> Result<Self> {
        let (target, _) = cut(|out| settings.path.expand(args, out))?;
        let body = settings.body.map(|index| encode_body(&args.values[index], settings.encoding)).transpose()?;
        Self::assemble(settings, &settings.method, target, body.flatten(), args, scope)
    }

    fn assemble(
        settings: &Settings,
        method: &Method,
        target: Bytes,
        body: Option<(Bytes, HeaderValue)>,
        args: Arguments<'_>,
        scope: &Rc<Scope>,
    ) -> Result<Self> {
        let (body, content_type) = body.unzip();
        let body: Bytes = body.unwrap_or_default();
        let mut headers = Vec::from_iter(content_type.map(|value| (CONTENT_TYPE, value)));
        if body.is_empty() && super::settings::takes_body(method) {
            headers.push((CONTENT_LENGTH, HeaderValue::from_static("0")));
        }
        for name in &settings.forward_headers {
            headers.extend(joined(&scope.origin.headers, name).map(|value| (name.clone(), value)));
        }
        for (name, template) in &settings.headers {
            headers.extend(template.expand(args)?.map(|value| (name.clone(), value)));
        }
        let span_id = fastrand::u64(1..);
        let (ids, ()) = cut(|out| {
            out.extend_from_slice(&scope.trace_context().traceparent(span_id));
            out.extend_from_slice(scope.origin.id.as_bytes());
            Ok(())
        })?;
        Ok(Self { method: method.clone(), target, body, span_id, scope: scope.clone(), ids, headers })
    }

    pub fn weight(&self) -> usize {
        self.target.len() + self.body.len() + self.headers.iter().map(|(_, value)| value.len()).sum::<usize>()
    }

    pub fn add_headers(&self, headers: &mut HeaderMap) {
        headers.insert(USER_AGENT, const { HeaderValue::from_static("weft") });
        headers.insert(ACCEPT_ENCODING, const { HeaderValue::from_static("gzip") });
        for (name, value) in [(TRACEPARENT, self.ids.slice(..55)), (REQUEST_ID, self.ids.slice(55..))] {
            if let Some(value) = HeaderValue::from_maybe_shared(value).ok().filter(|value| !value.is_empty()) {
                headers.insert(name, value);
            }
        }
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
    }
}

impl Draft {
    pub fn new(settings: &Settings, batch: &BatchSettings, args: Arguments<'_>, scope: &Rc<Scope>) -> Result<Self> {
        // What could not be sent alone is not sent in a batch either.
        cut(|out| settings.path.expand(args, out))?;
        let (target, path_gap) = cut(|out| batch.path.expand(args, out))?;
        let body = batch.body.as_ref().map(|body| body.expand(args, settings.encoding)).transpose()?;
        let (body, body_gap) = body.map(|(body, content_type, gap)| ((body, content_type), gap)).unzip();
        Ok(Self {
            request: Outgoing::assemble(settings, &batch.method, target, body, args, scope)?,
            is_gap_in_body: path_gap.is_none(),
            gap: path_gap.or(body_gap.flatten()).expect("the config has checked that the ids have a place"),
        })
    }

    pub fn complete(mut self, ids: &[u8]) -> Result<Outgoing> {
        let part = if self.is_gap_in_body { &mut self.request.body } else { &mut self.request.target };
        *part = [&part[..self.gap.at], ids, &part[self.gap.at..]].concat().into();
        if self.request.target.len() > super::template::MAX_URL_LENGTH {
            return Err(Error::script("the batch's ids make its URL longer than 60 KiB; lower `max`, or use POST"));
        }
        Ok(self.request)
    }
}

#[inline]
fn cut<T>(write: impl FnOnce(&mut BytesMut) -> Result<T>) -> Result<(Bytes, T)> {
    let mut block = BLOCK.take();
    if block.capacity() < 256 {
        block = BytesMut::with_capacity(4096);
    }
    let output = write(&mut block)?;
    let text = block.split().freeze();
    BLOCK.set(block);
    Ok((text, output))
}

/// All of the client's lines of one header, as one.
fn joined(headers: &HeaderMap, name: &HeaderName) -> Option<HeaderValue> {
    let separator: &[u8] = if name == COOKIE { b"; " } else { b", " };
    headers.get_all(name).iter().cloned().reduce(|all, next| {
        HeaderValue::from_bytes(&[all.as_bytes(), separator, next.as_bytes()].concat()).expect("its parts are valid")
    })
}
