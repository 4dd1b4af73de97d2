//! What only a shared backend must do.

use std::time::Duration;

use berth_api::{Key, Query};
use berth_store::{Cipher, Error, Store};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::etcd::{Etcd, members};
use crate::write;

const PATIENCE: Duration = Duration::from_secs(60);

/// A network between one store and etcd, on which each direction can be held up.
struct Relay {
    requests_pass: watch::Sender<bool>,
    answers_pass: watch::Sender<bool>,
}

impl Relay {
    async fn open(etcd: &Etcd) -> (Self, Store) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, target) = (listener.local_addr().unwrap().port(), etcd.port);
        let [(requests_pass, requests), (answers_pass, answers)] = [true; 2].map(watch::channel);
        tokio::spawn(async move {
            while let (Ok((near, _)), Ok(far)) =
                (listener.accept().await, TcpStream::connect(("127.0.0.1", target)).await)
            {
                let (near, far) = (near.into_split(), far.into_split());
                tokio::spawn(pass(near.0, far.1, requests.clone()));
                tokio::spawn(pass(far.0, near.1, answers.clone()));
            }
        });
        (Self { requests_pass, answers_pass }, Store::open_etcd(members(port), Cipher::default(), true).await.unwrap())
    }
}

async fn pass(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, mut passes: watch::Receiver<bool>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = from.read(&mut buffer).await {
        if passes.wait_for(|passes| *passes).await.is_err() || to.write_all(&buffer[..count]).await.is_err() {
            return;
        }
    }
}

async fn recovered(store: &Store) {
    let recovery = async {
        while store.catch_up().await.is_err() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, recovery).await.unwrap();
}

fn has(store: &Store, name: &str) -> bool {
    store.get(&Key::new("things", "", name)).is_some()
}

#[tokio::test]
async fn a_copy_catches_up_only_once_it_has_every_acknowledged_write() {
    let Some(etcd) = Etcd::start() else { return };
    let (writer, (relay, reader)) = (etcd.open(&Cipher::default()).await.unwrap(), Relay::open(&etcd).await);
    relay.answers_pass.send_replace(false);
    let written = write(&writer, "a", None, false, 1 << 20).await.unwrap();
    // This moves etcd's revision, and no watch will ever say so.
    etcd.control(&["put", "/elsewhere", "1"]).unwrap();
    assert!(!has(&reader, "a"));
    relay.answers_pass.send_replace(true);
    reader.catch_up().await.unwrap();
    assert_eq!(reader.revision(), written.revision);
    assert!(matches!(write(&reader, "large", None, false, 2 << 20).await, Err(Error::TooLarge)));

    let (first, second) = (writer.etcd().unwrap(), reader.etcd().unwrap());
    let (first, second) = tokio::join!(first.key("key", "mine"), second.key("key", "yours"));
    assert_eq!(first.unwrap(), second.unwrap());
}

#[tokio::test]
async fn a_copy_that_is_cut_off_refuses_and_then_gets_past_a_compaction() {
    let Some(etcd) = Etcd::start() else { return };
    let (other, (relay, store)) = (etcd.open(&Cipher::default()).await.unwrap(), Relay::open(&etcd).await);
    let doomed = write(&store, "doomed", None, false, 0).await.unwrap();
    let (mut watch, (_, mut feed)) = (store.watch(Query::all("things"), store.revision()), store.feed());

    relay.answers_pass.send_replace(false);
    assert!(matches!(write(&store, "unanswered", None, false, 0).await, Err(Error::Unknown(_))));
    relay.requests_pass.send_replace(false);
    assert!(matches!(store.catch_up().await, Err(Error::Unavailable(_))));
    assert!(matches!(write(&store, "refused", None, false, 0).await, Err(Error::Unavailable(_))));
    let last = write(&other, "doomed", Some(doomed.revision), true, 0).await.unwrap();
    etcd.control(&["compact", "--physical", &last.revision.to_string()]).unwrap();

    relay.requests_pass.send_replace(true);
    relay.answers_pass.send_replace(true);
    recovered(&store).await;
    assert_eq!(["unanswered", "refused", "doomed"].map(|name| has(&store, name)), [true, false, false]);
    assert_eq!(store.revision(), last.revision);
    assert!(matches!(watch.ready(), Err(Error::Expired(_))));
    let changes = std::iter::from_fn(|| feed.try_recv().ok()).map(|it| (it.object.key.name.to_string(), it.removed));
    assert_eq!(changes.collect::<Vec<_>>(), [("doomed".into(), true), ("unanswered".into(), false)]);
}

#[tokio::test]
async fn etcd_refuses_a_leader_that_does_not_know_that_it_is_deposed() {
    let Some(etcd) = Etcd::start() else { return };
    let (second, (relay, first)) = (etcd.open(&Cipher::default()).await.unwrap(), Relay::open(&etcd).await);
    let term = first.etcd().unwrap().lead("first").await;
    term.fenced(write(&first, "early", None, false, 0)).await.unwrap();

    // The write is on its way before the lease runs out, and arrives after.
    relay.requests_pass.send_replace(false);
    let succession = async {
        let term = timeout(PATIENCE, second.etcd().unwrap().lead("second")).await.unwrap();
        relay.requests_pass.send_replace(true);
        term
    };
    let (late, next) = tokio::join!(term.fenced(write(&first, "late", None, false, 0)), succession);
    assert!(late.is_err());
    timeout(PATIENCE, term.ended()).await.unwrap();
    recovered(&first).await;
    write(&first, "a client's", None, false, 0).await.unwrap();
    next.fenced(write(&second, "next", None, false, 0)).await.unwrap();
    assert_eq!(["early", "late", "a client's", "next"].map(|name| has(&second, name)), [true, false, true, true]);
}
