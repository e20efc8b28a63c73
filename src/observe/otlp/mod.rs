//! Sends traces to an OpenTelemetry collector. If it is slow or absent, traces are dropped and requests go on.

mod response;
mod settings;
mod spans;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use bytes::Bytes;
use http::{Request, header::CONTENT_TYPE};
use parking_lot::Mutex;
use prost::Message;
use response::Rejection;
use settings::Settings;
use tokio::{sync::Notify, time::timeout};
use weft_host_api::trace::{TraceContext, set_sampler};

use super::traces::Record;
use crate::http_client::HttpClient;

const SPANS_PER_EXPORT: usize = 2048;
const MOST_QUEUED_SPANS: usize = 16 * SPANS_PER_EXPORT;
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const TIMEOUT_AT_EXIT: Duration = Duration::from_secs(2);

pub struct Exporter {
    settings: Settings,
    scheme: &'static str,
    client: HttpClient,
    queue: Mutex<Queue>,
    has_some: Notify,
    has_plenty: Notify,
    /// Held while sending. It says whether the last export failed, so that an outage is logged once.
    is_failing: tokio::sync::Mutex<bool>,
    /// The requests whose spans the collector took.
    pub exported: AtomicU64,
    pub dropped: AtomicU64,
}

#[derive(Default)]
struct Queue {
    batches: Vec<Vec<(TraceContext, Record)>>,
    spans: usize,
}

impl Exporter {
    /// `None` unless the `OTEL_*` variables ask for export. A mistake in them is logged, and never stops the node.
    /// `scheme` is that of the public address.
    pub fn start(node: &str, scheme: &'static str) -> Option<Arc<Self>> {
        let settings = Settings::read(node, |name| std::env::var(name).ok(), |problem| tracing::warn!("{problem}"))?;
        let identity = settings.identity.as_ref().map(|(cert, key)| (cert.as_path(), key.as_path()));
        let client = HttpClient::new(settings.url.scheme_str() == Some("https"), settings.ca.as_deref(), identity)
            .inspect_err(|error| tracing::warn!("traces are not exported; check OTEL_EXPORTER_OTLP_*: {error:#}"))
            .ok()?;
        let sampler = settings.sampler;
        set_sampler(move |context| sampler.wants(context));
        let (queue, has_some, has_plenty, is_failing, exported, dropped) = Default::default();
        let exporter =
            Arc::new(Self { settings, scheme, client, queue, has_some, has_plenty, is_failing, exported, dropped });
        tokio::spawn(exporter.clone().run());
        Some(exporter)
    }

    pub fn offer(&self, context: TraceContext, record: &Record) {
        if !self.settings.sampler.wants(context) {
            return;
        }
        let mut queue = self.queue.lock();
        if queue.spans >= MOST_QUEUED_SPANS {
            self.dropped.fetch_add(1, Relaxed);
            return;
        }
        if queue.spans >= queue.batches.len() * SPANS_PER_EXPORT {
            if queue.batches.is_empty() { &self.has_some } else { &self.has_plenty }.notify_one();
            queue.batches.push(Vec::new());
        }
        queue.spans += 1 + record.spans.len();
        queue.batches.last_mut().expect("one was just made").push((context, record.clone()));
    }

    /// Sends what is left, if the collector is quick to take it.
    pub async fn finish(&self) {
        let _ = timeout(TIMEOUT_AT_EXIT, self.flush()).await;
    }

    async fn run(self: Arc<Self>) {
        loop {
            self.has_some.notified().await;
            let _ = timeout(self.settings.delay, self.has_plenty.notified()).await;
            self.flush().await;
        }
    }

    async fn flush(&self) {
        let mut is_failing = self.is_failing.lock().await;
        let batches = std::mem::take(&mut *self.queue.lock()).batches;
        for batch in batches {
            let result = self.export(&batch).await;
            // A collector does not say which spans it rejected, so each counts as a request of its own.
            let rejected = |error: &anyhow::Error| error.downcast_ref().map_or(u64::MAX, |it: &Rejection| it.spans);
            let dropped = result.as_ref().err().map_or(0, rejected).min(batch.len() as u64);
            self.exported.fetch_add(batch.len() as u64 - dropped, Relaxed);
            self.dropped.fetch_add(dropped, Relaxed);
            match (std::mem::replace(&mut *is_failing, result.is_err()), result) {
                (false, Err(error)) => {
                    // A query may hold a key.
                    let url = self.settings.url.to_string();
                    let shown = url.split('?').next().unwrap_or_default();
                    tracing::warn!("cannot export traces to {shown}: {error:#}");
                }
                (true, Ok(())) => tracing::info!("traces are exported again"),
                _ => {}
            }
        }
    }

    async fn export(&self, batch: &[(TraceContext, Record)]) -> Result<()> {
        let message = spans::export_request(&self.settings.resource, self.scheme, batch);
        let (content_type, body) = match self.settings.is_json {
            true => ("application/json", Bytes::from(serde_json::to_vec(&message)?)),
            false => ("application/x-protobuf", message.encode_to_vec().into()),
        };
        drop(message);
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let mut request =
                Request::post(&self.settings.url).header(CONTENT_TYPE, content_type).body(body.clone())?;
            request.headers_mut().extend(self.settings.headers.clone());
            let response = self.client.fetch(request, self.settings.timeout).await;
            let may_pass = response.as_ref().map_or(true, |it| matches!(it.status().as_u16(), 429 | 502..=504));
            match pauses.next().filter(|_| may_pass) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => {
                    let response = response?;
                    anyhow::ensure!(response.status().is_success(), "it answered {}", response.status());
                    return Rejection::within(response.body()).map_or(Ok(()), |it| Err(anyhow::Error::msg(it)));
                }
            }
        }
    }
}
