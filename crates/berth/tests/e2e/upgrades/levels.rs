//! A release's manifests.

use super::*;
use crate::images::registry::Registry;

const INSTALLED: &str = env!("CARGO_PKG_VERSION");

/// Its pods start once a node has the label `gate=open`.
fn gated(name: &str) -> Value {
    workload(name, 2, spec(json!({}), json!({"nodeSelector": {"gate": "open"}})))
}

fn oc(cluster: &Cluster, line: &str) -> String {
    let output = cluster.run("oc", &line.split(' ').collect::<Vec<_>>(), "");
    assert!(output.status.success(), "oc {line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn oc_starts_an_upgrade_that_waits_for_each_level_and_outlasts_a_crash() {
    let Some(()) = require("oc").and_then(|()| isolate()) else { return };
    let mut cluster = Cluster::start(&["--simulated-nodes", "1"]);
    assert!(oc(&cluster, "get clusterversion").contains(&format!("Cluster version is {INSTALLED}")));

    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let versions = [("v1", true), ("v2", false)]
        .map(|(name, storage)| json!({"name": name, "served": true, "storage": storage, "schema": schema}));
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let kinds = json!({"group": "example.test", "scope": "Namespaced", "names": names, "versions": versions});
    let kinds = json!({"metadata": {"name": "widgets.example.test"}, "spec": kinds});
    let image = Folder::new("1.0.0")
        .with_object("9-a.yaml", ("example.test/v2", "Widget"), json!({"metadata": {"name": "w", "namespace": "shop"}}))
        .with_object("9-b.yaml", ("apiextensions.k8s.io/v1", "CustomResourceDefinition"), kinds)
        .with_object("9-c.yaml", ("v1", "Namespace"), named("shop"))
        .with_object("10-app/web.yaml", ("apps/v1", "Deployment"), gated("web"))
        .with_map("last.yaml", "last")
        .import_into(&cluster.data_dir());
    oc(&cluster, &format!("adm upgrade --to-image {image} --allow-explicit-upgrade"));
    let waiting =
        "1.0.0: 3 of 5 done (60% complete), waiting on Deployment default/web (0 of 2 replicas are available)";
    says(&cluster, "Progressing", &[waiting]);
    assert!(oc(&cluster, "adm upgrade").contains(&format!("An upgrade is in progress. Working towards {waiting}")));
    assert!(cluster.exists("/apis/example.test/v1/namespaces/shop/widgets/w"));

    cluster.restart();
    says(&cluster, "Progressing", &[waiting]);
    assert!(!cluster.exists(&format!("{CONFIG_MAPS}/last")));
    let node = format!("{NODES}/{}", name_of(&cluster.list(NODES)[0]));
    cluster.patch(&node, json!({"metadata": {"labels": {"gate": "open"}}}));
    let status = completed(&cluster, &image);
    assert_eq!(history(&status), ["1.0.0 Completed".into(), format!("{INSTALLED} Completed")]);
    assert!(cluster.exists(&format!("{CONFIG_MAPS}/last")));
    let table = oc(&cluster, "get clusterversion --no-headers");
    assert_eq!(table.split_whitespace().take(4).collect::<Vec<_>>(), ["version", "1.0.0", "True", "False"]);
}

#[test]
fn a_new_target_takes_over_from_one_that_is_stuck() {
    let Some(()) = isolate() else { return };
    let cluster = Cluster::control_plane();
    let orphan = |name| pod(name, spec(json!({}), json!({"serviceAccountName": format!("{name}-account")})));
    let stuck = Folder::new("1.0.0")
        .with_object("1-a.yaml", ("v1", "Pod"), orphan("a"))
        .with_object("1-b.yaml", ("v1", "Pod"), orphan("b"))
        .with_map("1-c.yaml", "first")
        .with_map("2-d.yaml", "never");
    ask_for(&cluster, &stuck.import_into(&cluster.data_dir()));
    let failing = says(&cluster, "Failing", &["manifests/1-a.yaml: Pod a: ", "manifests/1-b.yaml: Pod b: "]);
    let lines: Vec<_> = failing["message"].text().lines().collect();
    assert!(lines[0].contains("a-account") && lines[1].contains("b-account"), "{failing}");
    assert!(cluster.exists(&format!("{CONFIG_MAPS}/first")));

    let removal = json!({"metadata": {"name": "first", "annotations": {"release.openshift.io/delete": "true"}}});
    let image =
        Folder::new("1.0.1").with_object("1.yaml", ("v1", "ConfigMap"), removal).import_into(&cluster.data_dir());
    ask_for(&cluster, &image);
    let status = completed(&cluster, &image);
    assert_eq!(history(&status)[..2], ["1.0.1 Completed", "1.0.0 Partial"]);
    assert_eq!(find_condition(&status, "Failing")["status"], "False");
    assert!(["first", "never"].iter().all(|name| !cluster.exists(&format!("{CONFIG_MAPS}/{name}"))));
}

#[test]
fn what_the_manifests_folder_cannot_apply_shows_until_it_is_mended() {
    let folder = TempDir::new().unwrap();
    let save = |field: &str| {
        let map = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: typo}}, {field}: {{}}}}");
        fs::write(folder.path().join("a.yaml"), map).unwrap();
    };
    save("dat");
    let cluster = Cluster::start(&["--no-node", "--manifests", folder.path().to_str().unwrap()]);
    let failing = says(&cluster, "Failing", &["a.yaml: ConfigMap typo: ", "did you mean \"data\""]);
    assert_eq!((failing["status"].text(), failing["reason"].text()), ("True", "ManifestsNotApplied"));
    save("data");
    status_when(&cluster, "nothing fails", |status| find_condition(status, "Failing")["status"] == "False");

    let id = cluster.get(VERSION)["spec"]["clusterID"].clone();
    cluster.delete(VERSION);
    cluster.wait(VERSION, "is back", |version| version["spec"]["clusterID"] == id);
}

#[test]
fn a_registry_supplies_a_release() {
    let Some(registry) = isolate().and_then(|()| Registry::start()) else { return };
    let (cluster, release) = (Cluster::control_plane(), Folder::new("1.0.0").with_map("1.yaml", "pulled"));
    release.build();
    let (mut archive, mut layer) = (tar::Archive::new(fs::File::open(release.archive()).unwrap()), Vec::new());
    std::io::copy(&mut archive.entries().unwrap().next().unwrap().unwrap(), &mut layer).unwrap();
    let pushed = registry.push("release", "1", berth_api::architecture(), &[(&layer, layer.clone())]);
    let image = format!("{}/release@{}", Registry::OPEN, pushed["digest"].text());
    ask_for(&cluster, &image);
    completed(&cluster, &image);
    assert!(cluster.exists(&format!("{CONFIG_MAPS}/pulled")));
}
