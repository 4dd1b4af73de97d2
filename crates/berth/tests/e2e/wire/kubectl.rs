//! What the real kubectl shows.

use super::*;

#[track_caller]
fn shows(cluster: &Cluster, line: &str, expected: &[&str]) {
    let output = cluster.kubectl(line, "").split_whitespace().collect::<Vec<_>>().join(" ");
    for part in expected {
        assert!(output.contains(part), "kubectl {line} lacks {part:?}: {output}");
    }
}

#[test]
fn kubectl_explains_built_in_and_custom_kinds() {
    let Some(cluster) = require("kubectl").map(|()| Cluster::control_plane()) else { return };
    define_widgets(&cluster);
    for output in ["plaintext", "plaintext-openapiv2"] {
        let explains = |what: &str, expected| shows(&cluster, &format!("explain {what} -o {output}"), expected);
        explains("deployment.spec", &["replicas <integer> Number of", "selector <", "-required-"]);
        explains("widgets.spec", &["What the widget is like.", "color <string> The color of its paint."]);
        explains("widgets.metadata", &["creationTimestamp <string>"]);
    }
    shows(&cluster, "explain pod --recursive", &["limits <map[string]Quantity>", "port <IntOrString>"]);
    shows(&cluster, "explain hpa.spec --api-version=autoscaling/v1", &["targetCPUUtilizationPercentage"]);
    shows(&cluster, "api-resources", &["deployments deploy apps/v1 true Deployment", "widgets example.com/v1 true"]);
    shows(&cluster, "api-versions", &["autoscaling/v1 autoscaling/v2", "example.com/v1beta1"]);
}

#[test]
fn kubectl_gets_and_describes_in_every_form() {
    let Some(cluster) = require("kubectl").map(|()| Cluster::control_plane()) else { return };
    cluster.kubectl("create deployment web --image=shop --replicas=2 --port=80", "");
    cluster.wait(PODS, "has both pods", |list| list["items"][1].is_object());
    shows(&cluster, "get deployments -o wide --show-labels", &["READY", "0/2", "shop app=web app=web"]);
    shows(&cluster, "get all -o name", &["pod/web-", "deployment.apps/web", "replicaset.apps/web-"]);
    shows(&cluster, "get deploy web -o yaml", &["kind: Deployment", "containerPort: 80"]);
    shows(&cluster, "get deploy -A -o custom-columns=N:.metadata.name,R:.spec.replicas", &["N R web 2"]);
    shows(&cluster, "get pods --chunk-size=1 -o jsonpath={..image}", &["shop shop"]);
    shows(&cluster, "get namespaces --sort-by=.status.phase", &["kube-system Active"]);
    shows(&cluster, "get deploy web --subresource=scale", &["DESIRED AVAILABLE web 2"]);
    shows(&cluster, "describe deployment web", &["2 desired", "NewReplicaSet: web-"]);
    shows(&cluster, "describe pods", &["Controlled By: ReplicaSet/web-", "Port: 80/TCP"]);
    shows(&cluster, "describe namespace default", &["Status: Active"]);
    shows(&cluster, "version", &["Server Version: v1.34"]);
}
