//! The volumes of pods on their node. They outlive the pod's containers, and the agent.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use berth_api::{Client, Clock, JsonExt, Object};
use berth_lifecycle::{Machine, Mount};
use serde_json::Value;

pub struct Volumes {
    root: PathBuf,
}

impl Volumes {
    pub fn open(root: PathBuf, _client: Arc<dyn Client>, _machine: Machine, _clock: Clock) -> Self {
        Self { root }
    }

    /// Makes every volume of the pod exist, and keeps their content current until `release`. It may be repeated, also
    /// after a restart of the agent, and dropped at any point. The error names the cause and the field to change.
    pub async fn prepare(&self, _pod: &Arc<Object>) -> Result<(), String> {
        Ok(())
    }

    /// Tells it of a new revision of a pod, whose labels, annotations or resources a volume may show.
    pub fn pod_changed(&self, _pod: &Arc<Object>) {}

    /// The mounts of a prepared pod's container, given its spec and its environment.
    pub async fn mounts(
        &self,
        _pod: &Arc<Object>,
        container: &Value,
        _environment: &BTreeMap<String, String>,
    ) -> Result<Vec<Mount>, String> {
        match container["volumeMounts"].items().iter().find(|it| !it["name"].text().starts_with("kube-api-access-")) {
            Some(mount) => Err(format!("this node cannot mount {}", mount["name"])),
            None => Ok(Vec::new()),
        }
    }

    /// The bytes on the node's disk in each emptyDir, by volume name. It may walk many files.
    pub async fn disk_usage(&self, _pod_uid: &str) -> BTreeMap<String, u64> {
        BTreeMap::new()
    }

    /// Unmounts and removes what belongs to the pod alone. No container of it may run.
    pub async fn release(&self, _pod_uid: &str) {}

    /// The UIDs of the pods of which anything is left.
    pub fn pods(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.root.join("pods")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// Provisions and deletes this node's persistent volumes, for ever.
    pub async fn run(self: Arc<Self>) {}
}
