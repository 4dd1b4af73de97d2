//! `executables/` in the data folder: the executables of releases, and which of them a start runs.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use berth_upgrade::pinned_digest;
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::process::{Flock, FlockType, Pid, fcntl_getlk, geteuid};
use serde::{Deserialize, Serialize};

use crate::data_dir::DataDir;

const FORMAT: u32 = 1;

/// The installed executable reads it, however old that is, so it may only gain fields.
#[derive(Serialize, Deserialize)]
struct Choice {
    format: u32,
    image: String,
}

#[derive(Clone)]
pub struct Executables {
    data: DataDir,
    pub folder: PathBuf,
}

impl Executables {
    pub fn of(data: &DataDir) -> Self {
        Self { data: data.clone(), folder: data.path().join("executables") }
    }

    fn choice_file(&self) -> PathBuf {
        self.folder.join("current.json")
    }

    /// Changes for as long as an executable on trial is well.
    pub fn pulse_file(&self) -> PathBuf {
        self.folder.join("pulse")
    }

    /// The release whose executable has passed its trial. Empty for the installed one.
    pub fn current(&self) -> Result<String> {
        let read = || match fs::read(self.choice_file()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
            bytes => {
                let Choice { format, image } = serde_json::from_slice(&bytes?)?;
                ensure!(format == FORMAT, "it has format {format}, and this berth reads format {FORMAT}");
                Ok(image)
            }
        };
        read().with_context(|| format!("cannot read {}", self.choice_file().display()))
    }

    /// Keeps the executable that it replaces, and removes all older ones.
    pub fn set_current(&self, image: &str) -> Result<()> {
        let earlier = self.current()?;
        let text = serde_json::to_string(&Choice { format: FORMAT, image: image.into() })?;
        self.data.write(&self.choice_file(), &text)?;
        File::open(&self.folder)?.sync_all()?;
        let kept = [image, &earlier].map(|image| pinned_digest(image).unwrap_or_default());
        for name in fs::read_dir(&self.folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok()) {
            if pinned_digest(&format!("@sha256:{name}")).is_ok_and(|digest| !kept.contains(&digest)) {
                fs::remove_dir_all(self.folder.join(name)).ok();
            }
        }
        Ok(())
    }

    fn place_of(&self, image: &str) -> Result<PathBuf> {
        let digest = pinned_digest(image).map_err(|refusal| anyhow!(refusal.message))?;
        Ok(self.folder.join(digest).join("berth"))
    }

    /// Under `sudo`, a user's data folder must not choose what root runs.
    pub fn path_of(&self, image: &str) -> Result<PathBuf> {
        let path = self.place_of(image)?;
        for part in path.ancestors().take(3) {
            let owner = part.symlink_metadata().with_context(|| part.display().to_string())?.uid();
            ensure!([0, geteuid().as_raw()].contains(&owner), "{} belongs to another user", part.display());
        }
        Ok(path)
    }

    /// A copy, since the image may be collected.
    pub fn keep(&self, image: &str, executable: &Path) -> Result<()> {
        let path = self.place_of(image)?;
        let (folder, mode) = (path.with_file_name(""), PermissionsExt::from_mode(0o700));
        let copy = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(&folder)?;
            io::copy(&mut File::open(executable)?, file.as_file_mut())?;
            file.persist(&path)?.sync_all()?;
            File::open(&folder)?.sync_all()
        };
        copy().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Held during a trial, when the data folder's own lock changes hands.
    pub fn lock_for_guard(&self) -> io::Result<File> {
        let file = File::options().append(true).create(true).open(self.folder.join("guard"))?;
        fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)?;
        Ok(file)
    }

    pub fn guard(&self) -> Option<Pid> {
        fcntl_getlk(File::open(self.folder.join("guard")).ok()?, &Flock::from(FlockType::WriteLock)).ok()??.pid
    }
}
