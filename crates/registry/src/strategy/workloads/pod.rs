//! Pod.

use std::collections::BTreeSet;

use berth_api::{Condition, JsonExt, Quantity, Time};
use serde_json::{Value, json};

use super::{pod_columns, pod_defaults};
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{self, Field, Problems};

pub struct Pod;

impl Strategy for Pod {
    fn default(&self, pod: &mut Value) {
        let spec = &mut pod["spec"];
        pod_defaults::pod_spec(spec);
        spec.or_set("enableServiceLinks", true);
        if spec["terminationGracePeriodSeconds"].int() < 0 {
            spec.set("terminationGracePeriodSeconds", 1);
        }
        let host_network = spec.get("hostNetwork").is_some();
        pod_defaults::each_container(spec, |container| {
            for (name, limit) in container["resources"].get("limits").cloned().unwrap_or_default().entries() {
                container["resources"]["requests"].or_set(name, limit.clone());
            }
            for port in container.items_in("ports").iter_mut().filter(|_| host_network) {
                port.or_set("hostPort", port["containerPort"].clone());
            }
        });
    }

    fn prepare(&self, pod: &mut Value, old: Option<&Value>, now: Time) {
        if let Some(old) = old {
            return pod["status"].or_set("qosClass", old["status"]["qosClass"].clone());
        }
        let mut status = json!({"phase": "Pending", "qosClass": qos_class(&pod["spec"])});
        if pod["spec"].get("schedulingGates").is_some() {
            let message = "Scheduling is blocked due to non-empty scheduling gates";
            Condition::new("PodScheduled", false, "SchedulingGated", message).set_in(&mut status, now);
        }
        pod.set("status", status);
    }

    fn validate(&self, pod: &Field, problems: &mut Problems) {
        let spec = pod.at("spec");
        validate::pod_spec(&spec, problems);
        if let Some(node) = spec.present("nodeName").filter(|_| !spec["schedulingGates"].is_null()) {
            problems.forbidden(&node, "cannot be set until all schedulingGates have been cleared");
        }
    }

    fn validate_update(&self, pod: &Field, old: &Value, problems: &mut Problems) {
        let (spec, old) = (pod.at("spec"), &old["spec"]);
        let texts = |list: &Value| -> BTreeSet<String> {
            let without_seconds = |mut item: Value| (item.unset("tolerationSeconds"), item.to_string()).1;
            list.items().iter().cloned().map(without_seconds).collect()
        };
        if !texts(&spec["tolerations"]).is_superset(&texts(&old["tolerations"])) {
            problems.forbidden(&spec.at("tolerations"), "an existing toleration can change only its tolerationSeconds");
        }
        if !texts(&spec["schedulingGates"]).is_subset(&texts(&old["schedulingGates"])) {
            problems.forbidden(&spec.at("schedulingGates"), "gates can only be removed");
        }
        let deadline = |spec: &Value| spec["activeDeadlineSeconds"].as_i64().unwrap_or(i64::MAX);
        if deadline(&spec) > deadline(old) {
            problems.invalid(&spec.at("activeDeadlineSeconds"), "can only be shortened");
        }
        let gated = !old["schedulingGates"].is_null();
        let (new, old) = (fixed_part(&spec, gated), fixed_part(old, gated));
        if let Some((name, _)) = new.entries().chain(old.entries()).find(|(name, _)| new[name] != old[name]) {
            let allowed = "container images, activeDeadlineSeconds, tolerations and schedulingGates";
            problems.forbidden(
                &spec,
                format_args!("pod updates may not change fields other than {allowed}, but spec.{name} changed"),
            );
        }
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn grace_seconds(&self, pod: &Value, requested: Option<i64>) -> i64 {
        let has_nothing_to_stop =
            pod["spec"]["nodeName"].is_null() || matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed");
        let standing =
            pod["metadata"].get("deletionGracePeriodSeconds").unwrap_or(&pod["spec"]["terminationGracePeriodSeconds"]);
        match requested.unwrap_or(standing.int()) {
            _ if has_nothing_to_stop => 0,
            ..0 => 1,
            seconds => seconds,
        }
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &'static [Column] {
        pod_columns::COLUMNS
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
    pod_defaults::each_container(&mut spec, |container| drop(container.unset("image")));
    spec
}

fn qos_class(spec: &Value) -> &'static str {
    let amount = |value: &Value| Quantity::of(value).map_or(0, Quantity::millis);
    let containers = spec["containers"].items().iter().chain(spec["initContainers"].items());
    let pairs: Vec<_> = containers
        .map(|container| &container["resources"])
        .flat_map(|resources| {
            ["cpu", "memory"].map(|name| (amount(&resources["requests"][name]), amount(&resources["limits"][name])))
        })
        .collect();
    if pairs.iter().all(|pair| *pair == (0, 0)) {
        "BestEffort"
    } else if pairs.iter().all(|(request, limit)| request == limit && *limit > 0) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}
