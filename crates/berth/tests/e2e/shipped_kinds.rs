//! The machine and upgrade kinds, as an API.

use berth_api::JsonExt;
use serde_json::json;

use crate::support::*;

const SETS: &str = "/apis/machine.openshift.io/v1beta1/namespaces/default/machinesets";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[test]
fn they_are_served_with_nothing_installed() {
    let Some(()) = require("kubectl") else { return };
    let cluster = Cluster::control_plane();
    assert!(cluster.list(DEFINITIONS).is_empty());
    cluster.kubectl("get machines,machinesets,mhc,mc,mcp,clusterversions", "");
    assert!(cluster.kubectl("explain machineset.spec.deletePolicy", "").contains("Which machines go"));
}

#[test]
fn a_field_that_berth_does_not_act_on_is_kept_with_a_warning() {
    let cluster = Cluster::control_plane();
    let machine = json!({"authoritativeAPI": "ClusterAPI", "providerSpec": {"value": {"size": 4}}, "blank": {}});
    let set = json!({"metadata": {"name": "a"}, "spec": {"replicas": 0, "template": {"spec": machine}}});
    let answer =
        cluster.send("POST", SETS, &[("Content-Type", "application/json")], set.to_string().as_bytes()).unwrap();
    let warnings: Vec<_> = answer.headers().get_all("Warning").iter().map(|it| it.to_str().unwrap()).collect();
    assert_eq!(
        warnings,
        ["299 - \"spec.template.spec.authoritativeAPI: berth keeps this field but does not act on it\""]
    );
    assert_eq!(cluster.get(&format!("{SETS}/a"))["spec"]["template"]["spec"], machine);

    let (code, refusal) = cluster.call("PATCH", &format!("{SETS}/a"), &json!({"spec": {"deletePolicy": "Youngest"}}));
    assert_eq!((code, refusal["details"]["causes"][0]["field"].text()), (422, "spec.deletePolicy"));
}

#[test]
fn an_installed_definition_stands_in_until_it_is_deleted() {
    let cluster = Cluster::control_plane();
    let schema = json!({"openAPIV3Schema": {"type": "object", "required": ["mine"], "properties": {"mine": {"type": "string"}}}});
    let spec = json!({
        "group": "machine.openshift.io", "scope": "Namespaced", "names": {"plural": "machinesets", "kind": "MachineSet"},
        "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
    });
    let path =
        cluster.create(DEFINITIONS, json!({"metadata": {"name": "machinesets.machine.openshift.io"}, "spec": spec}));
    let try_set = || cluster.call("POST", &format!("{SETS}?dryRun=All"), &json!({"metadata": {"name": "a"}})).0;
    until("the definition is in force", || try_set() == 422);
    cluster.delete(&path);
    until("berth's own is back", || try_set() == 201);
}
