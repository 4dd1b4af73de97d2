//! An executable on trial must migrate no data. In case one does, the database is copied before each trial.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use berth_store::{OpenError, Store};

use super::executables::Executables;
use crate::data_dir::DataDir;
use crate::output::note;
use crate::servers::Storage;

const FILES: [&str; 4] = ["berth.db", "berth.db-wal", "berth.db-shm", "berth.db-mark"];
const COPY: &str = "before-trial";
/// The copy's name once it is to be brought back, so that a crash in the middle of that changes nothing.
const RETURNING: &str = "returning";

fn place(data: &DataDir, name: &str) -> PathBuf {
    Executables::of(data).folder.join(name)
}

/// Nothing may have the database open.
pub fn make(data: &DataDir) -> Result<()> {
    if data.database().exists() && Storage::remembered(data)?.etcd.is_empty() {
        copy_out(data, COPY)?;
    }
    Ok(())
}

/// Before a start that is no trial: drops the copy, or brings it back if this executable cannot open the database.
pub fn settle(data: &DataDir) -> Result<()> {
    let (copy, returning) = (place(data, COPY), place(data, RETURNING));
    if !copy.exists() && !returning.exists() {
        return Ok(());
    }
    let _lock = data.lock()?;
    let settle = || {
        if copy.exists() {
            // A key that cannot be read is for the start to complain of.
            let Ok(cipher) = Storage::remembered(data)?.cipher() else { return Ok(()) };
            match Store::open_sqlite(&data.database(), cipher) {
                Err(error @ (OpenError::Newer { .. } | OpenError::Damaged { .. })) => {
                    let kept = copy_out(data, "after-trial")?;
                    note(format_args!(
                        "{error}\nThe copy from before the trial replaces it. It is kept in {}",
                        kept.display()
                    ));
                    fs::rename(&copy, &returning)?;
                }
                Err(_) => return Ok(()),
                Ok(_) => return discard(&copy),
            }
        }
        copy_files(&returning, data.path())?;
        discard(&returning)
    };
    settle().with_context(|| format!("cannot settle the database after a trial, from {}", copy.display()))
}

/// Half a copy must never be taken for a whole one.
fn discard(folder: &Path) -> Result<()> {
    let spent = folder.with_file_name("spent");
    fs::remove_dir_all(&spent).ok();
    fs::rename(folder, &spent)?;
    File::open(folder.with_file_name(""))?.sync_all()?;
    Ok(fs::remove_dir_all(spent)?)
}

fn copy_out(data: &DataDir, name: &str) -> Result<PathBuf> {
    let (staged, home) = (place(data, "copying"), place(data, name));
    DirBuilder::new().recursive(true).mode(0o700).create(&staged)?;
    copy_files(data.path(), &staged).inspect_err(|_| drop(fs::remove_dir_all(&staged)))?;
    if home.exists() {
        discard(&home)?;
    }
    fs::rename(staged, &home)?;
    Ok(home)
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    for name in FILES {
        match fs::copy(from.join(name), to.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => drop(fs::remove_file(to.join(name))),
            copied => copied.and_then(|_| File::open(to.join(name))?.sync_all())?,
        }
    }
    File::open(to)?.sync_all()
}
