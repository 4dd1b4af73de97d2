//! How a server reaches a node: directly if it is in this process, and otherwise by the kubelet's HTTPS paths.

mod agent;
mod exposition;
mod remote;

use std::sync::{Arc, OnceLock};

use berth_api::resource::NODES;
use berth_api::{JsonExt, Key, NodeStreams, Reason, Status};
use berth_registry::Registry;
use serde_json::Value;

use crate::Credentials;
pub use agent::{answer, serve_agent};
use remote::Remote;

const ADDRESS_ORDER: [&str; 5] = ["InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname"];

pub struct Nodes {
    registry: Arc<Registry>,
    credentials: Arc<Credentials>,
    local: OnceLock<Arc<dyn NodeStreams>>,
}

impl Nodes {
    pub fn new(registry: Arc<Registry>, credentials: Arc<Credentials>) -> Self {
        Self { registry, credentials, local: OnceLock::new() }
    }

    /// Names the node that runs in this process.
    pub fn set_local(&self, node: Arc<dyn NodeStreams>) {
        drop(self.local.set(node));
    }

    pub(crate) fn find(&self, name: &str) -> Result<Arc<dyn NodeStreams>, Status> {
        match self.local(name) {
            Some(node) => Ok(node),
            None => Ok(Arc::new(self.remote(name)?)),
        }
    }

    pub(crate) fn local(&self, name: &str) -> Option<Arc<dyn NodeStreams>> {
        self.local.get().filter(|node| node.name() == name).cloned()
    }

    pub(crate) fn remote(&self, name: &str) -> Result<Remote, Status> {
        let unavailable = |why: &str| Reason::ServiceUnavailable.because(format!("node {name} {why}"));
        let object =
            self.registry.store().get(&Key::new(NODES, "", name)).ok_or_else(|| unavailable("does not exist"))?;
        let node = object.content();
        if node["status"]["nodeInfo"]["containerRuntimeVersion"].text().starts_with("simulated://") {
            return Err(unavailable("has no agent to ask: it is simulated, and its pods only pretend to run"));
        }
        let Some((host, port)) = address(&node).zip(agent_port(&node)) else {
            return Err(unavailable("has no agent to ask: its status.addresses and status.daemonEndpoints name none"));
        };
        let tls = self.credentials.to_node(&object).map_err(|why| unavailable(&format!("cannot be called: {why}")))?;
        Ok(Remote { name: name.into(), address: (host.into(), port), tls: Arc::new(tls) })
    }
}

pub fn address(node: &Value) -> Option<&str> {
    let addresses = node["status"]["addresses"].items();
    ADDRESS_ORDER.iter().find_map(|kind| addresses.iter().find(|it| it["type"] == *kind)?["address"].as_str())
}

pub fn agent_port(node: &Value) -> Option<u16> {
    u16::try_from(node["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"].int()).ok().filter(|port| *port > 0)
}
