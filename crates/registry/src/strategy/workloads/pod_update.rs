//! The little that may change in a pod.

use std::collections::BTreeSet;

use berth_api::JsonExt;
use serde_json::{Value, json};

use super::pod_defaults::{each_container, inside};
use super::pod_status::qos_class;
use crate::validate::{APPARMOR_PREFIX, Field, MIRROR, Problems};

const LISTS: [&str; 2] = ["containers", "initContainers"];
const NODE_TERMS: &str = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

pub fn annotations(pod: &Field, old: &Value, problems: &mut Problems) {
    let (new, old) = (pod.at("metadata.annotations"), &old["metadata"]["annotations"]);
    for (key, _) in new.entries().chain(old.entries().filter(|(key, _)| new[key].is_null())) {
        if (key == MIRROR || key.starts_with(APPARMOR_PREFIX)) && new[key] != old[key] {
            problems.forbidden(&new.entry(key), "may not be added, changed or removed");
        }
    }
}

pub fn spec(spec: &Field, old: &Value, problems: &mut Problems) {
    if **spec == *old {
        return;
    }
    if let Some(list) = LISTS.into_iter().find(|list| spec[list].items().len() != old[list].items().len()) {
        return problems.forbidden(&spec.at(list), "pod updates may not add or remove containers");
    }
    let deadline = |spec: &Value| spec["activeDeadlineSeconds"].as_i64().unwrap_or(i64::MAX);
    if deadline(spec) > deadline(old) {
        problems.invalid(&spec.at("activeDeadlineSeconds"), "can only be shortened");
    }
    let tolerations = |spec: &Value| -> BTreeSet<String> {
        let without_seconds = |mut item: Value| (item.unset("tolerationSeconds"), item.to_string()).1;
        spec["tolerations"].items().iter().cloned().map(without_seconds).collect()
    };
    if !tolerations(spec).is_superset(&tolerations(old)) {
        problems.forbidden(&spec.at("tolerations"), "an existing toleration can change only its tolerationSeconds");
    }
    let gates: BTreeSet<_> = old["schedulingGates"].items().iter().map(|gate| gate["name"].text()).collect();
    for gate in spec.each("schedulingGates").filter(|gate| !gates.contains(gate["name"].text())) {
        problems.forbidden(&gate.at("name"), "gates can only be removed");
    }
    if !gates.is_empty() {
        narrowed_placement(spec, old, problems);
    }
    let (new, old) = (fixed_part(spec, !gates.is_empty()), fixed_part(old, !gates.is_empty()));
    if let Some((name, _)) = new.entries().chain(old.entries()).find(|(name, _)| new[name] != old[name]) {
        let allowed = "container images, activeDeadlineSeconds, tolerations and schedulingGates";
        let why = format!("pod updates may not change fields other than {allowed}, but spec.{name} changed");
        problems.forbidden(spec, why);
    }
}

/// While it is gated, a pod may rule out more nodes.
fn narrowed_placement(spec: &Field, old: &Value, problems: &mut Problems) {
    if old["nodeSelector"].entries().any(|(key, value)| spec["nodeSelector"][key] != *value) {
        problems.invalid(&spec.at("nodeSelector"), "can only be added to");
    }
    let old_terms = Field::root(old).at(NODE_TERMS).value.items();
    if !old_terms.is_empty() && old_terms.len() != spec.at(NODE_TERMS).items().len() {
        return problems.invalid(&spec.at(NODE_TERMS), "terms cannot be added or removed");
    }
    for (term, old) in spec.each(NODE_TERMS).zip(old_terms) {
        if !["matchExpressions", "matchFields"].iter().all(|list| term[list].items().starts_with(old[list].items())) {
            problems.invalid(&term, "can only be added to");
        }
    }
}

/// A spec without the fields that an update may change.
fn fixed_part(spec: &Value, gated: bool) -> Value {
    let mut spec = spec.clone();
    for field in ["activeDeadlineSeconds", "tolerations", "schedulingGates"] {
        spec.unset(field);
    }
    if gated {
        spec.unset("nodeSelector");
        spec.or_set("affinity", json!({}));
        spec["affinity"].unset("nodeAffinity");
    }
    each_container(&mut spec, |container| drop(container.unset("image")));
    spec
}

pub fn ephemeral_containers(list: &Field, old_spec: &Value, problems: &mut Problems) {
    let kept: BTreeSet<_> = list.items().iter().map(Value::to_string).collect();
    for old in old_spec["ephemeralContainers"].items().iter().filter(|old| !kept.contains(&old.to_string())) {
        problems.forbidden(list, format_args!("the ephemeral container {} may not be changed or removed", old["name"]));
    }
}

/// Lists whose containers do not pair up are taken whole, for `resize` to refuse.
pub fn take_sizes(spec: &mut Value, wanted: &Value) {
    for list in LISTS {
        let (current, wanted) = (spec.items_in(list), wanted[list].items());
        if !current.iter().map(|it| &it["name"]).eq(wanted.iter().map(|it| &it["name"])) {
            spec.set(list, wanted);
            continue;
        }
        for (container, wanted) in current.iter_mut().zip(wanted) {
            container.set("resources", wanted["resources"].clone());
            container.set("resizePolicy", wanted["resizePolicy"].clone());
        }
    }
}

pub fn resize(spec: &Field, old_pod: &Value, problems: &mut Problems) {
    let old = &old_pod["spec"];
    if spec["os"]["name"] == "windows" || !spec["resources"].is_null() {
        return problems.forbidden(spec, "Windows pods and pods with spec.resources cannot be resized");
    }
    for list in LISTS {
        if spec[list].items().len() != old[list].items().len() {
            return problems.forbidden(&spec.at(list), "a resize may not add or remove containers");
        }
        if let Some((renamed, _)) = spec.each(list).zip(old[list].items()).find(|(new, old)| new["name"] != old["name"])
        {
            return problems.forbidden(&renamed.at("name"), "a resize may not rename or reorder containers");
        }
    }
    if qos_class(spec) != qos_class(old) {
        problems.invalid_value(spec, &qos_class(spec).into(), "resizing may not change the pod's QoS class");
    }
    let running = old_pod["status"]["containerStatuses"].items().iter().find(|it| !it["state"]["running"].is_null());
    if running.is_some_and(|status| status["resources"].is_null()) {
        problems.forbidden(spec, "the pod's node does not support resizing");
    }
    for (container, old) in LISTS.iter().flat_map(|list| spec.each(list).zip(old[list].items())) {
        for name in ["requests", "limits"] {
            let amounts = container.at("resources").at(name);
            if old["resources"][name].entries().any(|(resource, _)| amounts[resource].is_null()) {
                problems.forbidden(&amounts, format_args!("{name} cannot be removed"));
            }
        }
    }
    if without_sizes(spec) != without_sizes(old) {
        problems.forbidden(spec, "only the cpu and memory of containers and sidecars can be resized");
    }
}

fn without_sizes(spec: &Value) -> Value {
    let mut spec = spec.clone();
    for list in LISTS {
        for container in
            spec.items_in(list).iter_mut().filter(|it| list == "containers" || it["restartPolicy"] == "Always")
        {
            for amounts in ["requests", "limits"] {
                inside(container, "/resources", |resources| {
                    resources.or_set(amounts, json!({}));
                    resources[amounts].unset("cpu");
                    resources[amounts].unset("memory");
                });
            }
        }
    }
    spec
}
