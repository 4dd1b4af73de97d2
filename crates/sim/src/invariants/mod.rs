//! What must hold in every scenario. These checks read raw JSON, and share no code with what they judge.

mod budgets;
mod convergence;
mod kills;
mod placement;
mod watched;
mod workloads;

use std::collections::BTreeMap;

use berth_api::resource::{NODES, PODS};
use berth_api::{Change, JsonExt, Key, Time, find_condition};
use berth_store::State;
use serde_json::Value;

use crate::Verdict;
pub use convergence::check_converged;
use placement::Cluster;
pub use watched::Watched;

/// Sees each commit as it happens.
#[derive(Default)]
pub struct Monitor {
    pub kills: kills::Kills,
    budgets: budgets::Budgets,
    pods: BTreeMap<Key, Value>,
    nodes: BTreeMap<Key, Value>,
}

impl Monitor {
    pub fn check(&mut self, change: &Change, store: &State, now: Time) -> Verdict {
        let key = &change.object.key;
        let objects = match key.resource.as_str() {
            PODS => &mut self.pods,
            NODES => &mut self.nodes,
            _ => return Ok(()),
        };
        let before =
            if change.removed { objects.remove(key) } else { objects.insert(key.clone(), change.object.value()) };
        if key.resource == NODES {
            return Ok(());
        }
        let after = self.pods.get(key);
        self.kills.observe(&change.object.uid, after, now);
        let Some(before) = before else { return Ok(()) };
        if let Some(pod) = after.filter(|pod| node_of(pod) != node_of(&before)) {
            self.cluster().check_room(pod, node_of(pod)).map_err(|why| format!("bad binding of {key}: {why}"))?;
        }
        self.budgets.check(&before, after, &self.pods, store, now)
    }

    fn cluster(&self) -> Cluster<'_> {
        Cluster { nodes: self.nodes.values().collect(), pods: self.pods.values().collect() }
    }
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].text()
}

fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"].text()
}

fn is_ready(object: &Value) -> bool {
    find_condition(&object["status"], "Ready")["status"] == "True"
}

fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn is_finished(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed")
}

/// Whether `selector`, which belongs to `holder`, picks `pod`.
fn selects(holder: &Value, selector: &Value, pod: &Value) -> bool {
    holder["metadata"]["namespace"] == pod["metadata"]["namespace"] && matches(selector, &pod["metadata"]["labels"])
}

fn matches(selector: &Value, labels: &Value) -> bool {
    let meets = |rule: &Value| {
        let label = &labels[rule["key"].text()];
        let numbers = label.text().parse::<i64>().ok().zip(rule["values"][0].text().parse::<i64>().ok());
        match rule["operator"].text() {
            "In" => rule["values"].items().contains(label),
            "NotIn" => !rule["values"].items().contains(label),
            "Exists" => !label.is_null(),
            "DoesNotExist" => label.is_null(),
            "Gt" => numbers.is_some_and(|(own, bound)| own > bound),
            _ => numbers.is_some_and(|(own, bound)| own < bound),
        }
    };
    !selector.is_null()
        && selector["matchLabels"].entries().all(|(key, value)| labels[key] == *value)
        && selector["matchExpressions"].items().iter().all(meets)
}
