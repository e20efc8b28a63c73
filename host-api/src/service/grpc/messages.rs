//! The messages of a reply, read only as fast as they are asked for.

use std::{
    future::poll_fn,
    io::Read,
    rc::Rc,
    task::{Context, Poll, ready},
};

use flate2::read::MultiGzDecoder;
use http::header::CONTENT_TYPE;

use super::status::Status;
use crate::{
    Result, budget,
    scope::{self, Holding, Scope, TurnTaker},
    service::{
        http::{Http2Reply, LARGE, TAKES_TURNS, hold_reply, invalid, too_large},
        output::EventDecoder,
        protobuf::{GrpcMethod, PREFIX_LENGTH},
        reply::{Payload, StreamEvent},
    },
    value::Json,
};

pub struct Messages {
    reply: Box<Http2Reply>,
    method: GrpcMethod,
    limit: usize,
    input: Vec<u8>,
    /// How much of `input` has been used.
    at: usize,
}

impl Messages {
    pub fn new(reply: Box<Http2Reply>, method: &GrpcMethod, limit: usize) -> Result<Self> {
        let content_type = reply.headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        if !content_type.starts_with(b"application/grpc") && !reply.headers.contains_key("grpc-status") {
            return Err(invalid(format!(
                "the reply is not gRPC: its content type is `{}`",
                content_type.escape_ascii()
            )));
        }
        Ok(Self { reply, method: method.clone(), limit, input: Vec::new(), at: 0 })
    }

    pub fn reply(&self) -> &Http2Reply {
        &self.reply
    }

    /// The reply to a unary call: its message, or the status that it failed with.
    pub async fn only_one(&mut self, scope: &Rc<Scope>) -> Result<Result<Json, Status>> {
        let mut _room = None;
        let length = poll_fn(|cx| self.poll_length(cx)).await?.unwrap_or(0);
        if length > LARGE {
            _room = Some(Box::pin(scope.room_to_receive(Some(length), self.limit)).await);
        }
        let (mut turns, mut holding) = (TurnTaker::default(), Holding::new(&scope.origin.tenant));
        hold_reply(&mut holding, length)?;
        let message = poll_fn(|cx| match length > TAKES_TURNS {
            true => turns.poll(scope, cx, |cx| self.poll_message(cx)),
            false => scope.charged(|| self.poll_message(cx)),
        });
        let message = message.await?;
        if length > TAKES_TURNS {
            scope.run_next();
        }
        if poll_fn(|cx| self.poll_length(cx)).await?.is_some() {
            return Err(invalid("the reply has several messages, but the method is not a stream"));
        }
        match self.status()? {
            status if status.is_ok() => message.map(Ok).ok_or_else(|| invalid("the reply has no message")),
            failure => Ok(Err(failure)),
        }
    }

    /// The length of the next message, or `None` at the reply's end.
    fn poll_length(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<usize>>> {
        if !ready!(self.poll_fill(cx, PREFIX_LENGTH))? {
            return Poll::Ready(Ok(None));
        }
        let digits = self.input[self.at + 1..].first_chunk().expect("the prefix has come");
        let length = u32::from_be_bytes(*digits) as usize;
        Poll::Ready(if length > self.limit { Err(too_large("a message", self.limit)) } else { Ok(Some(length)) })
    }

    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Json>>> {
        let Some(length) = ready!(self.poll_length(cx))? else { return Poll::Ready(Ok(None)) };
        if !ready!(self.poll_fill(cx, PREFIX_LENGTH + length))? {
            return Poll::Ready(Ok(None));
        }
        let (prefix, bytes) = self.input[self.at..][..PREFIX_LENGTH + length].split_at(PREFIX_LENGTH);
        let message = match prefix[0] {
            0 => self.method.decode(bytes, self.limit),
            _ => self.method.decode(&self.inflate(bytes)?, self.limit),
        };
        self.at += PREFIX_LENGTH + length;
        if self.at == self.input.len() {
            (self.input, self.at) = (Vec::new(), 0);
        }
        Poll::Ready(message.map(Some))
    }

    /// Reads until this many unused bytes have come. Returns `false` if the reply has ended, between two messages or
    /// with a failure, which says more than that it is cut short.
    fn poll_fill(&mut self, cx: &mut Context<'_>, wanted: usize) -> Poll<Result<bool>> {
        while self.input.len() - self.at < wanted {
            self.input.drain(..std::mem::take(&mut self.at));
            if !ready!(self.reply.poll_append(cx, &mut self.input))? {
                if !self.input.is_empty() && self.status().map_or(true, |status| status.is_ok()) {
                    return Poll::Ready(Err(invalid("the reply ended in the middle of a message")));
                }
                self.input.clear();
                return Poll::Ready(Ok(false));
            }
        }
        Poll::Ready(Ok(true))
    }

    #[cold]
    fn inflate(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        if self.reply.headers.get("grpc-encoding").is_none_or(|name| name != "gzip") {
            return Err(invalid("a message is compressed with something other than gzip"));
        }
        let mut plain = Vec::new();
        match MultiGzDecoder::new(bytes).take(self.limit as u64 + 1).read_to_end(&mut plain) {
            Ok(length) if length > self.limit => Err(too_large("a message", self.limit)),
            Ok(_) => Ok(plain),
            Err(error) => Err(invalid(format!("a message is not valid gzip: {error}"))),
        }
    }

    /// Only once the reply has ended.
    fn status(&self) -> Result<Status> {
        let status = Status::of(&self.reply.trailers).or_else(|| Status::of(&self.reply.headers));
        status.ok_or_else(|| invalid("the reply ended without a gRPC status"))
    }
}

impl EventDecoder for Messages {
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<StreamEvent>>> {
        Poll::Ready(match ready!(self.poll_message(cx))? {
            Some(message) => {
                scope::credit_relayed(message.weight());
                budget::scan(message.weight())?;
                Ok(Some(StreamEvent { data: Payload::Json(message), heading: None }))
            }
            None => match self.status()? {
                status if status.is_ok() => Ok(None),
                failure => Err(failure.error(&self.reply)),
            },
        })
    }
}
