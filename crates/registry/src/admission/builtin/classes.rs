//! Default storage and ingress classes, and the protection of claims and volumes that are in use.

use std::cmp::Reverse;

use berth_api::resource::{INGRESS_CLASSES, STORAGE_CLASSES};
use berth_api::{JsonExt, Key, Quantity, Status, quota};
use serde_json::Value;

use super::objects;
use crate::call::Call;

pub fn default_storage_class(call: &Call, claim: &mut Value) {
    if quota::storage_class(claim).is_none() {
        let marks = ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
        claim["spec"].set("storageClassName", default_of(call, STORAGE_CLASSES, &marks));
    }
}

pub fn default_ingress_class(call: &Call, ingress: &mut Value) {
    if ingress["metadata"]["annotations"].get("kubernetes.io/ingress.class").is_none() {
        let marks = ["ingressclass.kubernetes.io/is-default-class"];
        ingress["spec"].or_set("ingressClassName", default_of(call, INGRESS_CLASSES, &marks));
    }
}

/// The newest class that has one of these annotations.
fn default_of(call: &Call, resource: &str, marks: &[&str]) -> Option<String> {
    let is_marked = |class: Value| marks.iter().any(|mark| class["metadata"]["annotations"][mark] == "true");
    let marked = objects(call, resource, "").into_iter().filter(|class| is_marked(class.value()));
    // A user's class can be made in the same second as the built-in one, and is still the newer.
    marked
        .min_by_key(|class| (Reverse(class.created), class.key.name == "standard"))
        .map(|class| class.key.name.to_string())
}

pub fn protect(call: &Call, object: &mut Value) {
    let metadata = &mut object["metadata"];
    if let Some(finalizer) = quota::protection(&call.key.resource)
        && !metadata["finalizers"].items().iter().any(|name| name == finalizer)
    {
        metadata.push_to("finalizers", finalizer);
    }
}

pub fn check_expansion(call: &Call, claim: &Value, old: &Value) -> Result<(), Status> {
    let size = |claim: &Value| Quantity::of(&claim["spec"]["resources"]["requests"]["storage"]).map(Quantity::nanos);
    if size(claim) <= size(old) {
        return Ok(());
    }
    let class =
        quota::storage_class(old).and_then(|name| call.registry.store.get(&Key::new(STORAGE_CLASSES, "", name)));
    if class.is_some_and(|class| class.value()["allowVolumeExpansion"].flag()) {
        return Ok(());
    }
    Err(Status::forbidden(&call.key, "only a claim whose StorageClass has allowVolumeExpansion can be resized"))
}
