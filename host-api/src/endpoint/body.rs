//! The body of an answer: all there, or streamed.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

use super::{Problem, stream::Streaming};

/// Dropping a stream cancels its pipeline.
#[derive(Default)]
pub struct Body {
    full: Bytes,
    stream: Option<Box<Streaming>>,
}

impl Body {
    pub fn full(full: Bytes) -> Self {
        Self { full, stream: None }
    }

    pub(super) fn streamed(stream: Streaming) -> Self {
        Self { full: Bytes::new(), stream: Some(Box::new(stream)) }
    }

    /// What is left of a body that is not a stream.
    pub fn as_full(&self) -> Option<&Bytes> {
        self.stream.is_none().then_some(&self.full)
    }

    /// The error that ended a stream.
    pub fn problem(&self) -> Option<&Problem> {
        self.stream.as_ref()?.problem.as_ref()
    }

    /// Ends a stream early. The client is told why, so that it never takes the stream for complete.
    pub fn cut_short(&mut self, why: &Problem) {
        if let Some(last) = self.stream.as_mut().and_then(|stream| stream.end_with(why)) {
            self.full = last;
        }
    }

    /// No chunk is empty, and a stream's chunks hold whole items.
    #[inline]
    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        if !self.full.is_empty() {
            return Poll::Ready(Some(std::mem::take(&mut self.full)));
        }
        self.stream.as_mut().map_or(Poll::Ready(None), |stream| stream.poll_chunk(cx))
    }

    pub async fn chunk(&mut self) -> Option<Bytes> {
        std::future::poll_fn(|cx| self.poll_chunk(cx)).await
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.get_mut().poll_chunk(cx).map(|chunk| chunk.map(Frame::data).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.as_full().is_some_and(Bytes::is_empty)
    }

    fn size_hint(&self) -> SizeHint {
        self.as_full().map_or_else(SizeHint::new, |full| SizeHint::with_exact(full.len() as u64))
    }
}
