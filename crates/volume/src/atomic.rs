//! Replaces all files of a volume in one step.
//!
//! The files are in a folder such as `..1`, to which the link `..data` points. The visible names are links into
//! `..data`, so that renaming a new link over it changes them all. Programs watch for exactly that.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::folders::set_access;
use crate::layout::names_in;

const DATA: &str = "..data";

/// By relative path.
pub type Files = BTreeMap<PathBuf, File>;

pub struct File {
    pub content: Vec<u8>,
    pub mode: u32,
    pub user: Option<u32>,
}

pub fn is_written(volume: &Path) -> bool {
    volume.join(DATA).exists()
}

pub fn write(volume: &Path, files: &Files, group: Option<u32>) -> io::Result<()> {
    let mut current = fs::read_link(volume.join(DATA)).ok().map(|name| name.to_string_lossy().into_owned());
    if !current.as_ref().is_some_and(|name| holds(&volume.join(name), files)) {
        let number = current.and_then(|name| name.trim_start_matches('.').parse::<u64>().ok()).unwrap_or(0);
        let (name, link) = (format!("..{}", number + 1), volume.join("..data_tmp"));
        make_folder(volume, group)?;
        // A crash may have left these.
        fs::remove_dir_all(volume.join(&name)).ok();
        fs::remove_file(&link).ok();
        fill(&volume.join(&name), files, group)?;
        symlink(&name, &link)?;
        fs::rename(link, volume.join(DATA))?;
        current = Some(name);
    }
    let visible: BTreeSet<_> = files.keys().filter_map(|path| path.iter().next()).collect();
    for name in visible.iter().filter(|name| volume.join(name).symlink_metadata().is_err()) {
        symlink(Path::new(DATA).join(name), volume.join(name))?;
    }
    let is_wanted =
        |name: &String| name == DATA || current.as_ref() == Some(name) || visible.contains(OsStr::new(name));
    // Anything else is a mount point.
    let is_ours = |name: &String| name.starts_with("..") || volume.join(name).is_symlink();
    let mut outdated = names_in(volume).into_iter().filter(|name| !is_wanted(name) && is_ours(name));
    outdated.try_for_each(|name| fs::remove_dir_all(volume.join(name)))
}

/// For another volume inside this one. The runtime cannot make it, since the container may not write here.
pub fn make_mount_point(volume: &Path, path: &Path, is_folder: bool) -> io::Result<()> {
    let is_shown = path.iter().next().is_none_or(|first| volume.join(first).is_symlink());
    let point = volume.join(path);
    if is_shown || point.exists() || path.components().any(|part| !matches!(part, Component::Normal(_))) {
        return Ok(());
    }
    point.parent().map(fs::create_dir_all).transpose()?;
    if is_folder { fs::create_dir(point) } else { fs::write(point, "") }
}

/// Only content can change in a pod's life, so modes need no comparing.
fn holds(folder: &Path, files: &Files) -> bool {
    count_files(folder) == files.len()
        && files.iter().all(|(path, file)| fs::read(folder.join(path)).is_ok_and(|content| content == file.content))
}

fn count_files(folder: &Path) -> usize {
    let count = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => count_files(&entry.path()),
        _ => 1,
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(count).sum()
}

fn fill(folder: &Path, files: &Files, group: Option<u32>) -> io::Result<()> {
    make_folder(folder, group)?;
    let parents: BTreeSet<_> = files.keys().flat_map(|path| path.ancestors().skip(1)).collect();
    parents.into_iter().try_for_each(|parent| make_folder(&folder.join(parent), group))?;
    files.iter().try_for_each(|(path, file)| {
        let (path, mode) = (folder.join(path), file.mode | if group.is_some() { 0o440 } else { 0 });
        fs::write(&path, &file.content).and_then(|()| set_access(&path, mode, file.user, group))
    })
}

fn make_folder(path: &Path, group: Option<u32>) -> io::Result<()> {
    fs::create_dir_all(path)?;
    set_access(path, if group.is_some() { 0o2755 } else { 0o755 }, None, group)
}
