//! Warnings about a disruption budget that would block a drain: it allows no eviction, or it overlaps another.

use berth_api::resource::{BUDGETS, DEPLOYMENTS, PODS, REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS};
use berth_api::{JsonExt, Labels, Object, Query, Selector};
use serde::Deserialize;
use serde_json::Value;

use crate::admission::Operation;
use crate::call::Call;

pub fn warn(call: &mut Call<'_>, operation: Operation, budget: &Value) {
    if call.kind.resource != BUDGETS || !call.subresource.is_empty() || operation == Operation::Delete {
        return;
    }
    let Some(selector) = selector_of(budget) else { return };
    let list = |resource| {
        call.registry.store.list(&Query { namespace: call.key.namespace.clone(), ..Query::all(resource) }).items
    };
    let workloads = [DEPLOYMENTS, REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS].into_iter().flat_map(list);
    let (mut covered, sizes): (Vec<_>, Vec<_>) =
        workloads.filter_map(|workload| template_of(&workload)).filter(|(labels, _)| selector.matches(labels)).unzip();
    let pods: Vec<_> = list(PODS).into_iter().filter(|pod| selector.matches(&pod.labels)).collect();
    covered.extend(pods.iter().map(|pod| pod.labels.clone()));

    let mut warnings = Vec::from_iter(never_allows(&budget["spec"], sizes.iter().sum(), pods.len() as i64));
    for other in list(BUDGETS).iter().filter(|other| other.key.name != budget["metadata"]["name"].text()) {
        let overlaps = |theirs: Selector| {
            narrows(&selector, &theirs) || narrows(&theirs, &selector) || covered.iter().any(|it| theirs.matches(it))
        };
        if selector_of(&other.value()).is_some_and(overlaps) {
            let name = &other.key.name;
            warnings.push(format!("spec.selector: overlaps budget {name}; a pod under both can never be evicted"));
        }
    }
    // Admission runs again after a conflict.
    warnings.retain(|warning| !call.warnings.contains(warning));
    call.warnings.append(&mut warnings);
}

fn selector_of(budget: &Value) -> Option<Selector> {
    Option::deserialize(&budget["spec"]["selector"]).ok()?
}

/// The labels and number of a workload's pods, unless a Deployment speaks for it.
fn template_of(workload: &Object) -> Option<(Labels, i64)> {
    if workload.controller().is_some_and(|owner| owner.kind == "Deployment") {
        return None;
    }
    let spec = workload.value().unset("spec");
    Some((Labels::deserialize(&spec["template"]["metadata"]["labels"]).ok()?, spec["replicas"].int()))
}

/// Whether `wide` matches all that `narrow` does.
fn narrows(narrow: &Selector, wide: &Selector) -> bool {
    wide.0.iter().all(|requirement| narrow.0.contains(requirement))
}

fn never_allows(spec: &Value, replicas: i64, pods: i64) -> Option<String> {
    let (least, most_down) = (&spec["minAvailable"], &spec["maxUnavailable"]);
    let size = if least.is_number() { replicas.max(pods) } else { replicas };
    let cause = if least.is_null() && most_down.is_null() {
        "spec: has neither minAvailable nor maxUnavailable".into()
    } else if most_down.scaled(100, true) == Some(0) {
        "spec.maxUnavailable: is zero".into()
    } else if least == "100%" {
        "spec.minAvailable: is 100%".into()
    } else if size > 0 && least.scaled(size, true)? >= size {
        format!("spec.minAvailable: needs every selected pod (there are {size})")
    } else {
        return None;
    };
    Some(format!("{cause}, so this budget can never allow an eviction and will block drains"))
}
