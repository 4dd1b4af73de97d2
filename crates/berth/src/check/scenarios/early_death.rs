//! A container whose memory limit kills it while it starts. The cluster must name that limit.

use berth_api::resource::PODS;
use berth_api::{JsonExt, Key, Reason};
use serde_json::json;

use crate::capture::fetch_json;
use crate::check::fleet;
use crate::check::outcome::Stop;
use crate::check::pods::pinned;
use crate::check::stage::Stage;

const LIMIT: &str = "64Ki";

pub async fn play(stage: &Stage, name: &str) -> Result<String, Stop> {
    let nodes = fleet::running(stage).await?;
    let real = nodes.iter().find(|node| node.runtime() != "simulated");
    let node = real.ok_or_else(|| Stop::skip("simulated nodes enforce no memory limit"))?.key();
    // A pod that starts shows that nothing else is wrong.
    stage.start(&format!("{name}-control"), pinned(stage.pods.plain(name), &node)).await?;

    let (key, mut pod) = (stage.key(PODS, name), pinned(stage.pods.plain(name), &node));
    pod["spec"]["containers"][0].set("resources", json!({"limits": {"memory": LIMIT}}));
    match stage.create(&key, pod).await {
        Err(refusal)
            if matches!(refusal.reason, Reason::Forbidden | Reason::Invalid) && names_limit(&refusal.message) =>
        {
            return Ok(format!("the pod was refused: {refusal}"));
        }
        outcome => outcome?,
    }
    let complains = async || Ok(complaints(stage, &key).await?.into_iter().next());
    let first = stage.until(&key, "the cluster says that the pod cannot start", complains).await?;
    let names_it = async || Ok(complaints(stage, &key).await?.into_iter().find(|line| names_limit(line)));
    match stage.within(stage.slack, names_it).await? {
        Some(line) => Ok(format!("the cluster says: {line}")),
        None => Err(Stop::fail(
            "CauseNotNamed",
            &key,
            format!("nothing names the memory limit of {LIMIT}; the cluster says: {first}"),
        )),
    }
}

fn names_limit(text: &str) -> bool {
    text.to_lowercase().contains("memory") && (text.contains(LIMIT) || text.contains("limits.memory"))
}

/// What the pod's status and its Warning Events say.
async fn complaints(stage: &Stage, pod: &Key) -> Result<Vec<String>, Stop> {
    let status = stage.get(pod).await?["status"]["containerStatuses"][0].clone();
    let states = [&status["state"]["waiting"], &status["state"]["terminated"], &status["lastState"]["terminated"]];
    let query = format!("fieldSelector=involvedObject.name%3D{},type%3DWarning", pod.name);
    let events = fetch_json(&stage.remote, &format!("/api/v1/namespaces/{}/events?{query}", pod.namespace)).await?;
    let reports = states.into_iter().chain(events["items"].items());
    let reports = reports.filter(|it| {
        !["", "ContainerCreating", "MissingClusterDNS", "DNSConfigForming"].contains(&it["reason"].text())
    });
    Ok(reports.map(|it| it["message"].as_str().unwrap_or(it["reason"].text()).into()).collect())
}
