//! The default backend: one SQLite file, written by one thread that commits whatever has queued up together.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use async_trait::async_trait;
use berth_api::{Draft, Key, Object, Revision};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, params};
use tokio::sync::oneshot;

use crate::{Backend, Commit, Error, OpenError, State};

/// Kept in `user_version`. Raise it, with a migration, whenever the tables or the stored JSON change meaning.
pub const FORMAT: i64 = 1;
const APPLICATION_ID: i64 = i32::from_be_bytes(*b"brth") as i64;
const MAX_BATCH: usize = 512;

/// Rows are keyed by revision, so every write appends, and the compare-and-swap names the row that it replaces.
const TABLES: &str = "
    CREATE TABLE objects (revision INTEGER PRIMARY KEY, resource TEXT NOT NULL, json BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE latest (revision INTEGER NOT NULL);
    INSERT INTO latest VALUES (1);";

type Request = (Commit, oneshot::Sender<Result<Arc<Object>, Error>>);

pub struct Sqlite {
    /// `None` only while dropping.
    writer: Option<(mpsc::Sender<Request>, JoinHandle<()>)>,
}

enum Fault {
    Sql(rusqlite::Error),
    Damaged(String),
    Newer(i64),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, PermissionDenied, ReadOnly, SystemIoFailure};
        match error.sqlite_error_code() {
            Some(CannotOpen | DatabaseBusy | DiskFull | PermissionDenied | ReadOnly | SystemIoFailure) => {
                Self::Sql(error)
            }
            _ => Self::Damaged(error.to_string()),
        }
    }
}

pub fn open(path: &Path) -> Result<(Arc<State>, Sqlite), OpenError> {
    let unusable = |reason: String| OpenError::Unusable { path: path.into(), reason };
    let damaged = |reason: String| OpenError::Damaged { path: path.into(), reason };
    let [log_path, mark_path] = ["-wal", "-mark"].map(|suffix| PathBuf::from(format!("{}{suffix}", path.display())));
    match path.try_exists().map_err(|error| unusable(error.to_string()))? {
        false if log_path.exists() || mark_path.exists() => {
            return Err(damaged("it is missing, but its side files are there".into()));
        }
        false => create(path).map_err(|error| unusable(error.to_string()))?,
        true => {}
    }
    let acknowledged =
        std::fs::read(&mark_path).ok().and_then(|bytes| bytes.try_into().ok()).map_or(0, Revision::from_le_bytes);
    let (connection, state) = connect(path, acknowledged).map_err(|fault| match fault {
        Fault::Sql(error) => unusable(error.to_string()),
        Fault::Damaged(reason) => damaged(reason),
        Fault::Newer(found) => OpenError::Newer { path: path.into(), found },
    })?;
    let (state, (sender, requests)) = (Arc::new(state), mpsc::channel());
    let mark = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(mark_path)
        .map_err(|error| unusable(error.to_string()))?;
    let mut writer = Writer { connection, mark, state: state.clone() };
    let thread = std::thread::Builder::new().name("store".into()).spawn(move || {
        while let Ok(first) = requests.recv() {
            writer.commit_together([first].into_iter().chain(requests.try_iter()).take(MAX_BATCH));
        }
    });
    Ok((state, Sqlite { writer: Some((sender, thread.map_err(|error| unusable(error.to_string()))?)) }))
}

/// The file appears whole, so an empty one is known to be damaged and is never taken for a new cluster.
fn create(path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let staged = path.with_extension("new");
    // It will hold Secrets, and SQLite gives its side files the mode of this one.
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&staged)?;
    Connection::open(&staged)?.execute_batch(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         {TABLES} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
    ))?;
    file.sync_all()?;
    Ok(std::fs::rename(staged, path)?)
}

fn connect(path: &Path, acknowledged: Revision) -> Result<(Connection, State), Fault> {
    let connection = Connection::open(path)?;
    // A file that is refused must stay as it is, and closing would fold the log into it.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let number = |sql: &str| connection.query_row(sql, [], |row| row.get::<_, i64>(0));
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION_ID, FORMAT) => {}
        (APPLICATION_ID, found) if found > FORMAT => return Err(Fault::Newer(found)),
        _ => return Err(Fault::Damaged("it is empty, or not a berth database".into())),
    }
    let state = State::new(number("SELECT revision FROM latest")? as Revision, load(&connection)?);
    if state.revision() < acknowledged {
        let (found, accept) = (state.revision(), "remove the -mark file to go on without the rest");
        return Err(Fault::Damaged(format!(
            "it ends at revision {found}, but {acknowledged} was acknowledged; {accept}"
        )));
    }
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok((connection, state))
}

fn load(connection: &Connection) -> Result<Vec<Object>, Fault> {
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(Fault::Damaged(verdict.lines().last().unwrap_or_default().to_owned()));
    }
    let mut statement = connection.prepare("SELECT revision, resource, json, checksum FROM objects")?;
    let rows = statement.query_and_then([], |row| {
        let (revision, resource, json, checksum): (i64, String, Vec<u8>, u32) = row.try_into()?;
        let draft = serde_json::from_slice(&json).and_then(|object| Draft::new(&resource.as_str().into(), &object));
        match draft {
            Ok(draft) if checksum == checksum_of(&resource, &json) => Ok(draft.at(revision as Revision)),
            _ => Err(Fault::Damaged(format!("revision {revision} of {resource:?} fails its checksum"))),
        }
    })?;
    rows.collect()
}

/// SQLite checks the structure of its pages, but not what they hold.
fn checksum_of(resource: &str, json: &[u8]) -> u32 {
    crc32fast::hash(resource.as_bytes()) ^ crc32fast::hash(json)
}

struct Writer {
    connection: Connection,
    /// The latest revision, kept apart because SQLite silently drops a damaged log. It may lag, so it needs no sync.
    mark: File,
    state: Arc<State>,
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
        let outcomes: Vec<_> = match self.write(&accepted) {
            Ok(()) => {
                let writes: Vec<_> = accepted.into_iter().map(|(at, c)| (Arc::new(c.draft.at(at)), c.remove)).collect();
                self.state.publish(writes.iter().cloned());
                writes.into_iter().map(|(object, _)| Ok(object)).collect()
            }
            Err(error) => {
                tracing::error!("cannot write to the database: {error}");
                replies.iter().map(|_| Err(Error::Unavailable(error.to_string()))).collect()
            }
        };
        // Losers hear last, so that they read the winner when they try again. A caller may have gone.
        let conflicts = refused.into_iter().map(|reply| (reply, Err(Error::Conflict)));
        replies.into_iter().zip(outcomes).chain(conflicts).for_each(|(reply, outcome)| drop(reply.send(outcome)));
    }

    fn write(&mut self, commits: &[(Revision, Commit)]) -> rusqlite::Result<()> {
        let Some((latest, _)) = commits.last() else { return Ok(()) };
        let transaction = self.connection.transaction()?;
        for (revision, Commit { draft, expected, remove }) in commits {
            if let Some(replaced) = expected {
                transaction.prepare_cached("DELETE FROM objects WHERE revision = ?")?.execute([*replaced as i64])?;
            }
            if !remove {
                let (resource, json) = (draft.key().resource.as_str(), draft.json());
                let row = params![*revision as i64, resource, json, checksum_of(resource, json)];
                transaction.prepare_cached("INSERT INTO objects VALUES (?, ?, ?, ?)")?.execute(row)?;
            }
        }
        transaction.prepare_cached("UPDATE latest SET revision = ?")?.execute([*latest as i64])?;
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
