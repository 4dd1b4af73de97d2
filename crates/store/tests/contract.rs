//! What every backend must do.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::sync::Arc;

use berth_api::{Draft, Object, Query, Revision};
use berth_store::{Commit, Error, OpenError, Store, WatchEvent};
use serde_json::json;
use tempfile::TempDir;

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

fn backends(folder: &TempDir) -> [Store; 2] {
    [Store::in_memory(), Store::open_sqlite(&folder.path().join("db")).unwrap()]
}

#[tokio::test]
async fn one_of_many_racing_swaps_wins() {
    for store in backends(&TempDir::new().unwrap()) {
        let first = write(&store, "a", None, false, 0).await.unwrap();
        let racers = (0..20).map(|_| write(&store, "a", Some(first.revision), false, 1));
        let outcomes = futures_util::future::join_all(racers).await;
        assert_eq!(outcomes.iter().filter(|outcome| matches!(outcome, Err(Error::Conflict))).count(), 19);
        assert_eq!(store.revision(), first.revision + 1);
    }
}

#[tokio::test]
async fn a_watcher_that_falls_behind_expires_and_a_quiet_one_does_not() {
    for store in backends(&TempDir::new().unwrap()) {
        let [mut slow, mut keen, mut quiet] =
            ["things", "things", "others"].map(|it| store.watch(Query::all(it), store.revision()));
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
    }
}

#[tokio::test]
async fn reopening_gives_the_same_bytes_and_never_reuses_a_revision() {
    let folder = TempDir::new().unwrap();
    let [_, store] = backends(&folder);
    let kept = write(&store, "kept", None, false, 10).await.unwrap();
    let doomed = write(&store, "doomed", None, false, 0).await.unwrap();
    let last = write(&store, "doomed", Some(doomed.revision), true, 0).await.unwrap();
    drop(store);
    let [_, store] = backends(&folder);
    let page = store.list(&Query::all("things"));
    assert_eq!(page.items.iter().map(|object| object.json()).collect::<Vec<_>>(), [kept.json()]);
    assert_eq!(page.revision, last.revision);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = TempDir::new().unwrap();
    drop(backends(&folder));
    let path = folder.path().join("db");
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 999").unwrap();
    let before = std::fs::read(&path).unwrap();
    assert!(matches!(Store::open_sqlite(&path), Err(OpenError::Newer { found: 999, .. })));
    assert_eq!(std::fs::read(&path).unwrap(), before);
}
