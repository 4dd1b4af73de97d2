//! What other objects add to a new one, and when they refuse it.

use super::*;

const PRIORITIES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";

fn admitted(cluster: &Cluster, container: Value, fields: Value) -> (u16, Value) {
    cluster.call("POST", &format!("{PODS}?dryRun=All"), &pod("web", spec(container, fields)))
}

fn warnings(cluster: &Cluster, method: &str, path: &str, body: &Value) -> String {
    let reply =
        cluster.send(method, path, &[("Content-Type", "application/json")], body.to_string().as_bytes()).unwrap();
    assert!(reply.status().is_success());
    reply.headers().get_all("warning").iter().map(|warning| warning.to_str().unwrap()).collect()
}

#[test]
fn a_pod_takes_its_priority_and_overhead_from_its_classes() {
    let cluster = Cluster::control_plane();
    let admit = |fields| admitted(&cluster, json!({}), fields);
    assert_eq!(admit(json!({"priorityClassName": "system-node-critical"})).1["spec"]["priority"], 2_000_001_000);
    let class = json!({"value": 7, "globalDefault": true, "preemptionPolicy": "Never"});
    cluster.create(PRIORITIES, with("usual", class.clone()));
    assert_refused(cluster.call("POST", PRIORITIES, &with("rival", class)), 403, "already marked as default");
    let spec = admit(json!({})).1["spec"].take();
    assert_eq!(
        json!([spec["priorityClassName"], spec["priority"], spec["preemptionPolicy"]]),
        json!(["usual", 7, "Never"])
    );
    assert_refused(admit(json!({"priority": 8})), 403, "spec.priority");
    assert_refused(admit(json!({"priorityClassName": "none"})), 403, "no PriorityClass");

    let class =
        json!({"handler": "vm", "overhead": {"podFixed": {"cpu": "1"}}, "scheduling": {"nodeSelector": {"vm": "a"}}});
    cluster.create("/apis/node.k8s.io/v1/runtimeclasses", with("vm", class));
    let spec = admit(json!({"runtimeClassName": "vm"})).1["spec"].take();
    assert_eq!([&spec["overhead"]["cpu"], &spec["nodeSelector"]["vm"]], ["1", "a"]);
    assert_refused(admit(json!({"runtimeClassName": "vm", "nodeSelector": {"vm": "b"}})), 403, "spec.nodeSelector[vm]");
}

#[test]
fn a_pod_gets_its_accounts_pull_secrets_and_token() {
    let cluster = Cluster::control_plane();
    let account = json!({"automountServiceAccountToken": false, "imagePullSecrets": [{"name": "registry"}]});
    cluster.create(ACCOUNTS, with("robot", account));
    let admit = |fields| admitted(&cluster, json!({}), fields).1["spec"].take();
    let spec = admit(json!({"serviceAccountName": "robot"}));
    assert!(spec["imagePullSecrets"][0]["name"] == "registry" && spec["volumes"].is_null(), "{spec}");
    let spec = admit(json!({"serviceAccountName": "robot", "automountServiceAccountToken": true}));
    assert_eq!(spec["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]["path"], "token");
    assert_eq!(spec["containers"][0]["volumeMounts"][0]["name"], spec["volumes"][0]["name"]);
}

#[test]
fn a_limit_range_gives_defaults_and_bounds() {
    let cluster = Cluster::control_plane();
    let limit =
        json!({"type": "Container", "default": {"cpu": "1"}, "defaultRequest": {"cpu": "200m"}, "max": {"cpu": "2"}});
    cluster.create("/api/v1/namespaces/default/limitranges", with("range", json!({"spec": {"limits": [limit]}})));
    let resources = admitted(&cluster, json!({}), json!({})).1["spec"]["containers"][0]["resources"].take();
    assert_eq!(resources, json!({"limits": {"cpu": "1"}, "requests": {"cpu": "200m"}}));
    let greedy = admitted(&cluster, json!({"resources": {"limits": {"cpu": "3"}}}), json!({}));
    assert_refused(greedy, 403, "maximum cpu usage per Container is 2, but limit is 3");
}

#[test]
fn a_claim_gets_the_default_class_and_outlives_its_pods() {
    let cluster = Cluster::control_plane();
    let annotations = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    let class = json!({"metadata": {"annotations": annotations}, "provisioner": "example.com/disks"});
    cluster.create("/apis/storage.k8s.io/v1/storageclasses", with("disks", class));
    let [used, unused] = ["used", "unused"].map(|name| cluster.create(CLAIMS, claim(name, "1Gi")));
    assert_eq!(cluster.get(&used)["spec"]["storageClassName"], "disks");
    cluster.add_node("a");
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "used"}}]);
    let user = cluster.create(PODS, pod("web", spec(json!({}), json!({"nodeName": "a", "volumes": volumes}))));
    cluster.delete(&used);
    cluster.delete(&unused);
    cluster.wait_gone(&unused);
    assert!(cluster.exists(&used));
    cluster.delete(&format!("{user}?gracePeriodSeconds=0"));
    cluster.wait_gone(&used);
}

#[test]
fn an_attributes_class_outlives_the_claims_that_name_it() {
    let (cluster, classes) = (Cluster::control_plane(), "/apis/storage.k8s.io/v1/volumeattributesclasses");
    let class = json!({"driverName": "example.com", "parameters": {"speed": "high"}});
    let [used, unused] = ["used", "unused"].map(|name| cluster.create(classes, with(name, class.clone())));
    let mut user = claim("user", "1Gi");
    user["spec"].set("volumeAttributesClassName", "used");
    let user = cluster.create(CLAIMS, user);
    cluster.delete(&used);
    cluster.delete(&unused);
    cluster.wait_gone(&unused);
    assert!(cluster.exists(&used));
    cluster.delete(&user);
    cluster.wait_gone(&used);
}

#[test]
fn pod_security_refuses_pods_and_warns_of_workloads_and_of_old_pods() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let cluster = Cluster::start(&["--no-node", "--audit-log", log.path().to_str().unwrap()]);
    let label = |mode: &str, level: &str| {
        with("default", json!({"metadata": {"labels": {format!("pod-security.kubernetes.io/{mode}"): level}}}))
    };
    let (namespace, on_host) = (format!("{NAMESPACES}/default"), spec(json!({}), json!({"hostPID": true})));
    cluster.ok("PUT", &namespace, &label("audit", "baseline"));
    let old = cluster.create(PODS, pod("old", on_host.clone()));
    assert!(std::fs::read_to_string(log.path()).unwrap().contains("hostPID=true"));
    assert_refused(cluster.call("PUT", &namespace, &label("enforce", "strict")), 422, "must be one of");
    assert!(warnings(&cluster, "PUT", &namespace, &label("enforce", "baseline")).contains("old: host namespaces"));

    let words = r#"violates PodSecurity "baseline:latest": host namespaces (hostPID=true)"#;
    assert_refused(cluster.call("POST", PODS, &pod("new", on_host.clone())), 403, words);
    assert!(warnings(&cluster, "POST", DEPLOYMENTS, &workload("web", 0, on_host)).contains("would violate"));
    cluster.patch(&old, json!({"metadata": {"labels": {"still": "editable"}}}));
    assert_eq!(admitted(&cluster, json!({}), json!({})).0, 201);

    cluster.ok("PUT", &namespace, &label("enforce", "restricted"));
    assert_refused(admitted(&cluster, json!({}), json!({})), 403, "runAsNonRoot != true");
    let container = json!({"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}});
    let context = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    assert_eq!(admitted(&cluster, container, json!({"securityContext": context})).0, 201);
}
