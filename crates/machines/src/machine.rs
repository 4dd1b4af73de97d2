//! Reading a Machine.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use berth_api::resource::MACHINES;
use berth_api::{JsonExt, Key, Object, Write, find_condition, hashed_suffix};
use berth_view::{Delta, View};
use serde_json::Value;
use smol_str::SmolStr;

use crate::Order;

pub const FINALIZER: &str = "machine.machine.openshift.io";
/// On a MachineSet, a MachineHealthCheck, or a Machine that no health check may delete.
const PAUSED: &str = "cluster.x-k8s.io/paused";

/// The types of a Machine's conditions.
pub mod condition {
    pub const DRAINABLE: &str = "Drainable";
    pub const DRAINED: &str = "Drained";
    pub const INSTANCE_EXISTS: &str = "InstanceExists";
    pub const NODE_LINKED: &str = "NodeLinked";
    pub const READY: &str = "Ready";
    pub const TERMINABLE: &str = "Terminable";
}

/// The reasons that decisions go by.
pub mod reason {
    pub const CREATE_ERROR: &str = "CreateError";
    pub const CREATE_FAILED: &str = "CreateFailed";
    pub const INSTANCE_DELETED: &str = "InstanceDeleted";
    pub const INSTANCE_MISSING: &str = "InstanceMissing";
    pub const INVALID_CONFIGURATION: &str = "InvalidConfiguration";
    pub const NODE_GONE: &str = "NodeGone";
}

pub struct Machine {
    pub object: Arc<Object>,
    pub value: Value,
}

impl Machine {
    pub fn of(object: &Arc<Object>) -> Self {
        Self { object: object.clone(), value: object.content() }
    }

    pub fn status(&self) -> &Value {
        &self.value["status"]
    }

    pub fn condition(&self, kind: &str) -> &Value {
        find_condition(self.status(), kind)
    }

    pub fn holds(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "True"
    }

    /// The last word on its host.
    pub fn instance_reason(&self) -> &str {
        self.condition(condition::INSTANCE_EXISTS)["reason"].text()
    }

    pub fn instance_id(&self) -> Option<&str> {
        self.status()["providerStatus"]["instanceID"].as_str()
    }

    pub fn has_had_node(&self) -> bool {
        self.status()["nodeRef"].is_object()
    }

    pub fn has_failed(&self) -> bool {
        self.status()["phase"] == "Failed"
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| name == FINALIZER)
    }

    pub fn has_annotation(&self, name: &str) -> bool {
        self.value["metadata"]["annotations"][name].is_string()
    }

    pub fn hooks(&self, stage: &str) -> &[Value] {
        self.value["spec"]["lifecycleHooks"][stage].items()
    }

    /// What its provider is asked for. It is recorded before the first call, so no edit can lose track of the host.
    pub fn order(&self) -> Option<Order> {
        let value = self.status()["providerStatus"].get("spec")?.clone();
        let (uid, node_name) = (self.uid.to_string(), node_name(self).into());
        Some(Order { uid, node_name, zone: self.zone().into(), value })
    }

    /// What was ordered, or else what would be.
    pub fn provider_spec(&self) -> &Value {
        self.status()["providerStatus"].get("spec").unwrap_or(&self.value["spec"]["providerSpec"]["value"])
    }

    pub fn zone(&self) -> &str {
        self.provider_spec()["zone"].text()
    }

    /// Names it and its zone, before `problem`.
    pub fn with_problem(&self, problem: &str) -> String {
        match self.zone() {
            "" => format!("machine {}: {problem}", self.key.name),
            zone => format!("machine {} in zone {zone}: {problem}", self.key.name),
        }
    }

    pub fn why_not_ready(&self) -> &str {
        self.condition(condition::READY)["message"].as_str().unwrap_or("it is new")
    }

    /// `None` if it has that status already.
    pub fn status_write(&self, status: Value) -> Option<Write> {
        (status != *self.status()).then(|| Write::update_status(self, self.value.clone(), status))
    }
}

impl Deref for Machine {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

pub fn is_paused(object: &Value) -> bool {
    object["metadata"]["annotations"][PAUSED].is_string()
}

/// It follows from the UID, so that no Machine can claim the node of another, or one that joined by itself. Hosts are
/// known by it, so it may never change.
pub fn node_name(machine: &Object) -> SmolStr {
    let name = &machine.key.name;
    let stem = name[..name.floor_char_boundary(56)].trim_end_matches(['.', '-']);
    format!("{stem}-{}", hashed_suffix(machine.uid.as_str(), 6)).into()
}

/// Each Machine, by the name of its node.
#[derive(Default)]
pub struct ByNode(BTreeMap<SmolStr, Key>);

impl ByNode {
    /// The Machine that `delta` is about, itself or through its node.
    pub fn observe<'a>(&mut self, view: &'a View, delta: &'a Delta) -> Option<&'a Arc<Object>> {
        let object = &delta.change.object;
        if object.key.resource != MACHINES {
            return delta.node.iter().find_map(|node| view.get(self.get(&node.name)?));
        }
        if delta.change.removed {
            self.0.remove(&node_name(object));
        } else {
            self.0.insert(node_name(object), object.key.clone());
        }
        Some(object)
    }

    pub fn get(&self, node: &str) -> Option<&Key> {
        self.0.get(node)
    }
}
