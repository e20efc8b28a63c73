//! From a reply's head and body to a whole reply or a stream.

use std::{rc::Rc, time::Duration};

use super::{
    body::{ReplyBody, TAKES_TURNS},
    download::Download,
    events::Events,
    head::{EventFormat, Media, ReplyHead},
    payload,
};
use crate::{
    Result,
    scope::Scope,
    service::{
        output::{CallOutput, EventStream},
        reply::{BackendReply, Payload},
        settings::Decode,
        site::CallSite,
    },
};

/// About what it takes to send a call and read a small reply. Measuring that would add to it.
const TIME_PER_CALL: Duration = Duration::from_micros(8);

pub async fn output(
    site: &CallSite,
    scope: &Rc<Scope>,
    mut head: ReplyHead,
    mut body: ReplyBody,
) -> Result<CallOutput> {
    let settings = &site.call.settings;
    match settings.decode {
        Some(Decode::Stream) if (200..300).contains(&head.status) => {
            return Ok(CallOutput::Stream(Some(EventStream::new(settings, Download::new(head, body))?)));
        }
        Some(decode) => read_as(decode, settings.is_full, &mut head),
        None => {}
    }
    let ReplyHead { status, media, charset, compression, sets_cookie, content_type, headers } = head;
    let (decodable, is_success) = (body.decode_as(compression), (200..300).contains(&status));
    if let (Media::Stream(format), true) = (media, is_success) {
        let stream = EventStream::new(settings, Events::new(body, format, charset, settings))?;
        return decodable.map(|()| CallOutput::Stream(Some(stream)));
    }
    let mut reply = BackendReply { status, headers, body: Payload::Empty, sets_cookie };
    // A body that cannot be decoded is refused at its first byte, so an empty one is fine.
    let limit = if decodable.is_ok() { settings.max_response } else { 0 };
    let bytes = body.collect(limit, scope).await.map_err(|error| decodable.err().unwrap_or(error));
    // A cache must know from the start how much a reply weighs.
    let parser = settings.cache.is_none().then_some(&site.parser);
    let decode = |bytes: Vec<u8>| {
        // Scanning takes about a nanosecond for each byte.
        if bytes.len() <= TAKES_TURNS {
            scope.charge_worker(TIME_PER_CALL + Duration::from_nanos(bytes.len() as u64));
            return payload::of(bytes, media, charset, content_type, parser);
        }
        scope.run_next();
        scope.charged(|| payload::of(bytes, media, charset, content_type, parser))
    };
    match bytes.and_then(decode) {
        Ok(payload) => reply.body = payload,
        Err(error) if is_success || settings.is_full && status < 500 => return Err(error),
        // For a failure the status is enough, even if its body cannot be read.
        Err(_) => {}
    }
    Ok(CallOutput::Whole(reply))
}

/// An error page is seldom in the format of the call's replies, so it is mostly read by its own content type.
fn read_as(decode: Decode, is_full: bool, head: &mut ReplyHead) {
    let is_success = (200..300).contains(&head.status);
    let is_emitted = is_success || is_full && head.status < 500;
    head.content_type = head.stated_type().map(Box::new);
    head.media = match decode {
        Decode::Json if is_success => Media::Json,
        Decode::Json if head.media != Media::Json => Media::JsonOrText,
        Decode::Lines if is_success => Media::Stream(EventFormat::Lines),
        Decode::Text if is_emitted => Media::Text,
        Decode::Bytes | Decode::Stream if is_emitted => Media::Bytes,
        _ => head.media,
    };
}
