//! The nodes that the check's pods can go to.

use std::sync::Arc;

use berth_api::resource::{NODES, PODS};
use berth_api::{Effect, JsonExt, Key, Object, Status};
use berth_view::{Node, Pod, Readiness};
use serde_json::Value;

use super::outcome::Stop;
use super::stage::Stage;
use crate::client::{Remote, Scope};

pub const OS_LABEL: &str = "kubernetes.io/os";

pub struct Usable {
    pub facts: Node,
    pub status: Value,
}

impl Usable {
    fn of(object: &Arc<Object>) -> Option<Self> {
        let facts = Node::of(object).ok()?;
        let is_open = !facts.cordoned && facts.taints.iter().all(|taint| taint.effect == Effect::PreferNoSchedule);
        let is_linux = facts.labels.get(OS_LABEL).is_none_or(|os| os == "linux");
        (is_open && is_linux && facts.readiness == Readiness::Ready)
            .then(|| Self { facts, status: object.content().unset("status") })
    }

    pub fn key(&self) -> Key {
        Key::node(self.facts.name.clone())
    }

    /// Like `containerd`. It is empty for a Node that was only written to the API, and so runs no pods.
    pub fn runtime(&self) -> &str {
        self.status["nodeInfo"]["containerRuntimeVersion"].text().split("://").next().unwrap_or_default()
    }
}

pub async fn usable(remote: &Remote) -> Result<Vec<Usable>, Status> {
    Ok(remote.list(&Scope::all(NODES)).await?.0.values().filter_map(Usable::of).collect())
}

/// The usable nodes that run pods. It skips the scenario if there is none.
pub async fn running(stage: &Stage) -> Result<Vec<Usable>, Stop> {
    let mut nodes = usable(&stage.remote).await?;
    nodes.retain(|node| !node.runtime().is_empty());
    if nodes.is_empty() {
        return Err(Stop::skip("it needs a ready node that runs pods, and is neither cordoned nor tainted"));
    }
    stage.await_service_account().await?;
    Ok(nodes)
}

/// The unfinished pods on a node.
pub async fn pods_on(stage: &Stage, node: &Usable) -> Result<Vec<Pod>, Status> {
    let (pods, _) =
        stage.remote.list(&Scope { resource: PODS, fields: format!("spec.nodeName={}", node.facts.name) }).await?;
    Ok(pods.values().filter_map(|pod| Pod::of(pod).ok()).filter(|pod| !pod.is_finished()).collect())
}
