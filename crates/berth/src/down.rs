//! `berth down`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use berth_node::Records;
use berth_runtime::{BuiltIn, Cri};
use berth_volume::Volumes;
use rustix::process::{Signal, kill_process};

use crate::data_dir::{DataDir, DataDirFlag};
use crate::output::note;

const STOP_CHECKS: u32 = 1500;
const STOP_CHECK_PAUSE: Duration = Duration::from_millis(20);

/// Stop the cluster and its containers, undo its mounts and links, and keep its data
#[derive(clap::Args)]
#[command(after_help = "Example:\n  berth down --data-dir ./cluster")]
pub struct Down {
    #[command(flatten)]
    data: DataDirFlag,
}

impl Down {
    pub fn run(self) -> Result<()> {
        let path = self.data.path()?;
        let Some(data) = DataDir::existing(&path)? else {
            note(format_args!("There is no cluster in {}.", path.display()));
            return Ok(());
        };
        ensure!(crate::is_root() || !data.containers().exists(), "stopping containers needs root");
        // A running agent would only start the containers again.
        if let Some(server) = data.holder()? {
            kill_process(server, Signal::TERM).with_context(|| format!("cannot stop berth (process {server})"))?;
            for _ in (0..STOP_CHECKS).take_while(|_| matches!(data.holder(), Ok(Some(_)))) {
                std::thread::sleep(STOP_CHECK_PAUSE);
            }
        }
        let _lock = data.lock()?;
        note("Stopping the containers, each within its grace period");
        stop_containers(&data, true)?;
        note(format_args!("The cluster is down. Its data stays in {}.", data.path().display()));
        Ok(())
    }
}

/// The caller holds the lock, and runs no agent.
pub fn stop_containers(data: &DataDir, gracefully: bool) -> Result<()> {
    if !data.containers().exists() || !crate::is_root() {
        return Ok(());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let machines = runtime.block_on(crate::local::stop_all(data, gracefully));
    let (records, now) = (Records::open(data.pod_records())?, crate::real_clock().now());
    // A pod that was being deleted keeps its deadline.
    let patience = |uid: &str| {
        if gracefully { records.kill_time(uid).map_or(Duration::MAX, |time| time.since(now)) } else { Duration::ZERO }
    };
    let stopped =
        runtime.block_on(Cri::tear_down(&data.cri(), crate::real_clock(), patience)).map_err(|why| anyhow!(why));
    let stopped = stopped.and(runtime.block_on(BuiltIn::tear_down(&data.containers(), patience)).map_err(Into::into));
    // Even so, or whoever removes the data folder would delete through them.
    let unmounted = Volumes::tear_down(&data.path().join("volumes"));
    stopped.context("cannot stop the containers").and(unmounted.context("cannot unmount the volumes")).and(machines)
}
