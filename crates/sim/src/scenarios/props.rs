//! Clusters and objects that several scenarios use.

use std::ops::RangeInclusive;

use berth_api::resource::{DEPLOYMENTS, PODS};
use berth_api::{JsonExt, Key, ZONE_LABEL, find_condition};
use berth_node::simulated_machine;
use serde_json::{Value, json};

use crate::{Verdict, Weather, World};

pub const NODE_CPU_MILLIS: i64 = 4000;

/// Builds zones of unequal size, and then lets the seed's weather in. Returns the names of the nodes.
pub async fn cluster(world: &mut World, zones: u16, nodes_in_zone: RangeInclusive<u16>) -> Verdict<Vec<String>> {
    let mut names = Vec::new();
    for zone in 1..=zones {
        for _ in 0..world.rng.u16(nodes_in_zone.clone()) {
            let mut machine = simulated_machine(names.len() as u16 + 1, 1);
            (machine.cpu_millis, machine.labels) = (NODE_CPU_MILLIS, vec![(ZONE_LABEL.into(), format!("zone-{zone}"))]);
            names.push(machine.name.to_string());
            world.add_node(machine);
        }
    }
    world.converge().await?;
    let weather = Weather::random(&mut world.rng);
    world.set_weather(weather);
    Ok(names)
}

/// Fills some of the nodes, each by up to three quarters.
pub async fn load(world: &mut World, nodes: &[String]) -> Verdict {
    for node in nodes {
        if world.rng.bool() {
            let ballast = Template::new("ballast").cpu(world.rng.i64(1..=NODE_CPU_MILLIS * 3 / 4)).on(node);
            world.create(&pod_key(&format!("ballast-{node}")), ballast.0).await?;
        }
    }
    Ok(())
}

pub fn pod_key(name: &str) -> Key {
    Key::new(PODS, "default", name)
}

pub fn deployment_key(name: &str) -> Key {
    Key::new(DEPLOYMENTS, "default", name)
}

pub fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

/// The pods of `app`, each with the name of its node or an empty one.
pub fn homes(world: &World, app: &str) -> Vec<(Key, String)> {
    let pods = world.list(PODS).into_iter().filter(|pod| pod.labels.get("app").is_some_and(|own| own == app));
    pods.map(|pod| (pod.key.clone(), pod.value()["spec"]["nodeName"].text().to_owned())).collect()
}

pub fn serves(pod: &Value) -> bool {
    find_condition(&pod["status"], "Ready")["status"] == "True" && pod["metadata"]["deletionTimestamp"].is_null()
}

/// A patch that starts a rollout.
pub fn next_image() -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "app:2"}]}}}})
}

pub fn spread(app: &str, when_unsatisfiable: &str) -> Value {
    json!([{
        "maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": when_unsatisfiable, "labelSelector": selector(app),
    }])
}

pub async fn sleep_millis(millis: i64) {
    tokio::time::sleep(std::time::Duration::from_millis(millis.unsigned_abs())).await;
}

/// A pod, or the template of many.
#[derive(Clone)]
pub struct Template(pub Value);

impl Template {
    pub fn new(app: &str) -> Self {
        Self(
            json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "main", "image": "app:1"}]}}),
        )
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["spec"].set(field, value);
        self
    }

    pub fn on(self, node: &str) -> Self {
        self.with("nodeName", node)
    }

    pub fn cpu(mut self, millis: i64) -> Self {
        self.0["spec"]["containers"][0]["resources"]["requests"].set("cpu", format!("{millis}m"));
        self
    }

    pub fn starts_in(self, millis: i64) -> Self {
        self.scripted("start-after", format!("{millis}ms"))
    }

    /// It takes that long to obey SIGTERM, or never does. Returns how long it lasts once it is told to stop.
    pub fn stops_at_random(self, rng: &mut fastrand::Rng) -> (Self, i64) {
        let (grace_seconds, millis) = (rng.i64(1..=20), rng.i64(0..=8000));
        let template = self.with("terminationGracePeriodSeconds", grace_seconds);
        match rng.bool() {
            true => (template.scripted("ignore-sigterm", "true".into()), grace_seconds * 1000),
            false => (template.scripted("stop-after", format!("{millis}ms")), millis.min(grace_seconds * 1000)),
        }
    }

    pub fn deployment(self, replicas: i64) -> Value {
        let selector = json!({"matchLabels": self.0["metadata"]["labels"]});
        json!({"spec": {"replicas": replicas, "selector": selector, "template": self.0, "progressDeadlineSeconds": 86_400}})
    }

    /// A StatefulSet or DaemonSet.
    pub fn set(self) -> Value {
        json!({"spec": {"selector": {"matchLabels": self.0["metadata"]["labels"]}, "template": self.0}})
    }

    pub fn exits(self, after_millis: i64, code: u8) -> Self {
        self.scripted("exit-after", format!("{after_millis}ms")).scripted("exit-code", code.to_string())
    }

    pub fn job(self) -> Value {
        json!({"spec": {"template": self.with("restartPolicy", "Never").0}})
    }

    fn scripted(mut self, name: &str, value: String) -> Self {
        self.0["metadata"]["annotations"].set(&format!("simulated.berth.dev/{name}"), value);
        self
    }
}
