//! The storage of built-in volumes: a plain folder, or a filesystem in a file. It is made on first use.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use berth_api::{JsonExt, check_name, check_subdomain};
use berth_view::storage::Volume;
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;

use crate::layout::{make_folder, mark};
use crate::{Node, cannot, folders, mounting, tree};

pub struct Storage {
    handle: String,
    filesystem: Option<String>,
    bytes: u64,
    options: Vec<String>,
}

/// The name of its folder. Anyone who may create volumes can choose it.
pub fn handle_of(volume: &Volume) -> Option<&str> {
    Some(volume.spec()["csi"]["volumeHandle"].text()).filter(|handle| check_subdomain(handle).is_ok())
}

impl Storage {
    pub fn of(volume: &Volume, options: Vec<String>) -> Result<Self, &'static str> {
        let handle = handle_of(volume).ok_or("a handle must be a name; change spec.csi.volumeHandle")?.into();
        let filesystem = volume.spec()["csi"]["fsType"].as_str().map(str::to_owned);
        match &filesystem {
            Some(kind) if check_name(kind).is_err() => Err("that is no filesystem; change spec.csi.fsType"),
            None if !options.is_empty() => Err("a plain folder takes no options; change spec.mountOptions"),
            _ => Ok(Self { handle, filesystem, bytes: volume.bytes.unsigned_abs(), options }),
        }
    }
}

/// Returns the folder that the pod sees.
pub fn occupy(node: &Node, pod_uid: &str, storage: &Storage) -> Result<PathBuf, String> {
    let _lock = node.storage.lock();
    mark(&node.layout.pod(pod_uid).uses(), &storage.handle)?;
    let mut folder = node.layout.persistent(&storage.handle);
    make_folder(&folder)?;
    if let Some(kind) = &storage.filesystem {
        let image = folder.join("image");
        if !image.exists() {
            let draft = folder.join("image.new");
            format(&draft, kind, storage.bytes).inspect_err(|_| drop(fs::remove_file(&draft)))?;
            let stored = fs::rename(&draft, &image).and_then(|()| File::open(&folder)?.sync_all());
            stored.map_err(cannot("create", &image))?;
        }
        folder.push("mount");
        let options = [&["loop".into()], &storage.options[..]].concat();
        mounting::ensure_mounted(&image, &folder, Some(kind), &options).map_err(|why| {
            format!("{why}; the node needs loop devices and {kind} in its kernel, and the mountOptions must suit that")
        })?;
    }
    // One level down, where databases are not put off by `lost+found`.
    folder.push("data");
    folders::ensure_on_disk(&folder, None).map(|()| folder)
}

fn format(image: &Path, kind: &str, bytes: u64) -> Result<(), String> {
    let mut command = mounting::system_program(&format!("mkfs.{kind}")).ok_or_else(|| {
        format!("the node has no mkfs.{kind}; install it, or use a StorageClass with another parameters.fsType")
    })?;
    let file = File::create(image).map_err(cannot("create", image))?;
    let free = statvfs(image).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)).map_err(cannot("read", image))?;
    if free < bytes {
        let (needed, free) = (bytes >> 20, free >> 20);
        return Err(format!(
            "the volume needs {needed} MiB, and the node's disk has {free} MiB free; free some, or make a claim with a \
             lower spec.resources.requests.storage"
        ));
    }
    file.set_len(bytes).map_err(cannot("size", image))?;
    // No room is kept for root, since the claim asked for all of it.
    command.args(kind.starts_with("ext").then_some(["-F", "-m", "0"]).into_iter().flatten());
    mounting::run(command.arg("-q").arg(image))?;
    // After mkfs, which punches holes. A filesystem that cannot write to its own device is damaged.
    match fallocate(&file, FallocateFlags::empty(), 0, bytes) {
        Ok(()) | Err(Errno::OPNOTSUPP) => file.sync_all().map_err(cannot("write to", image)),
        Err(error) => Err(cannot("reserve room for", image)(error)),
    }
}

/// Unmounts it, unless another pod uses it.
pub fn vacate(node: &Node, pod_uid: &str, handle: &str) -> io::Result<()> {
    let _lock = node.storage.lock();
    if users(node, handle).all(|user| user == pod_uid) {
        mounting::detach(&node.layout.persistent(handle).join("mount"))?;
    }
    fs::remove_file(node.layout.pod(pod_uid).uses().join(handle))
}

/// Returns false while a pod uses it, as one that was deleted by force may.
pub fn erase(node: &Node, handle: &str) -> io::Result<bool> {
    let folder = node.layout.persistent(handle);
    {
        let _lock = node.storage.lock();
        if users(node, handle).next().is_some() {
            return Ok(false);
        }
        mounting::unmount_beneath(&folder)?;
    }
    tree::remove(&folder).map(|()| true)
}

fn users<'a>(node: &'a Node, handle: &'a str) -> impl Iterator<Item = String> + 'a {
    node.layout.pod_uids().into_iter().filter(move |uid| node.layout.pod(uid).uses().join(handle).exists())
}
