//! The one error value that flows through scripts, pipelines and backend calls.

use std::{fmt, sync::Arc};

use super::Json;
use crate::budget::{Exceeded, Reason, SHORT_OF_MEMORY};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Declares each kind with its name, and with the status that a client usually gets for it.
macro_rules! error_kinds {
    ($($(#[$doc:meta])* $kind:ident: $name:literal, $status:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
        }

        impl ErrorKind {
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name,)* }
            }

            pub fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$kind),)* _ => None }
            }

            fn usual_status(self) -> u16 {
                match self { $(Self::$kind => $status,)* }
            }
        }
    };
}

error_kinds! {
    /// A backend answered other than 2xx.
    Status: "status", 502;
    /// No connection, or a broken one.
    Unavailable: "unavailable", 502;
    /// A backend's body is malformed or too large.
    InvalidResponse: "invalid_response", 502;
    Timeout: "timeout", 504;
    /// A bulkhead is full.
    Rejected: "rejected", 503;
    CircuitOpen: "circuit_open", 503;
    /// A bounded buffer is full.
    Overflow: "overflow", 503;
    /// The script called `abort`. Only `on_error_resume` and `on_error_map` can stop it.
    Abort: "abort", 500;
    /// A script's rate limit is reached. It is stopped like `Abort`.
    RateLimited: "rate_limited", 429;
    Script: "script", 500;
    /// A budget is spent. Nothing can catch it.
    Limit: "limit", 500;
}

/// A line of a script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The path from the scripts root.
    pub file: Arc<str>,
    pub line: u32,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Cheap to clone, and safe to share between workers.
#[derive(Clone, Debug)]
pub struct Error(Arc<ErrorData>);

#[derive(Clone, Debug)]
pub struct ErrorData {
    pub kind: ErrorKind,
    /// For the script and the log. It reaches clients only if `public`.
    pub message: String,
    pub public: bool,
    /// For the log alone: addresses and the like, which a script could pass on by mistake.
    pub cause: Option<String>,
    pub service: Option<Arc<str>>,
    /// The backend's status, or the one given to `abort`.
    pub status: Option<u16>,
    /// The backend's body, the details given to `abort`, or the value thrown.
    pub body: Option<Json>,
    /// The headers of the backend's reply, as `reply = "full"` gives them.
    pub headers: Option<Json>,
    /// The call carried the client's own credentials, so a 401 or 403 is about the client.
    pub forwarded_credentials: bool,
    /// It comes from `throw`, so a `catch` gets what was thrown: `body`, or else `message`.
    pub is_thrown: bool,
    pub site: Option<Site>,
    pub fault: Option<Fault>,
    /// It came through `.await`, so a `catch` gets the error itself, whatever its cause.
    pub was_awaited: bool,
    /// The script's functions that it has passed through, innermost first, each with the line that it was at.
    pub calls: Vec<(Arc<str>, Site)>,
    /// Headers for the client's answer, as given to `abort`.
    pub answer_headers: Vec<(http::HeaderName, http::HeaderValue)>,
}

/// What a script's `catch` is told, in Rhai's terms, of a mistake that the language itself found.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    /// As in `ErrorArrayBounds`.
    pub name: &'static str,
    pub column: u32,
    /// A length, and the index that was past it.
    pub bounds: Option<(usize, i64)>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(ErrorData {
            kind,
            message: message.into(),
            public: kind == ErrorKind::Abort,
            cause: None,
            service: None,
            status: None,
            body: None,
            headers: None,
            forwarded_credentials: false,
            is_thrown: false,
            site: None,
            fault: None,
            was_awaited: false,
            calls: Vec::new(),
            answer_headers: Vec::new(),
        }))
    }

    pub fn script(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Script, message)
    }

    pub fn with(mut self, change: impl FnOnce(&mut ErrorData)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Says where it happened, unless a more exact place is known already.
    pub fn at(self, site: &Site) -> Self {
        match self.site {
            Some(_) => self,
            None => self.with(|error| error.site = Some(site.clone())),
        }
    }

    /// Marks the message as free of source text and backend data, so that clients may see it.
    pub fn public(self) -> Self {
        self.with(|error| error.public = true)
    }

    /// Whether general handlers, such as `on_error_return`, `retry` and `catch`, may stop it.
    pub fn is_recoverable(&self) -> bool {
        !matches!(self.kind, ErrorKind::Abort | ErrorKind::RateLimited | ErrorKind::Limit)
    }

    /// The status that the client gets if nothing handles it.
    pub fn client_status(&self) -> u16 {
        match (self.kind, self.status) {
            (ErrorKind::Abort, Some(status))
            | (ErrorKind::Status, Some(status @ (400 | 404 | 409 | 412 | 413 | 415 | 422 | 429))) => status,
            (ErrorKind::Status, Some(status @ (401 | 403))) if self.forwarded_credentials => status,
            (kind, _) => kind.usual_status(),
        }
    }

    /// The `Retry-After` of a backend that is busy, which its client should obey too.
    pub fn retry_after(&self) -> Option<String> {
        let headers = self.headers.as_ref().filter(|_| matches!(self.status, Some(429 | 503)))?;
        Some(headers.to_value().property("retry-after")?.scalar_text()?.into_owned())
    }
}

impl From<Exceeded> for Error {
    #[cold]
    #[inline(never)]
    fn from(exceeded: Exceeded) -> Self {
        match &*exceeded.0 {
            Reason::Limit(message) => Self::new(ErrorKind::Limit, message).public(),
            Reason::NodeMemory => Self::new(ErrorKind::Rejected, SHORT_OF_MEMORY).public(),
        }
    }
}

impl std::ops::Deref for Error {
    type Target = ErrorData;

    fn deref(&self) -> &ErrorData {
        &self.0
    }
}

/// With its place and its cause, for the log. `{:#}` adds the calls that led to it.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(site) = &self.site {
            write!(f, "{site}: ")?;
        }
        f.write_str(&self.message)?;
        if let Some(cause) = &self.cause {
            write!(f, ": {cause}")?;
        }
        if f.alternate() && self.calls.len() > 1 {
            let calls: Vec<_> = self.calls.iter().map(|(function, site)| format!("{function} at {site}")).collect();
            write!(f, " (in {})", calls.join(", from "))?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}
