//! What was not captured, and what is not run.

use berth_api::resource::*;

use super::*;
use crate::{Fate, Verdict};

#[test]
fn pods_nodes_and_budgets_alone_give_the_same_verdict() {
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9});
    let web = deployment("web", 4, spec("100m", json!({"priorityClassName": "high"})));
    let cluster = Cluster::of(&["a1", "b1"]).with([class, web, one_at_a_time("web")]);
    let forecast = cluster.without(&[DEPLOYMENTS, REPLICA_SETS, PRIORITY_CLASSES, NAMESPACES]).drain(&["a1"]);
    assert!(forecast.is_clear() && forecast.workloads[0].lowest == 3, "{forecast}");
    assert_says(&forecast, "Not captured, and taken to replace each pod with a copy: ReplicaSet shop/web-");
}

#[test]
fn budgets_that_were_not_captured_are_not_absent() {
    let forecast = Cluster::of(&["a1", "b1"]).with([deployment("web", 2, small())]).without(&[BUDGETS]).drain(&["a1"]);
    assert_eq!(forecast.verdict, Verdict::Depends);
    assert_says(&forecast, "disruption budgets, which were not captured");
}

#[test]
fn neither_missing_revisions_nor_a_newer_field_set_off_a_rollout() {
    let sets = [workload("StatefulSet", "db", 2, small()), workload("DaemonSet", "logs", Value::Null, small())];
    let newer = json!({"spec": {"template": {"spec": {"fieldOfTheFuture": true}}}});
    let cluster = Cluster::of(&["a1", "b1"]).with(sets).edit(&Key::new(STATEFUL_SETS, "shop", "db"), newer);
    let forecast = cluster.without(&[CONTROLLER_REVISIONS]).drain(&["a1"]);
    assert!(forecast.is_clear() && forecast.moves.len() == 1, "{forecast}");
}

#[test]
fn it_depends_on_an_operator_if_a_budget_waits_for_one() {
    let member = |name| {
        let mut pod = pod(name, small());
        pod["metadata"]["labels"] = json!({"app": "db"});
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "1", "controller": true}]);
        pod
    };
    let cluster = Cluster::of(&["a1", "b1"]).with(["one", "two", "three"].map(member));
    assert!(cluster.drain(&["a1"]).is_clear());
    let forecast = cluster.with([budget("db", "db", json!({"minAvailable": 2}))]).drain(&["a1"]);
    assert_eq!(forecast.verdict, Verdict::Depends, "{forecast}");
    assert_eq!(forecast.depends_on, ["whether the operator of Database shop/db replaces its pods"]);
}

#[test]
fn another_scheduler_is_not_guessed_at() {
    let mut cluster = Cluster::of(&["a1", "b1"]).with([deployment("web", 4, small()), one_at_a_time("web")]);
    for key in [DEPLOYMENTS, REPLICA_SETS].map(|resource| cluster.0.all(resource)[0].key.clone()) {
        cluster = cluster.edit(&key, json!({"spec": {"template": {"spec": {"schedulerName": "volcano"}}}}));
    }
    let forecast = cluster.drain(&["a1"]);
    assert_eq!((forecast.verdict, forecast.moves[0].fate), (Verdict::Depends, Fate::Unknown), "{forecast}");
    assert_says(&forecast, "it is for the scheduler volcano");
}

#[test]
fn webhooks_and_autoscalers_are_named_and_a_sidecar_is_expected_again() {
    let target =
        json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 5});
    let scaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": target});
    let mut cluster = Cluster::of(&["a1", "b1"]).with([deployment("web", 2, small()), scaler]);
    for pod in ["a1", "b1"].map(|node| cluster.pod_on(node)) {
        cluster = cluster.edit(&pod, json!({"spec": spec("3", json!({}))}));
    }
    assert!(cluster.drain(&["a1"]).is_clear());
    let rules = json!([{"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods"]}]);
    let hook = json!({"metadata": {"name": "injector"}, "webhooks": [{"rules": rules}]});
    cluster.0.apply([Change::added(made(MUTATING_WEBHOOKS, &hook).unwrap())]);
    let forecast = cluster.drain(&["a1"]);
    assert_says(&forecast, "Insufficient cpu");
    assert_says(&forecast, "Webhooks may change or refuse new pods: injector.");
    assert_says(&forecast, "An autoscaler, which is not run, may resize Deployment shop/web.");
}

#[test]
fn a_stateful_set_of_an_older_kubernetes_gets_its_pod_back() {
    let older =
        json!({"metadata": {"labels": {"apps.kubernetes.io/pod-index": null}}, "spec": {"enableServiceLinks": null}});
    let cluster = Cluster::of(&["a1", "b1"]).with([workload("StatefulSet", "db", 2, small())]);
    let forecast = cluster.edit(&Key::new(PODS, "shop", "db-0"), older).drain(&["b1"]);
    assert_eq!(forecast.moves[0].fate, Fate::Ready, "{forecast}");
}

#[test]
fn a_template_that_lacks_defaults_sets_off_no_rollout_past_a_budget() {
    let objects = [deployment("web", 2, small()), budget("web", "web", json!({"minAvailable": "100%"}))];
    let mut cluster = Cluster::of(&["a1", "b1"]).with(objects);
    let plain =
        json!({"metadata": {"annotations": null}, "spec": {"template": {"spec": {"dnsPolicy": null}}}, "status": null});
    for key in [DEPLOYMENTS, REPLICA_SETS].map(|resource| cluster.0.all(resource)[0].key.clone()) {
        cluster = cluster.edit(&key, plain.clone());
    }
    let forecast = cluster.drain(&["a1"]);
    assert_eq!((forecast.verdict, reasons(&forecast)), (Verdict::Blocks, vec!["Budget"]), "{forecast}");
}
