//! Lets a request's own task run the first task that the request starts.
//!
//! That is mostly a backend call that needs two polls, one to send and one to read, and spawning it would cost more than
//! both. One that needs more is spawned after all, and so is one that outlasts the wait for the request's answer.

use std::{
    cell::Cell,
    pin::Pin,
    ptr,
    task::{Context, Poll, Waker},
};

use super::Scope;

type Task = Pin<Box<dyn Future<Output = ()>>>;

pub(super) struct FirstTask {
    state: Cell<State>,
    /// The data of the waker whose request is about to be polled, or null.
    awake: Cell<*const ()>,
}

#[derive(Default)]
enum State {
    #[default]
    Closed,
    Open,
    New(Task),
    Waiting(Task),
}

impl Default for FirstTask {
    fn default() -> Self {
        Self { state: Cell::default(), awake: Cell::new(ptr::null()) }
    }
}

/// While it exists, its scope's first task runs only within [`poll`](Self::poll).
pub(crate) struct TaskRunner<'a>(&'a FirstTask);

impl Scope {
    pub(crate) fn task_runner(&self) -> TaskRunner<'_> {
        self.first_task.state.set(State::Open);
        TaskRunner(&self.first_task)
    }

    /// Starts a task that runs outside the scope, whether or not the request is reading.
    #[inline(always)]
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        match self.first_task.state.take() {
            State::Open => self.first_task.state.set(State::New(Box::pin(task))),
            other => {
                self.first_task.state.set(other);
                tokio::task::spawn_local(task);
            }
        }
    }

    /// For a task that was started with [`spawn`](Self::spawn): wakes one who waits for it, unless that runs next anyway.
    #[inline]
    pub(crate) fn wake(&self, waker: &Waker) {
        if waker.data() != self.first_task.awake.get() || waker.data().is_null() {
            waker.wake_by_ref();
        }
    }
}

impl TaskRunner<'_> {
    /// Polls the request, with the task before it if that may have its reply, or after it if it has just been started.
    #[inline]
    pub fn poll<T>(&self, cx: &mut Context<'_>, request: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
        let FirstTask { state, awake } = self.0;
        match state.take() {
            State::Waiting(mut task) => {
                awake.set(cx.waker().data());
                let polled = task.as_mut().poll(cx);
                awake.set(ptr::null());
                if polled.is_pending() {
                    tokio::task::spawn_local(task);
                }
            }
            other => state.set(other),
        }
        let polled = request(cx);
        match state.take() {
            State::New(mut task) => state.set(match task.as_mut().poll(cx) {
                Poll::Ready(()) => State::Closed,
                Poll::Pending => State::Waiting(task),
            }),
            other => state.set(other),
        }
        polled
    }
}

impl Drop for TaskRunner<'_> {
    fn drop(&mut self) {
        if let State::New(task) | State::Waiting(task) = self.0.state.take()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            tokio::task::spawn_local(task);
        }
    }
}
