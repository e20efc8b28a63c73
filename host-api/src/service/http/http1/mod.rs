//! HTTP/1.1, over httparse.
//!
//! A connection is only its socket, and the worker's one buffer serves whichever is being read. hyper's client keeps
//! buffers and a channel for each connection. With the thousand that a fan-out keeps busy, those cost as much time in
//! cache misses as the rest of the call.

mod abandoned;
mod framing;
mod idle;
mod input;
mod parse;
mod reader;
mod writer;

use std::{
    future::poll_fn,
    rc::Rc,
    task::{Poll, ready},
};

use abandoned::AwaitingReply;
pub use idle::{IdleSockets, LONGEST_IDLE};
use input::poll_input;
pub use parse::BodyStart;
use parse::read_head;
pub use reader::{BodyReader, LARGE_CHUNK};
use writer::{RequestWriter, WriteState};

use super::{
    error::{SendError, connection_broke},
    head::{Media, ReplyHead},
};
use crate::service::{
    outgoing::Outgoing,
    settings::{BaseUrl, CallSettings, Decode},
    upstream::BackendSocket,
};

/// Reads while it writes, since a backend may answer early. The socket goes to `idle` once the reply has been read.
pub async fn send(
    socket: Box<dyn BackendSocket>,
    url: &BaseUrl,
    idle: &Rc<IdleSockets>,
    request: &Outgoing,
    settings: &CallSettings,
) -> Result<(ReplyHead, BodyReader), SendError> {
    let mut writer = RequestWriter::new(&settings.header_spellings);
    let mut waiting =
        AwaitingReply { socket: Some(socket), partial: Vec::new(), is_sent: false, method: &request.method, idle };
    let start = poll_fn(|cx| {
        let socket = &mut **waiting.socket.as_mut().expect("it is taken only after the head has come");
        if writer.state == WriteState::Writing
            && let Poll::Ready(result) = writer.poll(socket, url, request, cx)
        {
            writer.state = match result {
                Ok(()) => WriteState::Done,
                Err(error) if writer.written == 0 => {
                    return Poll::Ready(Err(SendError::unsent(connection_broke(&error))));
                }
                // The backend may have answered without reading it all.
                Err(_) => WriteState::Failed,
            };
            waiting.is_sent = writer.state == WriteState::Done;
        }
        loop {
            let read = poll_input(socket, cx, |input| {
                read_head(input, &mut waiting.partial, &request.method, idle, Some(settings))
            });
            if let Some(start) = ready!(read).map_err(|error| connection_broke(&error))?? {
                return Poll::Ready(Ok(start));
            }
        }
    })
    .await;
    let socket = waiting.socket.take();
    let (head, framing, first, is_reusable) = start?;
    // A refusal ends the upload. After a 2xx the backend may well be waiting for the rest.
    let unsent = (writer.state == WriteState::Writing && head.status < 300).then(|| writer.rest(url, request));
    let idle = (is_reusable && writer.state == WriteState::Done).then(|| idle.clone());
    let is_json = settings.decode.map_or(head.media == Media::Json, |decode| decode == Decode::Json);
    let mut reader = BodyReader { socket, idle, framing, first, unsent, is_json };
    reader.release_if_done();
    Ok((head, reader))
}
