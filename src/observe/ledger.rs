//! What one worker has counted and kept of its requests.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use weft_host_api::trace::Histogram;

use super::traces::{Ended, Endpoint, Kept, Record};
use crate::live::{Serving, Table};

#[derive(Default)]
pub(super) struct Ledger {
    apps: HashMap<Arc<str>, Book>,
    /// Requests whose paths belong to no app.
    pub strays: u64,
}

#[derive(Default)]
struct Book {
    releases: Vec<Release>,
    kept: Kept,
}

type Entry = (Arc<Endpoint>, Tally);

struct Release {
    id: Arc<str>,
    /// By the place of each route, and last for the paths that match none. Made on first use.
    routes: Vec<Option<Box<Entry>>>,
}

/// How an endpoint or a release is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// Answers of 500 or more, and streams that failed.
    pub errors: u64,
    /// Of every request, until its answer began.
    pub latency: Histogram,
}

#[derive(Default)]
pub(super) struct Tally {
    pub traffic: Traffic,
    /// By method and status.
    pub answers: Counts<(&'static str, u16)>,
    /// By kind.
    pub problems: Counts<&'static str>,
    pub script_time: Duration,
    pub last_used: Option<Instant>,
}

/// For keys so few that a search beats a hash.
#[derive(Default)]
pub(super) struct Counts<K>(pub Vec<(K, u64)>);

impl Ledger {
    /// `inspect` sees the record before it is put away.
    #[inline]
    pub fn enter(&mut self, ended: &Ended<'_>, inspect: impl FnOnce(&mut Record)) {
        let app = ended.exchange.app();
        let book = match self.apps.get_mut(&app.tenant.name) {
            Some(book) => book,
            None => self.apps.entry(app.tenant.name.clone()).or_default(),
        };
        let place = book.releases.iter().position(|release| release.id == app.release).unwrap_or_else(|| {
            book.releases
                .push(Release { id: app.release.clone(), routes: (0..=app.routes().len()).map(|_| None).collect() });
            book.releases.len() - 1
        });
        let slot = &mut book.releases[place].routes[ended.exchange.route_index().unwrap_or(app.routes().len())];
        let (endpoint, tally) =
            &mut **slot.get_or_insert_with(|| Box::new((Endpoint::of(ended.exchange), Tally::default())));
        let mut record = Record::new(ended, endpoint.clone());
        tally.count(&record);
        inspect(&mut record);
        book.kept.keep(record);
    }

    /// Forgets the counts of releases, and the requests of apps, that are no longer served.
    pub fn retain(&mut self, table: &Table) {
        self.apps.retain(|app, book| {
            let serving = table.apps.get(&**app);
            book.releases.retain(|release| release.is_in(serving));
            serving.is_some()
        });
    }

    /// Of the releases that are served. A request may have ended on another since `retain`.
    pub fn tallies<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a Entry> {
        (self.apps.iter())
            .flat_map(|(app, book)| book.releases.iter().filter(|release| release.is_in(table.apps.get(&**app))))
            .flat_map(|release| release.routes.iter().filter_map(Option::as_deref))
    }

    pub fn kept(&self) -> impl Iterator<Item = (&str, &Kept)> {
        self.apps.iter().map(|(app, book)| (&**app, &book.kept))
    }
}

impl Release {
    fn is_in(&self, serving: Option<&Serving>) -> bool {
        serving.is_some_and(|Serving { live, canary }| {
            live.release == self.id || canary.as_ref().is_some_and(|canary| canary.app.release == self.id)
        })
    }
}

impl Traffic {
    pub fn requests(&self) -> u64 {
        self.latency.count()
    }

    pub fn merge(&mut self, other: &Self) {
        self.errors += other.errors;
        self.latency.merge(&other.latency);
    }
}

impl Tally {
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
