//! Counts how many evictions each PodDisruptionBudget allows.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::{BUDGETS, DEPLOYMENTS, PODS, REPLICA_SETS, REPLICATION_CONTROLLERS};
use berth_api::{Condition, JsonExt, Key, Object, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, Pod, View};
use serde_json::{Map, Value};

use crate::claim::Selectors;

/// How long an eviction's reservation lasts if its pod is not deleted after all.
const RESERVATION_SECONDS: i64 = 120;

#[derive(Default)]
pub struct Budgets {
    selectors: Selectors,
}

impl Decider for Budgets {
    fn name(&self) -> &'static str {
        "disruption-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let change = &delta.change;
        match delta.key().resource.as_str() {
            BUDGETS => {
                self.selectors.observe(change);
                due.push(delta.key().clone());
            }
            PODS => due.extend(change.states().flat_map(|pod| self.selectors.selecting(BUDGETS, pod))),
            DEPLOYMENTS | REPLICA_SETS | REPLICATION_CONTROLLERS
                if change.removed
                    || change.previous.as_ref().is_none_or(|it| it.generation != change.object.generation) =>
            {
                due.extend(view.list(BUDGETS, &delta.key().namespace).map(|budget| budget.key.clone()));
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, mut decision) = (context.view, Decision::default());
        let Some(budget) = view.get(key) else { return decision };
        let value = budget.value();
        let matching =
            self.selectors.get(key).into_iter().flat_map(|selector| view.pods_matching(&key.namespace, selector));
        let pods: Vec<_> = matching.map(Arc::as_ref).collect();

        let mut reserved = Map::new();
        for pod in pods.iter().filter(|pod| !pod.is_deleting()) {
            let since = &value["status"]["disruptedPods"][pod.key.name.as_str()];
            if let Some(end) =
                Time::of(since).map(|since| since.plus_seconds(RESERVATION_SECONDS)).filter(|end| *end > context.now)
            {
                reserved.insert(pod.key.name.to_string(), since.clone());
                decision.wake_by(end);
            }
        }
        let is_healthy = |pod: &&&Pod| {
            pod.ready_since.is_some() && !pod.is_deleting() && !reserved.contains_key(pod.key.name.as_str())
        };
        let healthy = pods.iter().filter(is_healthy).count() as i64;
        let demand = demand(view, &value["spec"], &pods);
        let (expected, desired) = demand.clone().unwrap_or_default();
        let allowed = if expected > 0 { (healthy - desired).max(0) } else { 0 };

        let mut status = value["status"].clone();
        status.set("observedGeneration", budget.generation);
        status.set("expectedPods", expected);
        status.set("desiredHealthy", desired);
        status.set("currentHealthy", healthy);
        status.set("disruptionsAllowed", allowed);
        status.set("disruptedPods", Some(reserved).filter(|reserved| !reserved.is_empty()));
        let (reason, message) = match &demand {
            Err(why) => ("SyncFailed", why.as_str()),
            Ok(_) => (if allowed > 0 { "SufficientPods" } else { "InsufficientPods" }, ""),
        };
        let condition =
            Condition::new("DisruptionAllowed", allowed > 0, reason, message).set_in(&mut status, context.now);
        condition.set("observedGeneration", budget.generation);
        condition.set("message", message);
        if status != value["status"] {
            decision.write(Write::update_status(budget, value, status));
        }
        decision
    }
}

/// How many pods there should be, and how many of them must stay healthy.
fn demand(view: &View, spec: &Value, pods: &[&Pod]) -> Result<(i64, i64), String> {
    let (least, most_down) = (&spec["minAvailable"], &spec["maxUnavailable"]);
    if let Some(least) = least.as_i64() {
        return Ok((pods.len() as i64, least));
    }
    if least.is_null() && most_down.is_null() {
        return Ok((0, 0));
    }
    let mut workloads = BTreeMap::new();
    for pod in pods.iter().filter(|pod| pod.controller().is_some()) {
        let unknown = || format!("cannot tell how many replicas the controller of pod {} should have", pod.key.name);
        let workload = scalable_controller(view, pod).ok_or_else(unknown)?;
        let workload = scalable_controller(view, workload).unwrap_or(workload);
        workloads.entry(&workload.uid).or_insert_with(|| workload.value()["spec"]["replicas"].int());
    }
    let expected: i64 = workloads.values().sum();
    let desired = least.scaled(expected, true).or_else(|| Some(expected - most_down.scaled(expected, true)?));
    Ok((expected, desired.unwrap_or(expected).max(0)))
}

fn scalable_controller<'a>(view: &'a View, object: &Object) -> Option<&'a Arc<Object>> {
    let owner = object.controller()?;
    let kind =
        view.kinds.by_kind(&owner.api_version, &owner.kind).filter(|kind| kind.subresources.contains(&"scale"))?;
    view.get(&object.key.sibling(&kind.resource, owner.name.clone())).filter(|found| found.uid == owner.uid)
}
