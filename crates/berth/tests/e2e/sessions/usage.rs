//! `metrics.k8s.io`.

use berth_api::Quantity;

use super::*;

const METRICS: &str = "/apis/metrics.k8s.io/v1beta1";

#[test]
fn top_and_autoscalers_see_what_pods_and_nodes_use() {
    let Some(cluster) = require("kubectl").and_then(|()| Cluster::with_shell()) else { return };
    let limit = json!({"resources": {"limits": {"cpu": "50m"}}});
    cluster.run_pod("busy", script("while :; do :; done", limit, json!({})));
    let (_, big) = cluster.run_pod("big", spec(json!({"args": ["--allocate", "40"]}), json!({})));
    let wait = |pod: &str, resource: &str, range: std::ops::Range<i64>| {
        cluster.wait(&format!("{METRICS}/namespaces/default/pods/{pod}"), "is in range", |metrics| {
            range.contains(&Quantity::of(&metrics["containers"][0]["usage"][resource]).unwrap().millis())
        })
    };
    wait("busy", "cpu", 20..70);
    wait("big", "cpu", 0..5);
    wait("big", "memory", (40_000 << 20)..(120_000 << 20));
    for query in ["labelSelector=app=big", "fieldSelector=metadata.name=big"] {
        let found = cluster.list(&format!("{METRICS}/pods?{query}"));
        assert_eq!(found.iter().map(name_of).collect::<Vec<_>>(), ["big"]);
    }
    assert_eq!(cluster.kubectl("top pods --containers --no-headers", "").lines().count(), 2);
    let node = big["spec"]["nodeName"].text();
    let row = cluster.kubectl("top nodes --no-headers", "");
    assert!(row.starts_with(node) && row.contains('%'), "{row}");
    assert!(cluster.get(&format!("{NODES}/{node}/proxy/metrics/resource")).text().contains(r#"pod="busy""#));
    assert_eq!(cluster.raw("GET", &format!("{METRICS}/nodes"), &[("Impersonate-User", "nobody")], b"").0, 403);

    let resources = json!({"args": ["--allocate", "40"], "resources": {"requests": {"memory": "10Mi"}}});
    cluster.create(DEPLOYMENTS, workload("scaled", 1, spec(resources, json!({}))));
    let scaled = until_some("its pod exists", || cluster.pods_of("scaled").pop());
    wait(name_of(&scaled), "memory", (40_000 << 20)..i64::MAX);
    cluster.kubectl("autoscale deployment scaled --max=2 --memory=50%", "");
    cluster.homes("scaled", 2);

    let service = json!({"namespace": "default", "name": "absent"});
    let spec = json!({"group": "metrics.k8s.io", "version": "v1beta1", "service": service, "groupPriorityMinimum": 1, "versionPriority": 1});
    let registered = json!({"metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": spec});
    let registered = cluster.create("/apis/apiregistration.k8s.io/v1/apiservices", registered);
    until("the APIService takes over", || cluster.call("GET", METRICS, &Value::Null).0 == 503);
    cluster.delete(&registered);
    cluster.wait(METRICS, "is built in again", |list| list["resources"].items().len() == 2);
}
