//! A reply's body as plain chunks: read on demand, and inflated a piece at a time.

use std::{
    future::poll_fn,
    io::{self, Write},
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;

use super::{
    error::{hold_reply, invalid, too_large},
    http1,
    http2::Http2Reply,
};
use crate::{
    Error, Result,
    compression::Compression,
    scope::{self, Holding, Scope, TurnTaker},
};

/// A body beyond this size is read only when its request has room for it: see `Scope::room_to_receive`.
pub const LARGE: usize = 256 << 10;
/// A body beyond this size is read in its app's turns.
pub const TAKES_TURNS: usize = 32 << 10;

pub struct ReplyBody {
    source: BodySource,
    inflater: Option<Box<Inflater>>,
}

enum BodySource {
    Http1(http1::BodyReader),
    Http2(Box<Http2Reply>),
}

struct Inflater {
    input: Bytes,
    decoder: MultiGzDecoder<Vec<u8>>,
    has_begun: bool,
}

impl From<http1::BodyReader> for ReplyBody {
    fn from(reader: http1::BodyReader) -> Self {
        Self { source: BodySource::Http1(reader), inflater: None }
    }
}

impl From<Http2Reply> for ReplyBody {
    fn from(reply: Http2Reply) -> Self {
        Self { source: BodySource::Http2(Box::new(reply)), inflater: None }
    }
}

impl ReplyBody {
    pub fn into_http2(self) -> Option<Box<Http2Reply>> {
        if let BodySource::Http2(reply) = self.source { Some(reply) } else { None }
    }

    pub fn decode_as(&mut self, compression: Compression) -> Result<()> {
        match compression {
            Compression::Gzip => {
                let decoder = MultiGzDecoder::new(Vec::new());
                self.inflater = Some(Box::new(Inflater { input: Bytes::new(), decoder, has_begun: false }));
            }
            Compression::Unsupported(value) => {
                return Err(invalid(format!(
                    "the reply has `Content-Encoding: {value}`, and only gzip can be decoded"
                )));
            }
            Compression::None => {}
        }
        Ok(())
    }

    /// Its whole length, if that is known. Valid only before any of it is read.
    pub fn length(&self) -> Option<usize> {
        let length = match &self.source {
            _ if self.inflater.is_some() => None,
            BodySource::Http1(reader) => reader.length(),
            BodySource::Http2(reply) => reply.length,
        };
        length.map(|length| usize::try_from(length).unwrap_or(usize::MAX))
    }

    /// The whole body as it was sent, if it came with the head.
    pub fn take_whole(&mut self) -> Option<Bytes> {
        let BodySource::Http1(reader) = &mut self.source else { return None };
        reader.take_whole().map(http1::BodyStart::into_bytes)
    }

    /// More of the body as it was sent. Where its length is known, it is read into place with no copy.
    pub fn poll_large_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        let room = if let BodySource::Http1(reader) = &self.source { reader.length() } else { None };
        let mut chunk = Vec::with_capacity(room.unwrap_or(0).min(http1::LARGE_CHUNK) as usize);
        while chunk.is_empty() && ready!(self.source.poll_append(cx, &mut chunk))? {}
        // A slow client's connection may hold many small chunks.
        if chunk.len() < chunk.capacity() / 4 {
            chunk = chunk.as_slice().into();
        }
        Poll::Ready(Ok((!chunk.is_empty()).then(|| chunk.into())))
    }

    pub async fn collect(&mut self, limit: usize, scope: &Rc<Scope>) -> Result<Vec<u8>> {
        let (length, mut all, mut room) = (self.length(), Vec::new(), None);
        let (mut turns, mut holding) = (TurnTaker::default(), Holding::new(&scope.origin.tenant));
        loop {
            let needed = length.unwrap_or(all.len());
            if needed > limit {
                return Err(too_large("the reply", limit));
            }
            if let (BodySource::Http1(reader), true) = (&mut self.source, length.is_some() && all.is_empty())
                && let Some(whole) = reader.take_whole()
            {
                return Ok(whole.into_vec());
            }
            if needed > LARGE && room.is_none() {
                room = Some(Box::pin(scope.room_to_receive(length, limit)).await);
            }
            let mut read = |cx: &mut Context<'_>| {
                hold_reply(&mut holding, needed)?;
                all.reserve_exact(needed.saturating_sub(all.len()));
                match self.inflater {
                    None => self.source.poll_append(cx, &mut all),
                    Some(_) => {
                        self.poll_chunk(cx).map_ok(|chunk| chunk.map(|chunk| all.extend_from_slice(&chunk)).is_some())
                    }
                }
            };
            let has_more = poll_fn(|cx| if needed > TAKES_TURNS { turns.poll(scope, cx, &mut read) } else { read(cx) });
            if !has_more.await? {
                return Ok(all);
            }
        }
    }

    #[inline]
    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        loop {
            if let Some(piece) =
                self.inflater.as_mut().map_or(Ok(None), |inflater| inflater.next()).map_err(bad_gzip)?
            {
                scope::credit_relayed(piece.len());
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

    fn poll_raw(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        let mut chunk = Vec::new();
        while chunk.is_empty() && ready!(self.source.poll_append(cx, &mut chunk))? {}
        scope::credit_relayed(chunk.len());
        Poll::Ready(Ok((!chunk.is_empty()).then(|| chunk.into())))
    }
}

impl BodySource {
    /// Adds some more of the body to `out`, or returns `false` at its end.
    fn poll_append(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<Result<bool>> {
        match self {
            Self::Http1(reader) => reader.poll_append(cx, out),
            Self::Http2(reply) => reply.poll_append(cx, out),
        }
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
fn bad_gzip(error: io::Error) -> Error {
    invalid(format!("the reply is not valid gzip: {error}"))
}
