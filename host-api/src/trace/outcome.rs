//! The one list of outcomes behind policies, metrics and traces.

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

/// Each call that is meant for the backend, a batch being one, has exactly one
/// [ending](Self::is_ending). The other outcomes are counted beside those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// 2xx.
    Success,
    /// 3xx, or 4xx other than 429: the backend is healthy, but did not accept the request.
    ClientError,
    /// 429 or 5xx.
    ServerError,
    Unavailable,
    InvalidResponse,
    Timeout,
    /// The bulkhead was full, or the node was short of memory, sockets or time.
    Rejected,
    /// The breaker was open.
    ShortCircuited,
    Cancelled,
    /// A script's call was answered from the cache.
    Cached,
    /// A script's call joined an identical one, or a shared stream.
    Merged,
    /// A script's call went into a batch.
    Batched,
    /// One more attempt was made.
    Retried,
    /// A script's call failed, and was answered with an expired cache entry.
    Stale,
    /// A script's call failed, and was answered by `fallback` or `on_failure`.
    Fallback,
}

impl Outcome {
    pub const ALL: [Self; 15] = [
        Self::Success,
        Self::ClientError,
        Self::ServerError,
        Self::Unavailable,
        Self::InvalidResponse,
        Self::Timeout,
        Self::Rejected,
        Self::ShortCircuited,
        Self::Cancelled,
        Self::Cached,
        Self::Merged,
        Self::Batched,
        Self::Retried,
        Self::Stale,
        Self::Fallback,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::ClientError => "client_error",
            Self::ServerError => "server_error",
            Self::Unavailable => "unavailable",
            Self::InvalidResponse => "invalid_response",
            Self::Timeout => "timeout",
            Self::Rejected => "rejected",
            Self::ShortCircuited => "short_circuited",
            Self::Cancelled => "cancelled",
            Self::Cached => "cached",
            Self::Merged => "merged",
            Self::Batched => "batched",
            Self::Retried => "retried",
            Self::Stale => "stale",
            Self::Fallback => "fallback",
        }
    }

    pub fn is_ending(self) -> bool {
        self as u8 <= Self::Cancelled as u8
    }

    /// Whether it counts against the breaker.
    pub fn is_backend_fault(self) -> bool {
        matches!(self, Self::ServerError | Self::Unavailable | Self::InvalidResponse | Self::Timeout)
    }

    /// Whether a fallback or a stale cache entry answers for it.
    pub fn is_failure(self) -> bool {
        self.is_backend_fault() || matches!(self, Self::Rejected | Self::ShortCircuited)
    }

    pub(crate) fn of_status(status: u16) -> Self {
        match status {
            200..300 => Self::Success,
            429 | 500.. => Self::ServerError,
            _ => Self::ClientError,
        }
    }

    pub(crate) fn of_error(error: &Error) -> Self {
        match error.kind {
            ErrorKind::Status => Self::of_status(error.status.unwrap_or(502)),
            ErrorKind::Unavailable => Self::Unavailable,
            ErrorKind::InvalidResponse => Self::InvalidResponse,
            ErrorKind::Timeout => Self::Timeout,
            ErrorKind::Rejected => Self::Rejected,
            ErrorKind::CircuitOpen => Self::ShortCircuited,
            ErrorKind::Overflow | ErrorKind::Abort | ErrorKind::RateLimited | ErrorKind::Script | ErrorKind::Limit => {
                Self::Cancelled
            }
        }
    }
}
