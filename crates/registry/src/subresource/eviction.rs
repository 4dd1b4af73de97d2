//! Deleting a pod only if its disruption budget allows.
//!
//! The budget is spent first, by a compare-and-swap, so concurrent evictions cannot overspend it. If the deletion then
//! never happens, the budget controller gives the reservation back.

use std::sync::Arc;

use berth_api::resource::{BUDGETS, PODS};
use berth_api::{
    Cause, Condition, DeleteOptions, JsonExt, Object, Query, Reason, Selector, Status, Written, find_condition,
};
use serde::Deserialize;
use serde_json::Value;

use crate::admission::Operation;
use crate::call::Call;

/// Upstream asks for ten, but counting a changed budget takes milliseconds.
const RETRY_SECONDS: u32 = 1;

/// What the budget had to say.
enum Permission {
    /// It holds whatever becomes of the pod.
    Granted,
    /// It rests on the pod being unready or not yet started, which could change.
    WhileUnchanged,
}

impl Call<'_> {
    pub async fn evict(&mut self, mut eviction: Value) -> Result<Written, Status> {
        self.accept(&mut eviction)?;
        self.mutate(Operation::Create, &mut eviction, None).await?;
        self.approve(Operation::Create, &eviction, None).await?;
        let asked = Option::<DeleteOptions>::deserialize(&eviction["deleteOptions"])
            .map_err(|error| Reason::BadRequest.because(format!("deleteOptions: {error}")))?
            .unwrap_or_default();
        self.options.dry_run |= !asked.dry_run.is_empty();
        let now = self.now;
        let mark = |pod: &mut Value| {
            let target = Condition::new("DisruptionTarget", true, "EvictionByEvictionAPI", "Eviction API: evicting");
            target.set_in(&mut pod["status"], now)["lastProbeTime"] = Value::Null;
        };
        loop {
            let pod = self.current().await?;
            self.check_preconditions(&pod, &asked)?;
            let guard = match self.ask_budget(&pod).await? {
                Some(Permission::Granted) => DeleteOptions::of(&pod),
                Some(Permission::WhileUnchanged) => DeleteOptions::of_unchanged(&pod),
                None => continue,
            };
            match self.delete(&DeleteOptions { preconditions: guard.preconditions, ..asked.clone() }, mark).await {
                Err(status) if status.reason == Reason::Conflict => {}
                Err(status) => return Err(status),
                Ok(deleted) => return Ok(Written { revision: deleted.revision, ..self.succeeded(pod) }),
            }
        }
    }

    /// `None` means that another write to the budget came first.
    async fn ask_budget(&self, pod: &Object) -> Result<Option<Permission>, Status> {
        let pod_status = pod.value().unset("status");
        match pod_status["phase"].text() {
            _ if pod.is_deleting() => return Ok(Some(Permission::Granted)),
            "Pending" | "Succeeded" | "Failed" => return Ok(Some(Permission::WhileUnchanged)),
            _ => {}
        }
        let Some((current, mut budget)) = self.budget_of(pod)? else { return Ok(Some(Permission::Granted)) };
        let (name, status) = (&current.key.name, &budget["status"]);
        let (desired, allowed) = (status["desiredHealthy"].int(), status["disruptionsAllowed"].int());
        let is_ready = find_condition(&pod_status, "Ready")["status"] == "True";
        if !is_ready && budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow" {
            return Ok(Some(Permission::WhileUnchanged));
        }
        if status["observedGeneration"].int() < current.generation {
            let why = format!("The disruption budget {name} is still being processed by the server.");
            return Err(refusal(why).with_retry_after(RETRY_SECONDS));
        }
        let is_free = !is_ready && desired > 0 && status["currentHealthy"].int() >= desired;
        // An earlier attempt paid for it, and then failed to delete it.
        let is_paid = !status["disruptedPods"][pod.key.name.as_str()].is_null();
        let condition = find_condition(status, "DisruptionAllowed");
        if condition["reason"] == "SyncFailed" {
            return Err(refusal(format!(
                "The disruption budget {name} cannot be counted: {}",
                condition["message"].text()
            )));
        }
        let shortage =
            |healthy| format!("The disruption budget {name} needs {desired} healthy pods and has {healthy} currently");
        if allowed <= 0 && !is_free && !is_paid {
            return Err(refusal(shortage(status["currentHealthy"].int())));
        }
        let others = self.healthy_besides(pod, &budget, desired);
        if others < desired {
            return Err(refusal(shortage(others + i64::from(is_ready))));
        }
        if is_free {
            return Ok(Some(Permission::WhileUnchanged));
        }
        budget["status"].set("disruptionsAllowed", allowed - i64::from(!is_paid));
        budget["status"]["disruptedPods"].set(&pod.key.name, self.now);
        Ok(self.swap(&current.key.resource, Some(&current), &budget, false).await?.map(|_| Permission::Granted))
    }

    /// Counts up to `enough` of the budget's other pods as they are now. Its status may not show yet that one has failed.
    fn healthy_besides(&self, pod: &Object, budget: &Value, enough: i64) -> i64 {
        #[derive(Deserialize)]
        struct Document {
            status: Conditions,
        }
        #[derive(Deserialize)]
        struct Conditions {
            conditions: Vec<Value>,
        }
        let is_ready =
            |Document { status }| status.conditions.iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
        let labels = Selector::deserialize(&budget["spec"]["selector"]).unwrap_or_default();
        let pods =
            self.registry.store.list(&Query { namespace: pod.key.namespace.clone(), labels, ..Query::all(PODS) });
        let healthy = pods.items.iter().filter(|other| {
            other.key != pod.key
                && !other.is_deleting()
                && budget["status"]["disruptedPods"][other.key.name.as_str()].is_null()
                && other.decode().is_ok_and(is_ready)
        });
        healthy.take(enough.try_into().unwrap_or(0)).count() as i64
    }

    fn budget_of(&self, pod: &Object) -> Result<Option<(Arc<Object>, Value)>, Status> {
        let query = Query { namespace: pod.key.namespace.clone(), ..Query::all(BUDGETS) };
        let budgets = self.registry.store.list(&query).items.into_iter().map(|budget| (budget.clone(), budget.value()));
        let mut covering: Vec<_> = budgets
            .filter(|(_, budget)| {
                Selector::deserialize(&budget["spec"]["selector"]).is_ok_and(|s| s.matches(&pod.labels))
            })
            .collect();
        if covering.len() > 1 {
            let names: Vec<_> = covering.iter().map(|(budget, _)| budget.key.name.as_str()).collect();
            let message = format!(
                "This pod has more than one PodDisruptionBudget ({}), so it cannot be evicted.",
                names.join(", ")
            );
            return Err(Reason::InternalError.because(message));
        }
        Ok(covering.pop())
    }
}

fn refusal(why: String) -> Status {
    // Clients match on these words.
    let status = Reason::TooManyRequests.because("Cannot evict pod as it would violate the pod's disruption budget.");
    status.with_cause(Cause { reason: "DisruptionBudget", field: String::new(), message: why })
}
