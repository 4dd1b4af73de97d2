//! Each test grows a small cluster on a stage, captures it, and forecasts.

mod apply;
mod drain;
mod gaps;
mod rollout;
mod zone_loss;

use std::sync::Arc;

use berth_api::resource::{NODES, PODS};
use berth_api::{Change, HOSTNAME_LABEL, JsonExt, Key, Patch, Time, ZONE_LABEL};
use berth_snapshot::{Origin, Snapshot};
use serde_json::{Value, json};

use crate::base::{Base, made};
use crate::stage::{Luck, Stage};
use crate::{DrainOptions, Forecast, Impact, Manifests, Operation, forecast_in};

const RUNS: usize = 4;

struct Cluster(Snapshot);

impl Cluster {
    /// A node has four cores, and the first letter of its name is its zone.
    fn of(nodes: &[&str]) -> Self {
        let node = |name: &&str| {
            let metadata = json!({"name": name, "uid": name, "labels": {ZONE_LABEL: name[..1], HOSTNAME_LABEL: name}});
            let room = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
            let status = json!({"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
            made(NODES, &json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})).unwrap()
        };
        let snapshot =
            Snapshot::new(Time::from_millis(1_800_000_000_000), Origin::Berth, nodes.iter().map(node).collect());
        Self(snapshot).with([json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})])
    }

    /// An hour after these were applied.
    fn with(self, objects: impl IntoIterator<Item = Value>) -> Self {
        let operation = applying(objects);
        let mut stage = Stage::new(Arc::new(Base::new(&self.0, &operation)), Luck::of_run(1));
        let blockers = operation.perform(&mut stage).blockers;
        assert!(!blockers.iter().any(|it| it.message.starts_with("cannot be applied")), "{blockers:?}");
        Self(Snapshot::new(stage.now().plus_seconds(3600), self.0.origin, stage.registry.store().feed().0.items))
    }

    fn upstream(mut self) -> Self {
        self.0.origin = Origin::Kubernetes;
        self
    }

    fn edit(mut self, key: &Key, patch: Value) -> Self {
        let mut value = self.0.get(key).unwrap().content();
        Patch::Merge(patch).apply(&mut value, berth_api::schema::custom()).unwrap();
        self.0.apply([Change::added(made(&key.resource, &value).unwrap())]);
        self
    }

    fn without(mut self, resources: &[&str]) -> Self {
        self.0.objects.retain(|object| !resources.contains(&object.key.resource.as_str()));
        self.0.known.retain(|resource| !resources.contains(&resource.as_str()));
        self
    }

    fn pod_on(&self, node: &str) -> Key {
        self.0.all(PODS).iter().find(|pod| pod.content()["spec"]["nodeName"] == node).unwrap().key.clone()
    }

    fn with_unready_pod_on(self, node: &str) -> Self {
        let pod = self.pod_on(node);
        self.edit(&pod, json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}))
    }

    fn plan(&self, operation: &Operation) -> Forecast {
        forecast_in(&self.0, operation, Some(RUNS)).unwrap()
    }

    fn drain(&self, nodes: &[&str]) -> Forecast {
        self.plan(&Operation::Drain(draining(nodes)))
    }
}

fn draining(nodes: &[&str]) -> DrainOptions {
    DrainOptions { nodes: nodes.iter().copied().map(Into::into).collect(), ..DrainOptions::default() }
}

fn applying(objects: impl IntoIterator<Item = Value>) -> Operation {
    let objects = objects.into_iter().map(|object| ("shop.yaml".into(), Ok(object))).collect();
    Operation::Apply(Manifests { objects, namespace: "shop".into() })
}

fn spec(cpu: &str, mut fields: Value) -> Value {
    fields.set("containers", json!([{"name": "main", "image": "main:1", "resources": {"requests": {"cpu": cpu}}}]));
    fields
}

fn small() -> Value {
    spec("100m", json!({}))
}

fn workload(kind: &str, name: &str, replicas: impl Into<Value>, pod: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let mut spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    spec.set("replicas", replicas);
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn deployment(name: &str, replicas: i64, pod: Value) -> Value {
    workload("Deployment", name, replicas, pod)
}

fn pod(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

fn budget(name: &str, app: &str, mut spec: Value) -> Value {
    spec.set("selector", json!({"matchLabels": {"app": app}}));
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
}

fn one_at_a_time(app: &str) -> Value {
    budget(app, app, json!({"maxUnavailable": 1}))
}

fn reasons(forecast: &Forecast) -> Vec<&str> {
    let mut reasons: Vec<_> = forecast.blockers.iter().map(|blocker| blocker.reason.as_str()).collect();
    reasons.sort_unstable();
    reasons
}

fn impact<'a>(forecast: &'a Forecast, name: &str) -> &'a Impact {
    forecast.workloads.iter().find(|impact| impact.name.ends_with(name)).unwrap_or_else(|| panic!("{forecast}"))
}

fn seconds(forecast: &Forecast) -> (u64, u64) {
    forecast.duration.map(|span| (span.best_seconds, span.worst_seconds)).unwrap_or_else(|| panic!("{forecast}"))
}

#[track_caller]
fn assert_says(forecast: &Forecast, words: &str) {
    assert!(forecast.to_string().contains(words), "{words:?} is not in:\n{forecast}");
}
