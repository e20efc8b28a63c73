//! The HTTP transport: one attempt at a call, from a connection to a decoded reply.

mod body;
mod connection;
mod decode;
mod download;
mod error;
mod events;
mod head;
mod http1;
mod http2;
mod payload;
mod pool;
mod shortage;

use std::rc::Rc;

use body::ReplyBody;
pub use body::{LARGE, TAKES_TURNS};
use connection::Connection;
pub use download::{Download, DownloadHandle};
pub use error::{hold_reply, invalid, too_large};
use head::ReplyHead;
pub use http2::Http2Reply;
use pool::Pool;
pub use pool::close_idle_connections;
use tokio::time::Instant;

use super::{
    output::CallOutput,
    transport::{Dispatch, Progress, Transport},
};
use crate::{Error, ErrorKind, Result, scope::ShedReason};

/// A backend that is closing its HTTP/2 connections may refuse a request on several in a row.
const MOST_RESENDS: u8 = 8;

#[derive(Clone, Copy)]
pub struct Http;

impl Transport for Http {
    async fn send(self, dispatch: &Dispatch<'_>) -> Result<CallOutput> {
        let (head, body) = exchange(dispatch).await?;
        dispatch.progress.set(Progress::Replying);
        decode::output(dispatch.site, &dispatch.request.scope, head, body).await
    }
}

/// As [`exchange`], on a connection that is seldom pinged. Only a call that runs out of time shows that such a
/// connection may be dead, so later calls then get a new one.
pub async fn exchange_unpinged(dispatch: &Dispatch<'_>) -> Result<(ReplyHead, ReplyBody)> {
    struct Unanswered<'a>(Option<Rc<Pool>>, &'a Dispatch<'a>);

    impl Drop for Unanswered<'_> {
        fn drop(&mut self) {
            if let Some(pool) = self.0.take().filter(|_| self.1.read_clock() >= self.1.deadline()) {
                pool.retire_if_silent(self.1.started, self.1.now());
            }
        }
    }

    let mut unanswered = Unanswered(Some(Pool::of(&dispatch.call().upstream, &dispatch.address())), dispatch);
    let reply = exchange(dispatch).await?;
    unanswered.0.take().inspect(|pool| pool.last_answer.set(Instant::now()));
    Ok(reply)
}

/// Sends the request until a reply begins. It goes again on another connection only where that can do no harm.
async fn exchange(dispatch: &Dispatch<'_>) -> Result<(ReplyHead, ReplyBody)> {
    let call = dispatch.call();
    let pool = Pool::of(&call.upstream, &dispatch.address());
    let (mut may_reuse, mut resends) = (true, 0);
    loop {
        let idle = may_reuse.then(|| pool.take(!call.settings.is_read, dispatch.now())).flatten();
        let is_reused = idle.is_some();
        let connection = match idle {
            Some(connection) => connection,
            None => Box::pin(connect(&pool, dispatch)).await?,
        };
        let is_http2 = connection.is_http2();
        match connection.send(&pool.url, &pool.http1, dispatch.request, &call.settings).await {
            Ok(reply) => return Ok(reply),
            Err(failure) if is_reused && failure.is_unsent && !is_http2 => {}
            Err(failure) if is_http2 && failure.is_unsent && resends < MOST_RESENDS => {
                (may_reuse, resends) = (false, resends + 1);
            }
            // The backend may have closed it just as it was reused. Only a new connection rules that out.
            Err(failure)
                if is_reused && call.settings.is_idempotent() && failure.error.kind == ErrorKind::Unavailable =>
            {
                may_reuse = false;
            }
            Err(failure) => return Err(with_address(failure.error, dispatch)),
        }
    }
}

/// If the node is short of sockets, it frees idle ones and tries again. That is never the backend's fault.
async fn connect(pool: &Pool, dispatch: &Dispatch<'_>) -> Result<Connection> {
    let mut pauses = shortage::PAUSES.into_iter();
    loop {
        let cause = match pool.connect(&dispatch.call().upstream, dispatch.connect_timeout()).await {
            Ok(connection) => return Ok(connection),
            Err(cause) => cause,
        };
        let (scope, is_shortage) = (&dispatch.request.scope, shortage::explains(&cause, dispatch.address().socket));
        let error = if !is_shortage {
            dispatch.progress.set(Progress::Unreachable);
            Error::new(ErrorKind::Unavailable, "no connection")
        } else if let Some(pause) =
            pauses.next().filter(|pause| dispatch.read_clock() + *pause * 2 < dispatch.deadline())
        {
            close_idle_connections();
            tokio::time::sleep(pause).await;
            scope.note_delay(dispatch.now());
            match pool.take(!dispatch.call().settings.is_read, dispatch.read_clock()) {
                Some(connection) => return Ok(connection),
                None => continue,
            }
        } else {
            scope.origin.tenant.count_shed(ShedReason::Sockets);
            Error::new(ErrorKind::Rejected, "this node has no port or file descriptor left for a connection")
        };
        return Err(with_address(error.with(|error| error.cause = Some(cause.to_string())), dispatch));
    }
}

/// Puts the address before the error's cause, which only the log shows.
#[cold]
fn with_address(error: Error, dispatch: &Dispatch<'_>) -> Error {
    let socket = dispatch.address().socket;
    error.with(|error| error.cause = error.cause.take().map(|cause| format!("{socket}: {cause}")))
}
