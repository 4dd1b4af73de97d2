//! Folders that start empty and open to every user.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use crate::layout::make_folder;
use crate::{cannot, mounting};

fn open_mode(group: Option<u32>) -> u32 {
    if group.is_some() { 0o2777 } else { 0o777 }
}

pub fn set_access(path: &Path, mode: u32, user: Option<u32>, group: Option<u32>) -> io::Result<()> {
    if user.or(group).is_some() {
        chown(path, user, group)?;
    }
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// One that exists is left as its users have made it.
pub fn ensure_on_disk(path: &Path, group: Option<u32>) -> Result<(), String> {
    if path.exists() {
        return Ok(());
    }
    let draft = path.with_added_extension("new");
    make_folder(&draft)?;
    let made = set_access(&draft, open_mode(group), None, group).and_then(|()| fs::rename(&draft, path));
    made.map_err(cannot("create", path))
}

pub fn ensure_in_memory(path: &Path, bytes: i64, group: Option<u32>) -> Result<(), String> {
    // Sticky, as in Kubernetes: Ruby and others refuse a temporary folder that is open to all and is not.
    let mode = open_mode(group) | 0o1000;
    mounting::ensure_tmpfs(path, &format!("size={bytes},mode={mode:o},gid={}", group.unwrap_or(0)))
}
