//! The annotations that act as fields of a pod.

use std::collections::BTreeMap;

use berth_api::JsonExt;
use serde_json::{Value, json};

use super::pod::all_containers;
use super::syntax::{check_descending, rule};
use super::{Field, Problems};

pub const APPARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
pub const MIRROR: &str = "kubernetes.io/config.mirror";
pub const SECCOMP_OF_POD: &str = "seccomp.security.alpha.kubernetes.io/pod";
pub const SECCOMP_PREFIX: &str = "container.seccomp.security.alpha.kubernetes.io/";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The field that says the same as an annotation.
pub fn apparmor_profile(annotation: &str) -> Option<Value> {
    match annotation {
        "runtime/default" => Some(json!({"type": "RuntimeDefault"})),
        "unconfined" => Some(json!({"type": "Unconfined"})),
        _ => annotation.strip_prefix("localhost/").map(|name| json!({"type": "Localhost", "localhostProfile": name})),
    }
}

fn seccomp_profile(annotation: &str) -> Option<Value> {
    apparmor_profile(if annotation == "docker/default" { "runtime/default" } else { annotation })
}

pub fn check(annotations: &Field, spec: &Field, problems: &mut Problems) {
    if annotations.is_null() {
        return;
    }
    let containers: BTreeMap<_, _> = all_containers(spec).map(|it| (it.value["name"].text(), it)).collect();
    for (key, annotation) in annotations.each_entry() {
        if key == MIRROR && spec["nodeName"].is_null() {
            problems.invalid(&annotation, "a mirror pod must have spec.nodeName");
        } else if key == DELETION_COST {
            problems.text(&annotation, |text| {
                let is_plain = text == "0" || !text.starts_with(['+', '0']);
                rule(is_plain && text.parse::<i32>().is_ok(), "must be a 32-bit integer")
            });
        } else if key == SECCOMP_OF_POD {
            seccomp(&annotations.child(key, annotation.value), Some(spec), problems);
        } else if let Some(name) = key.strip_prefix(SECCOMP_PREFIX) {
            seccomp(&annotations.child(key, annotation.value), containers.get(name), problems);
        } else if let Some(name) = key.strip_prefix(APPARMOR_PREFIX) {
            match (containers.get(name), apparmor_profile(annotation.text())) {
                (None, _) => problems.invalid_value(&annotation, &name.into(), "the pod has no such container"),
                (Some(container), Some(profile)) => agree(container, "appArmorProfile", &profile, problems),
                _ if *annotation == "" => {}
                _ => problems.invalid(&annotation, "must be runtime/default, unconfined or localhost/NAME"),
            }
        }
    }
}

fn seccomp(annotation: &Field, subject: Option<&Field>, problems: &mut Problems) {
    let Some(profile) = seccomp_profile(annotation.text()) else {
        return problems.invalid(annotation, "must be runtime/default, unconfined or localhost/PATH");
    };
    problems.text(&annotation.holding(&profile["localhostProfile"]), check_descending);
    subject.inspect(|subject| agree(subject, "seccompProfile", &profile, problems));
}

fn agree(subject: &Field, field: &str, annotated: &Value, problems: &mut Problems) {
    let Some(profile) = subject.at("securityContext").present(field) else { return };
    if let Some(name) = ["type", "localhostProfile"].into_iter().find(|name| profile[name] != annotated[name]) {
        problems.forbidden(&profile.at(name), "must match the annotation");
    }
}
