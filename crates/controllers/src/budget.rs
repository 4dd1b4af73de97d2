//! Counts how many evictions each PodDisruptionBudget allows.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::{BUDGETS, DEFINITIONS, DEPLOYMENTS, PODS, REPLICA_SETS};
use berth_api::{Condition, JsonExt, Key, Notice, Object, Owner, Write};
use berth_view::{Budget, Context, Decider, Decision, Delta, Pod, View};
use serde_json::Map;
use smol_str::SmolStr;

use crate::scale::Scale;

/// How long an eviction's reservation lasts if its pod is not deleted after all.
const RESERVATION_SECONDS: i64 = 120;

/// A budget's pods are counted when it is first decided, and from then on one change at a time.
#[derive(Default)]
pub struct Budgets(BTreeMap<Key, Option<Census>>);

#[derive(Default)]
struct Census {
    pods: i64,
    healthy: i64,
    /// By UID, with how many of the pods each has.
    controllers: BTreeMap<SmolStr, (Owner, i64)>,
}

impl Census {
    fn of(view: &View, budget: &Budget) -> Self {
        let (mut census, namespace) = (Self::default(), &budget.object.key.namespace);
        let pods = budget.spec.selector.iter().flat_map(|selector| view.pods_matching(namespace, selector));
        pods.for_each(|pod| census.count(pod, 1));
        census
    }

    fn count(&mut self, pod: &Pod, sign: i64) {
        self.pods += sign;
        self.healthy += if pod.is_healthy() { sign } else { 0 };
        if let Some(owner) = pod.controller() {
            let (_, count) = self.controllers.entry(owner.uid.clone()).or_insert_with(|| (owner.clone(), 0));
            *count += sign;
            if *count == 0 {
                self.controllers.remove(&owner.uid);
            }
        }
    }

    /// How many pods there should be, and how many of them must stay healthy.
    fn demand(&self, view: &View, budget: &Budget) -> Result<(i64, i64), String> {
        let (least, most_down) = (&budget.spec.min_available, &budget.spec.max_unavailable);
        if let Some(least) = least.as_i64() {
            return Ok((self.pods, least));
        }
        if least.is_null() && most_down.is_null() {
            return Ok((0, 0));
        }
        let sizes = self.controllers.values().map(|(owner, _)| {
            let unknown = || format!("cannot tell how many replicas {} {} should have", owner.kind, owner.name);
            workload_size(view, &budget.object.key, owner).ok_or_else(unknown)
        });
        let expected = sizes.collect::<Result<BTreeMap<_, _>, _>>()?.into_values().fold(0, i64::saturating_add);
        let desired = least.scaled(expected, true).or_else(|| Some(expected - most_down.scaled(expected, true)?));
        Ok((expected, desired.unwrap_or(expected).max(0)))
    }
}

impl Decider for Budgets {
    fn name(&self) -> &'static str {
        "disruption-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        let essence = |object: &Object| (object.generation, object.controller().map(|owner| owner.uid.clone()));
        let is_reshaped = || change.removed || change.previous.as_deref().map(essence) != Some(essence(&change.object));
        match key.resource.as_str() {
            BUDGETS => {
                if change.removed {
                    self.0.remove(key);
                } else if is_reshaped() {
                    self.0.insert(key.clone(), None);
                }
                due.push(key.clone());
            }
            _ if self.0.is_empty() => {}
            PODS => self.observe_pod(view, delta, due),
            DEFINITIONS => due.extend(self.0.keys().cloned()),
            resource if is_scalable(view, resource) && is_reshaped() => {
                due.extend(view.list(BUDGETS, &key.namespace).map(|budget| budget.key.clone()));
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, mut decision) = (context.view, Decision::default());
        let Some(budget) = view.budget(key) else { return decision };
        let census = self.0.entry(key.clone()).or_default().get_or_insert_with(|| Census::of(view, budget));
        let (mut healthy, mut reserved) = (census.healthy, Map::new());
        for (name, since) in &budget.status.disrupted_pods {
            let is_pending = |pod: &&Arc<Pod>| {
                !pod.is_deleting() && pod.created <= *since && view.budgets_of(pod).any(|it| it.object.key == *key)
            };
            let end = since.plus_seconds(RESERVATION_SECONDS);
            if let Some(pod) =
                view.pod(&key.sibling(PODS, name.clone())).filter(is_pending).filter(|_| end > context.now)
            {
                healthy -= i64::from(pod.is_healthy());
                reserved.insert(name.to_string(), (*since).into());
                decision.wake_by(end);
            }
        }
        let demand = census.demand(view, budget);
        let (expected, desired) = demand.clone().unwrap_or_default();
        let allowed = if expected > 0 { (healthy - desired).max(0) } else { 0 };

        let value = budget.object.content();
        let mut status = value["status"].clone();
        status.set("observedGeneration", budget.object.generation);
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
        condition.set("observedGeneration", budget.object.generation);
        condition.set("message", message);
        if status != value["status"] {
            decision.write(Write::update_status(&budget.object, value, status));
            let failure =
                demand.err().map(|why| Notice::warning(&budget.object, "CalculateExpectedPodCountFailed", why));
            decision.notices.extend(failure);
        }
        decision
    }
}

impl Budgets {
    fn observe_pod(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (before, after) = (delta.pod.before.as_deref(), delta.pod.after.as_deref());
        let counted = |pod: &Pod| (Arc::as_ptr(&pod.shape), pod.is_healthy(), pod.is_deleting());
        if before.map(counted) == after.map(counted) {
            return;
        }
        for (pod, sign) in before.map(|pod| (pod, -1)).into_iter().chain(after.map(|pod| (pod, 1))) {
            for key in view.budgets_of(pod).map(|budget| &budget.object.key) {
                self.0.get_mut(key).into_iter().flatten().for_each(|census| census.count(pod, sign));
                due.push(key.clone());
            }
        }
    }
}

fn is_scalable(view: &View, resource: &str) -> bool {
    view.kinds.by_resource(resource).is_some_and(|kind| kind.subresources.contains(&"scale"))
}

/// The UID and wanted size of a pod's controller or, for a ReplicaSet of a Deployment, of that Deployment.
fn workload_size<'a>(view: &'a View, budget: &Key, owner: &Owner) -> Option<(&'a SmolStr, i64)> {
    let find = |resource: &str, owner: &Owner| {
        view.get(&budget.sibling(resource, owner.name.clone())).filter(|found| found.uid == owner.uid)
    };
    let resource = &view.kinds.by_kind(&owner.api_version, &owner.kind)?.storage;
    let mut workload = find(resource, owner).filter(|_| is_scalable(view, resource))?;
    if let Some(parent) = workload.controller().filter(|parent| resource == REPLICA_SETS && parent.kind == "Deployment")
    {
        workload = find(DEPLOYMENTS, parent).unwrap_or(workload);
    }
    Some((&workload.uid, Scale::of(view, workload).size))
}
