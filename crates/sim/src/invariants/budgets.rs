//! No eviction leaves a budget with fewer healthy pods than it asks for.

use std::collections::BTreeMap;

use berth_api::resource::{BUDGETS, DEPLOYMENTS};
use berth_api::{JsonExt, Key, Query, Time, find_condition};
use berth_store::State;
use serde_json::Value;

use super::{is_deleting, is_ready, name_of, selects};
use crate::{Verdict, ensure};

/// For this long a budget may not know that it has lost a pod to something other than an eviction.
const NEWS_SECONDS: i64 = 30;

#[derive(Default)]
pub struct Budgets {
    accidents: Vec<(Time, Value)>,
}

fn is_healthy(pod: &Value) -> bool {
    is_ready(pod) && !is_deleting(pod)
}

impl Budgets {
    pub fn check(
        &mut self,
        before: &Value,
        after: Option<&Value>,
        pods: &BTreeMap<Key, Value>,
        store: &State,
        now: Time,
    ) -> Verdict {
        if !is_healthy(before) || after.is_some_and(is_healthy) {
            return Ok(());
        }
        self.accidents.retain(|(time, _)| time.plus_seconds(NEWS_SECONDS) >= now);
        let is_evicted = |pod: &Value| {
            is_deleting(pod) && find_condition(&pod["status"], "DisruptionTarget")["reason"] == "EvictionByEvictionAPI"
        };
        if !after.is_some_and(is_evicted) {
            self.accidents.push((now, before.clone()));
            return Ok(());
        }
        for budget in store.list(&Query::all(BUDGETS)).items.iter().map(|budget| budget.value()) {
            let covers = |pod: &Value| selects(&budget, &budget["spec"]["selector"], pod);
            let healthy = pods.values().filter(|pod| covers(pod) && is_healthy(pod)).count() as i64;
            let unheard = self.accidents.iter().filter(|(_, pod)| covers(pod)).count() as i64;
            let needed = needed(&budget, store);
            ensure(!covers(before) || healthy + unheard >= needed, || {
                format!("overspent budget: evicting {} left {healthy} healthy pods of {needed}", name_of(before))
            })?;
        }
        Ok(())
    }
}

fn needed(budget: &Value, store: &State) -> i64 {
    let spec = &budget["spec"];
    let is_covered = |deployment: &Value| {
        deployment["metadata"]["namespace"] == budget["metadata"]["namespace"]
            && super::matches(&spec["selector"], &deployment["spec"]["template"]["metadata"]["labels"])
    };
    let deployments = store.list(&Query::all(DEPLOYMENTS)).items.into_iter().map(|deployment| deployment.value());
    let replicas = deployments.filter(is_covered).map(|deployment| deployment["spec"]["replicas"].int()).sum();
    let least = spec["minAvailable"].scaled(replicas, true);
    least.or_else(|| Some(replicas - spec["maxUnavailable"].scaled(replicas, true)?)).unwrap_or(0)
}
