//! What containers take of the disk, and what is left.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use berth_lifecycle::Fault;

const LEAST_FREE_BYTES: u64 = 256 << 10;
const LEAST_FREE_FILES: u64 = 32;
const LAST_WORDS_BYTES: u64 = 4096;

/// Follows no link, and counts a file once however many names it has.
pub fn bytes_under(mut paths: Vec<PathBuf>) -> u64 {
    let (mut bytes, mut linked) = (0, BTreeSet::new());
    while let Some(path) = paths.pop() {
        let Ok(file) = path.symlink_metadata() else { continue };
        if file.is_dir() {
            paths.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
        if file.nlink() == 1 || linked.insert(file.ino()) {
            bytes += file.blocks() * 512;
        }
    }
    bytes
}

/// A full disk makes any step fail, each with a symptom of its own.
pub fn blame(folder: &Path, fault: Fault) -> Fault {
    let is_full = rustix::fs::statvfs(folder).is_ok_and(|disk| {
        disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_BYTES
            || (disk.f_files > 0 && disk.f_ffree < LEAST_FREE_FILES)
    });
    match fault {
        Fault::Node(_) | Fault::StartFailed(_) if is_full => {
            Fault::Node(format!("the node's disk is full; free some space on the file system of {}", folder.display()))
        }
        other => other,
    }
}

/// Any user in the container may write to it.
pub fn create_last_words(path: &Path) -> io::Result<()> {
    File::create(path)?.set_permissions(PermissionsExt::from_mode(0o666))
}

pub fn read_last_words(path: &Path) -> String {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(LAST_WORDS_BYTES).read_to_end(&mut bytes)).ok();
    String::from_utf8_lossy(&bytes).into()
}
