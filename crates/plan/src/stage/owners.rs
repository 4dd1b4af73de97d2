//! Stands in for operators, and for workloads that were not captured: it replaces a pod with a copy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::resource::{PODS, REPLICA_SETS, REPLICATION_CONTROLLERS};
use berth_api::{JsonExt, Key, Write, generated_name};
use berth_view::{Context, Decider, Decision, Delta, Pod, View};
use serde_json::json;

use super::Luck;
use crate::workload::{Workload, controller_of, is_fixture, resource_of};

pub struct Owners {
    pub doubts: BTreeSet<String>,
    luck: Luck,
    /// The pods that are still to be replaced.
    leavers: BTreeMap<Key, Arc<Pod>>,
    /// Those whose replacement is being written.
    in_hand: BTreeMap<Key, Arc<Pod>>,
}

impl Owners {
    pub fn new(luck: Luck) -> Self {
        Self { doubts: BTreeSet::new(), luck, leavers: BTreeMap::new(), in_hand: BTreeMap::new() }
    }
}

impl Decider for Owners {
    fn name(&self) -> &'static str {
        "stand-in owners"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let has_left = delta.pod.after.as_ref().is_none_or(|pod| !pod.is_active());
        if let Some(pod) = delta.pod.before.as_ref().filter(|pod| has_left && pod.is_active() && !is_fixture(pod))
            && controller_of(view, pod).is_none()
            && let Some(workload) = Workload::of(view, pod)
        {
            let is_operated = workload.key.resource.is_empty();
            if is_operated {
                self.doubts.insert(format!("whether the operator of {} replaces its pods", workload.name()));
            }
            if self.luck.is_hopeful || !is_operated {
                self.leavers.insert(pod.key.clone(), pod.clone());
            }
        }
        due.extend(self.leavers.contains_key(delta.key()).then(|| delta.key().clone()));
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let Some(pod) = self.leavers.get(key) else { return Decision::default() };
        let name = match pod.controller().and_then(|owner| Some((owner, resource_of(owner)?))) {
            Some((set, REPLICA_SETS | REPLICATION_CONTROLLERS)) => {
                generated_name(&format!("{}-", set.name), context.rng)
            }
            _ if context.view.get(key).is_some() => return Decision::default(),
            _ => key.name.to_string(),
        };
        let mut value = pod.content();
        for field in ["nodeName", "priority", "preemptionPolicy", "ephemeralContainers"] {
            value["spec"].unset(field);
        }
        let old = &value["metadata"];
        let metadata = json!({"labels": old["labels"], "annotations": old["annotations"], "ownerReferences": old["ownerReferences"]});
        self.in_hand.extend(self.leavers.remove_entry(key));
        Write::create(key.sibling(PODS, name), json!({"metadata": metadata, "spec": value["spec"]})).into()
    }

    fn failed(&mut self, key: &Key, _due: &mut Vec<Key>) {
        self.leavers.extend(self.in_hand.remove_entry(key));
    }
}
