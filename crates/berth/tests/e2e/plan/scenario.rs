//! A random small cluster, in a namespace and on nodes of its own. Its pods are placed from the seed too, so that a
//! seed always gives the same cluster.

use std::collections::BTreeSet;

use berth_api::{HOSTNAME_LABEL, JsonExt, ZONE_LABEL};
use fastrand::Rng;
use serde_json::{Value, json};

use super::kubernetes::{Kubernetes, SICK, is_sick, path_of};
use super::upstream::eventually;
use crate::support::{is_ready, name_of};

pub const HIGH_PRIORITY: &str = "high";
const DAEMON_MILLICORES: i64 = 100;

pub struct Scenario {
    pub name: String,
    pub drained: Vec<String>,
    pub is_forced: bool,
    nodes: Vec<Node>,
    apps: Vec<App>,
}

struct Node {
    name: String,
    zone: usize,
    millicores: i64,
    free: i64,
    is_tainted: bool,
}

struct App {
    name: String,
    kind: &'static str,
    replicas: usize,
    template: Value,
    is_parallel: bool,
    budgets: Vec<Value>,
    /// The node of each replica that fits.
    homes: Vec<usize>,
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        let (rng, name) = (&mut Rng::with_seed(seed), format!("s{seed}"));
        let (zones, count) = (rng.usize(2..=3), rng.usize(3..=6));
        let node = |index| {
            let millicores = [2000, 3000, 4000][rng.usize(..3)];
            let (name, free) = (format!("{name}-n{index}"), millicores - DAEMON_MILLICORES);
            Node { name, zone: index % zones, millicores, free, is_tainted: index > 0 && rng.u8(..6) == 0 }
        };
        let nodes = (0..count).map(node).collect();
        let mut scenario = Self { name, drained: Vec::new(), is_forced: rng.u8(..3) > 0, nodes, apps: Vec::new() };
        (0..rng.usize(3..=5)).for_each(|index| scenario.add_app(index, rng));
        let mut busy = Vec::from_iter(scenario.apps.iter().flat_map(|app| &app.homes).collect::<BTreeSet<_>>());
        rng.shuffle(&mut busy);
        busy.truncate(if count > 4 && rng.u8(..4) == 0 { 2 } else { 1 });
        scenario.drained = busy.into_iter().map(|node| scenario.nodes[*node].name.clone()).collect();
        scenario
    }

    fn add_app(&mut self, index: usize, rng: &mut Rng) {
        let name = format!("app{index}");
        let kind = match rng.u8(..12) {
            0 => "Pod",
            1..=4 => "StatefulSet",
            _ => "Deployment",
        };
        let (millicores, port) = ([200, 300, 500, 800, 1200][rng.usize(..5)], 8000 + index);
        let [tolerates, has_port, shuns, spreads, follows, is_high, is_parallel] =
            [3, 7, 5, 3, 8, 4, 2].map(|one_in| rng.u8(..one_in) == 0);
        let mut spec = self.pod_spec(millicores);
        let own = json!({"matchLabels": {"app": name}});
        let term = |labels: &Value, key| json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": labels, "topologyKey": key}]});
        let when = if rng.bool() { "DoNotSchedule" } else { "ScheduleAnyway" };
        let rule = json!({"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": when, "labelSelector": own});
        spec["containers"][0].set("ports", has_port.then(|| json!([{"containerPort": port, "hostPort": port}])));
        spec["affinity"].set("podAntiAffinity", shuns.then(|| term(&own, HOSTNAME_LABEL)));
        let leader = json!({"matchLabels": {"app": "app0"}});
        spec["affinity"].set("podAffinity", follows.then(|| term(&leader, ZONE_LABEL)));
        spec.set("tolerations", tolerates.then(|| json!([{"key": "reserved", "operator": "Exists"}])));
        spec.set("topologySpreadConstraints", spreads.then(|| json!([rule])));
        spec.set("priorityClassName", is_high.then_some(HIGH_PRIORITY));
        let mut metadata = json!({"labels": {"app": name}});
        metadata.set("finalizers", (rng.u8(..25) == 0).then(|| json!(["example.com/hold"])));
        let sick = if kind == "StatefulSet" && is_parallel { Some("0") } else { (kind != "StatefulSet").then_some("") };
        metadata["labels"].set(SICK, sick.filter(|suffix| rng.u8(..if suffix.is_empty() { 12 } else { 3 }) == 0));

        let (mut replicas, mut homes) = (if kind == "Pod" { 1 } else { rng.usize(2..=6) }, Vec::<usize>::new());
        for _ in 0..replicas {
            let mut fitting: Vec<_> = (0..self.nodes.len()).collect();
            fitting.retain(|at| self.nodes[*at].free >= millicores && (tolerates || !self.nodes[*at].is_tainted));
            fitting.retain(|at| !(has_port || shuns) || !homes.contains(at));
            rng.shuffle(&mut fitting);
            let siblings =
                |at: &usize| homes.iter().filter(|home| self.nodes[**home].zone == self.nodes[*at].zone).count();
            let Some(home) = fitting.into_iter().min_by_key(|at| if spreads { siblings(at) } else { 0 }) else { break };
            self.nodes[home].free -= millicores;
            homes.push(home);
        }
        // Only a pod that cannot preempt stays Pending for sure.
        replicas = replicas.min(homes.len() + usize::from(kind == "Deployment" && !is_high && rng.u8(..3) == 0));
        let budgets = match rng.u8(..30) {
            _ if kind == "Pod" => vec![],
            0..10 => vec![json!({"maxUnavailable": 1})],
            10..13 => vec![json!({"minAvailable": "50%"})],
            13..16 => {
                vec![json!({"minAvailable": replicas.saturating_sub(1), "unhealthyPodEvictionPolicy": "AlwaysAllow"})]
            }
            16 => vec![json!({"maxUnavailable": 0})],
            17 => vec![json!({"maxUnavailable": 1}), json!({"minAvailable": 1})],
            _ => vec![],
        };
        let template = json!({"metadata": metadata, "spec": spec});
        self.apps.extend((replicas > 0).then_some(App { name, kind, replicas, template, is_parallel, budgets, homes }));
    }

    fn pod_spec(&self, millicores: i64) -> Value {
        let requests = json!({"cpu": format!("{millicores}m"), "memory": format!("{}Mi", 100 + millicores % 700)});
        let containers = json!([{"name": "main", "image": "main:1", "resources": {"requests": requests}}]);
        json!({"containers": containers, "nodeSelector": {"pool": self.name}})
    }

    pub fn pods(&self, cluster: &Kubernetes) -> Vec<Value> {
        cluster.list(&format!("/api/v1/namespaces/{}/pods", self.name))
    }

    /// Returns once the cluster is at rest.
    pub fn build(&self, cluster: &Kubernetes) {
        let collection = |group: &str, plural: &str| format!("{group}/namespaces/{}/{plural}", self.name);
        cluster.ok("POST", "/api/v1/namespaces", &json!({"metadata": {"name": self.name}}));
        eventually("there is an account", || !cluster.list(&collection("/api/v1", "serviceaccounts")).is_empty());
        // A new node is tainted as not ready, which keeps the scheduler from placing anything but daemons for now.
        for node in &self.nodes {
            let labels = json!({"pool": self.name, HOSTNAME_LABEL: node.name, ZONE_LABEL: format!("z{}", node.zone)});
            let room = json!({"cpu": format!("{}m", node.millicores), "memory": "8Gi", "pods": "110"});
            let status =
                json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
            cluster.ok(
                "POST",
                "/api/v1/nodes",
                &json!({"metadata": {"name": node.name, "labels": labels}, "status": status}),
            );
        }
        let mut daemon = json!({"metadata": {"labels": {"app": "daemon"}}, "spec": self.pod_spec(DAEMON_MILLICORES)});
        daemon["spec"].set("tolerations", json!([{"operator": "Exists"}]));
        daemon["spec"].set("priorityClassName", HIGH_PRIORITY);
        let spec = json!({"selector": {"matchLabels": {"app": "daemon"}}, "template": daemon});
        cluster.ok(
            "POST",
            &collection("/apis/apps/v1", "daemonsets"),
            &json!({"metadata": {"name": "daemon"}, "spec": spec}),
        );
        for app in &self.apps {
            let selector = json!({"matchLabels": {"app": app.name}});
            let mut spec = json!({"replicas": app.replicas, "selector": selector, "template": app.template});
            spec.set("podManagementPolicy", (app.kind == "StatefulSet" && app.is_parallel).then_some("Parallel"));
            let (group, mut object) = if app.kind == "Pod" {
                ("/api/v1", app.template.clone())
            } else {
                ("/apis/apps/v1", json!({"spec": spec}))
            };
            object["metadata"].set("name", app.name.as_str());
            cluster.ok("POST", &collection(group, &format!("{}s", app.kind.to_lowercase())), &object);
        }
        eventually("every pod runs where it should", || self.place_pods(cluster));
        for node in &self.nodes {
            let taints = Vec::from_iter(node.is_tainted.then(|| json!({"key": "reserved", "effect": "NoSchedule"})));
            cluster.ok("PATCH", &format!("/api/v1/nodes/{}", node.name), &json!({"spec": {"taints": taints}}));
        }
        let budgets = collection("/apis/policy/v1", "poddisruptionbudgets");
        for app in &self.apps {
            for (index, mut spec) in app.budgets.iter().cloned().enumerate() {
                spec.set("selector", json!({"matchLabels": {"app": app.name}}));
                cluster.ok(
                    "POST",
                    &budgets,
                    &json!({"metadata": {"name": format!("{}-{index}", app.name)}, "spec": spec}),
                );
            }
        }
        eventually("budgets are counted", || {
            cluster.list(&budgets).iter().all(|it| it["status"]["expectedPods"].int() > 0)
        });
    }

    /// Binds the pods that are there so far, and says whether all run.
    fn place_pods(&self, cluster: &Kubernetes) -> bool {
        let pods = self.pods(cluster);
        let of = |app: &str| pods.iter().filter(|pod| pod["metadata"]["labels"]["app"] == app).collect::<Vec<_>>();
        let running = |pods: &[&Value]| {
            pods.iter().filter(|pod| is_ready(pod) || (is_sick(pod) && pod["status"]["phase"] == "Running")).count()
        };
        let mut is_done = running(&of("daemon")) == self.nodes.len();
        for app in &self.apps {
            let pods = of(&app.name);
            // In the order of their names, which a StatefulSet's pods also arrive in.
            let are_in_order = pods.len() == app.replicas || (app.kind == "StatefulSet" && !app.is_parallel);
            for (pod, home) in
                pods.iter().zip(&app.homes).filter(|it| are_in_order && it.0["spec"]["nodeName"].is_null())
            {
                let binding = json!({"metadata": {"name": name_of(pod)}, "target": {"name": self.nodes[*home].name}});
                cluster.ok("POST", &format!("{}/binding", path_of(pod)), &binding);
            }
            is_done &= pods.len() == app.replicas && running(&pods) == app.homes.len();
        }
        is_done
    }
}
