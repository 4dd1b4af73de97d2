//! Drains the check's own pods from a node. A budget that blocks must be named, and a pod that ignores SIGTERM must
//! get its own grace period and no more.

use std::time::Duration;

use berth_api::resource::BUDGETS;
use berth_api::{JsonExt, Key, Reason};
use serde_json::json;
use tokio::time::Instant;

use crate::check::fleet;
use crate::check::outcome::Stop;
use crate::check::pods::{LABEL, Manner, pinned};
use crate::check::stage::Stage;

const GRACE: Duration = Duration::from_secs(3);
/// Timestamps have whole seconds.
const ROUNDING: Duration = Duration::from_secs(1);

pub async fn play(stage: &Stage, name: &str) -> Result<String, Stop> {
    let node = fleet::running(stage).await?[0].key();
    let pod = stage.start(name, pinned(stage.pods.timed(name, Manner::Ignores, GRACE.as_secs()), &node)).await?;
    let budget = stage.key(BUDGETS, &format!("{name}-budget"));
    stage.create(&budget, json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {LABEL: name}}}})).await?;
    await_budget(stage, &budget, 0).await?;

    stage.cordon(&node).await?;
    match stage.evict(&pod).await {
        Ok(()) => {
            return Err(Stop::fail("BudgetIgnored", &budget, "a pod was evicted though its budget allows no eviction"));
        }
        Err(refusal) if refusal.reason != Reason::TooManyRequests => return Err(refusal.into()),
        Err(refusal) if refusal.to_value().to_string().contains(budget.name.as_str()) => {}
        Err(refusal) => {
            return Err(Stop::fail(
                "BlockerNotNamed",
                &budget,
                format!("the refusal does not name the budget: {refusal}"),
            ));
        }
    }
    stage.patch(&budget, json!({"spec": {"minAvailable": 0}})).await?;
    await_budget(stage, &budget, 1).await?;

    let start = Instant::now();
    stage.evict(&pod).await?;
    let took = stage.await_gone(&pod, start, GRACE).await?;
    let seen = format!(
        "a pod that ignores SIGTERM left {} after {:.2} s of a grace period of {GRACE:?}",
        node.name,
        took.as_secs_f64()
    );
    if took < GRACE - ROUNDING {
        return Err(Stop::fail("GraceCutShort", &pod, seen));
    }
    Ok(format!("the blocking budget was named, and {seen}"))
}

async fn await_budget(stage: &Stage, budget: &Key, allowed: i64) -> Result<(), Stop> {
    let is_counted = async || {
        let budget = stage.get(budget).await?;
        let (status, generation) = (&budget["status"], &budget["metadata"]["generation"]);
        let is_current = status["observedGeneration"] == *generation && status["currentHealthy"] == 1;
        Ok((is_current && status["disruptionsAllowed"].int() == allowed).then_some(()))
    };
    stage.until(budget, "the budget has counted its pod", is_counted).await
}
