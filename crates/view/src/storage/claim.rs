//! A PersistentVolumeClaim, decoded.

use std::ops::Deref;
use std::sync::Arc;

use berth_api::{JsonExt, Object, Quantity, quota};
use serde_json::Value;

use super::annotation::{BIND_COMPLETED, SELECTED_NODE};

pub struct Claim {
    pub object: Arc<Object>,
    pub document: Value,
}

impl Claim {
    pub fn of(object: &Arc<Object>) -> Self {
        Self { object: object.clone(), document: object.content() }
    }

    pub fn spec(&self) -> &Value {
        &self.document["spec"]
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.document["metadata"]["annotations"][name].as_str()
    }

    /// `None` asks for the default class, and an empty name for no class.
    pub fn class_name(&self) -> Option<&str> {
        quota::storage_class(&self.document)
    }

    pub fn bytes(&self) -> i64 {
        Quantity::of(&self.spec()["resources"]["requests"]["storage"]).map_or(0, Quantity::units)
    }

    /// The volume that it has, or asks for.
    pub fn volume_name(&self) -> Option<&str> {
        self.spec()["volumeName"].as_str().filter(|name| !name.is_empty())
    }

    /// It stays so even if its volume is lost.
    pub fn was_bound(&self) -> bool {
        self.annotation(BIND_COMPLETED).is_some()
    }

    pub fn phase(&self) -> &str {
        self.document["status"]["phase"].text()
    }

    /// Where the scheduler wants its volume to be made.
    pub fn selected_node(&self) -> Option<&str> {
        self.annotation(SELECTED_NODE)
    }

    pub fn is_for_one_pod(&self) -> bool {
        self.spec()["accessModes"].items().iter().any(|mode| mode == "ReadWriteOncePod")
    }

    /// Whether it was made for this pod, as the claim of an ephemeral volume must be.
    pub fn belongs_to(&self, pod: &Object) -> bool {
        self.controller().is_some_and(|owner| owner.uid == pod.uid)
    }
}

impl Deref for Claim {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}
