use berth_api::resource::{PERSISTENT_VOLUMES, PODS};

use super::*;
use crate::{Fate, Verdict};

#[test]
fn a_plain_drain_reads_well() {
    let web = [workload("StatefulSet", "web", 3, small()), workload("DaemonSet", "logs", Value::Null, small())];
    let mut forecast = Cluster::of(&["a1", "b1", "c1"]).with(web).with([one_at_a_time("web")]).drain(&["a1"]);
    assert!(forecast.is_clear(), "{forecast}");
    assert!(forecast.staying.pop().unwrap().pod.starts_with("shop/logs-"));
    let expected = "\
drain a1: It finishes in 0s to 30s, and leaves no pod Pending.

Events, at worst
  0s   a1 is cordoned
  0s   shop/web-0 is evicted from a1
  30s  shop/web-0 is gone
  30s  shop/web-0 goes to b1
  31s  shop/web-0 is ready

Pods
  shop/web-0  a1 -> b1

Workloads
                        WANTED  READY NOW  LOWEST  AFTER  ZONES AFTER
  StatefulSet shop/web  3       3          2       3      b: 2, c: 1";
    assert_eq!(forecast.to_string(), expected);
}

#[test]
fn a_budget_paces_a_drain_and_kubectl_retries_every_five_seconds() {
    let cluster = Cluster::of(&["a1", "b1"]).with([deployment("web", 6, small()), one_at_a_time("web")]);
    let own = cluster.drain(&["a1"]);
    assert_eq!((impact(&own, "web").lowest, seconds(&own)), (5, (0, 32)), "{own}");
    let kubectl = cluster.upstream().drain(&["a1"]);
    assert_eq!((impact(&kubectl, "web").lowest, seconds(&kubectl)), (5, (10, 40)), "{kubectl}");
}

#[test]
fn kubectl_takes_nodes_in_turn() {
    let cluster = Cluster::of(&["a1", "b1", "c1"]).with([deployment("web", 3, small())]);
    assert_eq!(seconds(&cluster.drain(&["a1", "b1"])).1, 30);
    assert_eq!(seconds(&cluster.upstream().drain(&["a1", "b1"])).1, 60);
}

#[test]
fn a_replacement_that_fits_nowhere_uses_up_the_budget() {
    let cluster = Cluster::of(&["a1", "b1"]).with([deployment("web", 4, spec("2", json!({})))]);
    let free = cluster.drain(&["a1"]);
    assert_eq!((free.verdict, free.stranded.len(), free.is_clear()), (Verdict::Finishes, 2, false));
    let held = cluster.with([one_at_a_time("web")]).drain(&["a1"]);
    assert_eq!((held.verdict, reasons(&held), held.blockers[0].certain), (Verdict::Blocks, vec!["Budget"], true));
    assert_says(&held, "1 Insufficient cpu, 1 node(s) were unschedulable");
}

#[test]
fn pods_that_were_pending_do_not_count_against_it() {
    let cluster = Cluster::of(&["a1", "b1"]).with([deployment("web", 2, small()), pod("huge", spec("9", json!({})))]);
    let forecast = cluster.drain(&["a1"]);
    assert!(forecast.is_clear() && forecast.already_pending == ["shop/huge"], "{forecast}");
}

#[test]
fn unready_pods_and_their_replacements_stay_unready() {
    let cluster = || Cluster::of(&["a1", "b1", "c1"]).with([deployment("web", 3, small()), one_at_a_time("web")]);
    let elsewhere = cluster().with_unready_pod_on("b1").drain(&["a1"]);
    assert_eq!((elsewhere.verdict, reasons(&elsewhere)), (Verdict::Blocks, vec!["Budget"]));
    assert_says(&elsewhere, "; not ready: web-");
    let here = cluster().with_unready_pod_on("a1").drain(&["a1"]);
    assert_eq!((here.moves[0].fate, impact(&here, "web").after), (Fate::Unready, 2), "{here}");
    assert_eq!(cluster().with_unready_pod_on("a1").drain(&["a1", "b1"]).verdict, Verdict::Blocks);
}

#[test]
fn every_blocker_is_named_at_once() {
    let on_a1 = |mut fields: Value| {
        fields.set("nodeSelector", json!({HOSTNAME_LABEL: "a1"}));
        spec("100m", fields)
    };
    let mut kept = deployment("kept", 1, on_a1(json!({})));
    kept["spec"]["template"]["metadata"]["finalizers"] = json!(["example.com/hold"]);
    let scratch = pod("scratch", on_a1(json!({"volumes": [{"name": "cache", "emptyDir": {}}]})));
    let twice =
        [deployment("web", 2, small()), one_at_a_time("web"), budget("other", "web", json!({"minAvailable": 0}))];
    let cluster = Cluster::of(&["a1", "b1"]).with(twice).with([kept, scratch]);
    let forecast = cluster.drain(&["a1"]);
    assert_eq!(reasons(&forecast), ["Finalizers", "LocalData", "OverlappingBudgets", "Unmanaged"], "{forecast}");
    assert_says(&forecast, "shop/scratch: emptyDir volume cache is deleted with the pod");
    let options = DrainOptions { force: true, delete_emptydir_data: true, disable_eviction: true, ..draining(&["a1"]) };
    assert_eq!(reasons(&cluster.plan(&Operation::Drain(options))), ["Finalizers"]);
}

#[test]
fn a_dead_node_never_confirms_that_a_pod_has_stopped() {
    let silent = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    let cluster = Cluster::of(&["a1", "b1"]).with([deployment("web", 2, small())]).edit(&Key::node("a1"), silent);
    assert_eq!(reasons(&cluster.drain(&["a1"])), ["DeadNode"]);
    let impatient = DrainOptions { abandon_after_seconds: Some(5), ..draining(&["a1"]) };
    assert!(cluster.plan(&Operation::Drain(impatient)).is_clear());
}

#[test]
fn a_local_volume_strands_its_pod() {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"},
        "provisioner": berth_view::storage::PROVISIONER, "volumeBindingMode": "WaitForFirstConsumer",
    });
    let mut set = workload("StatefulSet", "db", 1, small());
    let claim = json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    let cluster = Cluster::of(&["a1", "b1"]).with([class, set]);
    let forecast = cluster.drain(&["a1"]);
    assert!(forecast.stranded[0].certain && forecast.lost_data[0].kind == "local", "{forecast}");
    assert_says(&forecast, "didn't match PersistentVolume's node affinity");
    assert!(!cluster.without(&[PERSISTENT_VOLUMES]).drain(&["a1"]).stranded[0].certain);
}

#[test]
fn a_surge_gets_past_a_budget_that_allows_nothing() {
    let objects = [deployment("web", 1, small()), budget("web", "web", json!({"minAvailable": 1}))];
    let cluster = Cluster::of(&["a1", "b1"]).with(objects);
    assert_eq!(cluster.drain(&["a1"]).verdict, Verdict::Blocks);
    let surged = cluster.plan(&Operation::Drain(DrainOptions { surge: true, ..draining(&["a1"]) }));
    assert!(surged.is_clear() && impact(&surged, "web").lowest == 1, "{surged}");
}

#[test]
fn a_race_for_the_last_room_is_named() {
    let objects =
        [deployment("api", 2, spec("1", json!({}))), one_at_a_time("api"), deployment("web", 1, spec("2", json!({})))];
    let cluster = Cluster::of(&["a1", "b1"]).with([pod("filler", spec("2", json!({"nodeName": "b1"})))]);
    let closed = |is| json!({"spec": {"unschedulable": is}});
    let cluster = cluster.edit(&Key::node("b1"), closed(true)).with(objects).edit(&Key::node("b1"), closed(false));
    let cluster = cluster.edit(&Key::node("b1"), json!({"spec": {"taints": null}}));
    let forecast = forecast_in(&cluster.0, &Operation::Drain(draining(&["a1"])), Some(10)).unwrap();
    assert_eq!(forecast.verdict, Verdict::Depends, "{forecast}");
    assert_says(&forecast, "the order: a pod of Deployment shop/web may take b1 before one of Deployment shop/api");
}

#[test]
fn preemption_counts_against_its_victim() {
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9});
    let api = deployment("api", 1, spec("3", json!({"priorityClassName": "high"})));
    let cluster = Cluster::of(&["a1", "b1"]).with([class, api]).with([deployment("batch", 1, spec("3", json!({})))]);
    let forecast = cluster.upstream().drain(&["a1"]);
    assert_eq!(forecast.stranded[0].workload.as_deref(), Some("Deployment shop/batch"), "{forecast}");
    assert_says(&forecast, "is preempted on b1");
}

#[test]
fn upstream_lets_load_outweigh_evenness() {
    let load = |name, node| pod(name, spec("3500m", json!({"nodeName": node})));
    let cluster = Cluster::of(&["a1", "b1", "c1"]).with([deployment("web", 3, small())]).with([load("load", "b1")]);
    let cluster = cluster.with([deployment("web", 4, small())]);
    let pods_in_b = |cluster: &Cluster| impact(&cluster.drain(&["a1"]), "web").spread["b"];
    assert_eq!(pods_in_b(&cluster), 2);
    assert_eq!(pods_in_b(&cluster.upstream()), 1);
}

#[test]
fn a_jobs_pod_is_replaced_and_its_finalizer_holds_nothing_up() {
    let template = json!({"spec": spec("100m", json!({"restartPolicy": "Never"}))});
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "sum"}, "spec": {"template": template}});
    let forecast = Cluster::of(&["a1", "b1"]).with([job]).drain(&["a1"]);
    assert!(forecast.is_clear() && forecast.moves[0].to.as_deref() == Some("b1"), "{forecast}");
}

#[test]
fn a_missing_node_is_an_error_and_names_cannot_steer_the_terminal() {
    let cluster = Cluster::of(&["a1"]).with([pod("bare", small())]);
    let error = crate::forecast(&cluster.0, &Operation::Drain(draining(&["z9"]))).unwrap_err();
    assert_eq!(error.to_string(), "there is no node \"z9\"; try a1");
    let cluster = cluster.edit(&Key::new(PODS, "shop", "bare"), json!({"metadata": {"name": "a\u{1b}[2J\nb"}}));
    assert_says(&cluster.drain(&["a1"]), "shop/a [2J b has no controller");
}

#[test]
fn a_webhook_that_is_down_puts_a_drain_in_doubt() {
    let mut cluster = Cluster::of(&["a1", "b1"]).with([deployment("web", 2, small())]);
    let rules = json!([{"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods"]}]);
    let hook = json!({"rules": rules, "clientConfig": {"service": {"namespace": "shop", "name": "gone"}}});
    let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "policy"}, "webhooks": [hook]});
    cluster.0.apply([Change::added(made(berth_api::resource::VALIDATING_WEBHOOKS, &configuration).unwrap())]);
    assert_says(&cluster.drain(&["a1"]), "webhook policy, which is down");
}
