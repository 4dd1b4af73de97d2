//! What a node may read and change.

use super::*;

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/// Calls as the node `mine`.
fn call(cluster: &Cluster, method: &str, path: &str, body: Value) -> (u16, Value) {
    let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let headers = [
        ("Impersonate-User", "system:node:mine"),
        ("Impersonate-Group", "system:nodes"),
        ("Content-Type", content_type),
    ];
    cluster.raw(method, path, &headers, if body.is_null() { String::new() } else { body.to_string() }.as_bytes())
}

/// A pod that refers to a Secret, a ConfigMap and a claim with the name of its node.
fn tenant(cluster: &Cluster, node: &str) -> String {
    cluster.add_node(node);
    cluster.create(SECRETS, named(node));
    cluster.create(CONFIG_MAPS, named(node));
    let csi = json!({"driver": "local.berth.dev", "volumeHandle": node, "volumeAttributes": {"node": node}});
    let (size, modes) = (json!({"storage": "1Gi"}), json!(["ReadWriteOnce"]));
    let volume =
        json!({"capacity": size, "accessModes": modes, "csi": csi, "claimRef": {"namespace": "default", "name": node}});
    cluster.create(VOLUMES, json!({"metadata": {"name": node}, "spec": volume}));
    let claim =
        json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": node, "storageClassName": ""});
    cluster.create(CLAIMS, json!({"metadata": {"name": node}, "spec": claim}));
    let volumes = json!([
        {"name": "settings", "projected": {"sources": [{"configMap": {"name": node}}, {"serviceAccountToken": {"path": "t", "audience": "vault"}}]}},
        {"name": "data", "persistentVolumeClaim": {"claimName": node}},
    ]);
    let container = json!({"envFrom": [{"secretRef": {"name": node}}]});
    cluster.create(PODS, pod(node, spec(container, json!({"nodeName": node, "volumes": volumes}))))
}

#[test]
fn a_node_reads_only_its_own_pods_and_what_they_refer_to() {
    let cluster = Cluster::control_plane();
    let code = |path: String| call(&cluster, "GET", &path, Value::Null).0;
    assert_eq!(code(format!("{SECRETS}/mine")), 403);
    let mine = tenant(&cluster, "mine");
    tenant(&cluster, "other");
    for collection in [PODS, SECRETS, CONFIG_MAPS, CLAIMS, VOLUMES] {
        let by_name = |name| code(format!("{collection}?fieldSelector=metadata.name={name}"));
        let codes = [
            code(format!("{collection}/mine")),
            by_name("mine"),
            code(format!("{collection}/other")),
            by_name("other"),
        ];
        assert_eq!((codes, code(collection.into())), ([200, 200, 403, 403], 403), "{collection}");
    }
    let pods = |selector| code(format!("/api/v1/pods?fieldSelector=spec.nodeName{selector}"));
    assert_eq!([pods("=mine"), pods("=other"), pods("!=mine")], [200, 403, 403]);
    let volumes = |selector| code(format!("{VOLUMES}?labelSelector=berth.dev/node{selector}"));
    assert_eq!([volumes("=mine"), volumes("=other"), volumes("!=mine")], [200, 403, 403]);
    assert_eq!([code(NODES.into()), code(DEPLOYMENTS.into()), code(format!("{mine}/log"))], [200, 403, 403]);

    let token = |pod: &str, audience: Value| {
        let uid = &cluster.get(&format!("{PODS}/{pod}"))["metadata"]["uid"];
        let spec = json!({"audiences": audience, "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": uid}});
        call(&cluster, "POST", "/api/v1/namespaces/default/serviceaccounts/default/token", json!({"spec": spec}))
    };
    assert_eq!([token("mine", Value::Null).0, token("mine", json!(["vault"])).0], [201, 201]);
    assert_forbidden(token("mine", json!(["bank"])), "which the pod does not ask for");
    assert_forbidden(token("other", Value::Null), "one of its pods");

    assert_eq!(call(&cluster, "DELETE", &mine, json!({"gracePeriodSeconds": 0})).0, 200);
    assert_eq!(code(format!("{SECRETS}/mine")), 403);
}

#[test]
fn a_node_changes_only_what_is_its_own() {
    let cluster = Cluster::control_plane();
    let (mine, other) = (tenant(&cluster, "mine"), tenant(&cluster, "other"));
    let patch = |path: &str, body| call(&cluster, "PATCH", path, body);
    let labels = |name: &str| json!({"metadata": {"labels": {name: "x"}}});
    let node = format!("{NODES}/mine");
    assert_eq!([patch(&node, labels("rack")).0, patch(&format!("{NODES}/other"), labels("rack")).0], [200, 403]);
    assert_forbidden(patch(&node, labels("node-restriction.kubernetes.io/vault")), "modify the label");
    assert_forbidden(patch(&format!("{node}/status"), labels("node-role.kubernetes.io/server")), "modify the label");
    cluster.patch(&node, json!({"spec": {"taints": [{"key": "kept", "effect": "NoSchedule"}]}}));
    assert_forbidden(patch(&node, json!({"spec": {"taints": null}})), "spec.taints");
    assert_forbidden(call(&cluster, "POST", NODES, named("third")), "can only change its own");
    assert_eq!(call(&cluster, "DELETE", &node, Value::Null).0, 403);
    assert_eq!(["mine", "other"].map(|name| call(&cluster, "POST", LEASES, named(name)).0), [201, 403]);

    let running = json!({"status": {"phase": "Running"}});
    assert_eq!(patch(&format!("{mine}/status"), running.clone()).0, 200);
    assert_eq!(patch(&format!("{other}/status"), running).0, 403);
    // Not the complaint about the patch's result, which could quote the pod.
    assert_eq!(patch(&format!("{other}/status"), json!({"metadata": {"uid": "another"}})).0, 403);
    let mut replacement = cluster.get(&other);
    replacement["metadata"].unset("resourceVersion");
    assert_forbidden(call(&cluster, "PUT", &format!("{other}/status"), replacement), "spec.nodeName set to itself");
    assert_forbidden(patch(&format!("{mine}/status"), labels("app")), "metadata.labels");
    assert_eq!(patch(&mine, labels("app")).0, 403);
    assert_forbidden(call(&cluster, "DELETE", &other, Value::Null), "spec.nodeName set to itself");
    assert_forbidden(call(&cluster, "POST", &format!("{other}/eviction"), named("other")), "can only evict");

    let held = json!({"metadata": {"finalizers": ["kubernetes.io/pv-protection", "berth.dev/volume-data"]}});
    assert_eq!(["mine", "other"].map(|name| patch(&format!("{VOLUMES}/{name}"), held.clone()).0), [200, 403]);
    assert_forbidden(patch(&format!("{VOLUMES}/mine"), json!({"spec": {"claimRef": null}})), "its own finalizer");

    let mut mirror = pod("static", spec(json!({}), json!({"nodeName": "mine"})));
    assert_forbidden(call(&cluster, "POST", PODS, mirror.clone()), "only create mirror pods");
    let uid = &cluster.get(&node)["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "mine", "uid": uid, "controller": true});
    mirror["metadata"].set("ownerReferences", vec![owner]);
    mirror["metadata"].set("annotations", json!({"kubernetes.io/config.mirror": "1"}));
    assert_eq!(call(&cluster, "POST", &format!("{PODS}?dryRun=All"), mirror.clone()).0, 201);
    mirror["spec"].set("imagePullSecrets", json!([{"name": "other"}]));
    assert_forbidden(call(&cluster, "POST", PODS, mirror), "refers to secrets default/other");
}
