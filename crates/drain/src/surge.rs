//! Starting a Deployment's replacements before its pods go, by raising `spec.replicas` for a while.
//!
//! The same write records both sizes in a label, so that any later drain can put the Deployment back. An annotation
//! would be copied to its ReplicaSets, and return with a rollback.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::{DEPLOYMENTS, REPLICA_SETS};
use berth_api::{JsonExt, Key, Object, Write, find_condition};
use berth_view::{Budget, Context, Decision, Pod, View};
use serde_json::json;

use crate::{Drain, Hold};

const LABEL: &str = "berth.dev/surge";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

#[derive(Default)]
pub struct Surges(BTreeMap<Key, Stage>);

#[derive(Clone, PartialEq)]
enum Stage {
    Raised,
    Refused(String),
    Undone,
    /// Something else, such as an autoscaler, changed the size meanwhile. Its pods are evicted in the plain way.
    Overruled,
}

impl Surges {
    pub fn touched(&self) -> Vec<Key> {
        self.0.keys().cloned().collect()
    }

    pub fn are_undone(&self) -> bool {
        !self.0.values().any(|stage| *stage == Stage::Raised)
    }
}

/// A Deployment's pods, by where they are.
struct Census<'a> {
    /// Its size without a surge.
    size: i64,
    ready_elsewhere: i64,
    /// Ready, and on a drained node.
    leaving: Vec<&'a Arc<Pod>>,
    unplaced: Option<&'a Arc<Pod>>,
}

impl Drain {
    pub(crate) fn size_deployment(&mut self, key: &Key, context: &Context) -> Decision {
        let view = context.view;
        let Some(deployment) = view.get(key) else {
            self.surges.0.remove(key);
            return Decision::default();
        };
        let census = self.census(view, deployment).filter(|_| self.may_disturb(context.now));
        let census = census.filter(|census| !census.leaving.is_empty());
        let is_ours = census.is_some() || self.surges.0.contains_key(key);
        let (stage, write) = match (recorded_sizes(deployment), census) {
            (Some((_, raised)), _) if raised != replicas(deployment) => (Stage::Overruled, undo_surge(deployment)),
            // Another drain may be at work on it.
            (Some(_), None) if !is_ours && pods_of(view, deployment).any(|pod| is_on_cordoned_node(view, pod)) => {
                return Decision::default();
            }
            (Some(_), Some(census)) if !census.awaits_scale_down() => (Stage::Raised, None),
            (Some(_), _) => (Stage::Raised, undo_surge(deployment)),
            (None, Some(census)) if census.ready_elsewhere < census.size => {
                let stage = context.refusal.map_or(Stage::Raised, |refusal| Stage::Refused(refusal.message.clone()));
                (stage, Some(census.raise(deployment)))
            }
            (None, _) if is_ours => (Stage::Undone, None),
            (None, _) => return Decision::default(),
        };
        let wake_at = self.options.deadline.filter(|deadline| *deadline > context.now);
        if self.surges.0.get(key) != Some(&Stage::Overruled) {
            self.surges.0.insert(key.clone(), stage);
        }
        Decision { wake_at, ..write.into_iter().collect() }
    }

    /// `None` if the pod may be evicted as far as surging goes.
    pub(crate) fn surge_hold(&self, view: &View, pod: &Pod, decision: &mut Decision) -> Option<Hold> {
        let object = deployment_of(view, pod).filter(|_| self.options.surge && pod.ready_since.is_some())?;
        let (census, deployment) = (self.census(view, object)?, object.key.name.clone());
        if census.ready_elsewhere < census.size {
            let why_unplaced = |pod: &Arc<Pod>| {
                find_condition(&pod.value()["status"], "PodScheduled")["message"].as_str().map(str::to_owned)
            };
            let why_uncreated = |set: &Arc<Object>| {
                find_condition(&set.value()["status"], "ReplicaFailure")["message"].as_str().map(str::to_owned)
            };
            let obstacle = match self.surges.0.get(&object.key) {
                Some(Stage::Refused(answer)) => Some(answer.clone()),
                _ => census
                    .unplaced
                    .and_then(why_unplaced)
                    .or_else(|| view.dependents(&object.uid).find_map(why_uncreated)),
            };
            return Some(Hold::Replacement {
                deployment,
                ready: census.ready_elsewhere,
                needed: census.size,
                obstacle,
            });
        }
        if pod.deletion_cost == i32::MIN {
            return Some(Hold::ScaleDown { deployment });
        }
        let mut budgets = view.budgets_of(pod).peekable();
        (recorded_sizes(object).is_some() && budgets.peek().is_some() && budgets.all(wants_every_replica)).then(|| {
            let first_to_go = json!({"metadata": {"annotations": {DELETION_COST: i32::MIN.to_string()}}});
            decision.write(Write::amend(pod, first_to_go));
            Hold::ScaleDown { deployment }
        })
    }

    /// `None` if the Deployment may not surge. Recreate says that its pods must not overlap.
    fn census<'a>(&self, view: &'a View, deployment: &'a Object) -> Option<Census<'a>> {
        let is_overruled = self.surges.0.get(&deployment.key) == Some(&Stage::Overruled);
        if is_overruled || deployment.is_deleting() || deployment.value()["spec"]["strategy"]["type"] == "Recreate" {
            return None;
        }
        let size = recorded_sizes(deployment).map_or_else(|| replicas(deployment), |(size, _)| size);
        let mut census = Census { size, ready_elsewhere: 0, leaving: Vec::new(), unplaced: None };
        for pod in pods_of(view, deployment) {
            match self.report().waiting.get(&pod.key) {
                _ if pod.node.is_none() => census.unplaced = Some(pod),
                _ if pod.ready_since.is_none() => {}
                Some(Hold::ComesBack { .. }) => {}
                Some(_) => census.leaving.push(pod),
                None => census.ready_elsewhere += 1,
            }
        }
        Some(census)
    }
}

impl Census<'_> {
    fn raise(&self, deployment: &Object) -> Write {
        let raised = self.size + self.leaving.len() as i64;
        let labels = json!({LABEL: format!("{}-to-{raised}", self.size)});
        Write::amend(deployment, json!({"metadata": {"labels": labels}, "spec": {"replicas": raised}}))
    }

    fn awaits_scale_down(&self) -> bool {
        self.ready_elsewhere >= self.size && self.leaving.iter().all(|pod| pod.deletion_cost == i32::MIN)
    }
}

/// The write that puts a surged Deployment back. A size that someone else has set since is kept.
pub fn undo_surge(deployment: &Object) -> Option<Write> {
    let (size, raised) = recorded_sizes(deployment)?;
    let mut patch = json!({"metadata": {"labels": {LABEL: null}}});
    patch.set("spec", (replicas(deployment) == raised).then(|| json!({"replicas": size})));
    Some(Write::amend(deployment, patch))
}

/// Such a budget grows with the surge and so never allows an eviction. Shrinking again keeps it met throughout.
fn wants_every_replica(budget: &Budget) -> bool {
    let status = &budget.status;
    !budget.spec.min_available.is_number()
        && status.expected_pods > 0
        && status.desired_healthy == status.expected_pods
        && status.current_healthy == status.expected_pods
}

fn recorded_sizes(deployment: &Object) -> Option<(i64, i64)> {
    let (size, raised) = deployment.labels.get(LABEL)?.split_once("-to-")?;
    Some((size.parse::<i32>().ok()?.into(), raised.parse::<i32>().ok()?.into()))
}

fn replicas(deployment: &Object) -> i64 {
    deployment.value()["spec"]["replicas"].int()
}

pub fn deployment_of<'a>(view: &'a View, pod: &Object) -> Option<&'a Arc<Object>> {
    let controller = |object: &Object, resource| {
        let owner = object.controller()?;
        view.get(&object.key.sibling(resource, owner.name.clone())).filter(|found| found.uid == owner.uid)
    };
    controller(controller(pod, REPLICA_SETS)?, DEPLOYMENTS)
}

fn pods_of<'a>(view: &'a View, deployment: &Object) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
    let objects = view.dependents(&deployment.uid).flat_map(|set| view.dependents(&set.uid));
    objects.filter_map(|object| view.pod(&object.key)).filter(|pod| pod.is_active())
}

fn is_on_cordoned_node(view: &View, pod: &Pod) -> bool {
    pod.node.as_ref().and_then(|name| view.node(name)).is_some_and(|node| node.cordoned)
}
