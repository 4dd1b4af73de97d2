//! What the containers of a pod share: namespaces, `/dev/shm` and a few files.
//!
//! Bind mounts keep the namespaces alive, so a pod needs no pause process.

use std::fs::{self, File};
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use berth_lifecycle::Sandbox;
use berth_network::{Bridge, Netlink};
use nix::sched::{CloneFlags, unshare};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount};

use super::{remove_tree, unless_missing};

/// Each is also the name of its file.
pub const NAMESPACES: [&str; 3] = ["net", "ipc", "uts"];
pub const SHARED_MEMORY: &str = "shm";
/// Mounted into `/etc`.
pub const ETC_FILES: [&str; 3] = ["hostname", "hosts", "resolv.conf"];
/// Written last, so that it marks a whole sandbox.
const ADDRESS: &str = "address";

#[derive(Clone)]
pub struct PodFolder(PathBuf);

impl PodFolder {
    pub fn new(root: &Path, pod_uid: &str) -> Self {
        Self(root.join(pod_uid))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// `None` unless the sandbox is whole and mounted. After a reboot it is not.
    pub fn live_address(&self) -> Option<Ipv4Addr> {
        let is_mounted = self.0.join("net").metadata().ok()?.dev() == fs::metadata("/proc/self/ns/net").ok()?.dev();
        fs::read_to_string(self.0.join(ADDRESS)).ok()?.parse().ok().filter(|_| is_mounted)
    }

    pub async fn ensure(&self, sandbox: &Sandbox, bridge: &Bridge) -> io::Result<Ipv4Addr> {
        if let Some(address) = self.live_address() {
            return Ok(address);
        }
        let (folder, hostname, runtime) = (self.clone(), sandbox.hostname.clone(), tokio::runtime::Handle::current());
        let (sender, created) = tokio::sync::oneshot::channel();
        // The thread changes namespaces for good, so it cannot come from a pool.
        std::thread::Builder::new().spawn(move || {
            let _context = runtime.enter();
            drop(sender.send(folder.enter_new_namespaces(&hostname)));
        })?;
        let inside = created.await.map_err(io::Error::other)??;
        let namespace = File::open(self.0.join("net"))?;
        let address = bridge.connect(&sandbox.pod_uid, namespace.as_fd(), &inside).await.map_err(io::Error::other)?;
        self.write_files(sandbox, address).map(|()| address)
    }

    fn enter_new_namespaces(&self, hostname: &str) -> io::Result<Netlink> {
        self.release()?;
        fs::create_dir_all(self.0.join(SHARED_MEMORY))?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        mount("shm", self.0.join(SHARED_MEMORY), "tmpfs", flags, c"mode=1777,size=64m")?;
        unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS)?;
        rustix::system::sethostname(hostname.as_bytes())?;
        // As under containerd, any user may bind a low port: the namespace is the pod's own.
        fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").ok();
        for name in NAMESPACES {
            File::create(self.0.join(name))?;
            mount_bind(format!("/proc/thread-self/ns/{name}"), self.0.join(name))?;
        }
        Netlink::open().map_err(io::Error::other)
    }

    fn write_files(&self, Sandbox { hostname, host_aliases, .. }: &Sandbox, address: Ipv4Addr) -> io::Result<()> {
        let aliases: String = host_aliases.iter().flat_map(|line| [line, "\n"]).collect();
        let hosts = format!(
            "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n{address}\t{hostname}\n{aliases}"
        );
        let contents = [format!("{hostname}\n"), hosts, fs::read_to_string("/etc/resolv.conf").unwrap_or_default()];
        ETC_FILES.iter().zip(contents).try_for_each(|(name, content)| fs::write(self.0.join(name), content))?;
        fs::write(self.0.join(ADDRESS), address.to_string())
    }

    /// Removing a mount point also detaches its copies in the shims of other pods.
    pub fn release(&self) -> io::Result<()> {
        unless_missing(fs::remove_file(self.0.join(ADDRESS)))?;
        for path in NAMESPACES.iter().chain(&[SHARED_MEMORY]).map(|name| self.0.join(name)).filter(|path| path.exists())
        {
            match unmount(&path, UnmountFlags::DETACH) {
                Ok(()) | Err(Errno::INVAL) if path.is_dir() => remove_tree(&path)?,
                Ok(()) | Err(Errno::INVAL) => fs::remove_file(&path)?,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
