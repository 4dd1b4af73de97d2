//! Seeded nodes and pods that use every hard constraint, drawn from so few values that the constraints often meet.

use berth_api::{HOSTNAME_LABEL, JsonExt, ZONE_LABEL};
use serde_json::{Value, json};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub struct Dice(pub fastrand::Rng);

/// A resource that only one node has. Asking for it pins a pod there without changing how any other rule counts.
pub fn pin(node: &str) -> String {
    format!("pin.example/{node}")
}

impl Dice {
    pub fn pick(&mut self, choices: Value) -> Value {
        self.0.choice(choices.items()).unwrap().clone()
    }

    fn maybe(&mut self, percent: u8, draw: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.0.u8(..100) < percent { draw(self) } else { Value::Null }
    }

    fn some(&mut self, draw: impl Fn(&mut Self) -> Value) -> Value {
        (0..self.0.usize(1..=2)).map(|_| draw(self)).collect()
    }

    pub fn node(&mut self, name: &str) -> Value {
        let labels = json!({
            HOSTNAME_LABEL: name,
            ZONE_LABEL: self.pick(json!(["a", "a", "b", "b", "c", null])),
            "disk": self.pick(json!(["ssd", "hdd", null])),
            "cores": self.pick(json!(["2", "8", "many"])),
        });
        let capacity = json!({
            "cpu": self.pick(json!(["2", "3500m", "8"])),
            "memory": self.pick(json!(["2Gi", "4G", "16Gi"])),
            "ephemeral-storage": self.pick(json!(["1Gi", "10Gi"])),
            "pods": self.pick(json!(["3", "110", "110"])),
            "example.com/gpu": self.pick(json!(["1", "4", null])),
            pin(name): "1",
        });
        let taints = self.maybe(35, |dice| {
            let effect = dice.pick(json!(["NoSchedule", "NoExecute", "PreferNoSchedule"]));
            json!([{"key": dice.pick(json!(["red", "blue"])), "value": dice.pick(json!(["x", "y"])), "effect": effect}])
        });
        without_nulls(json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints, "unschedulable": self.maybe(10, |_| json!(true))},
            "status": {"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]},
        }))
    }

    /// A pod that is created on its node, and that no taint evicts.
    pub fn resident(&mut self, node: &str) -> Value {
        let anti_affinity = self.maybe(15, |dice| json!({REQUIRED: [dice.pod_term()]}));
        let spec = json!({
            "nodeName": node,
            "containers": [self.container("main")],
            "tolerations": [{"operator": "Exists"}],
            "affinity": {"podAntiAffinity": anti_affinity},
        });
        self.pod(spec)
    }

    pub fn candidate(&mut self, nodes: &[String]) -> Value {
        let spec = json!({
            "containers": [self.container("main")],
            "initContainers": self.maybe(25, |dice| json!([dice.init_container("one"), dice.init_container("two")])),
            "resources": self.maybe(5, |_| json!({"requests": {"cpu": "3100m"}})),
            "runtimeClassName": self.maybe(10, |_| json!("heavy")),
            "tolerations": self.maybe(60, |dice| dice.some(Self::toleration)),
            "nodeSelector": self.maybe(10, |dice| json!({"disk": dice.pick(json!(["ssd", "hdd"]))})),
            "affinity": {
                "nodeAffinity": self.maybe(30, |dice| json!({REQUIRED: {"nodeSelectorTerms": dice.some(|it| it.node_term(nodes))}})),
                "podAffinity": self.maybe(25, |dice| json!({REQUIRED: dice.some(Self::pod_term)})),
                "podAntiAffinity": self.maybe(25, |dice| json!({REQUIRED: dice.some(Self::pod_term)})),
            },
            "topologySpreadConstraints": self.maybe(45, |dice| {
                let keys = dice.pick(json!([[ZONE_LABEL], [ZONE_LABEL], [HOSTNAME_LABEL], [ZONE_LABEL, HOSTNAME_LABEL], ["disk", ZONE_LABEL]]));
                keys.items().iter().map(|key| dice.spread(key)).collect()
            }),
        });
        self.pod(spec)
    }

    fn pod(&mut self, spec: Value) -> Value {
        let labels = json!({"app": self.pick(json!(["web", "web", "db"])), "rev": self.pick(json!(["1", "2", null]))});
        let namespace = self.pick(json!(["default", "default", "default", "other"]));
        without_nulls(
            json!({"metadata": {"generateName": "pod-", "namespace": namespace, "labels": labels}, "spec": spec}),
        )
    }

    fn container(&mut self, name: &str) -> Value {
        let gpu = self.maybe(8, |dice| dice.pick(json!(["1", "2"])));
        let requests = json!({
            "cpu": self.pick(json!([null, "0", "100m", "500m", "1"])),
            "memory": self.pick(json!([null, null, "256Mi", "1Gi"])),
            "ephemeral-storage": self.maybe(10, |_| json!("600Mi")),
        });
        let ports = self.maybe(if name == "main" || name == "one" { 20 } else { 0 }, |dice| {
            let address = dice.pick(json!([null, "0.0.0.0", "127.0.0.1", "127.0.0.2"]));
            let port = if name == "main" { dice.pick(json!([80, 81])) } else { json!(81) };
            json!([{"containerPort": 80, "hostPort": port, "hostIP": address, "protocol": dice.pick(json!(["TCP", "TCP", "UDP"]))}])
        });
        json!({"name": name, "image": "image", "ports": ports, "resources": {"requests": requests, "limits": {"example.com/gpu": gpu}}})
    }

    fn init_container(&mut self, name: &str) -> Value {
        let mut container = self.container(name);
        container.set("restartPolicy", self.pick(json!(["Always", null])));
        container
    }

    fn toleration(&mut self) -> Value {
        let mut toleration = self.pick(json!([
            {"operator": "Exists"},
            {"key": "red", "operator": "Exists"},
            {"key": "red", "value": "x"},
            {"key": "blue", "operator": "Equal", "value": "y"},
            {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
        ]));
        toleration.set("effect", self.pick(json!([null, null, "NoSchedule", "NoExecute"])));
        toleration
    }

    fn node_term(&mut self, nodes: &[String]) -> Value {
        let expression = |dice: &mut Self| {
            dice.pick(json!([
                {"key": ZONE_LABEL, "operator": "In", "values": ["a", "b"]},
                {"key": ZONE_LABEL, "operator": "NotIn", "values": ["a"]},
                {"key": "disk", "operator": "Exists"},
                {"key": "disk", "operator": "DoesNotExist"},
                {"key": "cores", "operator": "Gt", "values": ["2"]},
                {"key": "cores", "operator": "Lt", "values": ["8"]},
            ]))
        };
        let field = |dice: &mut Self| json!([{"key": "metadata.name", "operator": dice.pick(json!(["In", "NotIn"])), "values": [dice.pick(json!(nodes))]}]);
        json!({"matchExpressions": self.maybe(85, |dice| dice.some(expression)), "matchFields": self.maybe(20, field)})
    }

    fn selector(&mut self) -> Value {
        self.pick(json!([
            {"matchLabels": {"app": "web"}},
            {"matchLabels": {"app": "web"}},
            {"matchLabels": {"app": "db"}},
            {"matchLabels": {"app": "none"}},
            {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["db"]}]},
            {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
            {},
            null,
        ]))
    }

    fn pod_term(&mut self) -> Value {
        let mut term = json!({
            "topologyKey": self.pick(json!([ZONE_LABEL, HOSTNAME_LABEL, HOSTNAME_LABEL, "disk"])),
            "labelSelector": self.selector(),
            "namespaces": self.maybe(20, |dice| dice.pick(json!([["other"], ["default"]]))),
            "namespaceSelector": self.maybe(25, |dice| dice.pick(json!([{}, {"matchLabels": {"team": "other"}}]))),
        });
        let keys = self.maybe(if term["labelSelector"].is_null() { 0 } else { 25 }, |_| json!(["rev"]));
        term.set(self.pick(json!(["matchLabelKeys", "mismatchLabelKeys"])).text(), keys);
        term
    }

    fn spread(&mut self, key: &Value) -> Value {
        let selector = self.selector();
        json!({
            "topologyKey": key,
            "whenUnsatisfiable": "DoNotSchedule",
            "maxSkew": self.pick(json!([1, 1, 2])),
            "minDomains": self.pick(json!([null, null, 2, 4])),
            "matchLabelKeys": self.maybe(if selector.is_null() { 0 } else { 25 }, |_| json!(["rev"])),
            "labelSelector": selector,
            "nodeAffinityPolicy": self.pick(json!([null, "Honor", "Ignore"])),
            "nodeTaintsPolicy": self.pick(json!([null, "Honor", "Ignore"])),
        })
    }
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.into_iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, without_nulls(it))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
