//! The volumes of pods on their node. They outlive the pod's containers, and the agent.
//!
//! Setting one up has two halves. Reading the cluster gives a `Source`, and may be abandoned at any point. Making that
//! source exist on the node then runs to its end, under the pod's lock.

mod atomic;
mod claims;
mod downward;
mod folders;
mod host_path;
mod keeper;
mod layout;
mod mounting;
mod persistent;
mod projection;
mod reclaim;
mod source;
mod sub_path;
mod tenant;
mod token;
mod tree;
mod watches;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_api::{Client, Clock, JsonExt, Object};
use berth_lifecycle::{Machine, Mount};
use parking_lot::Mutex;
use serde_json::Value;
use smol_str::SmolStr;
use tokio::sync::Notify;

use layout::Layout;
use tenant::Tenant;
use watches::Watches;

pub struct Volumes {
    node: Arc<Node>,
    tenants: Mutex<BTreeMap<SmolStr, Arc<Tenant>>>,
}

/// What the volumes of all pods share.
struct Node {
    layout: Layout,
    client: Arc<dyn Client>,
    machine: Machine,
    clock: Clock,
    watches: Watches,
    /// Held while the storage of a built-in volume is made, mounted, unmounted or removed.
    storage: Mutex<()>,
    /// Rings when a pod stops using a built-in volume.
    vacated: Notify,
}

impl Volumes {
    pub fn open(root: PathBuf, client: Arc<dyn Client>, machine: Machine, clock: Clock) -> Self {
        let (layout, watches) = (Layout::new(root), Watches::new(client.clone()));
        let node = Node { layout, client, machine, clock, watches, storage: Mutex::new(()), vacated: Notify::new() };
        Self { node: Arc::new(node), tenants: Mutex::default() }
    }

    /// Makes every volume of the pod exist, and keeps their content current until `release`. It may be repeated, also
    /// after a restart of the agent, and dropped at any point. The error names the cause and the field to change.
    pub async fn prepare(&self, pod: &Arc<Object>) -> Result<(), String> {
        self.admit(pod).prepare().await
    }

    /// Waits until something that a failed `prepare` lacked may have come.
    pub async fn changed(&self, pod_uid: &str) {
        match self.tenant(pod_uid) {
            Some(tenant) => tenant.await_change().await,
            None => std::future::pending().await,
        }
    }

    /// Tells it of a new revision of a pod, whose labels, annotations or resources a volume may show.
    pub fn pod_changed(&self, pod: &Arc<Object>) {
        self.tenant(&pod.uid).inspect(|tenant| tenant.update(pod));
    }

    /// The mounts for one start of a pod's container, given its spec and its environment.
    pub async fn mounts(
        &self,
        pod: &Arc<Object>,
        container: &Value,
        environment: &BTreeMap<String, String>,
    ) -> Result<Vec<Mount>, String> {
        match container["volumeMounts"].items() {
            [] => Ok(Vec::new()),
            _ => self.admit(pod).mounts(container, environment).await,
        }
    }

    /// The bytes on the node's disk in each emptyDir, by volume name. It may walk many files.
    pub async fn disk_usage(&self, pod_uid: &str) -> BTreeMap<String, u64> {
        let folder = self.node.layout.pod(pod_uid).scratch();
        let names = layout::names_in(&folder);
        if names.is_empty() {
            return BTreeMap::new();
        }
        let measure = move |name: String| (name.clone(), tree::bytes_in(&folder.join(name)));
        blocking(move || Ok(names.into_iter().map(measure).collect())).await.unwrap_or_default()
    }

    /// Unmounts and removes what belongs to the pod alone. No container of it may run.
    pub async fn release(&self, pod_uid: &str) {
        let tenant = self.tenants.lock().remove(pod_uid);
        if let Some(tenant) = tenant {
            tenant.close().await;
        }
        let (node, uid) = (self.node.clone(), pod_uid.to_owned());
        if let Err(why) = blocking(move || node.clear(&uid).map_err(|error| error.to_string())).await {
            tracing::warn!("cannot remove the volumes of pod {pod_uid}: {why}");
        }
    }

    /// The UIDs of the pods of which anything is left.
    pub fn pods(&self) -> Vec<String> {
        self.node.layout.pod_uids().into_iter().collect()
    }

    /// Deletes the data of this node's persistent volumes when they are reclaimed, for ever.
    pub async fn run(self: Arc<Self>) {
        reclaim::run(&self.node).await;
    }

    /// Undoes every mount under `root`. What is on the disk stays. No container and no agent may run.
    pub fn tear_down(root: &Path) -> io::Result<()> {
        mounting::unmount_beneath(root)
    }

    fn tenant(&self, uid: &str) -> Option<Arc<Tenant>> {
        self.tenants.lock().get(uid).cloned()
    }

    fn admit(&self, pod: &Arc<Object>) -> Arc<Tenant> {
        let new = || Arc::new(Tenant::new(self.node.clone(), pod.clone()));
        let tenant = self.tenants.lock().entry(pod.uid.clone()).or_insert_with(new).clone();
        tenant.update(pod);
        tenant
    }
}

impl Node {
    fn clear(&self, pod_uid: &str) -> io::Result<()> {
        let pod = self.layout.pod(pod_uid);
        let used = layout::names_in(&pod.uses());
        // First, since a subPath of it may be pinned.
        mounting::unmount_beneath(&pod.on_disk)?;
        tree::remove(&pod.in_memory)?;
        // The pod's folder goes last, so that whatever a crash interrupts is done again.
        used.iter().try_for_each(|handle| persistent::vacate(self, pod_uid, handle))?;
        tree::remove(&pod.on_disk)?;
        if !used.is_empty() {
            self.vacated.notify_one();
        }
        Ok(())
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}

/// Says what could not be done to which path, and why.
fn cannot<E: Into<io::Error>>(verb: &str, path: &Path) -> impl FnOnce(E) -> String {
    move |error| match error.into() {
        error if error.kind() == io::ErrorKind::StorageFull => {
            format!("cannot {verb} {}: no space left on device; free some on the node", path.display())
        }
        error => format!("cannot {verb} {}: {error}", path.display()),
    }
}
