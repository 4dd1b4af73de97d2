//! What a runtime is told, with every reference resolved.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use berth_api::Object;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::ContainerId;

/// What the containers of a pod share.
#[derive(Clone, Debug)]
pub struct Sandbox {
    pub pod: Arc<Object>,
    pub pod_uid: SmolStr,
    pub hostname: String,
    /// The pod's full name in DNS, if it has a subdomain.
    pub domain_name: Option<String>,
    /// Lines for `/etc/hosts`.
    pub host_aliases: Vec<String>,
    pub resolver: Resolver,
    pub namespaces: Namespaces,
    pub sysctls: Vec<(String, String)>,
    /// The address of the node, which is also that of a pod on the host's network.
    pub node_address: IpAddr,
    /// From `spec.resources`: a bound on all containers together.
    pub resources: Resources,
}

/// The content of `/etc/resolv.conf`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolver {
    pub servers: Vec<String>,
    pub searches: Vec<String>,
    pub options: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Namespaces {
    pub host_network: bool,
    pub host_ipc: bool,
    pub processes: Processes,
}

/// Whose processes a container sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Processes {
    #[default]
    Own,
    Pod,
    Host,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub id: ContainerId,
    pub image: SmolStr,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub working_dir: Option<String>,
    pub environment: BTreeMap<String, String>,
    pub resources: Resources,
    pub oom_score_adjustment: i32,
    pub grace_seconds: i64,
    pub security: Security,
    /// The same as its sandbox's.
    pub namespaces: Namespaces,
    /// The run whose processes an ephemeral container sees.
    pub target: Option<ContainerId>,
    pub mounts: Vec<Mount>,
    pub terminal: Terminal,
    /// Where it may write a message, which `Runtime::last_words` reads.
    pub termination_message_path: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub cpu_request_millis: i64,
    pub cpu_limit_millis: Option<i64>,
    pub memory_limit_bytes: Option<i64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Security {
    pub user: Option<u32>,
    pub group: Option<u32>,
    pub extra_groups: Vec<u32>,
    /// Whether the user also joins the groups that the image lists it in.
    pub image_groups: bool,
    pub non_root: bool,
    pub read_only_root: bool,
    pub no_new_privileges: bool,
    pub added_capabilities: Vec<String>,
    pub dropped_capabilities: Vec<String>,
    pub privileged: bool,
    /// Whether the seccomp profile RuntimeDefault applies.
    pub filters_system_calls: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    /// On the node. No pod can redirect it: a subPath is already pinned.
    pub source: PathBuf,
    pub target: String,
    pub read_only: bool,
    /// Whether mounts beneath it are read-only too.
    pub recursively_read_only: bool,
    pub propagation: Propagation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Propagation {
    #[default]
    None,
    HostToContainer,
    Bidirectional,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terminal {
    pub stdin: bool,
    /// Standard input closes when the first client that attached to it leaves.
    pub stdin_once: bool,
    pub tty: bool,
}
