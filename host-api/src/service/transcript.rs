//! Shows each backend request and its reply to a developer, with secrets starred.

use std::{
    fmt::Write,
    io::Write as _,
    sync::OnceLock,
    task::{Context, Poll, ready},
};

use regex_automata::meta::Regex;

use super::{
    output::{CallOutput, EventDecoder, EventStream},
    reply::{Payload, StreamEvent},
    settings::Decode,
    transport::{Dispatch, Transport},
};
use crate::{Result, Value};

const MOST_SHOWN: usize = 16 << 10;
/// Credentials that no config lists, such as a client's cookie or a token that a backend has just issued.
const CREDENTIALS: [&str; 3] = [
    r"(?im-u)^[a-z0-9_-]*(?:authorization|cookie|token|password|secret|api[-_]?key): ((?u:.+))",
    r#"(?i-u)(?:"|access_?|refresh_?|id_?)token"\s*:\s*"((?u:[^"\\]|\\.)*)|(?:password|secret|api_?key)"\s*:\s*"((?u:[^"\\]|\\.)*)"#,
    r"(?i-u)(?:(?:\b|access_|refresh_|id_)token|password|secret|api_?key)=((?u:[^&\s])+)",
];

static TRANSCRIPT: OnceLock<Transcript> = OnceLock::new();

struct Transcript {
    /// What their groups match is starred.
    secrets: Vec<Regex>,
}

/// From now on, writes the traffic of every call in this process to stderr.
pub fn start_transcript<'a>(secrets: impl Iterator<Item = &'a str>) -> std::result::Result<(), &'static str> {
    let patterns = secrets.filter(|secret| !secret.is_empty()).map(in_any_encoding).chain(CREDENTIALS.map(Into::into));
    let secrets = patterns.map(|pattern| Regex::new(&pattern).ok()).collect::<Option<_>>();
    let secrets = secrets.ok_or("a secret is too long to be starred")?;
    TRANSCRIPT.get_or_init(|| Transcript { secrets });
    Ok(())
}

#[inline]
pub fn is_on() -> bool {
    TRANSCRIPT.get().is_some()
}

/// A pattern for the secret as it is, and as a URL, a form or JSON would have it.
fn in_any_encoding(secret: &str) -> String {
    let part = |char: char| match char.is_ascii_alphanumeric() {
        true => char.into(),
        false => format!(r"(?:(?:%[[:xdigit:]]{{2}})+|(?:\\u[[:xdigit:]]{{4}})+|\\.|\+|\x{{{:x}}})", u32::from(char)),
    };
    format!("({})", secret.chars().map(part).collect::<String>())
}

#[derive(Clone, Copy)]
pub struct Transcribed<T>(pub T);

impl<T: Transport> Transport for Transcribed<T> {
    #[inline]
    async fn send(self, dispatch: &Dispatch<'_>) -> Result<CallOutput> {
        if let Some(transcript) = TRANSCRIPT.get() {
            transcript.request(dispatch);
        }
        let mut result = self.0.send(dispatch).await;
        if let Some(transcript) = TRANSCRIPT.get() {
            transcript.reply(dispatch, &mut result)?;
        }
        result
    }
}

impl Transcript {
    #[cold]
    fn request(&self, dispatch: &Dispatch<'_>) {
        let (request, target) = (dispatch.request, String::from_utf8_lossy(&dispatch.request.target));
        let mut text = format!("{} {} {target} at {}\n", dispatch.call(), request.method, dispatch.address().socket);
        request.for_each_header(b"", |name, value| _ = writeln!(text, "{name}: {}", String::from_utf8_lossy(value)));
        let message = dispatch.grpc_method().and_then(|method| method.request_as_json(&request.body));
        self.show('>', &(text + message.unwrap_or_else(|| bytes(&request.body)).as_str()));
    }

    #[cold]
    fn reply(&'static self, dispatch: &Dispatch<'_>, result: &mut Result<CallOutput>) -> Result<()> {
        let call = dispatch.call();
        match result {
            Ok(CallOutput::Whole(reply) | CallOutput::Items(reply, _)) => {
                let mut text = format!("{call} {}\n", reply.status);
                let headers = reply.headers.clone().map_or(Value::Unit, Value::from);
                for (name, value) in headers.as_map().iter().flat_map(|headers| headers.entries()) {
                    _ = writeln!(text, "{name}: {}", value.as_str().unwrap_or_else(|| format!("{value:?}").into()));
                }
                self.show('<', &(text + payload(&reply.body).as_str()));
            }
            Ok(CallOutput::Stream(_)) if call.settings.decode == Some(Decode::Stream) => {
                self.show('<', &format!("{call} sends a body that is passed on"));
            }
            Ok(CallOutput::Stream(slot)) => {
                self.show('<', &format!("{call} streams"));
                let shown = slot.take().map(|stream| ShownEvents { stream, call: call.to_string(), transcript: self });
                *slot = shown.map(|shown| EventStream::new(&call.settings, shown)).transpose()?;
            }
            Err(error) => self.show('<', &format!("{call} failed: {}", error.message)),
        }
        Ok(())
    }

    fn show(&self, arrow: char, text: &str) {
        // `eprintln!` would panic on a closed pipe, and the call would never end.
        _ = writeln!(std::io::stderr(), "{}", self.starred(arrow, text));
    }

    fn starred(&self, arrow: char, text: &str) -> String {
        let mut is_secret = vec![false; text.len()];
        for found in self.secrets.iter().flat_map(|secret| secret.captures_iter(text)) {
            found.iter().skip(1).flatten().for_each(|span| is_secret[span.range()].fill(true));
        }
        let mut shown = format!("{arrow} ");
        for (at, char) in text.trim_end().char_indices() {
            match char {
                _ if at >= MOST_SHOWN => {
                    _ = write!(shown, "… ({} more bytes)", text.len() - at);
                    break;
                }
                _ if is_secret[at] => shown += if at > 0 && is_secret[at - 1] { "" } else { "***" },
                '\n' => _ = write!(shown, "\n{arrow}   "),
                // A backend must not steer the terminal.
                _ if char.is_control() => shown.extend(char.escape_default()),
                _ => shown.push(char),
            }
        }
        shown
    }
}

struct ShownEvents {
    stream: EventStream,
    call: String,
    transcript: &'static Transcript,
}

impl EventDecoder for ShownEvents {
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<StreamEvent>>> {
        let event = ready!(self.stream.poll_event(cx))?;
        if let Some(event) = &event {
            self.transcript.show('<', &format!("{} {}", self.call, payload(&event.data)));
        }
        Poll::Ready(Ok(event))
    }
}

fn payload(payload: &Payload) -> String {
    match payload {
        Payload::Empty => String::new(),
        Payload::Json(json) => json.text().into(),
        Payload::Text(text) => text.to_string(),
        Payload::Bytes(blob) => bytes(&blob.0),
    }
}

fn bytes(data: &[u8]) -> String {
    str::from_utf8(data).map_or_else(|_| format!("({} bytes)", data.len()), Into::into)
}

#[cfg(test)]
mod tests {
    use super::{CREDENTIALS, Regex, Transcript};

    #[test]
    fn a_header_is_starred_by_the_end_of_its_name() {
        let secrets = Vec::from(CREDENTIALS.map(|pattern| Regex::new(pattern).unwrap()));
        let transcript = Transcript { secrets };
        for name in ["Authorization", "x-auth0-token", "x_api_key", "x-password"] {
            assert_eq!(transcript.starred('>', &format!("{name}: a b")), format!("> {name}: ***"));
        }
        assert_eq!(transcript.starred('>', "x-token-count: 7"), "> x-token-count: 7");
    }
}
