//! The node that a pod runs on.

use std::net::IpAddr;
use std::path::PathBuf;

use serde_json::Value;
use smol_str::SmolStr;

use crate::{Resolver, Thresholds};

#[derive(Clone, Debug)]
pub struct Machine {
    pub name: SmolStr,
    pub address: IpAddr,
    /// Where its agent serves logs and sessions, unless it is in the server's process.
    pub agent_port: Option<u16>,
    /// The machine's own, for pods that do not use the cluster's DNS.
    pub resolver: Resolver,
    /// Where its pods reach the cluster's DNS.
    pub name_server: Option<IpAddr>,
    pub cpu_millis: i64,
    pub memory_bytes: i64,
    pub storage_bytes: i64,
    /// A folder on the file system that holds the containers.
    pub disk: PathBuf,
    /// Below these, pods are evicted.
    pub thresholds: Thresholds,
    /// Those that pods may set beside the safe ones. A name may end in `*`.
    pub allowed_sysctls: Vec<String>,
    /// What its Node is registered with, beside the labels that every node has.
    pub labels: Vec<(String, String)>,
    /// The fields of `status.nodeInfo` that describe the system.
    pub system: Value,
    /// No program runs on it, so there is nothing that a pod could ask for in vain.
    pub is_simulated: bool,
}
