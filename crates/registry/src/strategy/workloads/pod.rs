//! Pod.

use berth_api::{Condition, JsonExt, Time};
use serde_json::{Value, json};

use super::disabled::{self, Dropped};
use super::pod_defaults::{self, inside};
use super::{advise_on_name, is_new, pod_columns, pod_status, pod_update};
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{self, APPARMOR_PREFIX, Field, MIRROR, Problems, apparmor_profile};

pub struct Pod;

impl Strategy for Pod {
    fn default(&self, pod: &mut Value) {
        pod_defaults::pod(pod);
    }

    fn drop_disabled(&self, pod: &mut Value) -> Dropped {
        disabled::pod_spec(pod, "/spec")
    }

    fn prepare(&self, pod: &mut Value, old: Option<&Value>, now: Time) {
        if let Some(old) = old {
            return pod["status"].or_set("qosClass", old["status"]["qosClass"].clone());
        }
        let (labels, annotations) =
            (pod["metadata"].get("labels").cloned(), pod["metadata"].get("annotations").cloned());
        labels.inspect(|labels| select_by_own_labels(&mut pod["spec"], labels));
        annotations.inspect(|annotations| copy_apparmor_annotations(&mut pod["spec"], annotations));
        let mut status = json!({"phase": "Pending", "qosClass": pod_status::qos_class(&pod["spec"])});
        if pod["spec"].get("schedulingGates").is_some() {
            let message = "Scheduling is blocked due to non-empty scheduling gates";
            Condition::new("PodScheduled", false, "SchedulingGated", message).set_in(&mut status, now);
        }
        pod.set("status", status);
    }

    fn validate(&self, pod: &Field, problems: &mut Problems) {
        let spec = pod.at("spec");
        validate::pod(pod, problems);
        advise_on_name(pod, problems);
        for container in spec.each("containers").chain(spec.each("initContainers")) {
            if container["image"].text().trim() != container["image"].text() {
                problems.invalid(&container.at("image"), "must not have leading or trailing whitespace");
            }
        }
        if spec["serviceAccountName"].is_null() {
            let sources = spec.each("volumes").flat_map(|volume| volume.each("projected.sources"));
            sources.for_each(|it| problems.all_forbidden(&it, &["serviceAccountToken"], "needs serviceAccountName"));
        }
        if is_new(pod) {
            problems.all_forbidden(&spec, &["ephemeralContainers"], "cannot be set on create");
            if !spec["schedulingGates"].is_null() {
                problems.all_forbidden(
                    &spec,
                    &["nodeName"],
                    "cannot be set until all schedulingGates have been cleared",
                );
            }
        }
    }

    fn validate_update(&self, pod: &Field, old: &Value, problems: &mut Problems) {
        problems.warnings.clear();
        pod_update::annotations(pod, old, problems);
        pod_update::spec(&pod.at("spec"), &old["spec"], problems);
    }

    fn validate_status(&self, pod: &Field, old: &Value, problems: &mut Problems) {
        pod_update::annotations(pod, old, problems);
        pod_status::check(&pod.at("status"), old, problems);
    }

    fn with_part(&self, subresource: &str, body: &Value, old: &Value) -> Value {
        let mut pod = old.clone();
        match subresource {
            "resize" => pod_update::take_sizes(&mut pod["spec"], &body["spec"]),
            _ => pod["spec"].set("ephemeralContainers", body["spec"]["ephemeralContainers"].clone()),
        }
        pod
    }

    fn validate_part(&self, subresource: &str, pod: &Field, old: &Value, problems: &mut Problems) {
        validate::pod(pod, problems);
        problems.warnings.clear();
        match subresource {
            _ if !pod["metadata"]["annotations"][MIRROR].is_null() => {
                problems.forbidden(&pod.at("spec"), "a mirror pod cannot be changed");
            }
            "resize" => pod_update::resize(&pod.at("spec"), old, problems),
            _ => pod_update::ephemeral_containers(&pod.at("spec.ephemeralContainers"), &old["spec"], problems),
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

/// Turns `matchLabelKeys` and `mismatchLabelKeys` into requirements on the values that this pod has.
fn select_by_own_labels(spec: &mut Value, labels: &Value) {
    let extend = |term: &mut Value| {
        for (list, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
            for key in term.get(list).cloned().unwrap_or_default().items() {
                if let (Some(value), Some(selector)) = (labels.get(key.text()), term.get_mut("labelSelector")) {
                    selector.push_to("matchExpressions", json!({"key": key, "operator": operator, "values": [value]}));
                }
            }
        }
    };
    spec.items_in("topologySpreadConstraints").iter_mut().for_each(extend);
    for path in ["/affinity/podAffinity", "/affinity/podAntiAffinity"] {
        inside(spec, path, |affinity| {
            affinity.items_in("requiredDuringSchedulingIgnoredDuringExecution").iter_mut().for_each(extend);
            for preferred in affinity.items_in("preferredDuringSchedulingIgnoredDuringExecution") {
                inside(preferred, "/podAffinityTerm", extend);
            }
        });
    }
}

fn copy_apparmor_annotations(spec: &mut Value, annotations: &Value) {
    if spec.pointer("/os/name").is_some_and(|name| name == "windows") {
        return;
    }
    let of_pod = spec.pointer("/securityContext/appArmorProfile").cloned();
    pod_defaults::each_container(spec, |container| {
        let annotation = &annotations[format!("{APPARMOR_PREFIX}{}", container["name"].text())];
        let profile = apparmor_profile(annotation.text()).filter(|profile| profile["localhostProfile"] != "");
        if profile.is_some() && profile != of_pod {
            container["securityContext"].or_set("appArmorProfile", profile);
        }
    });
}
