//! Sandboxes. They are found by their label, so one whose making was cut short is found too.

use std::fs;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use berth_api::JsonExt;
use berth_lifecycle::{Fault, Sandbox};
use futures_util::future::join_all;
use prost::Message;

use super::client::details;
use super::folder::{HOSTS, RunFolder, SANDBOX_CONFIG, replace};
use super::messages::*;
use super::{Cri, config};
use crate::builtin::etc;
use crate::faults::node_fault;
use crate::folders::subfolders;

const REMOVAL_TRIES: u32 = 60;
const REMOVAL_PAUSE: Duration = Duration::from_millis(500);

impl Cri {
    async fn sandboxes(&self, pod_uid: &str) -> Result<Vec<SandboxStatus>, String> {
        let request = ListSandboxes { filter: Some(SandboxFilter { labels: config::pod_selector(pod_uid) }) };
        Ok(self.client.call::<Sandboxes>("ListPodSandbox", request).await?.items)
    }

    pub(super) async fn ready_sandbox(&self, pod_uid: &str) -> Result<Option<String>, String> {
        Ok(self.sandboxes(pod_uid).await?.into_iter().find(|it| it.state == SANDBOX_READY).map(|it| it.id))
    }

    async fn describe_sandbox(&self, id: String, verbose: bool) -> Result<SandboxAnswer, String> {
        self.client.call("PodSandboxStatus", Inquiry { id, verbose }).await
    }

    pub(super) async fn ensure_sandbox(&self, sandbox: &Sandbox) -> Result<IpAddr, Fault> {
        let (folder, fault) = (self.pod_folder(&sandbox.pod_uid), node_fault("create the pod's sandbox"));
        let unwritable = node_fault("write the pod's files");
        let id = match self.ready_sandbox(&sandbox.pod_uid).await.map_err(&fault)? {
            Some(id) => id,
            None => {
                let config = config::sandbox(sandbox, &folder, self.features)?;
                self.remove_sandboxes(&sandbox.pod_uid).await.map_err(&fault)?;
                fs::create_dir_all(&folder).map_err(&unwritable)?;
                replace(&folder.join(SANDBOX_CONFIG), &config.encode_to_vec()).map_err(&unwritable)?;
                self.client
                    .call::<Name>("RunPodSandbox", RunSandbox { config: Some(config) })
                    .await
                    .map_err(&fault)?
                    .name
            }
        };
        let status = self.describe_sandbox(id, false).await.map_err(&fault)?.status;
        let address = status.and_then(|status| status.address?.name.parse().ok());
        let address = sandbox.namespaces.host_network.then_some(sandbox.node_address).or(address);
        let address = address.ok_or_else(|| fault("the runtime's CNI plugins gave it no address".into()))?;
        replace(&folder.join(HOSTS), etc::hosts(sandbox, address).as_bytes()).map_err(unwritable)?;
        Ok(address)
    }

    /// Kills what still runs in them. The exits are recorded first, since the containers go too.
    async fn remove_sandboxes(&self, pod_uid: &str) -> Result<(), String> {
        for SandboxStatus { id, .. } in self.sandboxes(pod_uid).await? {
            self.client.call::<()>("StopPodSandbox", Name::of(&id)).await?;
            join_all(self.runs_of(pod_uid).iter().map(|run| self.look(run))).await;
            self.client.call::<()>("RemovePodSandbox", Name::of(id)).await?;
        }
        Ok(())
    }

    /// The runtime refuses while it is away, or still busy with a start that an earlier agent asked for.
    pub(super) async fn clear(&self, pod_uid: &str) -> Result<(), String> {
        let _turn = self.turns.alone(pod_uid).await;
        for _ in 1..REMOVAL_TRIES {
            if self.remove_sandboxes(pod_uid).await.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(REMOVAL_PAUSE).await;
        }
        self.remove_sandboxes(pod_uid).await
    }

    /// A container gets its grace period, or `patience` if that is shorter.
    pub(super) async fn stop_pod(&self, pod_uid: &str, patience: Duration) -> Result<(), String> {
        let stop = async |run: &RunFolder| {
            if let (Some(record), Some((_, None))) = (run.record(), self.look(run).await) {
                run.record_interruption();
                let timeout_seconds = record.grace_seconds.min(patience.as_secs().try_into().unwrap_or(i64::MAX));
                self.client.call::<()>("StopContainer", StopContainer { id: record.id, timeout_seconds }).await.ok();
            }
        };
        join_all(self.runs_of(pod_uid).iter().map(stop)).await;
        self.clear(pod_uid).await
    }

    fn runs_of(&self, pod_uid: &str) -> Vec<RunFolder> {
        subfolders(&self.pod_folder(pod_uid)).into_iter().map(RunFolder).collect()
    }

    pub(super) fn sandbox_config(&self, pod_uid: &str) -> Option<SandboxConfig> {
        SandboxConfig::decode(&fs::read(self.pod_folder(pod_uid).join(SANDBOX_CONFIG)).ok()?[..]).ok()
    }

    /// The path of the pod's network namespace, or `None` on the host's network.
    pub(super) async fn network_of(&self, pod_uid: &str) -> Result<Option<PathBuf>, String> {
        let id = self.ready_sandbox(pod_uid).await?.ok_or("the pod is not running")?;
        let details = details(&self.describe_sandbox(id, true).await?.info);
        let namespaces = details["runtimeSpec"]["linux"]["namespaces"].as_array();
        let namespaces = namespaces.ok_or("the container runtime does not tell where the pod's network is")?;
        Ok(namespaces.iter().find(|it| it["type"] == "network").map(|it| it["path"].text().into()))
    }
}
