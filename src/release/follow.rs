//! Keeps a fleet node's mirror up with what the other nodes write.
//!
//! The keys of a deploy are taken from the watch itself, since reading them would cost etcd two requests for each node.

use std::time::Duration;

use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, timeout_at},
};

use super::{
    head::{HEAD, PROPOSALS, is_record},
    mirror::{Changes, Mirror},
    recovery::Listing,
    store::{Etcd, Event},
};

/// An etcd watch can stall without an error, so the store is also listed this often.
const RELIST: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(500);

/// Runs for ever.
pub async fn follow(mirror: &Mirror, etcd: &Etcd) {
    let ((sender, mut receiver), restart_watch) = (mpsc::unbounded_channel(), Notify::new());
    let watching = async {
        loop {
            tokio::select! {
                ended = etcd.watch(HEAD, |event| drop(sender.send(event))) => {
                    tracing::debug!("the watch on etcd ended: {ended:?}");
                    sleep(RETRY).await;
                }
                () = restart_watch.notified() => {}
            }
        }
    };
    let applying = async {
        loop {
            let (relist_at, mut events, mut is_silent) = (Instant::now() + RELIST, Vec::new(), true);
            while timeout_at(relist_at, receiver.recv_many(&mut events, usize::MAX)).await.is_ok() {
                is_silent = false;
                if !mirror.update(|known| changes_in(std::mem::take(&mut events), known)).await {
                    break;
                }
            }
            if mirror.refresh().await.map_or(true, |has_changed| has_changed && is_silent) {
                restart_watch.notify_waiters();
            }
        }
    };
    tokio::join!(watching, applying);
}

/// What is new in `events`, or `None` if the store must be listed.
///
/// A listing may have overtaken them, and it leaves no revision of a key that was deleted. So they count only for
/// records, which Weft never deletes, and for proposals, which do no harm if they come back for a moment. A revoked
/// token would.
fn changes_in(events: Vec<Event>, known: &Listing) -> Option<Changes> {
    let mut changes = Changes::new();
    for event in events {
        match event {
            Event::Put(key, entry) if is_record(&key) || key.starts_with(PROPOSALS) => changes.insert(key, Some(entry)),
            Event::Deleted(key) if key.starts_with(PROPOSALS) => changes.insert(key, None),
            _ => return None,
        };
    }
    changes.retain(|key, entry| match entry {
        Some(entry) => known.get(key).is_none_or(|seen| *seen < entry.revision),
        None => known.contains_key(key),
    });
    Some(changes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::release::store::{Entry, Revision};

    fn put(key: &str, revision: Revision) -> Event {
        Event::Put(format!("{HEAD}{key}"), Entry { value: "{}".into(), revision })
    }

    fn deleted(key: &str) -> Event {
        Event::Deleted(format!("{HEAD}{key}"))
    }

    fn news(events: Vec<Event>) -> Option<String> {
        let known = Listing::from([("head/apps/tv".into(), 5), ("head/proposals/a".into(), 6)]);
        let show = |(key, entry): (String, Option<Entry>)| format!("{key} {:?}", entry.map(|entry| entry.revision));
        Some(Vec::from_iter(changes_in(events, &known)?.into_iter().map(show)).join(", "))
    }

    #[test]
    fn the_latest_event_of_each_key_counts() {
        let events = vec![put("apps/tv", 7), put("config", 8), deleted("proposals/a"), put("apps/tv", 10)];
        assert_eq!(news(events).unwrap(), "head/apps/tv Some(10), head/config Some(8), head/proposals/a None");
    }

    #[test]
    fn events_that_a_listing_has_overtaken_change_nothing() {
        let events = vec![put("proposals/b", 2), put("apps/tv", 3), deleted("proposals/b"), put("apps/tv", 5)];
        assert_eq!(news(events).unwrap(), "");
    }

    #[test]
    fn a_gap_a_lost_record_and_other_keys_need_a_listing() {
        for event in [Event::Begun, deleted("apps/tv"), put("tokens/a", 9), deleted("tokens/a"), put("format", 9)] {
            assert_eq!(news(vec![put("apps/tv", 7), event]), None);
        }
    }
}
