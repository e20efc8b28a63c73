//! `/metrics`, in Prometheus's text format. Labels come from files and config, never from clients.

use std::{
    fmt::{Display, Write},
    sync::{LazyLock, atomic::Ordering::Relaxed},
};

use weft_host_api::{
    scope::ShedReason,
    service::BreakerState,
    trace::{Histogram, LATENCY_BOUNDS, Outcome},
};

use super::Observer;
use crate::{live::LiveTable, system};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(observer: &Observer) -> String {
    let (mut page, table) = (Page::default(), observer.live.table());
    requests(&mut page, observer);
    apps(&mut page, &table);
    calls(&mut page, &table);
    node(&mut page, observer, &table);
    page.text
}

fn requests(page: &mut Page, observer: &Observer) {
    let endpoint_stats = Vec::from_iter(
        observer
            .endpoint_stats()
            .into_iter()
            .map(|(at, stats)| (labels([("app", &at.app), ("release", &at.release), ("route", &at.route)]), stats)),
    );
    page.family("weft_requests_total", "counter", "Requests that have ended.");
    for (endpoint, stats) in &endpoint_stats {
        for ((method, status), count) in &stats.answers.0 {
            page.sample(format_args!(r#"{endpoint},method="{method}",status="{status}""#), count);
        }
    }
    page.family("weft_request_errors_total", "counter", "Requests that ended in an error, by its kind.");
    for (endpoint, stats) in &endpoint_stats {
        stats
            .problems
            .0
            .iter()
            .for_each(|(kind, count)| page.sample(format_args!(r#"{endpoint},kind="{kind}""#), count));
    }
    page.family("weft_request_duration_seconds", "histogram", "Time until the answer began.");
    endpoint_stats.iter().for_each(|(endpoint, stats)| page.histogram(endpoint, &stats.traffic.latency));
    page.family("weft_script_seconds_total", "counter", "Time spent in scripts and operators.");
    endpoint_stats.iter().for_each(|(endpoint, stats)| page.sample(endpoint, stats.script_time.as_secs_f64()));

    let mut unrouted = 0;
    observer.read_workers(|worker_stats| unrouted += worker_stats.unrouted);
    page.single("weft_stray_requests_total", "counter", "Requests whose paths belong to no app.", unrouted);
}

fn apps(page: &mut Page, table: &LiveTable) {
    let mut apps = Vec::from_iter(table.apps.iter().map(|(app, serving)| (labels([("app", app)]), serving)));
    apps.sort_by(|a, b| a.0.cmp(&b.0));
    page.family("weft_release_info", "gauge", "The releases that this node serves.");
    for (app, serving) in &apps {
        for (role, served) in ["live", "canary"].into_iter().zip(serving.releases()) {
            page.sample(format_args!("{app},{}", labels([("release", &*served.release), ("role", role)])), 1);
        }
    }
    page.family("weft_requests_in_flight", "gauge", "Requests and streams under way.");
    apps.iter().for_each(|(app, serving)| page.sample(app, serving.live.tenant.in_flight()));
    page.family("weft_app_memory_bytes", "gauge", "Roughly what the app's larger requests hold.");
    apps.iter().for_each(|(app, serving)| page.sample(app, serving.live.tenant.held_bytes()));
    page.family("weft_shed_total", "counter", "Requests and calls that the node refused, by reason.");
    for (app, serving) in &apps {
        for reason in ShedReason::ALL {
            page.sample(format_args!(r#"{app},reason="{}""#, reason.name()), serving.live.tenant.shed_count(reason));
        }
    }
}

fn calls(page: &mut Page, table: &LiveTable) {
    let calls = Vec::from_iter(
        table
            .config
            .services
            .calls()
            .map(|call| (labels([("service", &call.service), ("call", &call.name)]), call, call.stats.totals())),
    );
    for (name, help, are_endings) in [
        ("weft_calls_total", "Calls meant for a backend, a batch being one, by how they ended.", true),
        ("weft_call_policies_total", "What policies did to the calls that scripts made.", false),
    ] {
        page.family(name, "counter", help);
        for (call, _, totals) in &calls {
            for outcome in Outcome::ALL.into_iter().filter(|outcome| outcome.is_ending() == are_endings) {
                page.sample(format_args!(r#"{call},outcome="{}""#, outcome.name()), totals.count(outcome));
            }
        }
    }
    page.family("weft_call_duration_seconds", "histogram", "Time that calls took, retries included.");
    calls.iter().for_each(|(call, _, totals)| page.histogram(call, &totals.latency));
    page.family("weft_breaker_open", "gauge", "1 while the call's breaker is open, probing or forced open.");
    calls.iter().for_each(|(at, call, _)| page.sample(at, u8::from(call.breaker_state() != BreakerState::Closed)));
    page.family("weft_bulkhead_in_use", "gauge", "Places taken in the call's bulkhead, which it may share.");
    calls.iter().for_each(|(at, call, _)| page.sample(at, call.bulkhead_in_use()));
    page.family("weft_bulkhead_limit", "gauge", "The call's max_concurrent.");
    calls.iter().for_each(|(at, call, _)| page.sample(at, call.settings.max_concurrent));
}

fn node(page: &mut Page, observer: &Observer, table: &LiveTable) {
    page.family("weft_node_info", "gauge", "This node's name, version and config.");
    let (version, config) = (env!("CARGO_PKG_VERSION"), &*table.config.hash);
    page.sample(labels([("node", &*observer.node), ("version", version), ("config", config)]), 1);
    if let Some(exporter) = &observer.exporter {
        page.family("weft_otlp_requests_total", "counter", "Sampled requests, by what became of their spans.");
        page.sample(r#"outcome="exported""#, exporter.exported.load(Relaxed));
        page.sample(r#"outcome="dropped""#, exporter.dropped.load(Relaxed));
    }

    if let Some(bytes) = system::resident_bytes() {
        page.single("process_resident_memory_bytes", "gauge", "Resident memory.", bytes);
    }
    let seconds = system::processor_time().as_secs_f64();
    page.single("process_cpu_seconds_total", "counter", "User and system processor time.", seconds);
    if let Some(count) = system::open_files() {
        page.single("process_open_fds", "gauge", "Open file descriptors.", count);
    }
}

fn labels<const N: usize>(pairs: [(&str, impl AsRef<str>); N]) -> String {
    let escape = |value: &str| value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    pairs.map(|(name, value)| format!(r#"{name}="{}""#, escape(value.as_ref()))).join(",")
}

#[derive(Default)]
struct Page {
    text: String,
    /// The name of the family that is being written.
    name: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.name = name;
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    fn single(&mut self, name: &'static str, kind: &str, help: &str, value: impl Display) {
        self.family(name, kind, help);
        let _ = writeln!(self.text, "{name} {value}");
    }

    fn sample(&mut self, labels: impl Display, value: impl Display) {
        self.part("", labels, value);
    }

    fn histogram(&mut self, labels: &str, histogram: &Histogram) {
        static BOUNDS: LazyLock<Vec<String>> =
            LazyLock::new(|| LATENCY_BOUNDS.iter().map(|bound| bound.as_secs_f64().to_string()).collect());
        let mut within = 0;
        for (bound, count) in BOUNDS.iter().zip(histogram.buckets) {
            within += count;
            self.part("_bucket", format_args!(r#"{labels},le="{bound}""#), within);
        }
        self.part("_bucket", format_args!(r#"{labels},le="+Inf""#), histogram.count());
        self.part("_sum", labels, histogram.sum.as_secs_f64());
        self.part("_count", labels, histogram.count());
    }

    fn part(&mut self, suffix: &str, labels: impl Display, value: impl Display) {
        let _ = writeln!(self.text, "{}{suffix}{{{labels}}} {value}", self.name);
    }
}
