//! The node that a pod runs on.

use std::net::IpAddr;

use serde_json::Value;
use smol_str::SmolStr;

use crate::Resolver;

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
    /// What its Node is registered with, beside the labels that every node has.
    pub labels: Vec<(String, String)>,
    /// The fields of `status.nodeInfo` that describe the system.
    pub system: Value,
    /// No program runs on it, so there is nothing that a pod could ask for in vain.
    pub is_simulated: bool,
}
