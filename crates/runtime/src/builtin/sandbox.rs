//! What the containers of a pod share: namespaces, `/dev/shm` and a few files.
//!
//! Bind mounts keep the namespaces alive, so a pod needs no pause process.

use std::fs::{self, File};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use berth_lifecycle::{Fault, Namespaces, Processes, Resources, Sandbox};
use berth_network::{Bridge, Netlink};
use nix::sched::{CloneFlags, setns, unshare};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount};
use tokio::net::{TcpSocket, TcpStream};

use super::cgroup::Cgroup;
use super::sealed::SealedExecutable;
use super::{etc, sysctl};
use crate::faults::node_fault;
use crate::folders::{remove_tree, unless_missing};

/// The name of each is also that of its file.
pub const NAMESPACES: [(&str, CloneFlags); 3] =
    [(NETWORK, CloneFlags::CLONE_NEWNET), ("uts", CloneFlags::CLONE_NEWUTS), ("ipc", CloneFlags::CLONE_NEWIPC)];
const NETWORK: &str = "net";
/// The PID namespace of a pod that shares one. A shim that is started on this file becomes its reaper.
pub const PROCESSES: &str = "pid";
pub const SHARED_MEMORY: &str = "shm";
/// Mounted into `/etc`.
pub const ETC_FILES: [&str; 3] = ["hostname", "hosts", "resolv.conf"];
/// Only in a pod that has resources of its own.
const BOUNDS: &str = "bounds";
/// Written last, so that it marks a whole sandbox.
const ADDRESS: &str = "address";

/// Those of `NAMESPACES` that the pod does not share with the node. The host's name comes with its network.
pub fn own_namespaces(wanted: Namespaces) -> impl Iterator<Item = (&'static str, CloneFlags)> {
    NAMESPACES.into_iter().filter(move |(name, _)| !if *name == "ipc" { wanted.host_ipc } else { wanted.host_network })
}

/// For work that changes namespaces for good, which a thread from a pool must not do.
async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let ((sender, outcome), runtime) = (tokio::sync::oneshot::channel(), tokio::runtime::Handle::current());
    std::thread::Builder::new().spawn(move || {
        let _context = runtime.enter();
        drop(sender.send(work()));
    })?;
    outcome.await.map_err(io::Error::other)
}

/// Connects to loopback in the network namespace at that path, or else in the node's.
pub async fn dial(namespace: Option<PathBuf>, port: u16) -> io::Result<TcpStream> {
    let sockets = on_own_thread(move || {
        if let Some(path) = namespace {
            setns(File::open(path)?, CloneFlags::CLONE_NEWNET)?;
        }
        io::Result::Ok((TcpSocket::new_v4()?, TcpSocket::new_v6()))
    });
    let (v4, v6) = sockets.await??;
    match (v4.connect((Ipv4Addr::LOCALHOST, port).into()).await, v6) {
        (Err(error), Ok(v6)) => v6.connect((Ipv6Addr::LOCALHOST, port).into()).await.map_err(|_| error),
        (outcome, _) => outcome,
    }
}

#[derive(Clone)]
pub struct PodFolder(PathBuf);

impl PodFolder {
    pub fn new(root: &Path, pod_uid: &str) -> Self {
        Self(root.join(pod_uid))
    }

    /// The pod that a run's folder, or any other file, belongs to.
    pub fn around(path: &Path) -> Self {
        Self(path.parent().unwrap_or(path).into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// `None` unless the sandbox is whole and mounted. After a reboot it is not.
    pub fn live_address(&self) -> Option<IpAddr> {
        let is_mounted = self.0.join(SHARED_MEMORY).metadata().ok()?.dev() != self.0.metadata().ok()?.dev();
        fs::read_to_string(self.0.join(ADDRESS)).ok()?.parse().ok().filter(|_| is_mounted)
    }

    /// `None` on the host's network.
    pub fn network(&self) -> Option<PathBuf> {
        Some(self.0.join(NETWORK)).filter(|path| path.exists())
    }

    pub fn bounds(&self) -> Option<Resources> {
        serde_json::from_slice(&fs::read(self.0.join(BOUNDS)).ok()?).ok()
    }

    pub async fn create(&self, sandbox: &Sandbox, bridge: &Bridge, berth: &SealedExecutable) -> Result<IpAddr, Fault> {
        let (folder, request) = (self.clone(), sandbox.clone());
        let inside = on_own_thread(move || {
            folder.enter_new_namespaces(&request).map_err(node_fault("create the pod's namespaces"))?;
            sysctl::apply(&request)?;
            Netlink::open().map_err(node_fault("set up the pod's network"))
        });
        let inside = inside.await.map_err(node_fault("start a thread"))??;
        let address = match self.network() {
            Some(path) => {
                let namespace = File::open(path).map_err(node_fault("open the pod's network"))?;
                let connected = bridge.connect(&sandbox.pod_uid, namespace.as_fd(), &inside).await;
                connected.map_err(node_fault("set up the pod's network"))?.into()
            }
            None => sandbox.node_address,
        };
        if sandbox.namespaces.processes == Processes::Pod {
            self.start_reaper(berth).await.map_err(node_fault("create the pod's process namespace"))?;
        }
        self.write_files(sandbox, address).map_err(node_fault("write the pod's files"))?;
        Ok(address)
    }

    fn enter_new_namespaces(&self, sandbox: &Sandbox) -> io::Result<()> {
        self.release()?;
        fs::create_dir_all(self.0.join(SHARED_MEMORY))?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        mount("shm", self.0.join(SHARED_MEMORY), "tmpfs", flags, c"mode=1777,size=64m")?;
        unshare(own_namespaces(sandbox.namespaces).map(|(_, flag)| flag).collect())?;
        if !sandbox.namespaces.host_network {
            rustix::system::sethostname(sandbox.hostname.as_bytes())?;
        }
        for (name, _) in own_namespaces(sandbox.namespaces) {
            File::create(self.0.join(name))?;
            mount_bind(format!("/proc/thread-self/ns/{name}"), self.0.join(name))?;
        }
        Ok(())
    }

    async fn start_reaper(&self, berth: &SealedExecutable) -> io::Result<()> {
        File::create(self.0.join(PROCESSES))?;
        Cgroup::of_reaper(self).create_for_tracking()?;
        let helper = berth.shim(&self.0.join(PROCESSES)).stdin(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let output = helper.wait_with_output().await?;
        let complaint = || io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned());
        if output.status.success() && output.stderr.is_empty() { Ok(()) } else { Err(complaint()) }
    }

    fn write_files(&self, sandbox: &Sandbox, address: IpAddr) -> io::Result<()> {
        let contents = [etc::hostname(sandbox), etc::hosts(sandbox, address), etc::resolv_conf(&sandbox.resolver)];
        ETC_FILES.iter().zip(contents).try_for_each(|(name, content)| fs::write(self.0.join(name), content))?;
        if sandbox.resources != Resources::default() {
            fs::write(self.0.join(BOUNDS), serde_json::to_vec(&sandbox.resources)?)?;
        }
        fs::write(self.0.join(ADDRESS), address.to_string())
    }

    /// Removing a mount point also detaches its copies in the shims of other pods.
    pub fn release(&self) -> io::Result<()> {
        unless_missing(fs::remove_file(self.0.join(ADDRESS)))?;
        if self.0.join(PROCESSES).exists() {
            Cgroup::of_reaper(self).destroy()?;
        }
        let names = NAMESPACES.map(|(name, _)| name).into_iter().chain([PROCESSES, SHARED_MEMORY]);
        for path in names.map(|name| self.0.join(name)).filter(|path| path.exists()) {
            match std::iter::repeat_with(|| unmount(&path, UnmountFlags::DETACH)).find_map(Result::err) {
                Some(error) if error != Errno::INVAL => return Err(error.into()),
                _ if path.is_dir() => remove_tree(&path)?,
                _ => fs::remove_file(&path)?,
            }
        }
        Ok(())
    }
}
