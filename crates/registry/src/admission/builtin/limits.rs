//! The defaults and bounds of a namespace's LimitRanges.

use berth_api::quota::{self, Usage};
use berth_api::resource::LIMIT_RANGES;
use berth_api::{JsonExt, Quantity, Status};
use serde_json::Value;

use super::{containers, objects};
use crate::call::Call;

/// The items of every range in the namespace.
fn limits(call: &Call) -> Vec<Value> {
    let ranges = objects(call, LIMIT_RANGES, &call.key.namespace);
    ranges.iter().flat_map(|range| range.value()["spec"]["limits"].items().to_vec()).collect()
}

pub fn set_defaults(call: &Call, pod: &mut Value) {
    let mut changes = Vec::new();
    for limit in limits(call).iter().filter(|limit| limit["type"] == "Container") {
        for (list, noun) in [("containers", "container"), ("initContainers", "init container")] {
            for container in pod["spec"].items_in(list) {
                for (source, part, word) in [("defaultRequest", "requests", "request"), ("default", "limits", "limit")]
                {
                    let mut names = Vec::new();
                    for (name, amount) in limit[source].entries() {
                        if container["resources"][part].get(name).is_none() {
                            container["resources"][part].set(name, amount.clone());
                            names.push(name.as_str());
                        }
                    }
                    if !names.is_empty() {
                        changes.push(format!("{} {word} for {noun} {}", names.join(", "), container["name"].text()));
                    }
                }
            }
        }
    }
    if !changes.is_empty() {
        let note = format!("LimitRanger plugin set: {}", changes.join("; "));
        pod["metadata"]["annotations"].set("kubernetes.io/limit-ranger", note);
    }
}

pub fn check_pod(call: &Call, pod: &Value) -> Result<(), Status> {
    let (spec, mut breaches) = (&pod["spec"], Vec::new());
    for limit in limits(call) {
        match limit["type"].text() {
            "Container" => {
                for resources in containers(spec).map(|container| &container["resources"]) {
                    check(&limit, &Usage::of(&resources["requests"]), &Usage::of(&resources["limits"]), &mut breaches);
                }
            }
            "Pod" => {
                check(&limit, &quota::pod_total(spec, "requests"), &quota::pod_total(spec, "limits"), &mut breaches)
            }
            _ => {}
        }
    }
    refuse(call, &breaches)
}

pub fn check_claim(call: &Call, claim: &Value, old: Option<&Value>) -> Result<(), Status> {
    let mut breaches = Vec::new();
    // A range that came later must not keep a claim from going.
    if old.is_none_or(|old| old["metadata"]["deletionTimestamp"].is_null()) {
        let requests = Usage::of(&claim["spec"]["resources"]["requests"]);
        for limit in limits(call).iter().filter(|limit| limit["type"] == "PersistentVolumeClaim") {
            check(limit, &requests, &Usage::default(), &mut breaches);
        }
    }
    refuse(call, &breaches)
}

fn check(limit: &Value, requests: &Usage, limits: &Usage, breaches: &mut Vec<String>) {
    let unit = limit["type"].text();
    let (request, ceiling) = (("request", requests), ("limit", limits));
    let capped = if unit == "PersistentVolumeClaim" { [request, ceiling] } else { [ceiling, request] };
    // The first of each pair must be given.
    for (field, word, beyond, parts) in [("min", "minimum", -1, [request, ceiling]), ("max", "maximum", 1, capped)] {
        for (name, bound) in Usage::of(&limit[field]).iter() {
            let rule = format!("{word} {name} usage per {unit} is {bound}");
            let mut given = parts.iter().filter_map(|(part, amounts)| Some((part, amounts.get(name)?)));
            if parts[0].1.get(name).is_none() {
                breaches.push(format!("{rule}.  No {} is specified", parts[0].0));
            } else if let Some((part, amount)) = given.find(|(_, it)| it.minus(bound).nanos().signum() == beyond) {
                breaches.push(format!("{rule}, but {part} is {amount}"));
            }
        }
    }
    for (name, most) in Usage::of(&limit["maxLimitRequestRatio"]).iter() {
        let rule = format!("{name} max limit to request ratio per {unit} is {most}");
        match [requests, limits].map(|amounts| amounts.get(name).map_or(0, Quantity::nanos)) {
            [0, _] => breaches.push(format!("{rule}, but no request is specified or request is 0")),
            [_, 0] => breaches.push(format!("{rule}, but no limit is specified or limit is 0")),
            [request, limit] if limit.saturating_mul(1000) > request.saturating_mul(most.millis().into()) => {
                breaches.push(format!("{rule}, but provided ratio is {:.6}", limit as f64 / request as f64));
            }
            _ => {}
        }
    }
}

fn refuse(call: &Call, breaches: &[String]) -> Result<(), Status> {
    match breaches {
        [] => Ok(()),
        [one] => Err(Status::forbidden(&call.key, one)),
        several => Err(Status::forbidden(&call.key, format!("[{}]", several.join(", ")))),
    }
}
