//! Objects with the fields, and so about the size, that they have in a real cluster.

use berth_api::{HOSTNAME_LABEL, JsonExt, ZONE_LABEL, hashed_suffix, stable_hash};
use serde_json::{Value, json};

pub const STARTED: &str = "2026-01-05T09:00:00Z";
pub const NOW: &str = "2026-01-05T12:00:00Z";

pub fn node_name(node: usize) -> String {
    format!("node-{node}")
}

pub fn zone_of(node: usize) -> String {
    format!("zone-{}", node % 3)
}

fn digest(seed: &str) -> String {
    format!("{:016x}", stable_hash(seed)).repeat(4)
}

pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str, mut rest: Value) -> Value {
    let uid = &digest(&format!("{kind}/{namespace}/{name}"))[..36];
    rest.set("apiVersion", api_version);
    rest.set("kind", kind);
    rest.set("metadata", json!({"name": name, "uid": uid, "generation": 1, "creationTimestamp": STARTED}));
    rest["metadata"].set("namespace", Some(namespace).filter(|name| !name.is_empty()));
    rest
}

fn reference(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": metadata["name"], "uid": metadata["uid"]})
}

pub fn owned(owner: &Value, api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let (mut owned, mut link) =
        (object(api_version, kind, owner["metadata"]["namespace"].text(), name, rest), reference(owner));
    link.set("controller", true);
    link.set("blockOwnerDeletion", true);
    owned["metadata"].push_to("ownerReferences", link);
    owned
}

/// A Node and its Lease.
pub fn node(index: usize) -> [Value; 2] {
    let name = &node_name(index);
    let amounts = json!({"cpu": "32", "memory": "128Gi", "ephemeral-storage": "500Gi", "pods": "110"});
    let condition = |(kind, status)| {
        json!({"type": kind, "status": status, "reason": "KubeletReports", "message": "the kubelet has checked this",
               "lastHeartbeatTime": NOW, "lastTransitionTime": STARTED})
    };
    let conditions =
        [("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False"), ("Ready", "True")];
    let image = |it| json!({"names": [format!("example.test/app-{it}@sha256:{}", digest(name)), format!("example.test/app-{it}:3")], "sizeBytes": 90_000_000});
    let status = json!({
        "capacity": amounts, "allocatable": amounts, "conditions": conditions.map(condition),
        "nodeInfo": {"kubeletVersion": "v1.34.3", "operatingSystem": "linux", "architecture": "amd64"},
        "images": (0..30).map(image).collect::<Value>(),
    });
    let mut node = object("v1", "Node", "", name, json!({"spec": {}, "status": status}));
    node["metadata"]
        .set("labels", json!({HOSTNAME_LABEL: name, ZONE_LABEL: zone_of(index), "kubernetes.io/os": "linux"}));
    let renewal = json!({"spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": NOW}});
    [node, object("coordination.k8s.io/v1", "Lease", "kube-node-lease", name, renewal)]
}

pub fn template(app: &str) -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10,
                       "timeoutSeconds": 1, "successThreshold": 1, "failureThreshold": 3});
    let mut env: Vec<_> =
        (0..6).map(|it| json!({"name": format!("SETTING_{it}"), "value": "an-ordinary-value"})).collect();
    env.push(json!({"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": app, "key": "password"}}}));
    json!({
        "metadata": {
            "labels": {"app": app, "app.kubernetes.io/name": app, "app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"checksum/config": digest(app), "prometheus.io/scrape": "true"},
        },
        "spec": {
            "containers": [{
                "name": "main", "image": format!("example.test/{app}:3"), "imagePullPolicy": "IfNotPresent", "env": env,
                "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
                "resources": {"requests": {"cpu": "500m", "memory": "2Gi"}}, "livenessProbe": probe, "readinessProbe": probe,
                "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
                "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
            }],
            "volumes": [{"name": "config", "configMap": {"name": app, "defaultMode": 420}}],
            "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
            "securityContext": {}, "terminationGracePeriodSeconds": 30,
        },
    })
}

/// Gives a fifth of the Deployments each of three placement rules.
pub fn vary(spec: &mut Value, app: &str, index: usize) {
    let own = json!({"matchLabels": {"app": app}});
    let apart = json!({"topologyKey": HOSTNAME_LABEL, "labelSelector": own});
    let spread =
        json!([{"topologyKey": ZONE_LABEL, "maxSkew": 2, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": own}]);
    let preferred =
        json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]});
    match index % 5 {
        _ if index == 0 => spec["containers"][0]["resources"]["requests"].set("memory", "100Gi"),
        2 => spec.set("topologySpreadConstraints", spread),
        3 => spec["affinity"].set("podAntiAffinity", preferred),
        4 => {
            spec["affinity"].set("podAntiAffinity", json!({"requiredDuringSchedulingIgnoredDuringExecution": [apart]}))
        }
        _ => {}
    }
}

/// Revision 3 is the current one.
pub fn replica_set(deployment: &Value, revision: u8) -> Value {
    let app = deployment["metadata"]["name"].text();
    let (hash, mut template) = (hashed_suffix(format!("{app}{revision}"), 10), deployment["spec"]["template"].clone());
    template["metadata"]["labels"].set("pod-template-hash", hash.as_str());
    template["spec"]["containers"][0].set("image", format!("example.test/{app}:{revision}"));
    let status =
        if revision == 3 { deployment["status"].clone() } else { json!({"replicas": 0, "observedGeneration": 1}) };
    let labels = template["metadata"]["labels"].clone();
    let spec = json!({"replicas": status["replicas"], "selector": {"matchLabels": {"app": app, "pod-template-hash": hash}}, "template": template});
    let mut set =
        owned(deployment, "apps/v1", "ReplicaSet", &format!("{app}-{hash}"), json!({"spec": spec, "status": status}));
    set["status"].unset("updatedReplicas");
    set["metadata"].set("labels", labels);
    set["metadata"].set("annotations", json!({"deployment.kubernetes.io/revision": revision.to_string()}));
    set
}

pub fn pod(owner: &Value, name: &str, node: usize) -> Value {
    let template = &owner["spec"]["template"];
    let mut spec = template["spec"].clone();
    let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let sources = json!([
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}},
    ]);
    spec.push_to("volumes", json!({"name": "kube-api-access", "projected": {"defaultMode": 420, "sources": sources}}));
    let mount = json!({"name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true});
    spec["containers"][0].push_to("volumeMounts", mount);
    spec.set("tolerations", json!(["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(toleration)));
    spec.set("nodeName", node_name(node));
    spec.set("serviceAccountName", "default");
    spec.set("preemptionPolicy", "PreemptLowerPriority");
    spec.set("priority", 0);
    let conditions = ["PodScheduled", "PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"];
    let conditions = conditions
        .map(|kind| json!({"type": kind, "status": "True", "observedGeneration": 1, "lastTransitionTime": STARTED}));
    let (container, host) = (&spec["containers"][0], format!("10.0.{}.{}", node / 250, node % 250 + 1));
    let address = format!("10.{}.{}.{}", 128 + node / 250, node % 250, stable_hash(name) % 250 + 2);
    let status = json!({
        "phase": "Running", "qosClass": "Burstable", "startTime": STARTED, "conditions": conditions,
        "hostIP": host, "hostIPs": [{"ip": host}], "podIP": address, "podIPs": [{"ip": address}],
        "containerStatuses": [{
            "name": "main", "ready": true, "started": true, "restartCount": 0, "image": container["image"],
            "imageID": format!("example.test/app@sha256:{}", digest("image")), "containerID": format!("containerd://{}", digest(name)),
            "state": {"running": {"startedAt": STARTED}}, "lastState": {}, "volumeMounts": container["volumeMounts"],
            "resources": container["resources"], "allocatedResources": container["resources"]["requests"],
        }],
    });
    let mut pod = owned(owner, "v1", "Pod", name, json!({"spec": spec, "status": status}));
    template["metadata"].entries().for_each(|(field, value)| pod["metadata"].set(field, value.clone()));
    pod
}

pub fn leave_pending(pod: &mut Value) {
    pod["spec"].unset("nodeName");
    let unplaced =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": STARTED});
    pod.set("status", json!({"phase": "Pending", "conditions": [unplaced]}));
}

pub fn crash(pod: &mut Value) {
    pod["status"].items_in("conditions")[3..].iter_mut().for_each(|condition| condition.set("status", "False"));
    let container = &mut pod["status"]["containerStatuses"][0];
    container.set("ready", false);
    container.set("started", false);
    container.set("restartCount", 40);
    container.set("state", json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    container.set(
        "lastState",
        json!({"terminated": {"exitCode": 1, "reason": "Error", "startedAt": NOW, "finishedAt": NOW}}),
    );
}

fn target(pod: &Value) -> Value {
    let mut target = reference(pod);
    target.set("namespace", pod["metadata"]["namespace"].clone());
    target
}

pub fn event(pod: &Value) -> Value {
    let rest = json!({
        "involvedObject": target(pod), "type": "Normal", "reason": "Started", "message": "Started container main", "count": 1,
        "source": {"component": "kubelet", "host": pod["spec"]["nodeName"]}, "firstTimestamp": STARTED, "lastTimestamp": STARTED,
    });
    object("v1", "Event", pod["metadata"]["namespace"].text(), &format!("{}.1", pod["metadata"]["name"].text()), rest)
}

pub fn endpoint(pod: &Value, node: usize, ready: bool) -> Value {
    json!({"addresses": [pod["status"]["podIP"]], "conditions": {"ready": ready, "serving": ready, "terminating": false},
           "nodeName": node_name(node), "zone": zone_of(node), "targetRef": target(pod)})
}
