//! A container's volumes. Each is taken from the node as a detached tree, and attached once the container's root is all
//! that can be seen, so no link in an image or a volume can lead a target out of it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use berth_lifecycle::{Fault, Launch, Mount, Propagation};
use nix::libc;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags, fstat, mkdirat, mknodat, openat2, statx,
};
use rustix::io::Errno;
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use crate::builtin::run_folder::RunFolder;
use crate::builtin::sandbox::{ETC_FILES, PodFolder, SHARED_MEMORY};

/// Bounds the parents and links that are followed to create one target.
const MAX_STEPS: u32 = 256;

pub struct Tree {
    root: OwnedFd,
    target: String,
}

/// Parents come first. The pod's own mounts take the place of the runtime's.
pub fn take(folder: &RunFolder, launch: &Launch) -> Result<Vec<Tree>, Fault> {
    let pod = PodFolder::around(folder.path());
    let plain = |source, target, read_only| Mount {
        source,
        target,
        read_only,
        recursively_read_only: false,
        propagation: Propagation::None,
    };
    let etc =
        ETC_FILES.map(|name| plain(pod.path().join(name), format!("/etc/{name}"), launch.security.read_only_root));
    let memory = if launch.namespaces.host_ipc { "/dev/shm".into() } else { pod.path().join(SHARED_MEMORY) };
    let last_words = launch.termination_message_path.clone().map(|path| plain(folder.last_words_file(), path, false));
    let mut mounts: Vec<_> =
        etc.into_iter().chain([plain(memory, "/dev/shm".into(), false)]).chain(last_words).collect();
    let target = |mount: &Mount| Path::new("/").join(&mount.target);
    // Nothing can be created in a read-only volume, so one that covers a file of the runtime's also replaces it.
    let replaces = |own: &Mount, mount: &Mount| {
        target(mount) == target(own) || (own.read_only && target(mount).parent() == Some(&target(own)))
    };
    mounts.retain(|mount| !launch.mounts.iter().any(|own| replaces(own, mount)));
    mounts.extend(launch.mounts.iter().cloned());
    mounts.sort_by_key(|mount| target(mount).components().count());
    let take = |mount: Mount| match detach(&mount) {
        Ok(root) => Ok(Tree { root, target: mount.target }),
        Err(error) => Err(refusal(&mount.target, &format!("{}: {error}", mount.source.display()))),
    };
    mounts.into_iter().map(take).collect()
}

fn refusal(target: &str, why: &str) -> Fault {
    Fault::Config(format!("cannot mount {target:?}: {why}; change the container's volumeMounts"))
}

fn detach(mount: &Mount) -> io::Result<OwnedFd> {
    let (propagation, tags): (_, &[_]) = match mount.propagation {
        Propagation::None => (libc::MS_PRIVATE, &[]),
        Propagation::HostToContainer => (libc::MS_SLAVE, &[" shared:", " master:"]),
        Propagation::Bidirectional => (libc::MS_SHARED, &[" shared:"]),
    };
    if !tags.is_empty() && !has_tag(&mount.source, tags)? {
        return Err(io::Error::other("mountPropagation needs it to be on a shared mount (see `mount --make-rshared`)"));
    }
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let root = open_tree(CWD, &mount.source, flags)?;
    set_attributes(root.as_fd(), 0, propagation, true)?;
    if mount.read_only {
        set_attributes(root.as_fd(), libc::MOUNT_ATTR_RDONLY, 0, mount.recursively_read_only)?;
    }
    Ok(root)
}

/// Whether the kernel describes the mount that holds `path` with one of the tags.
fn has_tag(path: &Path, tags: &[&str]) -> io::Result<bool> {
    let start = format!("{} ", statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID)?.stx_mnt_id);
    let table = std::fs::read("/proc/self/mountinfo")?;
    let is_tagged = |line: &str| line.starts_with(&start) && tags.iter().any(|tag| line.contains(tag));
    Ok(String::from_utf8_lossy(&table).lines().any(is_tagged))
}

#[expect(unsafe_code, reason = "no crate here wraps mount_setattr")]
fn set_attributes(mount: BorrowedFd<'_>, attr_set: u64, propagation: u64, is_recursive: bool) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set, attr_clr: 0, propagation, userns_fd: 0 };
    let (flags, size) =
        (libc::AT_EMPTY_PATH | if is_recursive { libc::AT_RECURSIVE } else { 0 }, size_of_val(&attributes));
    // SAFETY: the path and the attributes outlive the call, which only reads them, and the size is theirs.
    let outcome = unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount.as_raw_fd(), c"".as_ptr(), flags, &raw const attributes, size)
    };
    match Errno::from_io_error(&io::Error::last_os_error()).filter(|_| outcome < 0) {
        Some(Errno::NOSYS) => Err(io::Error::other("containers need Linux 5.12 or later")),
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}

impl Tree {
    pub fn attach(&self) -> Result<(), Fault> {
        let is_folder = |file: &OwnedFd| fstat(file).map(|it| FileType::from_raw_mode(it.st_mode).is_dir());
        let attach = || {
            let wants_folder = is_folder(&self.root)?;
            let target = create(&Path::new("/").join(&self.target).components().collect::<PathBuf>(), wants_folder)?;
            if is_folder(&target)? != wants_folder {
                let [ours, theirs] = if wants_folder { ["folder", "file"] } else { ["file", "folder"] };
                return Err(io::Error::other(format!("it is a {ours}, and the container has a {theirs} there")));
            }
            let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
            Ok(move_mount(&self.root, "", target, "", flags)?)
        };
        attach().map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull => Fault::Node(format!("cannot create {:?}: {error}", self.target)),
            _ => refusal(&self.target, &error.to_string()),
        })
    }
}

/// Creates a folder. If the root is to be read-only, a mount of its own keeps it writable.
pub fn set_apart(path: &Path, needs_mount: bool) -> rustix::io::Result<()> {
    let folder = create(path, true)?;
    if !needs_mount {
        return Ok(());
    }
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let copy = open_tree(&folder, "", flags | OpenTreeFlags::AT_EMPTY_PATH)?;
    move_mount(
        &copy,
        "",
        &folder,
        "",
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH,
    )
}

pub fn make_root_read_only() -> io::Result<()> {
    set_attributes(open(Path::new("/"))?.as_fd(), libc::MOUNT_ATTR_RDONLY, 0, false)
}

/// The links in `/proc` are the only ones that could lead out of the container.
pub fn open(path: &Path) -> rustix::io::Result<OwnedFd> {
    openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
}

/// Opens a path, after creating what is missing of it, and of any link on the way that leads nowhere.
pub fn create(path: &Path, is_folder: bool) -> rustix::io::Result<OwnedFd> {
    create_within(path, is_folder, &mut { MAX_STEPS })
}

fn create_within(path: &Path, is_folder: bool, steps_left: &mut u32) -> rustix::io::Result<OwnedFd> {
    let (Err(Errno::NOENT), Some(parent)) = (open(path), path.parent()) else { return open(path) };
    *steps_left = steps_left.checked_sub(1).ok_or(Errno::LOOP)?;
    let folder = create_within(parent, true, steps_left)?;
    let made = match (path.read_link(), path.file_name()) {
        (Ok(link), _) => create_within(&parent.join(link), is_folder, steps_left).map(drop),
        (_, Some(name)) if is_folder => mkdirat(folder, name, Mode::from_raw_mode(0o755)),
        (_, Some(name)) => mknodat(folder, name, FileType::RegularFile, Mode::from_raw_mode(0o644), 0),
        (_, None) => Ok(()),
    };
    // Another container may have made it in a shared volume just now.
    open(path).map_err(|error| made.err().unwrap_or(error))
}
