//! Parsing the head of an HTTP/1.1 reply.

use std::mem::MaybeUninit;

use bytes::{Buf, Bytes};
use http::{HeaderName, HeaderValue, Method};

use super::{
    framing::{self, Framing},
    idle::IdleSockets,
};
use crate::{
    Error, Result,
    service::{
        http::{
            error::{bad_header, connection_broke, not_http},
            head::{ReplyHead, keeps_headers},
        },
        settings::{CallSettings, Decode},
    },
};

const LARGEST_HEAD: usize = 256 << 10;
const MOST_HEADERS: usize = 128;
/// A body of this size that is passed on keeps the buffer that it was read into, which costs less than a copy.
const KEEPS_BUFFER: usize = 8 << 10;

/// The head, how its body ends, as much of that as has come, and whether the connection stays open.
pub type ReplyStart = (ReplyHead, Framing, BodyStart, bool);

/// The part of a body that came with its head.
#[derive(Default)]
pub struct BodyStart {
    bytes: Vec<u8>,
    /// Where it starts in `bytes`.
    from: usize,
}

impl BodyStart {
    pub fn len(&self) -> usize {
        self.bytes.len() - self.from
    }

    #[inline]
    pub fn into_vec(mut self) -> Vec<u8> {
        self.bytes.drain(..self.from);
        self.bytes
    }

    pub fn into_bytes(self) -> Bytes {
        let mut bytes = Bytes::from(self.bytes);
        bytes.advance(self.from);
        bytes
    }
}

/// `None` until the head is whole; `partial` keeps what has come so far. Informational replies (1xx) are skipped.
/// There are no `settings` if the call has been cancelled.
pub fn read_head(
    input: &mut Vec<u8>,
    partial: &mut Vec<u8>,
    method: &Method,
    idle: &IdleSockets,
    settings: Option<&CallSettings>,
) -> Result<Option<ReplyStart>> {
    if input.is_empty() {
        return Err(connection_broke(&"it was closed before the reply's head had come"));
    }
    let mut earlier = std::mem::take(partial);
    if !earlier.is_empty() {
        earlier.extend_from_slice(input);
    }
    let mut rest = if earlier.is_empty() { &input[..] } else { &earlier };
    loop {
        let mut fields = [const { MaybeUninit::uninit() }; MOST_HEADERS];
        let mut reply = httparse::Response::new(&mut []);
        let parsed = httparse::ParserConfig::default()
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .parse_response_with_uninit_headers(&mut reply, &rest[..rest.len().min(LARGEST_HEAD)], &mut fields);
        let httparse::Status::Complete(length) = parsed.map_err(|error| unreadable(error, rest))? else {
            partial.extend_from_slice(rest);
            return if rest.len() >= LARGEST_HEAD { Err(not_http(&"its head is too large")) } else { Ok(None) };
        };
        rest = &rest[length..];
        match reply.code.unwrap_or_default() {
            ..100 | 101 => return Err(not_http(&"its status is not one that a call can get")),
            100..200 => {}
            status => {
                let (mut framing, stays_open) = Framing::of(&reply, method)?;
                idle.set_idle_timeout(framing::idle_timeout(&reply));
                let fields = reply.headers.iter().map(|field| (field.name, field.value));
                let head = ReplyHead::of(status, fields, settings.is_some_and(keeps_headers));
                let is_passed_on = settings.is_some_and(|settings| settings.decode == Some(Decode::Stream));
                let is_whole = matches!(framing, Framing::Length(length) if length == rest.len() as u64);
                if is_passed_on && is_whole && earlier.is_empty() && rest.len() >= KEEPS_BUFFER {
                    let first = BodyStart { from: input.len() - rest.len(), bytes: std::mem::take(input) };
                    return Ok(Some((head, Framing::Length(0), first, stays_open)));
                }
                let mut first = BodyStart::default();
                let is_all_used = framing.decode(rest, &mut first.bytes);
                return Ok(Some((head, framing, first, stays_open && is_all_used)));
            }
        }
    }
}

#[cold]
fn unreadable(error: httparse::Error, head: &[u8]) -> Error {
    let lines =
        head.split(|byte| *byte == b'\n').skip(1).map(<[u8]>::trim_ascii_end).take_while(|line| !line.is_empty());
    let mut fields = lines.filter(|line| !line[0].is_ascii_whitespace()).map(|line| {
        let (name, rest) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
        (name.trim_ascii(), rest.get(1..).map(<[u8]>::trim_ascii))
    });
    let is_valid = |name, value| HeaderName::from_bytes(name).is_ok() && HeaderValue::from_bytes(value).is_ok();
    match fields.find(|(name, value)| !value.is_some_and(|value| is_valid(name, value))) {
        Some((name, value)) if matches!(error, httparse::Error::HeaderName | httparse::Error::HeaderValue) => {
            bad_header(name, value.unwrap_or_default(), "is not valid HTTP")
        }
        _ => not_http(&error),
    }
}
