//! The timeout, over a whole call and its retries.

use futures_util::FutureExt;
use tokio::time::{Instant, timeout_at};

use crate::{Error, ErrorKind, Result, service::Call};

pub fn within<T>(
    call: &Call,
    deadline: Instant,
    work: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    timeout_at(deadline, work).map(|result| result.unwrap_or_else(|_| Err(passed(call))))
}

#[cold]
pub fn passed(call: &Call) -> Error {
    call.own(Error::new(ErrorKind::Timeout, format!("no answer within {:?}", call.settings.timeout)))
}
