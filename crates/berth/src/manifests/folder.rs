//! Finds the manifests under a folder, and notices when they change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::net::unix::pipe::Receiver;

/// Lets an editor or a copy finish.
const SETTLING: Duration = Duration::from_millis(100);
const ENDINGS: [&str; 3] = ["yaml", "yml", "json"];

/// Differs each time that a file is saved. `Err` says why it cannot be read.
pub type Edition = Result<[i64; 4], String>;

pub struct Folder {
    root: PathBuf,
    /// `None` if the kernel has no watch to spare. Changes are then found by the next scan.
    changes: Option<Receiver>,
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        let changes = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok();
        Self { root, changes: changes.and_then(|changes| Receiver::from_owned_fd_unchecked(changes).ok()) }
    }

    pub fn scan(&self) -> BTreeMap<PathBuf, Edition> {
        let mut files = BTreeMap::new();
        self.visit(&self.root, &mut BTreeSet::new(), &mut files);
        if files.is_empty() {
            files.insert(self.root.clone(), Err("it has no .yaml, .yml or .json file".into()));
        }
        files
    }

    /// Waits for a change to what the last scan saw.
    pub async fn changed(&self) {
        let Some(changes) = &self.changes else { return std::future::pending().await };
        changes.readable().await.ok();
        tokio::time::sleep(SETTLING).await;
        while changes.try_read(&mut [0; 4096]).is_ok() {}
    }

    /// Links are followed, but no folder is read twice.
    fn visit(&self, path: &Path, seen: &mut BTreeSet<PathBuf>, files: &mut BTreeMap<PathBuf, Edition>) {
        let has_ending = path.extension().is_some_and(|found| ENDINGS.iter().any(|it| found.eq_ignore_ascii_case(it)));
        let is_root = path == self.root;
        let edition = match path.metadata() {
            Ok(folder) if folder.is_dir() => match self.entries(path, seen) {
                Ok(entries) => return entries.iter().for_each(|entry| self.visit(entry, seen, files)),
                Err(error) => Err(error.to_string()),
            },
            _ if !has_ending && !is_root => return,
            Ok(file) if file.is_file() => Ok([file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()]),
            // A pipe can be read only once.
            Ok(_) if is_root => Ok([0; 4]),
            Ok(_) => Err("it is not a regular file".into()),
            Err(error) => Err(error.to_string()),
        };
        if is_root || path.is_symlink() {
            self.watch(path);
        }
        files.insert(path.into(), edition);
    }

    fn entries(&self, folder: &Path, seen: &mut BTreeSet<PathBuf>) -> io::Result<BTreeSet<PathBuf>> {
        if !seen.insert(folder.canonicalize()?) {
            return Ok(BTreeSet::new());
        }
        self.watch(folder);
        let is_hidden = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
        fs::read_dir(folder)?.filter(|entry| !entry.as_ref().is_ok_and(is_hidden)).map(|it| Ok(it?.path())).collect()
    }

    fn watch(&self, path: &Path) {
        let events = WatchFlags::ALL_EVENTS - WatchFlags::ACCESS - WatchFlags::OPEN - WatchFlags::CLOSE_NOWRITE;
        if let Some(changes) = &self.changes {
            inotify::add_watch(changes, path, events - WatchFlags::MODIFY).ok();
        }
    }
}
