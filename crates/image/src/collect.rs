//! Frees the disk of images and layers that nothing needs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW};

use crate::{Image, Images};

impl Images {
    /// Puts the image last in line for collection.
    pub fn mark_used(&self, image: &Image) {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let times = Timestamps { last_access: now, last_modification: now };
        rustix::fs::utimensat(CWD, self.file_of(&image.name), &times, AtFlags::empty()).ok();
    }

    /// A folder for links to the container folders of all the nodes that share these images, if several do.
    pub fn users(&self) -> PathBuf {
        self.root.join("users")
    }

    /// Removes layers that no name refers to, then pulled images, least recently used first, until `bytes` are free.
    /// Imported images cannot be fetched again, so they stay, as do the layer folders in `in_use`.
    ///
    /// Returns the bytes freed, which is none while an image is arriving.
    pub fn collect(&self, bytes: u64, in_use: &BTreeSet<PathBuf>) -> io::Result<u64> {
        let lock = self.lock_file()?;
        if lock.try_lock().is_err() {
            return Ok(0);
        }
        // Another node reaches the layers by another path.
        let layers = self.folder("layers")?;
        let in_use: &BTreeSet<_> = &in_use.iter().filter_map(|layer| Some(layers.join(layer.file_name()?))).collect();
        // A name that cannot be read may refer to any layer.
        let mut images = self.list()?.into_iter().collect::<io::Result<Vec<_>>>()?;
        images.sort_by_cached_key(|image| self.file_of(&image.name).metadata().and_then(|file| file.modified()).ok());
        let is_spare = |image: &Image| {
            image.source.is_some() && !self.layer_folders(image).iter().all(|layer| in_use.contains(layer))
        };
        let mut freed = self.sweep(&images, in_use)?;
        while let Some(oldest) = images.iter().position(is_spare).filter(|_| freed < bytes) {
            fs::remove_file(self.file_of(&images.remove(oldest).name))?;
            freed += self.sweep(&images, in_use)?;
        }
        Ok(freed)
    }

    /// Keeps collection away for as long as the file is open.
    pub(crate) fn hold(&self) -> io::Result<File> {
        let lock = self.lock_file()?;
        lock.lock_shared().map(|()| lock)
    }

    fn lock_file(&self) -> io::Result<File> {
        File::open(self.folder("layers")?)
    }

    fn sweep(&self, images: &[Image], in_use: &BTreeSet<PathBuf>) -> io::Result<u64> {
        let named: BTreeSet<_> = images.iter().flat_map(|image| self.layer_folders(image)).collect();
        let scratch = self.folder("scratch")?;
        for entry in fs::read_dir(self.folder("layers")?)? {
            let entry = entry?;
            if !named.contains(&entry.path()) && !in_use.contains(&entry.path()) {
                // Moved first, so that a half-removed layer is never taken for a whole one.
                fs::rename(entry.path(), tempfile::tempdir_in(&scratch)?.keep().join("layer"))?;
            }
        }
        let freed = fs::read_dir(&scratch)?.flatten().map(|entry| size_of_tree(&entry.path())).sum();
        fs::remove_dir_all(scratch).map(|()| freed)
    }
}

fn size_of_tree(root: &Path) -> u64 {
    let (mut pending, mut bytes) = (vec![root.to_owned()], 0);
    while let Some(path) = pending.pop() {
        let Ok(file) = path.symlink_metadata() else { continue };
        bytes += file.blocks() * 512;
        if file.is_dir() {
            pending.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    bytes
}
