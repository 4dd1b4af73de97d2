//! The first process of a local machine. It keeps the agent running, and when it ends, so does every other.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, setsid, wait};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::folder::{Folder, remove_file};
use crate::down;

pub const INIT_COMMAND: &str = "local-machine";
/// Where the agent finds the API. The server listens there too, so its own address and port are free to change.
pub const API: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 6443));

/// An agent that has run this long has started well.
const SETTLING: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LOG_CHECK_PAUSE: Duration = Duration::from_secs(600);
/// One or two quick ends may be restarts that were asked for.
const QUICK_ENDS_TO_REPORT: u32 = 3;
/// The agent runs this in a shell, and is then started again like any that has died.
const RESTART_AGENT: &str = "kill -KILL $PPID";
/// systemd's resolver listens on the host's loopback. This file names the ones that it asks.
const RESOLVERS_BEHIND_STUB: &str = "/run/systemd/resolve/resolv.conf";

#[derive(clap::Args)]
pub struct Init {
    folder: PathBuf,
    address: Ipv4Addr,
    /// Further ones for `berth join`
    #[arg(last = true)]
    flags: Vec<String>,
}

/// By its path if it still has one, since that gives the process its name.
pub fn berth() -> Command {
    let path = std::env::current_exe().ok().filter(|path| path.exists());
    let mut command = Command::new(path.unwrap_or_else(|| "/proc/self/exe".into()));
    command.arg0("berth").current_dir("/").stdin(Stdio::null());
    command
}

impl Init {
    /// It starts in the machine's network and PID namespaces, and prints a line once it has the rest.
    pub fn run(self) -> Result<()> {
        ensure!(getpid().is_init(), "only a server starts a local machine; create a MachineSet");
        berth_runtime::close_inherited()?;
        let folder = Folder::at(&self.folder)?.context("the machine has been deleted")?;
        let _lock = folder.own.lock()?;
        set_apart(&folder.record.node_name).context("cannot set up the machine's namespaces")?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (mut stop, ends) = (signal(SignalKind::terminate())?, signal(SignalKind::child())?);
            // If nobody reads this, the server has died, and the next one may be starting this machine too.
            std::io::Write::write_all(&mut std::io::stdout(), b"started\n")?;
            let mut agent = Agent { process: None, ends };
            tokio::select! {
                outcome = agent.keep(&folder, || self.join(&folder)) => outcome?,
                () = keep_log_short(&folder) => {}
                _ = stop.recv() => {}
            }
            agent.process.map(|process| kill_process(process, Signal::KILL));
            agent.await_end().await;
            anyhow::Ok(())
        })?;
        down::stop_containers(&folder.agent_data()?, true)
    }

    /// The token, if it needs one, is in the environment.
    fn join(&self, folder: &Folder) -> Result<Command> {
        let (mut command, order) = (berth(), folder.record.order());
        command.args(["join", "--data-dir"]).arg(folder.agent_data()?.path()).stdout(std::io::stderr());
        command.arg(format!("--server=https://{API}")).arg(format!("--node-ip={}", self.address));
        command.arg(format!("--node-name={}", order.node_name));
        command.args(order.node_labels().iter().map(|(key, value)| format!("--node-labels={key}={value}")));
        command.args(["--machine-config", "--machine-config-restart", RESTART_AGENT]);
        command.arg("--machine-config-root").arg(folder.root()).args(&self.flags);
        Ok(command)
    }
}

fn set_apart(host_name: &str) -> Result<()> {
    setsid()?;
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWIPC)?;
    // No mount may reach the host, but pods may still pass theirs to each other.
    for propagation in [MountPropagationFlags::DOWNSTREAM, MountPropagationFlags::SHARED] {
        mount_change("/", propagation | MountPropagationFlags::REC)?;
    }
    mount("proc", "/proc", "proc", MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC, None)?;
    let uses_stub = std::fs::read_to_string("/etc/resolv.conf").is_ok_and(|text| text.contains("127.0.0.53"));
    if uses_stub && Path::new(RESOLVERS_BEHIND_STUB).exists() {
        mount_bind(RESOLVERS_BEHIND_STUB, "/etc/resolv.conf")?;
    }
    Ok(rustix::system::sethostname(host_name.as_bytes())?)
}

/// An agent whose server has stopped complains for as long as that lasts.
async fn keep_log_short(folder: &Folder) {
    loop {
        folder.rotate_log().ok();
        sleep(LOG_CHECK_PAUSE).await;
    }
}

struct Agent {
    process: Option<Pid>,
    ends: unix::Signal,
}

impl Agent {
    async fn keep(&mut self, folder: &Folder, command: impl Fn() -> Result<Command>) -> Result<()> {
        let mut quick_ends = 0;
        loop {
            let child = command()?.spawn().context("cannot start the agent")?;
            self.process = Some(Pid::from_child(&child));
            if timeout(SETTLING, self.await_end()).await.is_ok() {
                quick_ends += 1;
            } else {
                quick_ends = 0;
                remove_file(&folder.trouble()).ok();
                self.await_end().await;
            }
            if quick_ends >= QUICK_ENDS_TO_REPORT {
                let trouble = format!("its agent keeps ending, and last said: {}", folder.last_words());
                folder.own.write(&folder.trouble(), &trouble).ok();
            }
            sleep(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << quick_ends.min(10)))).await;
        }
    }

    /// Meanwhile it reaps the shims that earlier agents left behind.
    async fn await_end(&mut self) {
        loop {
            while let Ok(Some((process, _))) = wait(WaitOptions::NOHANG) {
                self.process.take_if(|agent| *agent == process);
            }
            if self.process.is_none() {
                return;
            }
            self.ends.recv().await;
        }
    }
}
