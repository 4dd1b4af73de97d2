//! What the node remembers about each pod, on its own disk.
//!
//! Records are not synced: they need to survive the agent, and when the machine goes, so do its containers.

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use berth_lifecycle::Life;

pub struct Records {
    folder: PathBuf,
}

impl Records {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).map(|()| Self { folder })
    }

    pub fn kill_time(&self, uid: &str) -> Option<berth_api::Time> {
        self.load(uid)?.kill_time()
    }

    pub(crate) fn uids(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some(entry.path().file_stem()?.to_str()?.to_owned())).collect()
    }

    /// A record that cannot be read counts as absent; the pod's status in the API stands in for it.
    pub(crate) fn load(&self, uid: &str) -> Option<Life> {
        serde_json::from_slice(&fs::read(self.file(uid, "json")).ok()?).ok()
    }

    pub(crate) fn save(&self, uid: &str, life: &Life) -> io::Result<()> {
        fs::write(self.file(uid, "new"), serde_json::to_vec(life)?)?;
        // ext4 flushes a file that replaces another, which would put the disk in every pod's way.
        let flags = rustix::fs::RenameFlags::EXCHANGE;
        let swapped = rustix::fs::renameat_with(
            rustix::fs::CWD,
            self.file(uid, "new"),
            rustix::fs::CWD,
            self.file(uid, "json"),
            flags,
        );
        match swapped {
            Ok(()) => fs::remove_file(self.file(uid, "new")),
            Err(_) => fs::rename(self.file(uid, "new"), self.file(uid, "json")),
        }
    }

    pub(crate) fn remove(&self, uid: &str) {
        for extension in ["new", "json"] {
            fs::remove_file(self.file(uid, extension)).ok();
        }
    }

    fn file(&self, uid: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{uid}.{extension}"))
    }
}
