//! The status of a pod.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{JsonExt, check_label_key, check_subdomain};
use serde_json::Value;

use crate::validate::{Field, Problems, check_address, millis};

pub fn qos_class(spec: &Value) -> &'static str {
    let of_pod = &spec["resources"];
    let containers = spec["containers"].items().iter().chain(spec["initContainers"].items());
    let resources: Vec<_> = match of_pod.get("requests").or(of_pod.get("limits")) {
        Some(_) => vec![of_pod],
        None => containers.map(|container| &container["resources"]).collect(),
    };
    let pair = |it: &Value, name| (millis(&it["requests"][name]), millis(&it["limits"][name]));
    let pairs: Vec<_> = resources.into_iter().flat_map(|it| [pair(it, "cpu"), pair(it, "memory")]).collect();
    if pairs.iter().all(|pair| *pair == (0, 0)) {
        "BestEffort"
    } else if pairs.iter().all(|(request, limit)| request == limit && *limit > 0) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

pub fn check(status: &Field, old_pod: &Value, problems: &mut Problems) {
    problems.immutable(&status.at("qosClass"), &old_pod["status"]["qosClass"]);
    problems.text(&status.at("nominatedNodeName"), check_subdomain);
    problems.all_non_negative(status, &["observedGeneration"]);
    for condition in status.each("conditions") {
        problems.text(&condition.child("Type", &condition["type"]), check_label_key);
        problems.all_non_negative(&condition, &["observedGeneration"]);
    }
    addresses(status, "podIPs", problems);
    addresses(status, "hostIPs", problems);
    if let Some(first) = status.each("hostIPs").next().filter(|first| first["ip"] != status["hostIP"]) {
        problems.invalid(&first.at("ip"), "must be equal to hostIP");
    }
    let claims: BTreeSet<_> = old_pod["spec"]["resourceClaims"].items().iter().map(|it| it["name"].text()).collect();
    for claim in status.each("resourceClaimStatuses") {
        problems.text(&claim.child("name", &claim["resourceClaimName"]), check_subdomain);
        if !claims.contains(claim["name"].text()) {
            problems.invalid(&claim.at("name"), "must be one of the names in spec.resourceClaims");
        }
    }
    problems.unique(status.each("resourceClaimStatuses").map(|claim| claim.at("name")));
    let policy = old_pod["spec"]["restartPolicy"].text();
    for (list, policy) in
        [("containerStatuses", policy), ("initContainerStatuses", policy), ("ephemeralContainerStatuses", "Never")]
    {
        stay_terminated(status, list, policy, old_pod, problems);
    }
}

fn addresses(status: &Field, list: &str, problems: &mut Problems) {
    status.each(list).for_each(|entry| problems.required_text(&entry.holding(&entry["ip"]), check_address));
    let families: BTreeSet<_> = status[list].items().iter().map(|entry| entry["ip"].text().contains(':')).collect();
    if families.len() < status[list].items().len() {
        problems.invalid(&status.at(list), "may have only one address of each family");
    }
}

/// A container that will not be restarted cannot come back to life.
fn stay_terminated(status: &Field, list: &str, policy: &str, old_pod: &Value, problems: &mut Problems) {
    if policy == "Always" {
        return;
    }
    let sidecars = old_pod["spec"]["initContainers"].items().iter().filter(|it| it["restartPolicy"] == "Always");
    let sidecars: BTreeSet<_> = sidecars.map(|sidecar| sidecar["name"].text()).collect();
    let old = old_pod["status"][list].items().iter();
    let exits: BTreeMap<_, _> =
        old.filter_map(|it| Some((it["name"].text(), it["state"].get("terminated")?))).collect();
    for container in
        status.each(list).filter(|it| it["state"]["terminated"].is_null() && !sidecars.contains(it["name"].text()))
    {
        if exits.get(container["name"].text()).is_some_and(|exit| policy == "Never" || exit["exitCode"] == 0) {
            problems.forbidden(&container.at("state"), "may not be transitioned to a non-terminated state");
        }
    }
}
