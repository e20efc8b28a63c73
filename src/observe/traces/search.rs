//! Finds requests among those that this node's workers have kept.

use serde::Deserialize;

use super::{Kind, Record, Trace};
use crate::observe::Observer;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Search {
    pub app: Option<String>,
    /// A request's id. It is looked for among all kinds.
    pub id: Option<String>,
    pub kind: Kind,
    pub limit: Option<usize>,
}

impl Search {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(20).min(1000)
    }

    /// Leaves the latest or the slowest, in that order.
    fn narrow<R: std::borrow::Borrow<Record>>(&self, records: &mut Vec<R>) {
        let rank = |record: &R| {
            let record = record.borrow();
            std::cmp::Reverse(((self.kind == Kind::Slow).then_some(record.latency), record.start))
        };
        records.sort_unstable_by_key(rank);
        records.dedup_by(|a, b| rank(a) == rank(b) && R::borrow(a).id == R::borrow(b).id);
        records.truncate(self.limit());
    }
}

impl Observer {
    pub fn traces(&self, search: &Search) -> Vec<Trace> {
        let kinds = if search.id.is_some() { &[Kind::Recent, Kind::Slow, Kind::Failed][..] } else { &[search.kind] };
        let mut found = Vec::new();
        self.read_ledgers(|ledger| {
            let mut records: Vec<&Record> = (ledger.kept())
                .filter(|(app, _)| search.app.as_ref().is_none_or(|wanted| wanted == app))
                .flat_map(|(_, kept)| kinds.iter().flat_map(|kind| kept.of_kind(*kind)))
                .filter(|record| search.id.as_ref().is_none_or(|wanted| record.id == wanted))
                .collect();
            search.narrow(&mut records);
            found.extend(records.into_iter().cloned());
        });
        search.narrow(&mut found);
        found.iter().map(|record| Trace::new(record, &self.node)).collect()
    }
}
