//! Listing and removing the folders in which a runtime keeps its pods.

use std::io;
use std::path::{Path, PathBuf};

pub fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()).collect()
}

pub fn pod_uids(root: &Path) -> Vec<String> {
    subfolders(root).iter().filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect()
}

pub fn remove_tree(path: &Path) -> io::Result<()> {
    unless_missing(std::fs::remove_dir_all(path))
}

pub fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
