//! The fields of features that Kubernetes 1.34 has switched off. It drops them silently; berth says so.

use std::collections::BTreeSet;

use berth_api::JsonExt;
use serde_json::{Value, json};

use super::pod_defaults::inside;

/// The names of the fields that were there.
pub type Dropped = BTreeSet<&'static str>;

/// Drops `field` from the object at each of `pointers`.
pub fn field(object: &mut Value, pointers: &[&str], field: &'static str) -> Dropped {
    let mut dropped = Dropped::new();
    pointers.iter().for_each(|pointer| take(object.pointer_mut(pointer), field, &mut dropped));
    dropped
}

/// Drops from the pod spec at `pointer`.
pub fn pod_spec(object: &mut Value, pointer: &str) -> Dropped {
    let mut dropped = Dropped::new();
    let Some(spec) = object.pointer_mut(pointer) else { return dropped };
    take(Some(spec), "hostnameOverride", &mut dropped);
    let mut images = BTreeSet::new();
    for volume in spec.items_in("volumes") {
        if volume.get("image").is_some() {
            images.insert(volume["name"].text().to_owned());
            dropped.insert("an image volume, with its mounts,");
        }
        for source in volume.get_mut("projected").into_iter().flat_map(|projected| projected.items_in("sources")) {
            take(Some(source), "clusterTrustBundle", &mut dropped);
            take(Some(source), "podCertificate", &mut dropped);
        }
    }
    let without_images = |list: &mut Value| {
        list.as_array_mut().into_iter().for_each(|items| items.retain(|item| !images.contains(item["name"].text())));
    };
    inside(spec, "/volumes", without_images);
    for list in ["initContainers", "containers", "ephemeralContainers"] {
        for each in spec.items_in(list) {
            inside(each, "/volumeMounts", without_images);
            container(each, list == "initContainers", &mut dropped);
        }
    }
    dropped
}

fn container(container: &mut Value, is_init: bool, dropped: &mut Dropped) {
    take(Some(container), "restartPolicyRules", dropped);
    if container.get("restartPolicy").is_some_and(|policy| !is_init || policy != "Always") {
        container.unset("restartPolicy");
        dropped.insert("the restartPolicy of a container that is no sidecar");
    }
    if container.pointer("/lifecycle/stopSignal").is_some() {
        take(container.get_mut("lifecycle"), "stopSignal", dropped);
        if container["lifecycle"] == json!({}) {
            container.unset("lifecycle");
        }
    }
    container
        .items_in("env")
        .iter_mut()
        .for_each(|variable| take(variable.get_mut("valueFrom"), "fileKeyRef", dropped));
}

fn take(parent: Option<&mut Value>, field: &'static str, dropped: &mut Dropped) {
    if parent.is_some_and(|parent| !parent.unset(field).is_null()) {
        dropped.insert(field);
    }
}
