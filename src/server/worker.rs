//! A worker: one thread with its own runtime, compiled scripts and connections.

use std::{
    cell::{Cell, RefCell},
    net::IpAddr,
    rc::{Rc, Weak},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    runtime::{Builder, LocalOptions, LocalRuntime},
    sync::{mpsc, oneshot},
    task::spawn_local,
    time::{Instant, sleep},
};
use weft_host_api::{
    clock,
    scope::{self, BackgroundWork},
    script,
};

use super::{NodeState, connection_state::ConnectionState, crash::WatchedThread};
use crate::{observe::Recorder, release::STACK_SIZE};

const ROUND: Duration = Duration::from_millis(500);
const ROUND_WHEN_STOPPING: Duration = Duration::from_millis(20);
/// A worker that ends this many requests in a round keeps its free memory, since it will soon need it again.
const BUSY: u32 = 50;
const ROUNDS_BETWEEN_RETURNS: u32 = 20;

pub struct Worker {
    pub node: Arc<NodeState>,
    pub(super) recorder: Recorder,
    connections: RefCell<Vec<Weak<ConnectionState>>>,
    /// Requests that ended in this round.
    pub(super) ended: Cell<u32>,
}

type Job = Box<dyn FnOnce(Rc<Worker>) + Send>;

/// How other threads reach a worker.
#[derive(Clone)]
pub struct WorkerHandle {
    jobs: mpsc::UnboundedSender<Job>,
    /// Each connection holds a weak reference, so the weak count is the number of connections.
    connections: Arc<()>,
}

/// The kind of runtime that scripts run on.
pub fn local_runtime() -> Result<LocalRuntime> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .on_thread_unpark(clock::note_waking)
        .build_local(LocalOptions::default());
    runtime.context("cannot start a runtime")
}

impl WorkerHandle {
    pub(super) fn start(index: usize, node: Arc<NodeState>) -> Result<Self> {
        let (jobs, mut inbox) = mpsc::unbounded_channel::<Job>();
        let (report, started) = std::sync::mpsc::channel();
        let work = move || {
            let runtime = match local_runtime() {
                Ok(runtime) => runtime,
                Err(error) => return drop(report.send(error)),
            };
            drop(report);
            let _watched = WatchedThread::new();
            weft_host_api::budget::reuse_freed_blocks();
            runtime.block_on(async {
                let worker = Worker::new(node);
                spawn_local(worker.clone().run_maintenance());
                while let Some(job) = inbox.recv().await {
                    job(worker.clone());
                }
            });
        };
        let thread = std::thread::Builder::new().name(format!("worker-{index}")).stack_size(STACK_SIZE);
        thread.spawn(work).context("cannot start a worker")?;
        started.recv().map_or(Ok(Self { jobs, connections: Arc::default() }), Err)
    }

    /// Runs a task on the worker.
    pub fn run<F: Future<Output = ()> + 'static>(&self, task: impl FnOnce(Rc<Worker>) -> F + Send + 'static) {
        // A worker lasts as long as its handles.
        let _ = self.jobs.send(Box::new(|worker| drop(spawn_local(task(worker)))));
    }

    pub(super) fn connections(&self) -> usize {
        Arc::weak_count(&self.connections)
    }

    pub(super) fn count_connection(&self) -> std::sync::Weak<()> {
        Arc::downgrade(&self.connections)
    }

    /// Waits until the worker has no connections and no background tasks.
    pub(super) async fn finish(&self) {
        let ((done, finished), handle) = (oneshot::channel(), self.clone());
        self.run(async move |_| {
            loop {
                BackgroundWork::all_done().await;
                if handle.connections() == 0 {
                    break;
                }
                sleep(Duration::from_millis(2)).await;
            }
            let _ = done.send(());
        });
        let _ = finished.await;
    }
}

impl Worker {
    pub fn new(node: Arc<NodeState>) -> Rc<Self> {
        Rc::new(Self { recorder: node.observer.recorder(), node, connections: RefCell::default(), ended: Cell::new(0) })
    }

    pub(super) fn add_connection(&self, peer: Option<IpAddr>) -> Rc<ConnectionState> {
        let conn = Rc::new(ConnectionState::new(peer));
        self.connections.borrow_mut().push(Rc::downgrade(&conn));
        conn
    }

    /// Checks connections' timeouts and frees memory. One timer serves them all, so that requests set none.
    async fn run_maintenance(self: Rc<Self>) {
        let (node, mut changes) = (&self.node, self.node.live.changes());
        let (mut is_stopping, mut was_used) = (false, false);
        for round in (1..=ROUNDS_BETWEEN_RETURNS).cycle() {
            let end = Instant::now() + if is_stopping { ROUND_WHEN_STOPPING } else { ROUND };
            loop {
                tokio::select! {
                    () = tokio::time::sleep_until(end) => break,
                    () = node.stopping(), if !is_stopping => break is_stopping = true,
                    Ok(()) = changes.changed() => {
                        script::sweep();
                        was_used = true;
                    }
                }
            }
            let now = Instant::now();
            let inspect = |conn: Rc<ConnectionState>| conn.inspect(now, &node.timeouts, is_stopping);
            self.connections.borrow_mut().retain(|conn| conn.upgrade().map(inspect).is_some());
            // A replaced release goes only when its last request has ended.
            script::sweep();
            let ended = self.ended.take();
            if (was_used && ended < BUSY) || round == ROUNDS_BETWEEN_RETURNS {
                scope::return_free_memory();
            }
            was_used = ended > 0;
        }
    }
}
