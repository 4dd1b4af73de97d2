//! The files under the root folder. Nothing here reaches outside it, and each change is whole or not made.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, fsync, mkdirat, openat, readlinkat, renameat, statat, symlinkat, unlinkat,
};
use rustix::io::Errno;

use super::record::Entry;

/// A file that is replaced is kept in the node's record.
const MAX_KEPT_BYTES: u64 = 32 << 20;
/// Always the same, so that what a crash leaves behind is found.
const SCRATCH: &str = ".berth-new";
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub struct Root {
    path: PathBuf,
    /// The data folder, if it lies in the root.
    forbidden: Option<PathBuf>,
}

impl Root {
    pub fn open(path: &Path, data: &Path) -> Result<Self> {
        std::fs::create_dir_all(path)?;
        let path = path.canonicalize()?;
        Ok(Self { forbidden: data.starts_with(&path).then(|| data.into()), path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The real folder of `path`, which need not exist, and its last name.
    fn resolve<'a>(&self, path: &'a str) -> Result<(PathBuf, &'a str)> {
        let (folders, name) = path.rsplit_once('/').context("the path must be absolute")?;
        let (mut real, mut shown) = (self.path.clone(), String::new());
        for folder in folders.split('/').skip(1) {
            real.push(folder);
            shown = format!("{shown}/{folder}");
            if real.is_symlink() {
                real = real.canonicalize().map_err(|_| anyhow!("{shown} is a symlink that leads nowhere"))?;
                ensure!(real.starts_with(&self.path), "{shown} is a symlink that leaves the root folder");
            }
            ensure!(real.is_dir() || !real.exists(), "{shown} is not a folder");
        }
        ensure!(self.forbidden.as_ref().is_none_or(|data| !real.starts_with(data)), "it lies in berth's data folder");
        ensure!(name != SCRATCH, "berth uses that name for files that it is writing");
        Ok((real, name))
    }

    /// Follows no symlink, so one that has appeared since `resolve` is an error.
    fn descend(&self, real: &Path, creates: bool) -> Result<Option<OwnedFd>> {
        let mut folder = rustix::fs::open(&self.path, FOLDER, Mode::empty())?;
        for name in real.strip_prefix(&self.path)? {
            folder = match openat(&folder, name, FOLDER, Mode::empty()) {
                Err(Errno::NOENT) if creates => {
                    mkdirat(&folder, name, Mode::from_raw_mode(0o755))?;
                    fsync(&folder)?;
                    openat(&folder, name, FOLDER, Mode::empty())?
                }
                Err(Errno::NOENT) => return Ok(None),
                inner => inner?,
            };
        }
        Ok(Some(folder))
    }

    pub fn read(&self, path: &str) -> Result<Entry> {
        let (real, name) = self.resolve(path)?;
        let Some(folder) = self.descend(&real, false)? else { return Ok(Entry::Absent) };
        match statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
            Err(Errno::NOENT) => Ok(Entry::Absent),
            Err(error) => Err(error.into()),
            Ok(FileType::Symlink) => Ok(Entry::Link(readlinkat(&folder, name, Vec::new())?.into_string()?)),
            Ok(FileType::RegularFile) => {
                let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                let (file, mut bytes) = (File::from(openat(&folder, name, flags, Mode::empty())?), Vec::new());
                let facts = file.metadata()?;
                ensure!(facts.len() <= MAX_KEPT_BYTES, "the file there is too large to keep for a roll-back");
                file.take(MAX_KEPT_BYTES).read_to_end(&mut bytes)?;
                Ok(Entry::File {
                    bytes,
                    mode: facts.mode() & 0o7777,
                    user: Some(facts.uid()),
                    group: Some(facts.gid()),
                })
            }
            Ok(_) => bail!("a folder or a special file is in its place"),
        }
    }

    /// Follows symlinks as long as they stay in the root.
    pub fn text(&self, path: &str) -> Option<String> {
        let real = self.path.join(path.trim_start_matches('/')).canonicalize().ok();
        std::fs::read_to_string(real.filter(|real| real.starts_with(&self.path) && real.is_file())?).ok()
    }

    /// Whether the symlink at `path`, which holds `target`, leads out of the root.
    pub fn is_way_out(&self, path: &str, target: &str) -> Result<bool> {
        let written = self.resolve(path)?.0.join(target);
        let dangling = |_| {
            written.components().fold(PathBuf::new(), |mut end, part| {
                if part == Component::ParentDir {
                    _ = end.pop()
                } else {
                    end.push(part)
                }
                end
            })
        };
        Ok(!written.canonicalize().unwrap_or_else(dangling).starts_with(&self.path))
    }

    /// The folders above `path` that do not exist yet.
    pub fn missing_folders(&self, path: &str) -> Vec<String> {
        let is_missing = |folder: &&str| {
            self.path.join(&folder[1..]).symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        };
        path.match_indices('/').skip(1).map(|(end, _)| &path[..end]).filter(is_missing).map(str::to_owned).collect()
    }

    pub fn write(&self, path: &str, entry: &Entry) -> Result<()> {
        let (real, name) = self.resolve(path)?;
        let Some(folder) = self.descend(&real, *entry != Entry::Absent)? else { return Ok(()) };
        let remove = |name| {
            unlinkat(&folder, name, AtFlags::empty()).or_else(|it| if it == Errno::NOENT { Ok(()) } else { Err(it) })
        };
        remove(SCRATCH)?;
        let replaced = match entry {
            Entry::Absent => remove(name).map_err(Into::into),
            _ => draft(&folder, entry).and_then(|()| Ok(renameat(&folder, SCRATCH, &folder, name)?)),
        };
        replaced.inspect_err(|_| _ = remove(SCRATCH))?;
        Ok(fsync(&folder)?)
    }

    /// Only if it is empty. Returns whether it is gone.
    pub fn remove_folder(&self, path: &str) -> bool {
        let Ok((real, name)) = self.resolve(path) else { return false };
        self.descend(&real, false).is_ok_and(|folder| {
            folder.is_none_or(|it| matches!(unlinkat(&it, name, AtFlags::REMOVEDIR), Ok(()) | Err(Errno::NOENT)))
        })
    }
}

fn draft(folder: &OwnedFd, entry: &Entry) -> Result<()> {
    match entry {
        Entry::Absent => Ok(()),
        Entry::Link(target) => Ok(symlinkat(target, folder, SCRATCH)?),
        Entry::File { bytes, mode, user, group } => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(openat(folder, SCRATCH, flags, Mode::from_raw_mode(0o600))?);
            file.write_all(bytes)?;
            // A change of owner clears the setuid bit, so it comes first.
            fchown(&file, *user, *group)?;
            file.set_permissions(PermissionsExt::from_mode(*mode))?;
            Ok(file.sync_all()?)
        }
    }
}
