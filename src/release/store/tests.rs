//! What `Store` promises, tried on both stores.

#[path = "../../../tests/e2e/support/etcd.rs"]
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
mod server;

use futures_util::future::join_all;

use super::*;
use crate::release::{FleetOptions, state::StateFolder};

async fn keeps_its_promises(store: &dyn Store) -> Result<()> {
    assert!(store.get("a/one").await?.is_none());
    assert!(store.put("a/one", "1".into(), Some(ABSENT)).await?);
    assert!(!store.put("a/one", "2".into(), Some(ABSENT)).await?);
    let first = store.get("a/one").await?.unwrap();
    assert_eq!(first.value, "1");

    let rivals = (0..8).map(|rival| store.put("a/one", format!("rival {rival}").into(), Some(first.revision)));
    let wins = join_all(rivals).await.into_iter().collect::<Result<Vec<_>>>()?;
    assert_eq!(wins.iter().filter(|won| **won).count(), 1);
    let second = store.get("a/one").await?.unwrap();
    assert_eq!(second.value, format!("rival {}", wins.iter().position(|won| *won).unwrap()));

    let values = [("a/é ü", Bytes::new()), ("ab", Bytes::from_iter((0..=255).cycle().take(512 << 10)))];
    for (key, value) in values {
        assert!(store.put(key, value.clone(), None).await?);
        assert_eq!(store.get_immutable(key).await?.unwrap().value, value);
        assert_eq!(store.get(key).await?.unwrap().value, value);
    }
    assert!(store.get_immutable("a/never").await?.is_none());
    let listed = store.list("a/").await?;
    assert_eq!(
        (Vec::from_iter(listed.keys()), listed["a/one"]),
        (vec![&"a/one".into(), &"a/é ü".into()], second.revision)
    );

    store.delete("a/one").await?;
    store.delete("a/never").await?;
    assert!(store.get("a/one").await?.is_none());
    assert!(!store.put("a/one", "3".into(), Some(second.revision)).await?);
    assert_eq!(store.list("a").await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn the_disk_keeps_its_promises() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (state, _lock) = StateFolder::open(folder.path())?;
    keeps_its_promises(&Disk::open(state.within("store"))?).await?;
    assert_eq!(Disk::open(state.within("store"))?.list("").await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn etcd_keeps_its_promises_with_an_endpoint_down() -> Result<()> {
    let server = server::Etcd::start(1);
    let endpoints = vec![format!("http://{}", server::private_address()), server.endpoints()];
    let options = FleetOptions { endpoints, ..FleetOptions::default() };
    keeps_its_promises(&Etcd::new(&options)?).await?;
    let other_fleet = Etcd::new(&FleetOptions { fleet_prefix: Some("/wef".into()), ..options })?;
    assert!(other_fleet.list("").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_watch_tells_the_changes_under_its_prefix_in_order() -> Result<()> {
    let server = server::Etcd::start(1);
    let etcd = Etcd::new(&FleetOptions { endpoints: vec![server.endpoints()], ..FleetOptions::default() })?;
    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
    let change = async {
        assert!(matches!(events.recv().await, Some(Event::Begun)));
        etcd.put("b/other", "0".into(), None).await?;
        etcd.put("a/é", "1".into(), None).await?;
        let revision = etcd.list("a/").await?["a/é"];
        etcd.delete("a/é").await?;
        let Some(Event::Put(key, entry)) = events.recv().await else { panic!("the first change is no put") };
        assert_eq!((&*key, entry.value, entry.revision), ("a/é", "1".into(), revision));
        assert!(matches!(events.recv().await, Some(Event::Deleted(key)) if key == "a/é"));
        Ok(())
    };
    tokio::select! {
        ended = etcd.watch("a/", |event| drop(sender.send(event))) => panic!("the watch ended: {ended:?}"),
        result = change => result,
    }
}
