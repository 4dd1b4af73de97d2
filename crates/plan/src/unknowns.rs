//! What a forecast cannot know, as far as it bears on this operation.

use std::collections::BTreeSet;

use berth_api::resource::*;
use berth_api::{JsonExt, Key, Labels, Selector};
use berth_snapshot::Snapshot;
use serde::Deserialize;
use serde_json::Value;

use crate::base::Base;
use crate::reading::Run;
use crate::text::some_of;
use crate::workload::Workload;
use crate::{EventKind, Operation};

/// What bears on whether a pod is made, and where it fits.
const CONSULTED: [&str; 9] = [
    NAMESPACES,
    PRIORITY_CLASSES,
    RESOURCE_QUOTAS,
    LIMIT_RANGES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    AUTOSCALERS,
    MUTATING_WEBHOOKS,
    VALIDATING_WEBHOOKS,
];

/// The names of the configurations whose webhooks are asked about this operation on this resource.
pub fn webhooks(snapshot: &Snapshot, configurations: &str, resource: &str, operation: &str) -> Vec<String> {
    let asked = snapshot.all(configurations).iter().filter(|configuration| {
        configuration.content()["webhooks"].items().iter().any(|webhook| is_asked(webhook, resource, operation))
    });
    asked.map(|configuration| configuration.key.name.to_string()).collect()
}

fn is_asked(webhook: &Value, resource: &str, operation: &str) -> bool {
    let has = |list: &Value, wanted: &[&str]| list.items().iter().any(|item| wanted.contains(&item.text()));
    let wildcards = if resource.contains('/') { ["*/*", "pods/*"] } else { ["*/*", "*"] };
    let matches = |rule: &Value| {
        has(&rule["apiGroups"], &["", "*"])
            && has(&rule["operations"], &[operation, "*"])
            && (has(&rule["resources"], &[resource]) || has(&rule["resources"], &wildcards))
    };
    webhook["rules"].items().iter().any(matches)
}

/// Whether the webhook fails closed on the new pods of one of these namespaces, and no pod is there to answer for it.
fn is_in_the_way(base: &Base, webhook: &Value, namespaces: &BTreeSet<&str>) -> bool {
    let scope = Selector::deserialize(&webhook["namespaceSelector"]).ok();
    let covers = |name: &&str| {
        let namespace = base.view.get(&Key::namespace(*name));
        scope.as_ref().zip(namespace).is_none_or(|(scope, namespace)| scope.matches(&namespace.labels))
    };
    let service = &webhook["clientConfig"]["service"];
    let key = Key::new(SERVICES, service["namespace"].text(), service["name"].text());
    let is_down = || match base.view.get(&key) {
        None => service.is_object() && base.snapshot.knows_in(SERVICES, &key.namespace),
        Some(service) => {
            let labels = Labels::deserialize(&service.content()["spec"]["selector"]).unwrap_or_default();
            let selector = Selector::exactly(&labels);
            !selector.0.is_empty() && !base.view.pods_matching(&key.namespace, &selector).any(|pod| pod.is_healthy())
        }
    };
    webhook["failurePolicy"] != "Ignore"
        && is_asked(webhook, "pods", "CREATE")
        && namespaces.iter().any(covers)
        && is_down()
}

/// What is missing without which no run is worth a verdict. Each follows "It depends on".
pub fn blind_spots(base: &Base, operation: &Operation, run: &Run) -> Vec<String> {
    let (snapshot, mut found) = (&base.snapshot, Vec::new());
    if !snapshot.is_whole(PODS) {
        found.push("the pods of the namespaces that were not captured".into());
    }
    let evicted = run.events.iter().filter(|event| event.kind == EventKind::Evicted);
    let mut namespaces = evicted.filter_map(|event| Some(event.object.split_once('/')?.0));
    if heeds_budgets(operation) && namespaces.any(|namespace| !snapshot.knows_in(BUDGETS, namespace)) {
        found.push("disruption budgets, which were not captured".into());
    }
    // A workload that was short before gets pods in every run, whatever the operation.
    let is_apply = matches!(operation, Operation::Apply(_));
    let applied = run.events.iter().filter(|event| event.kind == EventKind::Applied).map(|event| &event.object);
    let moved = run.moves.iter().filter(|it| it.from.is_some()).filter_map(|it| it.replacement.as_ref());
    let names = applied.filter(|_| is_apply && !run.moves.is_empty()).chain(moved);
    let namespaces: BTreeSet<_> = names.filter_map(|name| Some(name.split_once('/')?.0)).collect();
    for configuration in [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].into_iter().flat_map(|kind| snapshot.all(kind)) {
        if configuration.content()["webhooks"].items().iter().any(|it| is_in_the_way(base, it, &namespaces)) {
            found.push(format!("webhook {}, which is down and so refuses new pods", configuration.key.name));
        }
    }
    found
}

fn heeds_budgets(operation: &Operation) -> bool {
    matches!(operation, Operation::Rollout(_)) || matches!(operation, Operation::Drain(it) if !it.disable_eviction)
}

pub fn of(base: &Base, operation: &Operation, run: &Run) -> Vec<String> {
    let (snapshot, mut found) = (&base.snapshot, run.unknowns.clone());
    let mut tell = |names: BTreeSet<String>, sentence: &dyn Fn(String) -> String| {
        found.extend((!names.is_empty()).then(|| sentence(some_of(&names))));
    };
    let hooks = |resource, applies: bool| {
        let all = [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].map(|kind| webhooks(snapshot, kind, resource, "CREATE"));
        all.into_iter().flatten().filter(|_| applies).collect()
    };
    let has_moves = !run.moves.is_empty();
    tell(hooks("pods/eviction", has_moves && heeds_budgets(operation)), &|it| {
        format!("Webhooks may refuse evictions: {it}.")
    });
    tell(hooks("pods", has_moves), &|it| format!("Webhooks may change or refuse new pods: {it}."));
    let all_hooks = [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].into_iter().flat_map(|kind| snapshot.all(kind));
    let all_hooks = all_hooks.filter(|_| matches!(operation, Operation::Apply(_))).map(|it| it.key.full_name());
    tell(all_hooks.collect(), &|it| format!("Webhooks were not asked about the manifests: {it}."));

    let workloads =
        |test: &dyn Fn(&Workload) -> bool| run.workloads.iter().filter(|it| test(it)).map(Workload::name).collect();
    let is_operated = |workload: &Workload| {
        workload.key.resource.is_empty()
            || base.view.get(&workload.key).and_then(|it| it.controller()).is_some_and(|owner| owner.kind != "CronJob")
    };
    tell(workloads(&is_operated), &|it| format!("An operator, which is not run, looks after {it}."));
    let is_missing = |workload: &Workload| {
        !workload.key.resource.is_empty()
            && base.view.get(&workload.key).is_none()
            && !workload.pods(&base.view).is_empty()
    };
    tell(workloads(&is_missing), &|it| format!("Not captured, and taken to replace each pod with a copy: {it}."));
    let is_autoscaled = |workload: &Workload| {
        snapshot.list(AUTOSCALERS, &workload.key.namespace).iter().any(|autoscaler| {
            let target = autoscaler.content()["spec"].unset("scaleTargetRef");
            target["kind"] == workload.kind.as_str() && target["name"] == workload.key.name.as_str()
        })
    };
    tell(workloads(&is_autoscaled), &|it| format!("An autoscaler, which is not run, may resize {it}."));
    let first_pod = |workload: &Workload| workload.pods(&base.view).first().map(|pod| (*pod).clone());
    let has_claims =
        |workload: &Workload| !base.is_berth() && first_pod(workload).is_some_and(|it| it.shape.has_claims());
    tell(workloads(&has_claims), &|it| format!("The time and limits for attaching volumes are not counted for {it}."));
    let has_devices =
        |it: &Workload| first_pod(it).is_some_and(|pod| pod.content()["spec"]["resourceClaims"].is_array());
    tell(workloads(&has_devices), &|it| format!("Resource claims are not counted for {it}."));

    let finalizers = run.blockers.iter().filter(|it| it.reason == "Finalizers").flat_map(|it| &it.by);
    tell(finalizers.map(ToString::to_string).collect(), &|it| format!("Something that is not run may remove {it}."));
    let scalers = snapshot.all(DEPLOYMENTS).iter().filter(|deployment| {
        !run.stranded.is_empty()
            && ["cluster-autoscaler", "karpenter"].iter().any(|it| deployment.key.name.contains(it))
    });
    tell(scalers.map(|it| it.key.full_name()).collect(), &|it| format!("A node autoscaler may make room: {it}."));
    let checks = snapshot.all(MACHINE_HEALTH_CHECKS).iter().filter(|_| !base.lost.is_empty());
    tell(checks.map(|it| it.key.full_name()).collect(), &|it| format!("Health checks may replace the machines: {it}."));

    let uncaptured: Vec<_> =
        CONSULTED.into_iter().filter(|resource| has_moves && !snapshot.is_whole(resource)).collect();
    let plurals: Vec<_> = uncaptured.iter().filter_map(|resource| resource.split('.').next()).collect();
    found.extend((!plurals.is_empty()).then(|| format!("Not captured: {}.", plurals.join(", "))));
    found.extend((!base.lost.is_empty()).then(|| "A node is taken to have the default grace of 50s.".into()));
    if !base.is_berth() && has_moves {
        found.push("The scheduler and controllers are taken to have the default settings of Kubernetes 1.34.".into());
    }
    found
}
