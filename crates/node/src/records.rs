//! What the node remembers about each pod, on its own disk.
//!
//! Records are not synced: they need to survive the agent, and when the machine goes, so do its containers.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_lifecycle::Life;
use parking_lot::Mutex;
use rustix::fs::{CWD, RenameFlags, renameat_with};

/// Clones share their records.
#[derive(Clone)]
pub struct Records(Place);

#[derive(Clone)]
enum Place {
    Folder(PathBuf),
    Memory(Arc<Mutex<BTreeMap<String, Life>>>),
}

impl Records {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).map(|()| Self(Place::Folder(folder)))
    }

    /// For a simulated node, which has no disk.
    pub fn in_memory() -> Self {
        Self(Place::Memory(Arc::default()))
    }

    pub fn kill_time(&self, uid: &str) -> Option<berth_api::Time> {
        self.load(uid)?.kill_time()
    }

    pub(crate) fn uids(&self) -> Vec<String> {
        match &self.0 {
            Place::Folder(folder) => {
                let entries = fs::read_dir(folder).into_iter().flatten().flatten();
                entries.filter_map(|entry| Some(entry.path().file_stem()?.to_str()?.to_owned())).collect()
            }
            Place::Memory(lives) => lives.lock().keys().cloned().collect(),
        }
    }

    /// A record that cannot be read counts as absent; the pod's status in the API stands in for it.
    pub(crate) fn load(&self, uid: &str) -> Option<Life> {
        match &self.0 {
            Place::Folder(folder) => serde_json::from_slice(&fs::read(file(folder, uid, "json")).ok()?).ok(),
            Place::Memory(lives) => lives.lock().get(uid).cloned(),
        }
    }

    pub(crate) fn save(&self, uid: &str, life: &Life) -> io::Result<()> {
        match &self.0 {
            Place::Folder(folder) => replace(&file(folder, uid, "json"), &file(folder, uid, "new"), life)?,
            Place::Memory(lives) => drop(lives.lock().insert(uid.into(), life.clone())),
        }
        Ok(())
    }

    pub(crate) fn remove(&self, uid: &str) {
        match &self.0 {
            Place::Folder(folder) => ["new", "json"].iter().for_each(|it| drop(fs::remove_file(file(folder, uid, it)))),
            Place::Memory(lives) => drop(lives.lock().remove(uid)),
        }
    }
}

fn file(folder: &Path, uid: &str, extension: &str) -> PathBuf {
    folder.join(format!("{uid}.{extension}"))
}

fn replace(record: &Path, draft: &Path, life: &Life) -> io::Result<()> {
    fs::write(draft, serde_json::to_vec(life)?)?;
    // ext4 flushes a file that replaces another, which would put the disk in every pod's way.
    match renameat_with(CWD, draft, CWD, record, RenameFlags::EXCHANGE) {
        Ok(()) => fs::remove_file(draft),
        Err(_) => fs::rename(draft, record),
    }
}
