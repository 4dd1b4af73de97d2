//! An evicted pod must be gone as soon as its process is, whether the API or a taint evicts it.

use std::time::Duration;

use berth_api::JsonExt;
use serde_json::json;
use tokio::time::Instant;

use crate::check::outcome::Stop;
use crate::check::pods::{LABEL, Manner, pinned};
use crate::check::stage::Stage;
use crate::check::{bystanders, fleet};
use crate::output::note;

const TOLERATED: Duration = Duration::from_secs(2);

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
    let node = bystanders::emptiest_node(stage).await?;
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
    // Other pods may have come while these started.
    let others = bystanders::evicted_from(stage, &node).await?;
    if others > 0 {
        note(format_args!("  Tainting node {}, which evicts {others} other pod(s)", node.name));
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
