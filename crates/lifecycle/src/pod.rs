//! A pod as its state machine reads it. What is needed only now and then stays encoded.

use std::sync::Arc;

use berth_api::{Object, Quantity};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use smol_str::SmolStr;

use crate::resize::Allotment;

pub struct Pod {
    pub object: Arc<Object>,
    /// The API no longer has it.
    pub is_gone: bool,
    pub(crate) deletion_grace_seconds: Option<i64>,
    pub(crate) grace_seconds: i64,
    pub(crate) deadline_seconds: Option<i64>,
    pub(crate) restart_policy: RestartPolicy,
    /// The init containers, then the main ones, then the ephemeral ones. An update can only add to the end.
    pub(crate) containers: Vec<Container>,
    pub(crate) init_count: usize,
    pub(crate) limits_storage: bool,
    main_count: usize,
    phase: SmolStr,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(crate) enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum PullPolicy {
    Always,
    #[default]
    IfNotPresent,
    Never,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Init,
    Sidecar,
    Main,
    Ephemeral,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub name: SmolStr,
    pub image: SmolStr,
    pub resources: Resources,
    pub startup_probe: Option<IgnoredAny>,
    pub liveness_probe: Option<IgnoredAny>,
    pub readiness_probe: Option<IgnoredAny>,
    pub lifecycle: Hooks,
    image_pull_policy: PullPolicy,
    restart_policy: Option<RestartPolicy>,
    termination_message_policy: MessagePolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Hooks {
    pub post_start: Option<IgnoredAny>,
    pub pre_stop: Option<IgnoredAny>,
}

#[derive(Default, PartialEq, Deserialize)]
enum MessagePolicy {
    #[default]
    File,
    FallbackToLogsOnError,
}

#[derive(Default, Deserialize)]
#[serde(from = "Requirements")]
pub(crate) struct Resources {
    pub allotment: Allotment,
    limits_storage: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Amounts,
    limits: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Amounts {
    cpu: Option<Quantity>,
    memory: Option<Quantity>,
    ephemeral_storage: Option<Quantity>,
}

impl From<Requirements> for Resources {
    fn from(Requirements { requests, limits }: Requirements) -> Self {
        let allotment = Allotment {
            cpu_millis: [requests.cpu, limits.cpu].map(|amount| amount.map_or(0, Quantity::millis)),
            memory_bytes: [requests.memory, limits.memory].map(|amount| amount.map_or(0, Quantity::units)),
        };
        Self { allotment, limits_storage: limits.ephemeral_storage.is_some() }
    }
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
struct Spec {
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    ephemeral_containers: Vec<Container>,
    restart_policy: RestartPolicy,
    termination_grace_period_seconds: i64,
    active_deadline_seconds: Option<i64>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    empty_dir: EmptyDir,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EmptyDir {
    medium: SmolStr,
    size_limit: Option<IgnoredAny>,
}

impl Pod {
    pub fn new(object: Arc<Object>, is_gone: bool) -> serde_json::Result<Self> {
        let Document { metadata, spec, status } = object.decode()?;
        let (init_count, main_count) = (spec.init_containers.len(), spec.containers.len());
        let lists = spec.init_containers.into_iter().chain(spec.containers).chain(spec.ephemeral_containers);
        let containers: Vec<_> = lists.collect();
        let is_limited = |Volume { empty_dir }: &Volume| empty_dir.medium.is_empty() && empty_dir.size_limit.is_some();
        Ok(Self {
            object,
            is_gone,
            deletion_grace_seconds: metadata.deletion_grace_period_seconds,
            grace_seconds: spec.termination_grace_period_seconds,
            deadline_seconds: spec.active_deadline_seconds,
            restart_policy: spec.restart_policy,
            limits_storage: spec.volumes.iter().any(is_limited)
                || containers.iter().any(|container| container.resources.limits_storage),
            containers,
            init_count,
            main_count,
            phase: status.phase,
        })
    }

    /// Whether the API keeps the object only until its node says that it has stopped.
    pub fn awaits_release(&self) -> bool {
        !self.is_gone && self.deletion_grace_seconds.is_some_and(|seconds| seconds > 0)
    }

    pub fn pull_policy(&self, index: usize) -> PullPolicy {
        self.containers[index].image_pull_policy
    }

    /// Whether the end of its log stands in for the termination message of a run that fails without one.
    pub fn falls_back_to_log(&self, index: usize) -> bool {
        self.containers[index].termination_message_policy == MessagePolicy::FallbackToLogsOnError
    }

    /// The spec of a container, out of the whole pod.
    pub fn container_in<'a>(&self, document: &'a Value, index: usize) -> &'a Value {
        let (list, position) = self.place_of(index);
        &document["spec"][list][position]
    }

    pub(crate) fn was_declared_finished(&self) -> bool {
        self.phase == "Succeeded" || self.phase == "Failed"
    }

    pub(crate) fn role(&self, index: usize) -> Role {
        match index.checked_sub(self.init_count) {
            None if self.containers[index].restart_policy == Some(RestartPolicy::Always) => Role::Sidecar,
            None => Role::Init,
            Some(position) if position < self.main_count => Role::Main,
            Some(_) => Role::Ephemeral,
        }
    }

    pub(crate) fn place_of(&self, index: usize) -> (&'static str, usize) {
        match self.role(index) {
            Role::Init | Role::Sidecar => ("initContainers", index),
            Role::Main => ("containers", index - self.init_count),
            Role::Ephemeral => ("ephemeralContainers", index - self.init_count - self.main_count),
        }
    }

    pub(crate) fn path_of(&self, index: usize) -> String {
        let (list, position) = self.place_of(index);
        format!("spec.{list}[{position}]")
    }
}
