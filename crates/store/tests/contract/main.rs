//! What every backend must do.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod etcd;
mod sharing;

use std::sync::Arc;

use berth_api::{Draft, FieldSelector, Key, Object, Query, Revision};
use berth_store::{Cipher, Commit, Error, OpenError, Position, Store, WatchEvent};
use etcd::Etcd;
use serde_json::json;
use tempfile::TempDir;

/// Its content is `bytes` long.
async fn write(
    store: &Store,
    name: &str,
    expected: Option<Revision>,
    remove: bool,
    bytes: usize,
) -> Result<Arc<Object>, Error> {
    let draft = Draft::new(&"things".into(), &json!({"metadata": {"name": name}, "data": "x".repeat(bytes)})).unwrap();
    store.commit(Commit { draft, expected, remove }).await
}

fn sqlite(folder: &TempDir) -> Result<Store, OpenError> {
    Store::open_sqlite(&folder.path().join("db"), Cipher::default())
}

async fn on_each_backend(check: impl AsyncFn(Store)) {
    check(Store::in_memory()).await;
    let folder = TempDir::new().unwrap();
    check(sqlite(&folder).unwrap()).await;
    if let Some(etcd) = Etcd::start() {
        check(etcd.open(&Cipher::default()).await.unwrap()).await;
    }
}

#[tokio::test]
async fn one_of_many_racing_swaps_wins() {
    on_each_backend(async |store| {
        let first = write(&store, "a", None, false, 0).await.unwrap();
        let racers = (0..20).map(|_| write(&store, "a", Some(first.revision), false, 1));
        let outcomes = futures_util::future::join_all(racers).await;
        assert_eq!(outcomes.iter().filter(|outcome| matches!(outcome, Err(Error::Conflict))).count(), 19);
        assert_eq!(store.revision(), first.revision + 1);
        for (name, expected, remove) in
            [("a", None, false), ("a", Some(first.revision), true), ("b", Some(first.revision), false)]
        {
            assert!(matches!(write(&store, name, expected, remove, 0).await, Err(Error::Conflict)));
        }
    })
    .await;
}

#[tokio::test]
async fn watches_and_pages_show_each_state_that_was_committed() {
    on_each_backend(async |store| {
        let mut watch = store.watch(Query::all("things"), store.revision());
        let added = write(&store, "a", None, false, 1).await.unwrap();
        let changed = write(&store, "a", Some(added.revision), false, 2).await.unwrap();
        let removed = write(&store, "a", Some(changed.revision), true, 3).await.unwrap();
        let events = watch.ready().unwrap();
        assert!(matches!(&events[..], [WatchEvent::Added(a), WatchEvent::Modified(b), WatchEvent::Deleted(c)]
            if [a, b, c].map(|it| it.json()) == [&added, &changed, &removed].map(|it| it.json())));
        assert!(store.get(&Key::new("things", "", "a")).is_none());
        let earlier = store.page(&Query::all("things"), Some(Position { revision: added.revision, after: None }), 9);
        assert_eq!(earlier.unwrap().items[0].json(), added.json());
    })
    .await;
}

#[tokio::test]
async fn a_watcher_that_falls_behind_expires_and_a_quiet_one_does_not() {
    on_each_backend(async |store| {
        let [mut slow, mut keen, mut quiet] =
            ["things", "things", "others"].map(|it| store.watch(Query::all(it), store.revision()));
        let only_b = Query { fields: FieldSelector::default().and_name("b"), ..Query::all("things") };
        let mut choosy = store.watch(only_b, store.revision());
        assert!(choosy.ready().unwrap().is_empty());
        let mut revision = None;
        for _ in 0..20 {
            revision = Some(write(&store, "a", revision, false, 1 << 20).await.unwrap().revision);
            let events = keen.next().await.unwrap();
            assert!(
                matches!(&events[..], [WatchEvent::Added(it) | WatchEvent::Modified(it)] if Some(it.revision) == revision)
            );
        }
        assert!(matches!(slow.next().await, Err(Error::Expired(_))));
        assert!(quiet.ready().unwrap().is_empty());
        write(&store, "b", None, false, 1).await.unwrap();
        assert!(matches!(&choosy.next().await.unwrap()[..], [WatchEvent::Added(it)] if it.key.name == "b"));
    })
    .await;
}

#[tokio::test]
async fn reopening_gives_the_same_bytes_and_never_reuses_a_revision() {
    async fn check(open: impl AsyncFn() -> Store) {
        let store = open().await;
        let kept = write(&store, "kept", None, false, 10).await.unwrap();
        let doomed = write(&store, "doomed", None, false, 0).await.unwrap();
        let last = write(&store, "doomed", Some(doomed.revision), true, 0).await.unwrap();
        drop(store);
        let page = open().await.list(&Query::all("things"));
        assert_eq!(page.items.iter().map(|object| object.json()).collect::<Vec<_>>(), [kept.json()]);
        assert_eq!(page.revision, last.revision);
    }
    let folder = TempDir::new().unwrap();
    check(async || sqlite(&folder).unwrap()).await;
    let Some(etcd) = Etcd::start() else { return };
    check(async || etcd.open(&Cipher::default()).await.unwrap()).await;
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let folder = TempDir::new().unwrap();
    drop(sqlite(&folder).unwrap());
    let path = folder.path().join("db");
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 999").unwrap();
    let before = std::fs::read(&path).unwrap();
    assert!(matches!(sqlite(&folder), Err(OpenError::Newer { found: 999, .. })));
    assert_eq!(std::fs::read(&path).unwrap(), before);

    let Some(etcd) = Etcd::start() else { return };
    etcd.control(&["put", "/berth/meta/cluster", r#"{"format":999}"#]).unwrap();
    let before = etcd.control(&["get", "--prefix", "/"]).unwrap();
    assert!(matches!(etcd.open(&Cipher::default()).await, Err(OpenError::Newer { found: 999, .. })));
    assert_eq!(etcd.control(&["get", "--prefix", "/"]).unwrap(), before);
}
