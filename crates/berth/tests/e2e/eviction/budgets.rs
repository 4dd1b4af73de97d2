//! How budgets are counted, and what they say.

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::*;

fn budget(name: &str, app: &str, mut spec: Value) -> Value {
    spec.set("selector", json!({"matchLabels": {"app": app}}));
    json!({"metadata": {"name": name}, "spec": spec})
}

/// Ready pods named `web-0` and so on, under a budget that has counted them.
fn guarded(cluster: &Cluster, count: usize, owner: Option<&Value>, limits: Value) -> (String, Value) {
    for name in (0..count).map(|index| format!("web-{index}")) {
        let mut pod = pod("web", spec(json!({}), json!({"nodeName": "a1"})));
        pod["metadata"].set("name", name.as_str());
        pod["metadata"].set("ownerReferences", owner.map(|it| {
            json!([{"apiVersion": it["apiVersion"], "kind": it["kind"], "name": name_of(it), "uid": it["metadata"]["uid"], "controller": true}])
        }));
        cluster.create(PODS, pod);
        cluster.mark_ready(&name);
    }
    guard(cluster, count, limits)
}

fn guard(cluster: &Cluster, count: usize, limits: Value) -> (String, Value) {
    let path = cluster.create(BUDGETS, budget("web", "web", limits));
    let status = cluster.wait(&path, "is counted", |it| it["status"]["currentHealthy"] == count)["status"].take();
    (path, status)
}

fn with_node() -> Cluster {
    let cluster = Cluster::control_plane();
    cluster.add_node("a1");
    cluster
}

fn mark_unready(cluster: &Cluster, name: &str) {
    cluster.patch(
        &format!("{PODS}/{name}/status"),
        json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
    );
}

#[test]
fn an_eviction_sees_a_failure_that_the_budget_has_not_counted() {
    let cluster = with_node();
    let (path, status) = guarded(&cluster, 3, None, json!({"minAvailable": 2}));
    assert_eq!(status["disruptionsAllowed"], 1);
    for _ in 0..20 {
        mark_unready(&cluster, "web-0");
        let (code, reply) = cluster.evict("web-1");
        assert_eq!((code, reply["details"]["causes"][0]["reason"].text()), (429, "DisruptionBudget"));
        // Otherwise the next wait could pass on the count from before the failure.
        cluster.wait(&path, "allows none", |it| it["status"]["disruptionsAllowed"] == 0);
        cluster.mark_ready("web-0");
        cluster.wait(&path, "allows one", |it| it["status"]["disruptionsAllowed"] == 1);
    }
    assert_eq!(cluster.evict("web-1").0, 201);
}

#[test]
fn an_unready_pod_goes_by_the_policy() {
    let cluster = with_node();
    let (path, _) = guarded(&cluster, 3, None, json!({"minAvailable": 2}));
    ["web-0", "web-1"].into_iter().for_each(|name| mark_unready(&cluster, name));
    assert_eq!(cluster.evict("web-0").0, 429);
    cluster.patch(&path, json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}));
    assert_eq!([cluster.evict("web-0").0, cluster.evict("web-2").0], [201, 429]);
    cluster.patch(&path, json!({"spec": {"unhealthyPodEvictionPolicy": "IfHealthyBudget", "minAvailable": 1}}));
    cluster.wait(&path, "is counted again", |it| it["status"]["desiredHealthy"] == 1);
    assert_eq!([cluster.evict("web-1").0, cluster.evict("web-2").0], [201, 429]);
}

#[test]
fn percentages_follow_the_size_of_a_stateful_set() {
    let (cluster, sets) = (with_node(), "/apis/apps/v1/namespaces/default/statefulsets");
    cluster.create(sets, workload("web", 3, plain_spec()));
    for ordinal in 0..3 {
        cluster.homes("web", ordinal + 1);
        cluster.mark_ready(&format!("web-{ordinal}"));
    }
    let (path, status) = guard(&cluster, 3, json!({"minAvailable": "50%"}));
    assert_eq!([&status["expectedPods"], &status["desiredHealthy"], &status["disruptionsAllowed"]], [3, 2, 1]);
    cluster.patch(&format!("{sets}/web"), json!({"spec": {"replicas": 7}}));
    cluster.wait(&path, "needs four", |it| it["status"]["desiredHealthy"] == 4);
}

#[test]
fn a_custom_workload_is_sized_by_its_scale_path() {
    let (cluster, herds) = (with_node(), "/apis/example.com/v1/namespaces/default/herds");
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "subresources": {"scale": {"specReplicasPath": ".spec.heads", "statusReplicasPath": ".status.heads"}},
    });
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"plural": "herds", "kind": "Herd"}, "versions": [version]});
    let definition = json!({"metadata": {"name": "herds.example.com"}, "spec": spec});
    cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition);
    cluster.wait(herds, "is served", |_| true);
    let herd =
        json!({"apiVersion": "example.com/v1", "kind": "Herd", "metadata": {"name": "web"}, "spec": {"heads": 2}});
    let (path, status) = guarded(&cluster, 2, Some(&cluster.ok("POST", herds, &herd)), json!({"maxUnavailable": 1}));
    assert_eq!([&status["expectedPods"], &status["disruptionsAllowed"]], [2, 1]);
    cluster.patch(&format!("{herds}/web"), json!({"spec": {"heads": 3}}));
    cluster.wait(&path, "allows none", |it| it["status"]["disruptionsAllowed"] == 0);
}

#[test]
fn a_budget_that_would_block_drains_gets_a_warning() {
    let cluster = Cluster::control_plane();
    cluster.create(DEPLOYMENTS, workload("web", 2, plain_spec()));
    let warnings = |budget: Value| {
        let (path, headers) = (format!("{BUDGETS}?dryRun=All"), [("Content-Type", "application/json")]);
        let response = cluster.send("POST", &path, &headers, budget.to_string().as_bytes()).unwrap();
        assert_eq!(response.status(), 201);
        response.headers().get_all("Warning").iter().map(|it| it.to_str().unwrap()).collect::<String>()
    };
    let hopeless = json!([{}, {"maxUnavailable": 0}, {"maxUnavailable": "0%"}, {"minAvailable": "100%"}, {"minAvailable": 2}, {"minAvailable": "51%"}]);
    for limits in hopeless.items() {
        assert!(warnings(budget("new", "web", limits.clone())).contains("can never allow"), "{limits}");
    }
    for limits in json!([{"maxUnavailable": "1%"}, {"minAvailable": 1}, {"minAvailable": "50%"}]).items() {
        assert_eq!(warnings(budget("new", "web", limits.clone())), "", "{limits}");
    }
    cluster.create(BUDGETS, budget("first", "web", json!({"maxUnavailable": 1})));
    assert_eq!(warnings(budget("new", "db", json!({"minAvailable": 3}))), "");
    let by_pods = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
    let wide = json!({"metadata": {"name": "new"}, "spec": {"maxUnavailable": 1, "selector": by_pods}});
    assert!(warnings(wide).contains("overlaps budget first"));
}
