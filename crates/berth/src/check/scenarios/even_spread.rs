//! A plain Deployment's replicas must differ by at most one between zones, also after scaling and rolling out.

use std::collections::BTreeMap;

use berth_api::resource::{DEPLOYMENTS, PODS};
use berth_api::{JsonExt, Key};
use serde_json::{Value, json};

use crate::check::fleet::{self, Usable};
use crate::check::outcome::Stop;
use crate::check::pods::pinned;
use crate::check::stage::Stage;

/// A larger zone is not loaded.
const MAX_BALLAST: usize = 10;

pub async fn play(stage: &Stage, name: &str) -> Result<String, Stop> {
    let nodes = fleet::usable(&stage.remote).await?;
    let mut zones = BTreeMap::<&str, Vec<&Usable>>::new();
    for node in &nodes {
        zones.entry(node.facts.zone().map_or("", |zone| zone.as_str())).or_default().push(node);
    }
    zones.remove("");
    if zones.len() < 2 {
        return Err(Stop::skip(format!(
            "it needs usable nodes in two zones, and the cluster has them in {}",
            zones.len()
        )));
    }
    stage.await_service_account().await?;
    let runs_pods = nodes.iter().all(|node| !node.runtime().is_empty());
    let smallest = zones.values().min_by_key(|nodes| nodes.len()).filter(|nodes| nodes.len() <= MAX_BALLAST);
    for (index, node) in smallest.filter(|_| stage.disruptive).into_iter().flatten().enumerate() {
        load(stage, &format!("{name}-load-{index}"), node).await?;
    }

    let (key, replicas) = (stage.key(DEPLOYMENTS, name), 2 * zones.len() + 1);
    let trial = Trial { stage, key: &key, zones: &zones, runs_pods };
    stage.create(&key, stage.pods.deployment(name, replicas)).await?;
    let mut spread = trial.judge("at first", replicas).await?;
    if !runs_pods {
        return Ok(format!("{spread}; scaling and rolling out were not tried, since the nodes run no pods"));
    }
    for (step, count) in [("after scaling up", 2 * replicas), ("after scaling down", replicas)] {
        stage.patch(&key, json!({"spec": {"replicas": count}})).await?;
        trial.judge(step, count).await?;
    }
    stage.patch(&key, json!({"spec": {"template": {"metadata": {"labels": {"revision": "2"}}}}})).await?;
    spread = trial.judge("after a roll-out", replicas).await?;
    Ok(format!("{spread}, and even after scaling up, scaling down and rolling out"))
}

/// Reserves most of what a node has left, to tempt the scheduler away from it.
async fn load(stage: &Stage, name: &str, node: &Usable) -> Result<(), Stop> {
    let pods = fleet::pods_on(stage, node).await?;
    let share = |resource: &str| {
        let used: i64 = pods.iter().map(|pod| pod.shape.requests.get(resource)).fold(0, i64::saturating_add);
        node.facts.allocatable.get(resource).saturating_sub(used).max(0) / 3 * 2
    };
    let (key, mut pod) = (stage.key(PODS, name), pinned(stage.pods.plain(name), &node.key()));
    let requests = json!({"cpu": format!("{}m", share("cpu")), "memory": share("memory").to_string()});
    pod["spec"]["containers"][0].set("resources", json!({"requests": requests}));
    stage.create(&key, pod).await?;
    let is_placed = async || Ok(stage.get(&key).await?["spec"]["nodeName"].is_string().then_some(()));
    stage.until(&key, &format!("pod {name} is placed"), is_placed).await
}

struct Trial<'a> {
    stage: &'a Stage,
    key: &'a Key,
    zones: &'a BTreeMap<&'a str, Vec<&'a Usable>>,
    runs_pods: bool,
}

impl Trial<'_> {
    async fn judge(&self, step: &str, replicas: usize) -> Result<String, Stop> {
        let what = format!("{replicas} replicas are {} {step}", if self.runs_pods { "ready" } else { "placed" });
        let pods = self.stage.until(self.key, &what, async || self.settled(replicas).await).await?;
        let count = |nodes: &[&Usable]| {
            pods.iter().filter(|pod| nodes.iter().any(|node| node.facts.name == pod["spec"]["nodeName"].text())).count()
        };
        let counts: Vec<_> = self.zones.values().map(|nodes| count(nodes)).collect();
        let listed: Vec<_> = self.zones.keys().zip(&counts).map(|(zone, count)| format!("{count} in {zone}")).collect();
        let spread = format!("the replicas are {}", listed.join(", "));
        let is_even = counts.iter().all(|one| counts.iter().all(|other| one.abs_diff(*other) <= 1));
        if is_even { Ok(spread) } else { Err(Stop::fail("UnevenSpread", self.key, format!("{step} {spread}"))) }
    }

    /// The pods, once just the wanted ones are left.
    async fn settled(&self, replicas: usize) -> Result<Option<Vec<Value>>, Stop> {
        let revision = self.stage.get(self.key).await?["spec"]["template"]["metadata"]["labels"]["revision"].clone();
        let pods = self.stage.labelled("api/v1/pods", &self.key.name).await?;
        let mut is_settled = pods.len() == replicas;
        for pod in &pods {
            let is_there =
                if self.runs_pods { self.stage.has_started(pod)? } else { pod["spec"]["nodeName"].is_string() };
            let metadata = &pod["metadata"];
            is_settled &=
                is_there && metadata["deletionTimestamp"].is_null() && metadata["labels"]["revision"] == revision;
        }
        Ok(is_settled.then_some(pods))
    }
}
