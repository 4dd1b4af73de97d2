//! Where things are under the node's folder for volumes.
//!
//! ```text
//! memory/                  one tmpfs for the node, since a mount for each pod would slow every container's start
//!   UID/VOLUME/            a ConfigMap, Secret, downward API or projected volume
//! pods/UID/
//!   scratch/VOLUME/        an emptyDir on the disk
//!   mounts/VOLUME/         an emptyDir in memory, or a local volume with a mount of its own
//!   pins/CONTAINER.N       a subPath, bound here
//!   uses/HANDLE            says that the pod uses this built-in volume
//!   owned/VOLUME           says that fsGroup has been applied
//! persistent/HANDLE/
//!   data/                  a built-in volume that is a plain folder
//!   image, mount/data/     one that is a filesystem
//! ```

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::{cannot, mounting};

pub struct Layout {
    root: PathBuf,
    is_memory_mounted: Mutex<bool>,
}

pub struct PodFolders {
    pub on_disk: PathBuf,
    pub in_memory: PathBuf,
}

impl Layout {
    pub fn new(root: PathBuf) -> Self {
        Self { root, is_memory_mounted: Mutex::new(false) }
    }

    pub fn pod(&self, uid: &str) -> PodFolders {
        PodFolders { on_disk: self.root.join("pods").join(uid), in_memory: self.root.join("memory").join(uid) }
    }

    pub fn pod_uids(&self) -> BTreeSet<String> {
        ["pods", "memory"].iter().flat_map(|folder| names_in(&self.root.join(folder))).collect()
    }

    pub fn persistent(&self, handle: &str) -> PathBuf {
        self.root.join("persistent").join(handle)
    }

    pub fn mount_memory(&self) -> Result<(), String> {
        let mut is_mounted = self.is_memory_mounted.lock();
        if !*is_mounted {
            mounting::ensure_tmpfs(&self.root.join("memory"), "mode=0700")?;
            *is_mounted = true;
        }
        Ok(())
    }
}

impl PodFolders {
    pub fn scratch(&self) -> PathBuf {
        self.on_disk.join("scratch")
    }

    pub fn mounts(&self) -> PathBuf {
        self.on_disk.join("mounts")
    }

    pub fn pins(&self) -> PathBuf {
        self.on_disk.join("pins")
    }

    pub fn uses(&self) -> PathBuf {
        self.on_disk.join("uses")
    }

    pub fn owned(&self) -> PathBuf {
        self.on_disk.join("owned")
    }
}

pub fn names_in(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|it| it.file_name().into_string().ok()).collect()
}

pub fn make_folder(path: &Path) -> Result<(), String> {
    fs::create_dir_all(path).map_err(cannot("create", path))
}

/// Creates an empty file.
pub fn mark(folder: &Path, name: &str) -> Result<(), String> {
    make_folder(folder)?;
    fs::write(folder.join(name), "").map_err(cannot("write to", folder))
}
