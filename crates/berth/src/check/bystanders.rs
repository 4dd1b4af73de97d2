//! The pods of others that the check's taint would evict. A taint asks no budget, so the check must.

use std::collections::BTreeMap;

use berth_api::resource::{BUDGETS, PODS};
use berth_api::{Effect, JsonExt, Key, Taint};
use berth_view::{Pod, View};

use super::fleet;
use super::outcome::Stop;
use super::pods::LABEL;
use super::stage::Stage;
use crate::client::Scope;

/// How many nodes are compared for the emptiest.
const CANDIDATES: usize = 50;

/// Of the nodes where the taint does no harm, the one where it evicts the fewest pods.
pub async fn emptiest_node(stage: &Stage) -> Result<Key, Stop> {
    let (nodes, budgets) = (fleet::running(stage).await?, budgets(stage).await?);
    let mut tolls = Vec::new();
    for node in nodes.iter().take(CANDIDATES).map(fleet::Usable::key) {
        tolls.push((toll(stage, &node, &budgets).await?, node));
        if matches!(tolls.last(), Some((Ok(0), _))) {
            break;
        }
    }
    let (toll, node) = tolls.into_iter().min().ok_or_else(|| Stop::skip("it needs a node"))?;
    toll.map_err(|harm| Stop::skip(format!("the taint would do harm on each node; on {}, {harm}", node.name)))?;
    Ok(node)
}

/// How many pods the taint evicts from a node. It skips the scenario if that would do harm.
pub async fn evicted_from(stage: &Stage, node: &Key) -> Result<usize, Stop> {
    let toll = toll(stage, node, &budgets(stage).await?).await?;
    toll.map_err(|harm| Stop::skip(format!("the taint would do harm on {}: {harm}", node.name)))
}

async fn budgets(stage: &Stage) -> Result<View, Stop> {
    let (budgets, _) = stage.remote.list(&Scope::all(BUDGETS)).await?;
    Ok(View::new(stage.remote.kinds.clone(), 0, budgets.into_values().collect()).0)
}

/// The number of pods that would be evicted, or the harm.
async fn toll(stage: &Stage, node: &Key, budgets: &View) -> Result<Result<usize, String>, Stop> {
    let taint = Taint { value: stage.namespace.as_str().into(), ..Taint::new(LABEL, Effect::NoExecute) };
    let is_hit = |pod: &Pod| {
        let stays = taint.tolerated_by(&pod.shape.tolerations).is_some_and(|it| it.toleration_seconds.is_none());
        !stays && !pod.is_deleting() && pod.key.namespace != stage.namespace
    };
    let (pods, _) =
        stage.remote.list(&Scope { resource: PODS, fields: format!("spec.nodeName={}", node.name) }).await?;
    let hit: Vec<_> = pods.values().filter_map(|pod| Pod::of(pod).ok()).filter(is_hit).collect();
    let mut charges = BTreeMap::<&Key, i64>::new();
    for pod in &hit {
        let name = format!("pod {}/{}", pod.key.namespace, pod.key.name);
        if let Some(loss) = loss(pod) {
            return Ok(Err(format!("{name} {loss}")));
        }
        for budget in budgets.budgets_of(&pod.object).filter(|budget| budget.charges_for(pod)) {
            let charge = charges.entry(&budget.object.key).or_default();
            *charge += 1;
            if *charge > budget.allowed() {
                return Ok(Err(format!("{name} is held by the budget {}", budget.object.key.name)));
            }
        }
    }
    Ok(Ok(hit.len()))
}

/// What would not come back.
fn loss(pod: &Pod) -> Option<&'static str> {
    let has_data = || pod.content()["spec"]["volumes"].items().iter().any(|volume| volume["emptyDir"].is_object());
    match pod.controller() {
        None => Some("has no controller to replace it"),
        Some(_) if pod.is_finished() => None,
        Some(owner) if owner.kind == "Job" => Some("would lose its Job's work"),
        Some(_) => has_data().then_some("would lose the data in an emptyDir volume"),
    }
}
