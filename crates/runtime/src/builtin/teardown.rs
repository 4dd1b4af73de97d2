//! Stopping containers without their agent.

use std::io;
use std::path::Path;
use std::time::Duration;

use berth_lifecycle::Signal;
use berth_network::Bridge;
use futures_util::future::join_all;

use super::cgroup::Cgroup;
use super::run_folder::RunFolder;
use super::sandbox::PodFolder;
use super::{BuiltIn, blocking, identity};
use crate::folders::{pod_uids, subfolders};

impl BuiltIn {
    /// Stops every container under `root`, and undoes its mounts, links and cgroups. Logs and exit codes stay.
    ///
    /// A container gets its grace period, or its pod's `patience` if that is shorter.
    pub async fn tear_down(root: &Path, patience: impl Fn(&str) -> Duration) -> io::Result<()> {
        let uids = pod_uids(root);
        let stopped =
            join_all(uids.iter().map(async |uid| stop_pod(&PodFolder::new(root, uid), patience(uid)).await)).await;
        Bridge::remove(&identity(root), &uids).await.map_err(io::Error::other)?;
        stopped.into_iter().collect::<io::Result<()>>()?;
        Cgroup::of_node(root).destroy()
    }
}

pub async fn stop_pod(pod: &PodFolder, patience: Duration) -> io::Result<()> {
    let runs: Vec<_> =
        subfolders(pod.path()).into_iter().filter(|path| path.extension().is_some()).map(RunFolder::at).collect();
    join_all(runs.iter().map(|run| stop_run(run, patience))).await;
    let pod = pod.clone();
    blocking(move || {
        let cgroups = runs.iter().map(|run| Cgroup::of_run(run.path()));
        let mut cgroups = cgroups.chain(pod.bounds().map(|_| Cgroup::of_pod(&pod)));
        cgroups.try_for_each(|cgroup| cgroup.destroy()).and(pod.release())
    })
    .await
}

async fn stop_run(run: &RunFolder, patience: Duration) {
    if !run.is_live().await {
        return;
    }
    run.record_interruption();
    if let Some(plan) = run.plan().ok().filter(|_| !patience.is_zero()) {
        run.signal(Signal::Stop).await;
        let grace = Duration::from_secs(plan.launch.grace_seconds.unsigned_abs()).min(patience);
        drop(tokio::time::timeout(grace, run.await_exit()).await);
    }
    run.signal(Signal::Kill).await;
    run.await_exit().await;
}
