//! Turns local machines on and off.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use berth_network::{Hub, Netlink};
use berth_runtime::BuiltIn;
use futures_util::future::join_all;
use nix::sched::{CloneFlags, setns, unshare};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, pidfd_open, pidfd_send_signal, waitid};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::net::unix::pipe::Receiver;

use super::folder::{self, Folder};
use super::init::{self, INIT_COMMAND};
use crate::data_dir::DataDir;
use crate::down;

/// A running machine, by its first process.
pub struct Process {
    id: Pid,
    /// A pidfd, which becomes readable when the process has ended.
    handle: Receiver,
}

impl Process {
    pub fn of(folder: &Folder) -> Result<Option<Self>> {
        let Some(id) = folder.own.holder()? else { return Ok(None) };
        let handle = match pidfd_open(id, PidfdFlags::empty()) {
            Err(Errno::SRCH) => return Ok(None),
            handle => Receiver::from_owned_fd_unchecked(handle.context("cannot follow the machine")?)?,
        };
        // Only now is it certain that the number has not passed to another process.
        Ok((folder.own.holder()? == Some(id)).then_some(Self { id, handle }))
    }

    /// By then all the machine's other processes have ended too.
    pub async fn ended(&self) {
        self.handle.readable().await.ok();
        // A server that has changed its executable is still the parent, but no longer waits for it.
        waitid(WaitId::PidFd(self.handle.as_fd()), WaitIdOptions::EXITED | WaitIdOptions::NOHANG).ok();
    }

    /// Listens, inside the machine, where its agent looks for the API.
    pub async fn listen(&self) -> Result<TcpListener> {
        let network = File::open(format!("/proc/{}/ns/net", self.id))?;
        on_own_thread(move || {
            setns(network, CloneFlags::CLONE_NEWNET)?;
            let listener = std::net::TcpListener::bind(init::API)?;
            listener.set_nonblocking(true)?;
            Ok(TcpListener::from_std(listener)?)
        })
        .await
    }
}

/// For work that changes namespaces for good, which a thread from a pool must not do.
async fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let ((sender, outcome), runtime) = (tokio::sync::oneshot::channel(), tokio::runtime::Handle::current());
    std::thread::Builder::new().spawn(move || {
        let _context = runtime.enter();
        drop(sender.send(work()));
    })?;
    outcome.await?
}

/// The name under which a server or an agent owns links and rules.
pub fn owner(data: &DataDir) -> Result<String> {
    BuiltIn::claim(&data.containers()).context("cannot create the folder for containers")
}

/// The machine must be off. Until it has started, nothing holds its namespaces but this call.
pub async fn start(folder: &Folder, hub: &Hub, token: Option<String>, flags: &[String]) -> Result<Process> {
    let created = on_own_thread(|| {
        let denied = |error| anyhow!("local machines need root with its full privileges ({error})");
        unshare(CloneFlags::CLONE_NEWNET).map_err(denied)?;
        Ok((File::open("/proc/thread-self/ns/net")?, Netlink::open()?))
    });
    let (network, inside) = created.await?;
    let address = hub.connect(folder.record.port, network.as_fd(), &inside).await?;
    hub.suggest_pod_range(&owner(&folder.agent_data()?)?, &inside).await?;

    let mut command = tokio::process::Command::from(init::berth());
    command.arg(INIT_COMMAND).arg(folder.own.path()).arg(address.to_string()).arg("--").args(flags);
    command.env("BERTH_TOKEN", token.unwrap_or_default()).stdout(Stdio::piped());
    command.stderr(File::options().append(true).create(true).open(folder.log())?);
    let spawned = on_own_thread(move || {
        setns(network, CloneFlags::CLONE_NEWNET)?;
        unshare(CloneFlags::CLONE_NEWPID)?;
        Ok(command.spawn()?)
    });
    let mut child = spawned.await.context("cannot start the machine")?;
    let mut output = child.stdout.take().context("the machine has no output")?;
    tokio::spawn(async move { child.wait().await });
    let has_started = output.read_u8().await.is_ok();
    let process = Process::of(folder)?.filter(|_| has_started);
    process.with_context(|| format!("the machine did not start, and said: {}", folder.last_words()))
}

/// Leaves no process, mount, link or cgroup of the machine, however it last ended. Its files stay.
pub async fn stop(server: &DataDir, folder: &Folder, gracefully: bool) -> Result<()> {
    while let Some(process) = Process::of(folder)? {
        let signal = if gracefully { Signal::TERM } else { Signal::KILL };
        let sent = pidfd_send_signal(&process.handle, signal);
        ensure!(matches!(sent, Ok(()) | Err(Errno::SRCH)), "stopping a local machine needs root");
        process.ended().await;
    }
    let own = folder.clone();
    let cleared = tokio::task::spawn_blocking(move || {
        let (_lock, agent) = (own.own.lock()?, own.agent_data()?);
        down::stop_containers(&agent, false)?;
        folder::remove_file(&own.trouble())?;
        // As after a reboot, its pods may have been replaced, and must not start until a server says so.
        folder::remove_tree(&agent.path().join("journals"))
    });
    cleared.await??;
    Ok(Hub::disconnect(&owner(server)?, folder.record.port).await?)
}

/// No server may be running.
pub async fn stop_all(server: &DataDir, gracefully: bool) -> Result<()> {
    if !folder::is_in_use(server) {
        return Ok(());
    }
    let stop_one = async |folder: Result<Folder>| {
        let folder = folder?;
        let stopped = stop(server, &folder, gracefully).await;
        stopped.with_context(|| format!("cannot stop the local machine {}", folder.record.node_name))
    };
    let stopped: Result<()> = join_all(Folder::all(server).into_iter().map(stop_one)).await.into_iter().collect();
    stopped.and(Hub::remove(&owner(server)?).await.context("cannot remove the local machines' network"))
}
