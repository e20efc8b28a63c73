//! One worker's request counts and stored traces, by app.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weft_host_api::trace::Histogram;

use super::{
    RequestCounts,
    traces::{Ended, EndpointKey, Record, TraceBuffer},
};
use crate::{
    live::{LiveTable, Serving},
    release::rollout::Trial,
};

#[derive(Default)]
pub(super) struct WorkerStats {
    apps: HashMap<Arc<str>, AppStats>,
    /// Requests whose paths belong to no app.
    pub unrouted: u64,
}

#[derive(Default)]
struct AppStats {
    releases: Vec<ReleaseStats>,
    traces: TraceBuffer,
    /// Only while the app has a canary.
    trial: Option<Box<RunningTrial>>,
}

struct RunningTrial {
    live: Arc<str>,
    canary: Arc<str>,
    since: Instant,
    counts: Trial,
}

impl RunningTrial {
    /// An endpoint's first request on a worker compiles it, so that one is not timed.
    #[inline(never)]
    fn count(&mut self, record: &Record, is_first: bool) {
        let tally = match &record.endpoint.release {
            _ if record.start < self.since => return,
            release if *release == self.canary => &mut self.counts.canary,
            release if *release == self.live => &mut self.counts.live,
            _ => return,
        };
        tally.count(record.status, record.has_failed(), (!is_first).then_some(record.latency));
    }
}

type Entry = (Arc<EndpointKey>, EndpointStats);

struct ReleaseStats {
    id: Arc<str>,
    /// Indexed by route, with one more slot for paths that match no route. Each is allocated on first use.
    routes: Vec<Option<Box<Entry>>>,
}

/// How an endpoint or a release is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Traffic {
    /// Answers of 500 or more, and streams that failed.
    pub errors: u64,
    /// The histogram of times until answers began, for adding up nodes.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub latency: Histogram,
}

#[derive(Default)]
pub struct EndpointStats {
    pub traffic: Traffic,
    /// By method and status.
    pub answers: Counts<(&'static str, u16)>,
    /// By kind.
    pub problems: Counts<&'static str>,
    pub script_time: Duration,
    pub last_used: Option<Instant>,
}

/// A counter for each key. Keys are so few that a linear search is faster than a hash map.
#[derive(Default)]
pub struct Counts<K>(pub Vec<(K, u64)>);

impl WorkerStats {
    /// Counts a finished request and stores its trace. `inspect` sees the record before it is stored.
    #[inline]
    pub fn record(&mut self, ended: &Ended<'_>, inspect: impl FnOnce(&mut Record)) {
        let app = ended.exchange.app();
        let app_stats = match self.apps.get_mut(&app.tenant.name) {
            Some(app_stats) => app_stats,
            None => self.apps.entry(app.tenant.name.clone()).or_default(),
        };
        let place = app_stats.releases.iter().position(|release| release.id == app.release).unwrap_or_else(|| {
            app_stats.releases.push(ReleaseStats {
                id: app.release.clone(),
                routes: (0..=app.routes().len()).map(|_| None).collect(),
            });
            app_stats.releases.len() - 1
        });
        let slot = &mut app_stats.releases[place].routes[ended.exchange.route_index().unwrap_or(app.routes().len())];
        let (endpoint, stats) =
            &mut **slot.get_or_insert_with(|| Box::new((EndpointKey::of(ended.exchange), EndpointStats::default())));
        let mut record = Record::new(ended, endpoint.clone());
        stats.count(&record);
        if let Some(trial) = &mut app_stats.trial {
            trial.count(&record, stats.traffic.requests() == 1);
        }
        inspect(&mut record);
        app_stats.traces.keep(record);
    }

    /// Forgets the counts of releases, and the requests of apps, that are no longer served.
    pub fn retain(&mut self, table: &LiveTable) {
        self.apps.retain(|app, app_stats| {
            let serving = table.apps.get(&**app);
            app_stats.releases.retain(|release| release.is_in(serving));
            serving.is_some()
        });
    }

    /// Begins to compare each new canary with its live release, and stops for those that have ended.
    pub fn start_trials(&mut self, table: &LiveTable) {
        for (app, Serving { live, canary }) in &table.apps {
            let Some(canary) = canary else {
                self.apps.get_mut(&**app).and_then(|app_stats| app_stats.trial.take());
                continue;
            };
            let (live, version, canary) = (live.release.clone(), canary.version, canary.app.release.clone());
            let trial = &mut self.apps.entry(app.as_str().into()).or_default().trial;
            if trial.as_ref().is_none_or(|it| (&it.live, &it.canary, it.counts.version) != (&live, &canary, version)) {
                let counts = Trial { version, ..Trial::default() };
                *trial = Some(Box::new(RunningTrial { live, canary, since: Instant::now(), counts }));
            }
        }
    }

    pub fn trial(&self, app: &str) -> Option<&Trial> {
        Some(&self.apps.get(app)?.trial.as_ref()?.counts)
    }

    /// The counts of the releases in `table`. Requests that ended since `retain` may have added others.
    pub fn endpoint_stats<'a>(&'a self, table: &'a LiveTable) -> impl Iterator<Item = &'a Entry> {
        (self.apps.iter())
            .flat_map(|(app, app_stats)| {
                app_stats.releases.iter().filter(|release| release.is_in(table.apps.get(&**app)))
            })
            .flat_map(|release| release.routes.iter().filter_map(Option::as_deref))
    }

    pub fn traces(&self) -> impl Iterator<Item = (&str, &TraceBuffer)> {
        self.apps.iter().map(|(app, app_stats)| (&**app, &app_stats.traces))
    }
}

impl ReleaseStats {
    fn is_in(&self, serving: Option<&Serving>) -> bool {
        serving.is_some_and(|serving| serving.releases().any(|app| app.release == self.id))
    }
}

impl Traffic {
    pub fn requests(&self) -> u64 {
        self.latency.count()
    }

    pub fn counts(&self) -> RequestCounts {
        RequestCounts { requests: self.requests(), errors: self.errors }
    }

    pub fn merge(&mut self, other: &Self) {
        self.errors += other.errors;
        self.latency.merge(&other.latency);
    }
}

impl EndpointStats {
    #[inline]
    fn count(&mut self, record: &Record) {
        self.traffic.errors += u64::from(record.has_failed());
        self.traffic.latency.record(record.latency);
        self.answers.add((record.method, record.status), 1);
        if let Some(error) = &record.error {
            self.problems.add(error.0, 1);
        }
        self.script_time += record.script_time;
        self.last_used = Some(record.start);
    }

    pub fn merge(&mut self, other: &Self) {
        self.traffic.merge(&other.traffic);
        other.answers.0.iter().for_each(|&(key, count)| self.answers.add(key, count));
        other.problems.0.iter().for_each(|&(key, count)| self.problems.add(key, count));
        self.script_time += other.script_time;
        self.last_used = self.last_used.max(other.last_used);
    }
}

impl<K: PartialEq> Counts<K> {
    #[inline]
    fn add(&mut self, key: K, count: u64) {
        match self.0.iter_mut().find(|(known, _)| *known == key) {
            Some((_, sum)) => *sum += count,
            None => self.0.push((key, count)),
        }
    }
}
