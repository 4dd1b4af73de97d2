//! An evicted pod must be gone as soon as its process is, whether the API or a taint evicts it.

use std::time::Duration;

use berth_api::{Effect, JsonExt, Key, Taint};
use berth_view::Pod;
use serde_json::json;
use tokio::time::Instant;

use crate::check::fleet;
use crate::check::outcome::Stop;
use crate::check::pods::{LABEL, Manner, pinned};
use crate::check::stage::Stage;
use crate::output::note;

const TOLERATED: Duration = Duration::from_secs(2);
/// How many nodes are compared for the emptiest.
const CANDIDATES: usize = 50;

/// So long that a pod which waits for it fails.
fn long_grace_seconds(stage: &Stage) -> u64 {
    stage.slack.as_secs() + 30
}

pub async fn by_eviction(stage: &Stage, name: &str) -> Result<String, Stop> {
    fleet::running(stage).await?;
    let pod = stage.start(name, stage.pods.timed(name, Manner::Exits, long_grace_seconds(stage))).await?;
    let start = Instant::now();
    stage.evict(&pod).await?;
    let took = stage.await_gone(&pod, start, Duration::ZERO).await?;
    Ok(format!("a pod that exits on SIGTERM was gone {:.2} s after its eviction", took.as_secs_f64()))
}

pub async fn by_taint(stage: &Stage, name: &str) -> Result<String, Stop> {
    let (node, bystanders) = emptiest_node(stage).await?;
    let start_pod = async |role: &str, toleration: Option<Option<u64>>| {
        let mut pod = pinned(stage.pods.timed(name, Manner::Exits, long_grace_seconds(stage)), &node);
        let tolerate = |seconds| json!([{"key": LABEL, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]);
        pod["spec"].set("tolerations", toleration.map(tolerate));
        stage.start(&format!("{name}-{role}"), pod).await
    };
    let (intolerant, patient, lasting) = tokio::try_join!(
        start_pod("intolerant", None),
        start_pod("patient", Some(Some(TOLERATED.as_secs()))),
        start_pod("lasting", Some(None)),
    )?;
    if bystanders > 0 {
        note(format_args!("  Tainting node {}, which evicts {bystanders} other pod(s)", node.name));
    }
    let start = Instant::now();
    stage.taint(&node).await?;
    // Timestamps have whole seconds, so a deadline may be rounded either way.
    let second = Duration::from_secs(1);
    let (first, then) = tokio::try_join!(
        stage.await_gone(&intolerant, start, Duration::ZERO),
        stage.await_gone(&patient, start, TOLERATED + second),
    )?;
    if then < TOLERATED - second {
        return Err(Stop::fail(
            "EvictedEarly",
            &patient,
            format!("a pod that tolerates the taint for {TOLERATED:?} was gone after {then:.2?}"),
        ));
    }
    let survivor = stage.get(&lasting).await?;
    if survivor.is_null() || !survivor["metadata"]["deletionTimestamp"].is_null() {
        return Err(Stop::fail("EvictedEarly", &lasting, "a pod that tolerates the taint for good was evicted"));
    }
    let (first, then) = (first.as_secs_f64(), then.as_secs_f64());
    Ok(format!(
        "a pod was gone {first:.2} s after the taint on {}, and one that tolerates it for {TOLERATED:?} after {then:.2} s",
        node.name
    ))
}

/// The node where the taint evicts the fewest pods, and none that would not come back.
async fn emptiest_node(stage: &Stage) -> Result<(Key, usize), Stop> {
    let taint = Taint { value: stage.namespace.as_str().into(), ..Taint::new(LABEL, Effect::NoExecute) };
    let is_hit = |pod: &Pod| {
        let stays = taint.tolerated_by(&pod.shape.tolerations).is_some_and(|it| it.toleration_seconds.is_none());
        !stays && pod.is_active() && pod.key.namespace != stage.namespace
    };
    let mut safe = Vec::new();
    for node in fleet::running(stage).await?.iter().take(CANDIDATES) {
        let hit: Vec<_> = fleet::pods_on(stage, node).await?.into_iter().filter(is_hit).collect();
        safe.extend(hit.iter().all(|pod| pod.controller().is_some()).then(|| (node.key(), hit.len())));
        if hit.is_empty() {
            break;
        }
    }
    let none = || Stop::skip("on each node the taint would evict a pod that no controller replaces");
    safe.into_iter().min_by_key(|(_, count)| *count).ok_or_else(none)
}
