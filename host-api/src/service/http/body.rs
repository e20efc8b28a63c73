//! A reply's body as plain chunks: read on demand, and inflated a piece at a time.

use std::{
    future::poll_fn,
    io::{self, Write},
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use http::HeaderValue;
use hyper::body::{Body as _, Incoming};

use super::{
    link::{self, Link},
    pool::Pool,
};
use crate::{Error, ErrorKind, Result, scope::Scope};

/// A body beyond this size waits for room in its request.
const LARGE: usize = 256 << 10;

pub struct Body {
    incoming: Incoming,
    /// Goes back to the pool when the body ends, and is closed if the body is dropped before.
    link: Option<Link>,
    pool: Rc<Pool>,
    inflater: Option<Box<Inflater>>,
}

struct Inflater {
    input: Bytes,
    decoder: MultiGzDecoder<Vec<u8>>,
    has_begun: bool,
}

impl Body {
    pub fn new(incoming: Incoming, link: Link, pool: Rc<Pool>) -> Self {
        Self { incoming, link: Some(link), pool, inflater: None }
    }

    pub fn decode_as(&mut self, content_encoding: &HeaderValue) -> Result<()> {
        match &*content_encoding.as_bytes().trim_ascii().to_ascii_lowercase() {
            b"gzip" | b"x-gzip" => {
                let decoder = MultiGzDecoder::new(Vec::new());
                self.inflater = Some(Box::new(Inflater { input: Bytes::new(), decoder, has_begun: false }));
            }
            b"identity" | b"" => {}
            _ if self.incoming.is_end_stream() => {}
            _ => return Err(invalid("the reply is compressed with something other than gzip")),
        }
        Ok(())
    }

    /// All of it, copied out of the connection's buffer, which can then be used again.
    pub async fn collect(&mut self, limit: usize, scope: &Scope) -> Result<Bytes> {
        let length = self.incoming.size_hint().exact().filter(|_| self.inflater.is_none());
        let length = length.map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let (mut all, mut chunk, mut room) = (Vec::new(), Bytes::new(), None);
        loop {
            let needed = length.unwrap_or(all.len() + chunk.len());
            if needed > limit {
                return Err(too_large("the reply", limit));
            }
            if needed > LARGE && room.is_none() {
                room = Box::pin(scope.room_to_receive(length.unwrap_or(limit))).await;
            }
            all.reserve(needed - all.len());
            all.extend_from_slice(&std::mem::take(&mut chunk));
            let Some(next) = poll_fn(|cx| self.poll_chunk(cx)).await? else { break };
            chunk = next;
        }
        Ok(all.into_boxed_slice().into())
    }

    #[inline]
    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        loop {
            if let Some(piece) =
                self.inflater.as_mut().map_or(Ok(None), |inflater| inflater.next()).map_err(bad_gzip)?
            {
                return Poll::Ready(Ok(Some(piece)));
            }
            let chunk = ready!(self.poll_raw(cx))?;
            match (&mut self.inflater, chunk) {
                (None, chunk) => return Poll::Ready(Ok(chunk)),
                (Some(inflater), Some(chunk)) => inflater.input = chunk,
                (Some(_), None) => return Poll::Ready(self.inflater.take().map_or(Ok(None), |rest| rest.finish())),
            }
        }
    }

    #[inline]
    fn poll_raw(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        while let Some(link) = &mut self.link {
            if !self.incoming.is_end_stream() {
                let mut polled = Pin::new(&mut self.incoming).poll_frame(cx);
                if polled.is_pending() {
                    link.drive(cx);
                    polled = Pin::new(&mut self.incoming).poll_frame(cx);
                }
                match ready!(polled).transpose().map_err(|error| link::error_of(&error))? {
                    Some(frame) if frame.is_data() => return Poll::Ready(Ok(frame.into_data().ok())),
                    Some(_trailers) => continue,
                    None => {}
                }
            }
            if !link.is_ready() {
                link.drive(cx);
            }
            self.link.take().into_iter().for_each(|link| self.pool.put(link));
        }
        Poll::Ready(Ok(None))
    }
}

impl Inflater {
    /// One write yields a few dozen KiB at most, however well the input is compressed.
    fn next(&mut self) -> io::Result<Option<Bytes>> {
        while !self.input.is_empty() {
            self.has_begun = true;
            match self.decoder.write(&self.input)? {
                0 => return Err(io::ErrorKind::InvalidData.into()),
                used => self.input.advance(used),
            }
            self.decoder.flush()?;
            if !self.decoder.get_ref().is_empty() {
                return Ok(Some(std::mem::take(self.decoder.get_mut()).into()));
            }
        }
        Ok(None)
    }

    fn finish(self) -> Result<Option<Bytes>> {
        let rest = if self.has_begun { self.decoder.finish().map_err(bad_gzip)? } else { Vec::new() };
        Ok((!rest.is_empty()).then(|| rest.into()))
    }
}

#[cold]
pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidResponse, message)
}

#[cold]
pub fn too_large(what: &str, limit: usize) -> Error {
    invalid(format!("{what} is larger than {limit} bytes (max_response)"))
}

#[cold]
fn bad_gzip(error: io::Error) -> Error {
    invalid(format!("the reply is not valid gzip: {error}"))
}
