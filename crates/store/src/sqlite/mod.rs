//! The default backend: one SQLite file.

mod backup;
mod loader;
mod writer;

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_api::{Draft, Revision};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, params};

use crate::{Cipher, CipherError, OpenError, State};
pub use backup::StagedDatabase;
use writer::Sqlite;

/// Kept in `user_version`. Raise it, with a migration, whenever the tables or the stored JSON change meaning.
const FORMAT: i64 = 1;
const APPLICATION_ID: i64 = i32::from_be_bytes(*b"brth") as i64;

/// Rows are keyed by revision, so every write appends, and the compare-and-swap names the row that it replaces.
const TABLES: &str = "
    CREATE TABLE objects (revision INTEGER PRIMARY KEY, resource TEXT NOT NULL, json BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE latest (revision INTEGER NOT NULL);
    INSERT INTO latest VALUES (1);";

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Cipher(#[from] CipherError),
    #[error("{0}")]
    Damaged(String),
    #[error("format {0} is too new")]
    Newer(i64),
}

impl Fault {
    fn code(&self) -> Option<ErrorCode> {
        if let Self::Sql(error) = self { error.sqlite_error_code() } else { None }
    }

    fn at(self, path: &Path) -> OpenError {
        use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, PermissionDenied, ReadOnly, SystemIoFailure};
        let (place, reason) = (path.display().to_string(), self.to_string());
        match (self.code(), self) {
            (_, Self::Newer(found)) => OpenError::Newer { place, found, known: FORMAT },
            (_, Self::Cipher(reason)) => OpenError::Encrypted { place, reason },
            (_, Self::Io(_))
            | (Some(CannotOpen | DatabaseBusy | DiskFull | PermissionDenied | ReadOnly | SystemIoFailure), _) => {
                OpenError::Unusable { place, reason }
            }
            _ => {
                let remedy = "restore a backup, or move it and its side files away to start empty";
                OpenError::Damaged { place, reason, remedy }
            }
        }
    }
}

pub fn open(path: &Path, cipher: Cipher) -> Result<(Arc<State>, Sqlite), OpenError> {
    let open = || {
        match path.try_exists()? {
            false if ["-wal", "-mark"].iter().any(|suffix| side_file(path, suffix).exists()) => {
                return Err(Fault::Damaged("it is missing, but its side files are there".into()));
            }
            // The file appears whole, so an empty one is known to be damaged and is never taken for a new cluster.
            false => std::fs::rename(stage(path, |_| Ok(()))?, path)?,
            true => {}
        }
        let (connection, state) = connect(path, &cipher)?;
        let mark = File::options().write(true).create(true).truncate(false).open(side_file(path, "-mark"))?;
        Ok((state.clone(), Sqlite::start(connection, mark, state, cipher)?))
    };
    open().map_err(|fault| fault.at(path))
}

fn side_file(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn acknowledged(path: &Path) -> Revision {
    let mark = std::fs::read(side_file(path, "-mark"));
    mark.ok().and_then(|bytes| bytes.try_into().ok()).map_or(0, Revision::from_le_bytes)
}

/// Makes a durable database beside `path`, and returns where.
fn stage(path: &Path, fill: impl FnOnce(&Connection) -> Result<(), Fault>) -> Result<PathBuf, Fault> {
    let staged = path.with_extension("new");
    // It will hold Secrets, and SQLite gives its side files the mode of this one.
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&staged)?;
    let write = || -> Result<(), Fault> {
        let connection = Connection::open(&staged)?;
        connection.execute_batch(&format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
             {TABLES} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
        ))?;
        fill(&connection)?;
        connection.execute_batch("COMMIT")?;
        Ok(file.sync_all()?)
    };
    write().inspect_err(|_| drop(std::fs::remove_file(&staged)))?;
    Ok(staged)
}

fn connect(path: &Path, cipher: &Cipher) -> Result<(Connection, Arc<State>), Fault> {
    read_ahead(path).ok();
    let mut connection = Connection::open(path)?;
    // A file that is refused must stay as it is, and closing would fold the log into it. Closing would also remove the
    // -shm file, which cannot be made again on a full disk.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let mut outdated = Vec::new();
    let (revision, objects) = loader::load(cipher, |loader| {
        read(&connection, acknowledged(path), |revision, resource, value| {
            if cipher.is_outdated(resource, value) {
                outdated.push((revision, cipher.open_object(resource, value)?));
            }
            loader.add(revision, resource, value);
            Ok(())
        })
    })?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
    // A start that fails half way has no outdated rows left to tell the next one.
    let unfinished = side_file(path, "-rewriting");
    if !outdated.is_empty() || unfinished.exists() {
        File::create(&unfinished)?.sync_all()?;
        rewrite(&mut connection, cipher, &outdated)?;
        std::fs::remove_file(unfinished)?;
    }
    Ok((connection, Arc::new(State::new(revision, objects))))
}

/// SQLite visits pages in no order, which is slow unless the kernel has them already.
///
/// It must end before SQLite opens the file, since closing any descriptor drops all of a process's locks on it.
fn read_ahead(path: &Path) -> std::io::Result<()> {
    let (mut file, mut buffer) = (File::open(path)?, vec![0; 256 << 10]);
    while file.read(&mut buffer)? > 0 {}
    Ok(())
}

/// Checks the database, shows each row to `visit`, and returns the latest revision.
fn read(
    connection: &Connection,
    acknowledged: Revision,
    mut visit: impl FnMut(Revision, &str, &[u8]) -> Result<(), Fault>,
) -> Result<Revision, Fault> {
    let number = |sql: &str| connection.query_row(sql, [], |row| row.get::<_, i64>(0));
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION_ID, FORMAT) => {}
        (APPLICATION_ID, found) if found > FORMAT => return Err(Fault::Newer(found)),
        _ => return Err(Fault::Damaged("it is empty, or not a berth database".into())),
    }
    let latest = number("SELECT revision FROM latest")? as Revision;
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(Fault::Damaged(verdict.lines().last().unwrap_or_default().to_owned()));
    }
    let mut statement = connection.prepare("SELECT revision, resource, json, checksum FROM objects")?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let (revision, resource, value, checksum): (i64, String, Vec<u8>, u32) = row.try_into()?;
        if checksum != checksum_of(&resource, &value) {
            return Err(Fault::Damaged(format!("revision {revision} of {resource:?} fails its checksum")));
        }
        visit(revision as Revision, &resource, &value)?;
    }
    if latest < acknowledged {
        let accept = "remove the -mark file to go on without the rest";
        return Err(Fault::Damaged(format!(
            "it ends at revision {latest}, but {acknowledged} was acknowledged; {accept}"
        )));
    }
    Ok(latest)
}

/// Stores objects as the cipher now would, and leaves their earlier form in no free page and no log.
fn rewrite(connection: &mut Connection, cipher: &Cipher, objects: &[(Revision, Draft)]) -> Result<(), Fault> {
    let transaction = connection.transaction()?;
    for (revision, draft) in objects {
        put(&transaction, cipher, *revision, draft)?;
    }
    transaction.commit()?;
    Ok(connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")?)
}

fn put(connection: &Connection, cipher: &Cipher, revision: Revision, draft: &Draft) -> Result<(), Fault> {
    let (resource, value) = (draft.key().resource.as_str(), cipher.seal_object(draft)?);
    let row = params![revision as i64, resource, &*value, checksum_of(resource, &value)];
    connection.prepare_cached("INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?)")?.execute(row)?;
    Ok(())
}

fn set_latest(connection: &Connection, revision: Revision) -> Result<(), Fault> {
    connection.prepare_cached("UPDATE latest SET revision = ?")?.execute([revision as i64])?;
    Ok(())
}

/// SQLite checks the structure of its pages, but not what they hold.
fn checksum_of(resource: &str, value: &[u8]) -> u32 {
    crc32fast::hash(resource.as_bytes()) ^ crc32fast::hash(value)
}
