//! The cluster: two DaemonSets, 100 StatefulSets and 1,100 Deployments, of which `app-0` fits nowhere and `app-1` crashes.

use std::sync::Arc;

use berth_api::resource::PODS;
use berth_api::{JsonExt, Key, Kinds, Object, ZONE_LABEL, hashed_suffix};
use berth_snapshot::{Folder, Log, Origin, Snapshot, take_in};
use serde_json::{Value, json};

use crate::Result;
use crate::objects::{self, NOW, STARTED, node_name, object, owned, zone_of};

const NODES: usize = 1000;
const TEAMS: usize = 50;
const DEPLOYMENTS: usize = 1100;
const REPLICAS: usize = 25;
const DATABASES: usize = 100;
const MEMBERS: usize = 5;

struct Cluster {
    kinds: Kinds,
    objects: Vec<Arc<Object>>,
    /// How many pods have been dealt to the nodes.
    placed: usize,
    crashing: Vec<Key>,
}

pub fn save(folder: &Folder) -> Result<()> {
    let mut cluster = Cluster { kinds: Kinds::built_in(), objects: Vec::new(), placed: 0, crashing: Vec::new() };
    (0..NODES).flat_map(objects::node).try_for_each(|object| cluster.add(object))?;
    for name in (0..TEAMS).map(|team| format!("team-{team}")).chain(["kube-system".into(), "kube-node-lease".into()]) {
        cluster.add(object("v1", "Namespace", "", &name, json!({"status": {"phase": "Active"}})))?;
        cluster.add(object("v1", "ServiceAccount", &name, "default", json!({})))?;
        cluster.add(object(
            "v1",
            "ConfigMap",
            &name,
            "kube-root-ca.crt",
            json!({"data": {"ca.crt": "x".repeat(1100)}}),
        ))?;
    }
    ["network", "monitor"].into_iter().try_for_each(|name| cluster.daemon_set(name))?;
    (0..DATABASES).try_for_each(|index| cluster.stateful_set(index))?;
    (0..DEPLOYMENTS).try_for_each(|index| cluster.deployment(index))?;
    let log = Log { current: String::new(), previous: "fatal: no route to the database\n".into() };
    cluster.crashing.iter().try_for_each(|pod| folder.save_log(pod, "main", &log))?;
    Ok(folder.save_objects(&Snapshot::new(NOW.parse()?, Origin::Kubernetes, cluster.objects))?)
}

impl Cluster {
    fn add(&mut self, mut value: Value) -> Result<()> {
        value["metadata"].set("resourceVersion", (self.objects.len() + 1).to_string());
        let kind = self.kinds.by_kind(value["apiVersion"].text(), value["kind"].text()).ok_or("no such kind")?;
        self.objects.push(take_in(kind, value)?);
        Ok(())
    }

    fn next_node(&mut self) -> usize {
        self.placed += 1;
        self.placed % NODES
    }

    /// With the settings that its pods refer to.
    fn workload(&mut self, kind: &str, namespace: &str, name: &str, mut rest: Value) -> Result<Value> {
        self.add(object(
            "v1",
            "ConfigMap",
            namespace,
            name,
            json!({"data": {"app.conf": "key = value\n".repeat(40)}}),
        ))?;
        self.add(object("v1", "Secret", namespace, name, json!({"type": "Opaque", "data": {"password": ""}})))?;
        rest["spec"].set("selector", json!({"matchLabels": {"app": name}}));
        rest["spec"].set("template", objects::template(name));
        rest["spec"].set("revisionHistoryLimit", 10);
        rest["status"].set("observedGeneration", 1);
        Ok(object("apps/v1", kind, namespace, name, rest))
    }

    fn daemon_set(&mut self, name: &str) -> Result<()> {
        let counts = [
            "desiredNumberScheduled",
            "currentNumberScheduled",
            "updatedNumberScheduled",
            "numberReady",
            "numberAvailable",
        ];
        let rest = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}, "status": counted(&counts, NODES)});
        let set = self.workload("DaemonSet", "kube-system", name, rest)?;
        for node in 0..NODES {
            self.add(objects::pod(&set, &format!("{name}-{}", hashed_suffix(node_name(node), 8)), node))?;
        }
        self.add(set)
    }

    fn stateful_set(&mut self, index: usize) -> Result<()> {
        let (namespace, name) = (&format!("team-{}", index % TEAMS), &format!("database-{index}"));
        let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "10Gi"}));
        let claim_spec = json!({"accessModes": modes, "resources": {"requests": size}, "volumeMode": "Filesystem"});
        let spec = json!({
            "replicas": MEMBERS, "podManagementPolicy": "OrderedReady", "updateStrategy": {"type": "OnDelete"},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec}],
        });
        let status = counted(&["replicas", "readyReplicas", "availableReplicas", "updatedReplicas"], MEMBERS);
        let set = self.workload("StatefulSet", namespace, name, json!({"spec": spec, "status": status}))?;
        for member in (0..MEMBERS).map(|ordinal| format!("{name}-{ordinal}")) {
            let (node, claim) = (self.next_node(), &format!("data-{member}"));
            let mut pod = objects::pod(&set, &member, node);
            pod["spec"].push_to("volumes", json!({"name": "data", "persistentVolumeClaim": {"claimName": claim}}));
            self.add(pod)?;
            let bound =
                json!({"spec": claim_spec, "status": {"phase": "Bound", "accessModes": modes, "capacity": size}});
            let mut bound = object("v1", "PersistentVolumeClaim", namespace, claim, bound);
            bound["spec"].set("volumeName", claim.as_str());
            bound["metadata"].set("annotations", json!({"pv.kubernetes.io/bind-completed": "yes"}));
            let zone = json!({"matchExpressions": [{"key": ZONE_LABEL, "operator": "In", "values": [zone_of(node)]}]});
            let spec = json!({
                "accessModes": modes, "capacity": size, "volumeMode": "Filesystem",
                "csi": {"driver": "disk.example.test", "volumeHandle": claim},
                "claimRef": {"namespace": namespace, "name": claim, "uid": bound["metadata"]["uid"]},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [zone]}},
            });
            self.add(object("v1", "PersistentVolume", "", claim, json!({"spec": spec, "status": {"phase": "Bound"}})))?;
            self.add(bound)?;
        }
        self.add(set)
    }

    fn deployment(&mut self, index: usize) -> Result<()> {
        let (namespace, name) = (&format!("team-{}", index % TEAMS), &format!("app-{index}"));
        let ready = if index < 2 { 0 } else { REPLICAS };
        let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}});
        let rest = json!({
            "spec": {"replicas": REPLICAS, "strategy": strategy, "progressDeadlineSeconds": 600},
            "status": {"replicas": REPLICAS, "updatedReplicas": REPLICAS, "readyReplicas": ready, "availableReplicas": ready},
        });
        let mut deployment = self.workload("Deployment", namespace, name, rest)?;
        objects::vary(&mut deployment["spec"]["template"]["spec"], name, index);
        self.add(objects::replica_set(&deployment, 1))?;
        self.add(objects::replica_set(&deployment, 2))?;
        let (set, mut endpoints) = (objects::replica_set(&deployment, 3), Vec::new());
        for replica in 0..REPLICAS {
            let pod_name = format!("{}-{}", set["metadata"]["name"].text(), hashed_suffix(replica.to_string(), 5));
            let node = self.next_node();
            let mut pod = objects::pod(&set, &pod_name, node);
            match index {
                0 => objects::leave_pending(&mut pod),
                1 => {
                    objects::crash(&mut pod);
                    self.crashing.push(Key::new(PODS, namespace, &pod_name));
                }
                _ if replica < 9 => self.add(objects::event(&pod))?,
                _ => {}
            }
            endpoints.extend((index > 0).then(|| objects::endpoint(&pod, node, ready > 0)));
            self.add(pod)?;
        }
        let ports = json!([{"name": "http", "port": 8080, "targetPort": 8080, "protocol": "TCP"}]);
        let address = format!("10.96.{}.{}", index / 250, index % 250 + 2);
        let spec = json!({"type": "ClusterIP", "clusterIP": address, "selector": {"app": name}, "ports": ports});
        let service = object("v1", "Service", namespace, name, json!({"spec": spec}));
        let mut slice = owned(
            &service,
            "discovery.k8s.io/v1",
            "EndpointSlice",
            name,
            json!({"addressType": "IPv4", "endpoints": endpoints}),
        );
        slice["metadata"].set("labels", json!({"kubernetes.io/service-name": name}));
        let budget = json!({
            "spec": {"maxUnavailable": 2, "selector": {"matchLabels": {"app": name}}},
            "status": {"observedGeneration": 1, "expectedPods": REPLICAS, "desiredHealthy": REPLICAS - 2,
                       "currentHealthy": ready, "disruptionsAllowed": ready.min(2)},
        });
        let budget = (ready > 0).then(|| object("policy/v1", "PodDisruptionBudget", namespace, name, budget));
        deployment["status"].set("conditions", json!([
            {"type": "Available", "status": if ready > 0 { "True" } else { "False" }, "lastTransitionTime": STARTED},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable", "lastUpdateTime": STARTED},
        ]));
        [deployment, set, service, slice].into_iter().chain(budget).try_for_each(|object| self.add(object))
    }
}

fn counted(fields: &[&str], count: usize) -> Value {
    fields.iter().map(|field| (*field, count)).collect()
}
