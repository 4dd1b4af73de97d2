//! The workload kinds, where berth says more than Kubernetes or no real server is needed to judge. The rest is in
//! `differential/cases/workloads`.

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::{Cluster, DEPLOYMENTS, PODS, plain_spec, pod, spec, workload};

const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";

/// The warnings of a write that must succeed.
#[track_caller]
fn warnings(cluster: &Cluster, method: &str, path: &str, body: &Value) -> String {
    let form = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let response = cluster.send(method, path, &[("Content-Type", form)], body.to_string().as_bytes()).unwrap();
    assert!(response.status().is_success(), "{method} {path}: {}", response.status());
    response.headers().get_all("Warning").iter().map(|header| header.to_str().unwrap()).collect()
}

#[test]
fn fields_of_disabled_features_are_dropped_with_a_warning() {
    let cluster = Cluster::control_plane();
    let container = json!({"restartPolicy": "Never", "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let rest = json!({"hostnameOverride": "a", "volumes": [{"name": "data", "image": {"reference": "a"}}]});
    let said = warnings(&cluster, "POST", DEPLOYMENTS, &workload("web", 0, spec(container, rest)));
    for field in ["image volume", "hostnameOverride", "restartPolicy"] {
        assert!(said.contains(field), "{said}");
    }
    let stored = cluster.get(&format!("{DEPLOYMENTS}/web"))["spec"]["template"]["spec"].take();
    for pointer in ["/volumes", "/hostnameOverride", "/containers/0/volumeMounts", "/containers/0/restartPolicy"] {
        assert_eq!(stored.pointer(pointer), None, "{pointer}");
    }
}

#[test]
fn advice_comes_with_changes_to_the_spec_only() {
    let cluster = Cluster::control_plane();
    let odd = spec(json!({"resources": {"limits": {"memory": "128m"}}}), json!({}));
    assert!(warnings(&cluster, "POST", DEPLOYMENTS, &workload("web", 0, odd)).contains("did you mean Mi?"));
    let patch = |patch| warnings(&cluster, "PATCH", &format!("{DEPLOYMENTS}/web"), &patch);
    assert_eq!(patch(json!({"metadata": {"labels": {"a": "b"}}})), "");
    assert!(patch(json!({"spec": {"minReadySeconds": 1}})).contains("did you mean Mi?"));
}

#[test]
fn a_job_selects_its_pods_by_its_own_uid() {
    let cluster = Cluster::control_plane();
    let template = json!({"spec": spec(json!({}), json!({"restartPolicy": "Never"}))});
    let job = cluster.ok("POST", JOBS, &json!({"metadata": {"generateName": "sum-"}, "spec": {"template": template}}));
    let (metadata, labels) = (&job["metadata"], &job["spec"]["template"]["metadata"]["labels"]);
    assert_eq!(job["spec"]["selector"]["matchLabels"], json!({"batch.kubernetes.io/controller-uid": metadata["uid"]}));
    assert_eq!(labels["batch.kubernetes.io/controller-uid"], metadata["uid"]);
    assert_eq!(labels["batch.kubernetes.io/job-name"], metadata["name"]);
}

#[test]
fn a_refused_update_names_the_field_that_changed() {
    let cluster = Cluster::control_plane();
    let path = cluster.create(PODS, pod("web", plain_spec()));
    let (code, status) = cluster.call("PATCH", &path, &json!({"spec": {"hostname": "other"}}));
    assert_eq!(code, 422);
    assert!(status["message"].text().contains("spec.hostname changed"), "{status}");
}

#[test]
fn any_json_in_the_annotations_of_an_old_autoscaler_is_survived() {
    let cluster = Cluster::control_plane();
    let path = "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers?dryRun=All";
    let spec =
        json!({"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}});
    let texts = [
        "7",
        "[7, null, []]",
        r#"[{"type": 1, "object": "a", "pods": [], "resource": {"name": {}}}]"#,
        r#"[{"type": "Object", "object": {"target": 1, "targetValue": [], "selector": "a"}}]"#,
        r#"{"ScaleUp": {"Policies": "a"}, "ScaleDown": 1, "é": {}, "": {}}"#,
    ];
    for (name, text) in
        ["metrics", "current-metrics", "conditions", "behavior"].iter().flat_map(|it| texts.map(|text| (it, text)))
    {
        let metadata = json!({"name": "a", "annotations": {format!("autoscaling.alpha.kubernetes.io/{name}"): text}});
        let (code, reply) = cluster.call("POST", path, &json!({"metadata": metadata, "spec": spec}));
        assert!([201, 400, 422].contains(&code), "{name} {text}: {reply}");
    }
}
