//! What the node remembers about each pod, in memory and on its own disk.
//!
//! Records are not synced: they need to survive the agent, and when the machine goes, so do its containers.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_api::{Key, Object};
use berth_lifecycle::{ContainerId, Life, Running};
use parking_lot::Mutex;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use smol_str::SmolStr;

/// Clones share their records.
#[derive(Clone)]
pub struct Records {
    folder: Option<PathBuf>,
    /// By UID: those that this process has saved.
    known: Arc<Mutex<BTreeMap<SmolStr, Box<Record>>>>,
}

struct Record {
    pod: Key,
    life: Arc<Life>,
}

impl Records {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        Ok(Self { folder: Some(folder), known: Arc::default() })
    }

    /// For a simulated node, which has no disk.
    pub fn in_memory() -> Self {
        Self { folder: None, known: Arc::default() }
    }

    pub fn kill_time(&self, uid: &str) -> Option<berth_api::Time> {
        self.load(uid)?.kill_time()
    }

    /// The run of a container that is under way, or why there is none.
    pub(crate) fn current_run(&self, uid: &str, container: &str) -> Result<ContainerId, String> {
        self.load(uid).ok_or("the pod is waiting to start")?.current_run(container)
    }

    /// The containers of one pod that run now.
    pub(crate) fn running_in(&self, uid: &str) -> Vec<Running> {
        self.known.lock().get(uid).into_iter().flat_map(|record| record.life.running(&record.pod)).collect()
    }

    /// Those of the whole node, pod by pod.
    pub fn running(&self) -> Vec<Running> {
        self.known.lock().values().flat_map(|record| record.life.running(&record.pod)).collect()
    }

    pub(crate) fn uids(&self) -> Vec<String> {
        let entries = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        let on_disk = entries.filter_map(|entry| Some(entry.path().file_stem()?.to_str()?.to_owned()));
        self.known.lock().keys().map(SmolStr::to_string).chain(on_disk).collect()
    }

    /// A record that cannot be read counts as absent; the pod's status in the API stands in for it.
    pub(crate) fn load(&self, uid: &str) -> Option<Life> {
        let known = self.known.lock().get(uid).map(|record| Life::clone(&record.life));
        known.or_else(|| serde_json::from_slice(&fs::read(file(self.folder.as_ref()?, uid, "json")).ok()?).ok())
    }

    /// Afterwards `life` is shared with the record. Nothing is written if it has not changed.
    pub(crate) fn save(&self, pod: &Object, life: &mut Arc<Life>) -> io::Result<()> {
        if let Some(record) = self.known.lock().get(&pod.uid).filter(|record| record.life == *life) {
            *life = record.life.clone();
            return Ok(());
        }
        self.known.lock().insert(pod.uid.clone(), Box::new(Record { pod: pod.key.clone(), life: life.clone() }));
        self.folder.iter().try_for_each(|it| replace(&file(it, &pod.uid, "json"), &file(it, &pod.uid, "new"), life))
    }

    pub(crate) fn remove(&self, uid: &str) {
        self.known.lock().remove(uid);
        if let Some(folder) = &self.folder {
            ["new", "json"].iter().for_each(|extension| drop(fs::remove_file(file(folder, uid, extension))));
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
