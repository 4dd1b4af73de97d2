//! `berth up`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use tokio::signal::unix::{self, SignalKind};

use crate::cluster::{self, Cluster};
use crate::data_dir::{self, DataDir, DataDirFlag};
use crate::engine::Engine;
use crate::output::{self, note, say};
use crate::servers::Storage;
use crate::{down, duration, join, local, manifests, progress, simulated};

/// Start a cluster on this machine
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  berth up --manifests examples/hello\n  berth up -- kubectl get nodes")]
pub struct Up {
    #[command(flatten)]
    data: DataDirFlag,
    /// Where the API listens [default: 127.0.0.1:6443, or any free port with a COMMAND]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    #[command(flatten)]
    storage: Storage,
    /// Apply the YAML and JSON files in this folder, and any later change to them
    #[arg(long, value_name = "DIR")]
    manifests: Option<PathBuf>,
    /// Run the control plane only
    #[arg(long, conflicts_with = "cri")]
    no_node: bool,
    #[command(flatten)]
    engine: Engine,
    #[command(flatten)]
    simulated: simulated::Nodes,
    #[command(flatten)]
    machines: crate::machines::Flags,
    /// How long a node may stay silent
    #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = duration::parse)]
    node_grace: Duration,
    #[command(flatten)]
    certificates: join::Certificates,
    #[command(flatten)]
    guards: crate::node::Guards,
    #[command(flatten)]
    upgrades: crate::release::Upgrades,
    /// Append a line of JSON to this file for each API request
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,
    /// Run this against a throw-away cluster, clean up, and exit with its status
    #[arg(last = true, conflicts_with = "allow_upgrades")]
    command: Vec<OsString>,
}

impl Up {
    pub fn run(self) -> Result<ExitCode> {
        output::start_logging();
        self.manifests.as_deref().map(manifests::check).transpose()?;
        let is_throw_away = !self.command.is_empty() && self.data.data_dir.is_none();
        let scratch = is_throw_away.then(|| tempfile::Builder::new().prefix("berth-").tempdir());
        let scratch = scratch.transpose().context("cannot create a temporary data folder")?;
        let data =
            DataDir::create(&scratch.as_ref().map_or_else(|| self.data.path(), |scratch| Ok(scratch.path().into()))?)?;
        let _lock = data.lock()?;
        join::refuse_joined(&data)?;
        raise_file_limit();

        let outcome = tokio::runtime::Runtime::new()?.block_on(self.serve(&data));
        if !self.command.is_empty() && (outcome.is_ok() || is_throw_away) {
            down::stop_containers(&data, !is_throw_away)?;
        }
        outcome
    }

    async fn serve(&self, data: &DataDir) -> Result<ExitCode> {
        let mut interrupts = Interrupts::new(!self.command.is_empty())?;
        let default_listen = if self.command.is_empty() { "127.0.0.1:6443" } else { "127.0.0.1:0" };
        let executable = crate::release::Executable::new(data, self.upgrades)?;
        let listen = executable.same_port(self.listen.clone().unwrap_or_else(|| default_listen.into()));
        let settings = cluster::Settings {
            listen,
            storage: self.storage.clone(),
            with_node: !self.no_node && self.simulated.count == 0,
            engine: self.engine.clone(),
            simulated: self.simulated,
            machines: self.machines.clone(),
            upgrades: self.upgrades,
            audit_log: self.audit_log.clone(),
            node_grace: self.node_grace,
            certificates: self.certificates.clone(),
            guards: self.guards.clone(),
            executable: executable.clone(),
        };
        let cluster = cluster::start(data, &settings).await?;
        note(format_args!("berth is serving at {}", cluster.url));
        crate::release::attend(&executable, &cluster.registry, cluster.node.clone());
        tokio::select! {
            () = prepare(&cluster, self.manifests.as_deref()) => {}
            signal = interrupts.next() => return Ok(if self.command.is_empty() { ExitCode::SUCCESS } else { killed_by(signal.as_raw()) }),
        }
        if let Some((program, arguments)) = self.command.split_first() {
            return run_command(program, arguments, data, interrupts).await;
        }
        say(format_args!("export KUBECONFIG={}", shell_quoted(&data.kubeconfig().to_string_lossy())));
        if cluster.candidacy.hold_until(executable.is_due_before(interrupts.next())).await? {
            return executable.restart(Some(&cluster.url));
        }
        if cluster.node.is_some() || local::is_in_use(data) {
            note("berth has stopped. Containers keep running until `berth down`.");
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn prepare(cluster: &Cluster, manifests: Option<&Path>) {
    progress::await_basics(cluster).await;
    let applied = manifests::start(manifests, &cluster.registry).await;
    let has_machines = local::await_machines(&cluster.registry, &applied).await;
    if has_machines || cluster.node.is_some() || !cluster.simulated.is_empty() {
        progress::await_pods(&cluster.registry, &applied).await;
    }
}

async fn run_command(
    program: &OsString,
    arguments: &[OsString],
    data: &DataDir,
    mut interrupts: Interrupts,
) -> Result<ExitCode> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).env("KUBECONFIG", data.kubeconfig()).env(data_dir::VARIABLE, data.path());
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            note(format_args!("berth: cannot run {}: {error}", program.display()));
            return Ok(ExitCode::FAILURE);
        }
    };
    loop {
        tokio::select! {
            status = child.wait() => {
                let status = status?;
                return Ok(status.code().map_or_else(|| killed_by(status.signal().unwrap_or(0)), |code| (code as u8).into()));
            }
            signal = interrupts.next() => {
                // A terminal sends its own signals to the command too.
                let is_from_terminal = [Signal::INT, Signal::QUIT].contains(&signal) && std::io::IsTerminal::is_terminal(&std::io::stdin());
                let pid = child.id().and_then(|id| Pid::from_raw(id as i32)).filter(|_| !is_from_terminal);
                pid.map(|pid| kill_process(pid, signal));
            }
        }
    }
}

/// Each client and each container takes a descriptor.
pub fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum.map(|maximum| maximum.min(1 << 20)), maximum }).ok();
}

pub fn killed_by(signal: i32) -> ExitCode {
    ExitCode::from(128 + signal as u8)
}

fn shell_quoted(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub struct Interrupts(Vec<(Signal, unix::Signal)>);

impl Interrupts {
    /// With something to clean up, every signal that would end the process is caught. Otherwise `nohup` keeps its say.
    pub fn new(must_clean_up: bool) -> std::io::Result<Self> {
        let signals = &[Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT][..if must_clean_up { 4 } else { 2 }];
        signals
            .iter()
            .map(|signal| Ok((*signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?)))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|context| {
            let arrived =
                self.0.iter_mut().find_map(|(signal, stream)| stream.poll_recv(context).is_ready().then_some(*signal));
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
