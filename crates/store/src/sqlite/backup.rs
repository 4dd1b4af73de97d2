//! Snapshots from and to a database. The cluster's keys are files beside it, and so are left to the caller.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use berth_api::Time;
use rusqlite::{Connection, OpenFlags};

use super::{Fault, acknowledged, put, read, set_latest, side_file, stage};
use crate::{Cipher, OpenError, Snapshot};

/// A whole database that has yet to take another's place.
pub struct StagedDatabase {
    staged: PathBuf,
    path: PathBuf,
}

impl Snapshot {
    /// A server may be writing meanwhile, and is not held up.
    pub fn of_sqlite(path: &Path, cipher: &Cipher) -> Result<Self, OpenError> {
        let take = || -> Result<Self, Fault> {
            let (acknowledged, mut objects) = (acknowledged(path), Vec::new());
            let mut connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            let transaction = connection.transaction()?;
            let revision = read(&transaction, acknowledged, |_, resource, value| {
                objects.push(cipher.open_object(resource, value)?);
                Ok(())
            })?;
            Ok(Self { revision, keys: BTreeMap::new(), objects })
        };
        take().map_err(|fault| fault.at(path))
    }

    /// Changes nothing at `path` yet.
    pub fn stage_sqlite(&self, path: &Path, cipher: &Cipher, now: Time) -> Result<StagedDatabase, OpenError> {
        let mut revision = self.restart_revision(now).max(acknowledged(path) + 1);
        let staged = stage(path, |connection| {
            for draft in &self.objects {
                revision += 1;
                put(connection, cipher, revision, draft)?;
            }
            set_latest(connection, revision)
        });
        Ok(StagedDatabase { staged: staged.map_err(|fault| fault.at(path))?, path: path.into() })
    }
}

impl StagedDatabase {
    pub fn install(self) -> io::Result<()> {
        for suffix in ["-wal", "-shm", "-mark"] {
            match std::fs::remove_file(side_file(&self.path, suffix)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        std::fs::rename(self.staged, self.path)
    }
}
