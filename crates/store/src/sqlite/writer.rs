//! The one thread that writes to the database. It commits together whatever has queued up.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use async_trait::async_trait;
use berth_api::{Key, Object, Revision};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

use super::{Fault, put, set_latest};
use crate::{Backend, Cipher, Commit, Error, State};

const MAX_BATCH: usize = 512;

type Request = (Commit, oneshot::Sender<Result<Arc<Object>, Error>>);

pub struct Sqlite {
    /// `None` only while dropping.
    writer: Option<(mpsc::Sender<Request>, JoinHandle<()>)>,
}

struct Writer {
    connection: Connection,
    /// The latest revision, kept apart because SQLite silently drops a damaged log. It may lag, so it needs no sync.
    mark: File,
    state: Arc<State>,
    cipher: Cipher,
    is_failing: bool,
}

impl Sqlite {
    pub fn start(connection: Connection, mark: File, state: Arc<State>, cipher: Cipher) -> std::io::Result<Self> {
        let (sender, requests) = mpsc::channel();
        let mut writer = Writer { connection, mark, state, cipher, is_failing: false };
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || {
            while let Ok(first) = requests.recv() {
                writer.commit_together([first].into_iter().chain(requests.try_iter()).take(MAX_BATCH));
            }
            // So that the database of a stopped server is whole without its log.
            writer.connection.execute_batch("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)").ok();
        })?;
        Ok(Self { writer: Some((sender, thread)) })
    }
}

impl Writer {
    fn commit_together(&mut self, requests: impl Iterator<Item = Request>) {
        let mut revision = self.state.revision();
        let mut pending = BTreeMap::<Key, Option<Revision>>::new();
        let (mut accepted, mut replies, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for (commit, reply) in requests {
            let key = commit.draft.key();
            let current =
                pending.get(key).copied().unwrap_or_else(|| self.state.get(key).map(|object| object.revision));
            if current == commit.expected {
                revision += 1;
                pending.insert(key.clone(), Some(revision).filter(|_| !commit.remove));
                accepted.push((revision, commit));
                replies.push(reply);
            } else {
                refused.push(reply);
            }
        }
        // A caller may have gone, so a reply may not arrive.
        if let Err(error) = self.store(&accepted) {
            replies.into_iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
            // These may have lost to a write that then failed.
            let error = Error::Unavailable("the writes ahead of this one failed".into());
            return refused.into_iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
        }
        let writes: Vec<_> = accepted.into_iter().map(|(at, c)| (Arc::new(c.draft.at(at)), c.remove)).collect();
        self.state.publish(writes.iter().cloned());
        replies.into_iter().zip(writes).for_each(|(reply, (object, _))| drop(reply.send(Ok(object))));
        // Losers hear last, so that they read the winner when they try again.
        refused.into_iter().for_each(|reply| drop(reply.send(Err(Error::Conflict))));
    }

    fn store(&mut self, commits: &[(Revision, Commit)]) -> Result<(), Error> {
        let Some((latest, _)) = commits.last() else { return Ok(()) };
        let outcome = self.write(commits, *latest).or_else(|fault| match fault.code() {
            // Once the log is folded into the database its space is used again, which lets objects be deleted.
            Some(ErrorCode::DiskFull) if self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").is_ok() => {
                self.write(commits, *latest)
            }
            _ => Err(fault),
        });
        match (&outcome, std::mem::replace(&mut self.is_failing, outcome.is_err())) {
            (Err(fault), false) => tracing::error!("cannot write to the database: {fault}"),
            (Ok(()), true) => tracing::warn!("the database takes writes again"),
            _ => {}
        }
        outcome.map_err(|fault| match fault.code() {
            Some(ErrorCode::DiskFull) => Error::Full("the disk of the server's data folder has no space left"),
            // The log may have the write although syncing it failed, and a restart would find it.
            Some(ErrorCode::SystemIoFailure) => Error::Unknown(fault.to_string()),
            _ => Error::Unavailable(fault.to_string()),
        })
    }

    fn write(&mut self, commits: &[(Revision, Commit)], latest: Revision) -> Result<(), Fault> {
        let transaction = self.connection.transaction()?;
        for (revision, Commit { draft, expected, remove }) in commits {
            if let Some(replaced) = expected {
                transaction.prepare_cached("DELETE FROM objects WHERE revision = ?")?.execute([*replaced as i64])?;
            }
            if !remove {
                put(&transaction, &self.cipher, *revision, draft)?;
            }
        }
        set_latest(&transaction, latest)?;
        transaction.commit()?;
        self.mark.write_all_at(&latest.to_le_bytes(), 0).ok();
        Ok(())
    }
}

#[async_trait]
impl Backend for Sqlite {
    async fn commit(&self, commit: Commit) -> Result<Arc<Object>, Error> {
        let closed = || Error::Unavailable("the database is closed".into());
        let (reply, outcome) = oneshot::channel();
        self.writer.as_ref().and_then(|(sender, _)| sender.send((commit, reply)).ok()).ok_or_else(closed)?;
        outcome.await.map_err(|_| closed())?
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.writer.take() {
            drop(sender);
            drop(thread.join());
        }
    }
}
