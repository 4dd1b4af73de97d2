//! Work on folders that pods can write to. It follows no symbolic link and enters no mount, however a pod races it.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, Dir, FileType, Gid, Mode, OFlags, ResolveFlags, Stat, chmod, chownat, fstat, open, openat, openat2,
    renameat, unlinkat,
};
use rustix::io::{Errno, Result};

/// Bounds the stack and the descriptors of a walk.
const MAX_DEPTH: usize = 256;
pub const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

struct Entry<'a> {
    parent: &'a OwnedFd,
    name: &'a CStr,
    handle: &'a OwnedFd,
    stat: &'a Stat,
    /// A folder that lies too deep to be entered.
    is_unexplored: bool,
}

/// A path that leads to what is open, whatever has been renamed since.
pub fn path_of(handle: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}

pub fn is_folder(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode).is_dir()
}

/// Visits a folder after its content.
fn walk(folder: &OwnedFd, depth: usize, visit: &mut dyn FnMut(Entry) -> Result<()>) -> Result<()> {
    let listing = openat(folder, ".", OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    for item in Dir::new(listing)? {
        let item = item?;
        let name = item.file_name();
        if [c".", c".."].contains(&name) {
            continue;
        }
        let outcome = openat2(folder, name, HANDLE | OFlags::NOFOLLOW, Mode::empty(), ResolveFlags::NO_XDEV);
        let outcome = outcome.and_then(|handle| {
            let stat = fstat(&handle)?;
            let is_unexplored = is_folder(&stat) && depth == MAX_DEPTH;
            if is_folder(&stat) && !is_unexplored {
                walk(&handle, depth + 1, visit)?;
            }
            visit(Entry { parent: folder, name, handle: &handle, stat: &stat, is_unexplored })
        });
        if !matches!(outcome, Err(Errno::NOENT | Errno::XDEV)) {
            outcome?;
        }
    }
    Ok(())
}

/// Fails if a mount is in the way. What is not there counts as removed.
pub fn remove(path: &Path) -> io::Result<()> {
    let root = match open(path, HANDLE | OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(()),
        outcome => outcome?,
    };
    if crate::mounting::is_mounted(path) {
        return Err(Errno::BUSY.into());
    }
    let mut has_more = true;
    while std::mem::take(&mut has_more) {
        walk(&root, 0, &mut |Entry { parent, name, stat, is_unexplored, .. }| {
            if is_unexplored {
                has_more = true;
                return renameat(parent, name, &root, format!(".deep-{}", stat.st_ino));
            }
            unlinkat(parent, name, if is_folder(stat) { AtFlags::REMOVEDIR } else { AtFlags::empty() })
        })?;
    }
    std::fs::remove_dir(path)
}

/// A file with several names counts once.
pub fn bytes_in(path: &Path) -> u64 {
    let (mut bytes, mut linked) = (0, BTreeSet::new());
    let mut count = |Entry { stat, .. }: Entry| {
        if stat.st_nlink == 1 || is_folder(stat) || linked.insert(stat.st_ino) {
            bytes += stat.st_blocks as u64 * 512;
        }
        Ok(())
    };
    // What was counted before a failure is still the best answer.
    open(path, HANDLE, Mode::empty()).and_then(|root| walk(&root, 0, &mut count)).ok();
    bytes
}

/// Lets a group read and write everything, and inherit what is made later. The top folder is changed last, so that it
/// shows whether the rest has been.
pub fn give_to_group(path: &Path, group: u32, only_on_root_mismatch: bool) -> Result<()> {
    let mode_for = |stat: &Stat| (stat.st_mode & 0o7777) | if is_folder(stat) { 0o2770 } else { 0o660 };
    let is_given = |stat: &Stat| stat.st_gid == group && stat.st_mode & 0o7777 == mode_for(stat);
    let give = |handle: &OwnedFd, stat: &Stat| {
        if is_given(stat) || FileType::from_raw_mode(stat.st_mode).is_symlink() {
            return Ok(());
        }
        chownat(handle, "", None, Some(Gid::from_raw(group)), AtFlags::EMPTY_PATH)?;
        chmod(path_of(handle), Mode::from_raw_mode(mode_for(stat)))
    };
    let root = open(path, HANDLE, Mode::empty())?;
    let stat = fstat(&root)?;
    if !(only_on_root_mismatch && is_given(&stat)) {
        walk(&root, 0, &mut |entry| give(entry.handle, entry.stat))?;
    }
    give(&root, &stat)
}
