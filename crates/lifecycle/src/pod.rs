//! A pod as its node reads it.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::{Object, Quantity};
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

pub struct Pod {
    pub object: Arc<Object>,
    /// The API no longer has it.
    pub is_gone: bool,
    pub(crate) deletion_grace_seconds: Option<i64>,
    pub(crate) spec: Spec,
    /// The init containers, then the others.
    pub(crate) containers: Vec<Container>,
    pub(crate) init_count: usize,
    phase: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    deletion_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    pub restart_policy: RestartPolicy,
    pub termination_grace_period_seconds: i64,
    pub hostname: Option<SmolStr>,
    pub host_aliases: Vec<HostAlias>,
    pub security_context: SecurityContext,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(crate) enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct HostAlias {
    pub ip: String,
    pub hostnames: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub name: SmolStr,
    pub image: SmolStr,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub working_dir: Option<String>,
    pub env: Vec<Value>,
    pub env_from: Vec<Value>,
    pub resources: Resources,
    pub security_context: SecurityContext,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Resources {
    pub requests: BTreeMap<SmolStr, Quantity>,
    pub limits: BTreeMap<SmolStr, Quantity>,
}

/// The fields of both a pod's and a container's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SecurityContext {
    pub run_as_user: Option<u32>,
    pub run_as_group: Option<u32>,
    pub run_as_non_root: Option<bool>,
    pub fs_group: Option<u32>,
    pub supplemental_groups: Vec<u32>,
    pub supplemental_groups_policy: SmolStr,
    pub read_only_root_filesystem: bool,
    pub allow_privilege_escalation: Option<bool>,
    pub capabilities: Capabilities,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Capabilities {
    pub add: Vec<String>,
    pub drop: Vec<String>,
}

impl Pod {
    pub fn new(object: Arc<Object>, is_gone: bool) -> serde_json::Result<Self> {
        let Document { metadata, mut spec, status } = object.decode()?;
        let init_count = spec.init_containers.len();
        let containers = spec.init_containers.drain(..).chain(spec.containers.drain(..)).collect();
        Ok(Self {
            object,
            is_gone,
            deletion_grace_seconds: metadata.deletion_grace_period_seconds,
            spec,
            containers,
            init_count,
            phase: status.phase,
        })
    }

    /// Whether the API keeps the object only until its node says that it has stopped.
    pub fn awaits_release(&self) -> bool {
        !self.is_gone && self.deletion_grace_seconds.is_some_and(|seconds| seconds > 0)
    }

    pub(crate) fn was_declared_finished(&self) -> bool {
        self.phase == "Succeeded" || self.phase == "Failed"
    }

    pub(crate) fn path_of(&self, index: usize) -> String {
        match index.checked_sub(self.init_count) {
            Some(index) => format!("spec.containers[{index}]"),
            None => format!("spec.initContainers[{index}]"),
        }
    }
}
