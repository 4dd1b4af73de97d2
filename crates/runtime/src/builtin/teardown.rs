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
use super::{BuiltIn, blocking, pod_uids, subfolders};

impl BuiltIn {
    /// Stops every container under `root`, and undoes its mounts, links and cgroups. Logs and exit codes stay.
    pub async fn tear_down(root: &Path, gracefully: bool) -> io::Result<()> {
        let uids = pod_uids(root);
        let stopped =
            join_all(uids.iter().map(async |uid| stop_pod(&PodFolder::new(root, uid), gracefully).await)).await;
        Bridge::remove(&root.to_string_lossy(), &uids).await.map_err(io::Error::other)?;
        stopped.into_iter().collect::<io::Result<()>>()?;
        Cgroup::of_node(root).destroy()
    }
}

pub async fn stop_pod(pod: &PodFolder, gracefully: bool) -> io::Result<()> {
    let runs: Vec<_> =
        subfolders(pod.path()).into_iter().filter(|path| path.extension().is_some()).map(RunFolder::at).collect();
    join_all(runs.iter().map(|run| stop_run(run, gracefully))).await;
    let pod = pod.clone();
    blocking(move || runs.iter().try_for_each(|run| Cgroup::of_run(run.path()).destroy()).and_then(|()| pod.release()))
        .await
}

async fn stop_run(run: &RunFolder, gracefully: bool) {
    if let Some(plan) = gracefully.then(|| run.plan().ok()).flatten() {
        run.signal(Signal::Stop).await;
        let grace = Duration::from_secs(plan.launch.grace_seconds.unsigned_abs());
        drop(tokio::time::timeout(grace, run.await_exit()).await);
    }
    run.signal(Signal::Kill).await;
    run.await_exit().await;
}
