//! What berth keeps beside the runtime: logs, a few files for containers, and how each run went.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use berth_lifecycle::{ContainerId, Exit, Started, Terminal};
use serde::{Deserialize, Serialize};

/// In a pod's folder.
pub const HOSTS: &str = "hosts";
pub const SANDBOX_CONFIG: &str = "sandbox";
/// In a run's folder.
pub const LOG: &str = "log";
pub const LAST_WORDS: &str = "last-words";
const RECORD: &str = "run.json";
const INTERRUPTED: &str = "interrupted";

pub fn run_name(id: &ContainerId) -> String {
    format!("{}.{}", id.name, id.run)
}

/// It may only gain fields.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The runtime's name for the container.
    pub id: String,
    pub grace_seconds: i64,
    pub terminal: Terminal,
    /// The runtime forgets this with the sandbox.
    pub outcome: Option<(Started, Exit)>,
}

#[derive(Clone)]
pub struct RunFolder(pub PathBuf);

impl RunFolder {
    pub fn record(&self) -> Option<Record> {
        serde_json::from_slice(&fs::read(self.0.join(RECORD)).ok()?).ok()
    }

    pub fn save(&self, record: &Record) -> io::Result<()> {
        replace(&self.0.join(RECORD), &serde_json::to_vec(record)?)
    }

    /// Notes that the coming exit is not the container's own doing.
    pub fn record_interruption(&self) {
        fs::File::create(self.0.join(INTERRUPTED)).ok();
    }

    pub fn was_interrupted(&self) -> bool {
        self.0.join(INTERRUPTED).exists()
    }
}

/// Readers see the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    static WRITING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let (staged, _turn) = (path.with_added_extension("new"), WRITING.lock());
    fs::write(&staged, content).and_then(|()| fs::rename(staged, path))
}
