use super::*;
use crate::{Fate, Verdict};

fn with_image(mut workload: Value, image: &str) -> Value {
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    workload
}

#[test]
fn a_new_image_rolls_out_within_its_strategy_and_the_same_one_changes_nothing() {
    let web = deployment("web", 4, small());
    let cluster = Cluster::of(&["a1", "b1"]).with([web.clone()]);
    let forecast = cluster.plan(&applying([with_image(web.clone(), "main:2")]));
    assert!(forecast.is_clear() && forecast.moves.iter().all(|it| it.fate == Fate::Ready), "{forecast}");
    assert_eq!((forecast.moves.len(), impact(&forecast, "web").lowest), (4, 3));
    let again = cluster.plan(&applying([web]));
    assert!(again.is_clear() && again.moves.is_empty(), "{again}");
    assert_says(&again, "Deployment shop/web is unchanged");
}

#[test]
fn a_rollout_without_room_to_surge_blocks_unless_it_recreates() {
    let web = deployment("web", 2, spec("3", json!({})));
    let cluster = Cluster::of(&["a1", "b1"]).with([web.clone()]);
    let mut next = with_image(web, "main:2");
    assert_eq!(reasons(&cluster.plan(&applying([next.clone()]))), ["Unschedulable"]);
    next["spec"]["strategy"] = json!({"type": "Recreate"});
    let forecast = cluster.plan(&applying([next]));
    assert!(forecast.is_clear() && impact(&forecast, "web").lowest == 0, "{forecast}");
}

#[test]
fn what_the_last_manifest_had_and_this_one_lacks_is_removed() {
    let mut pinned = deployment("web", 2, spec("100m", json!({"nodeSelector": {ZONE_LABEL: "a"}})));
    let last = pinned.to_string();
    pinned["metadata"]["annotations"] = json!({"kubectl.kubernetes.io/last-applied-configuration": last});
    let forecast = Cluster::of(&["a1", "b1"]).with([pinned]).plan(&applying([deployment("web", 2, small())]));
    assert_eq!(impact(&forecast, "web").spread.len(), 2, "{forecast}");
}

#[test]
fn each_refusal_is_named_and_the_rest_is_applied() {
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": {"hard": {"pods": "2"}}});
    let strange = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
    let objects = [deployment("bad", -1, small()), strange, deployment("web", 3, small())];
    let forecast = Cluster::of(&["a1"]).with([quota]).plan(&applying(objects));
    assert_eq!((forecast.verdict, reasons(&forecast)), (Verdict::Blocks, vec!["Refused"; 3]), "{forecast}");
    assert_says(&forecast, "Deployment shop/web is left with 2 of 3 pods ready; its next pod is refused");
}

#[test]
fn a_definition_serves_the_objects_after_it() {
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]},
    });
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
    assert_says(&Cluster::of(&["a1"]).plan(&applying([definition, widget])), "Widget shop/w is created");
}

#[test]
fn a_new_template_may_or_may_not_cure_an_unready_pod() {
    let web = deployment("web", 1, small());
    let cluster = Cluster::of(&["a1"]).with([web.clone()]).with_unready_pod_on("a1");
    let forecast = cluster.plan(&applying([with_image(web, "main:2")]));
    assert_eq!(forecast.depends_on, ["whether the new template cures the unready pods of Deployment shop/web"]);
}

#[test]
fn only_berth_scales_down_by_zone() {
    let cluster = Cluster::of(&["a1", "a2", "a3", "b1"]).with([deployment("web", 6, small())]);
    let pods_in_b =
        |cluster: &Cluster| impact(&cluster.plan(&applying([deployment("web", 4, small())])), "web").spread["b"];
    assert_eq!(pods_in_b(&cluster), 2);
    assert_eq!(pods_in_b(&cluster.upstream()), 1);
}

#[test]
fn neither_a_jobs_queue_nor_another_servers_address_range_blocks_for_certain() {
    let template = json!({"spec": spec("3", json!({"restartPolicy": "Never"}))});
    let queue = json!({"parallelism": 2, "completions": 2, "template": template});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "batch"}, "spec": queue});
    let address = json!({"clusterIP": "172.30.0.9", "ports": [{"port": 80}]});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": address});
    for object in [job, service] {
        let forecast = Cluster::of(&["a1"]).upstream().plan(&applying([object]));
        assert_eq!(forecast.verdict, Verdict::Depends, "{forecast}");
    }
}

#[test]
fn a_pod_does_not_start_without_its_config_map() {
    let map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    let web = deployment("web", 1, spec("100m", json!({"volumes": [{"name": "v", "configMap": {"name": "site"}}]})));
    let cluster = Cluster::of(&["a1"]).with([map("other")]);
    let forecast = cluster.plan(&applying([web.clone()]));
    assert_eq!((forecast.verdict, reasons(&forecast)), (Verdict::Depends, vec!["Missing"]), "{forecast}");
    assert!(cluster.plan(&applying([web, map("site")])).is_clear());
}

#[test]
fn a_saved_file_is_refused_once_its_object_has_changed() {
    let mut web = deployment("web", 1, small());
    let cluster = Cluster::of(&["a1"]).with([web.clone()]);
    let revision = cluster.0.all(berth_api::resource::DEPLOYMENTS)[0].revision;
    web["metadata"]["resourceVersion"] = revision.to_string().into();
    assert!(cluster.plan(&applying([web.clone()])).is_clear());
    web["metadata"]["resourceVersion"] = (revision - 1).to_string().into();
    assert_eq!(reasons(&cluster.plan(&applying([web]))), ["Refused"]);
}

#[test]
fn a_workload_that_names_a_missing_node_does_not_spoil_the_forecast() {
    let cluster = Cluster::of(&["a1"]).with([deployment("astray", 1, spec("100m", json!({"nodeName": "gone"})))]);
    assert_says(&cluster.plan(&applying([deployment("web", 1, small())])), "It finishes");
}

#[test]
fn a_rollout_whose_replica_set_is_refused_blocks() {
    let hard = json!({"count/replicasets.apps": "1"});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}});
    let cluster = Cluster::of(&["a1"]).with([deployment("web", 1, small())]).with([quota]);
    let forecast = cluster.plan(&applying([with_image(deployment("web", 1, small()), "main:2")]));
    assert_eq!((forecast.verdict, reasons(&forecast)), (Verdict::Blocks, vec!["Refused"]), "{forecast}");
}
