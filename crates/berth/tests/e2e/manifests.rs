//! `--manifests`.

use std::fs;

use berth_api::JsonExt;
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

const REPORT: &str = "/api/v1/namespaces/kube-system/configmaps/berth-manifests";

#[test]
fn each_manifest_object_exists_or_is_reported() {
    let folder = TempDir::new().unwrap();
    let list = "apiVersion: v1\nkind: List\nitems:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: good, namespace: team}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: typo}, dat: {}}
- {apiVersion: example.test/v1, kind: Widget, metadata: {name: odd}}
- {apiVersion: v1, kind: Namespace, metadata: {name: team}}";
    fs::write(folder.path().join("list.yaml"), list).unwrap();
    fs::write(
        folder.path().join("broken.yaml"),
        "a: [\n---\n{apiVersion: v1, kind: Secret, metadata: {name: s}}\n---\nkind: A\nkind: B",
    )
    .unwrap();
    let cluster = Cluster::start(&["--no-node", "--manifests", folder.path().to_str().unwrap()]);
    assert!(cluster.exists("/api/v1/namespaces/team/configmaps/good"));
    for words in [
        "broken.yaml: line",
        "ConfigMap typo",
        "did you mean \"data\"",
        "Widget odd",
        "line 6: key \"kind\"",
        "Applied 3 of 5",
    ] {
        assert!(cluster.log().contains(words), "{words:?} is not in {}", cluster.log());
    }
}

#[test]
fn changes_are_picked_up_and_each_problem_shows_until_it_is_solved() {
    let folder = TempDir::new().unwrap();
    let save = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let map = |value: &str| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{k: {value}}}}}");
    save("a.yaml", &map("one"));
    save("b.yaml", "{apiVersion: example.test/v1, kind: Widget, metadata: {name: w, namespace: late}}");
    let cluster = Cluster::start(&["--no-node", "--manifests", folder.path().to_str().unwrap()]);
    let shows = |words: &str| {
        cluster.wait(REPORT, words, |report| report["data"].entries().any(|(_, text)| text.text().contains(words)))
    };
    shows("b.yaml: Widget w: this cluster has no kind Widget");
    let events = cluster.list("/api/v1/namespaces/kube-system/events?fieldSelector=reason=ManifestNotApplied");
    assert!(events[0]["message"].text().contains("b.yaml: Widget w"));

    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.test"},
        "spec": {
            "group": "example.test", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    fs::create_dir(folder.path().join("more")).unwrap();
    save("more/kinds.json", &definition.to_string());
    shows("namespaces \"late\" not found");
    cluster.create(NAMESPACES, named("late"));
    until("the widget exists", || cluster.exists("/apis/example.test/v1/namespaces/late/widgets/w"));

    let path = format!("{CONFIG_MAPS}/a");
    save("a.yaml", &map("two"));
    cluster.wait(&path, "has changed", |map| map["data"]["k"] == "two");
    save("c.yaml", &map("three"));
    shows("c.yaml: ConfigMap a: it repeats");
    fs::remove_file(folder.path().join("c.yaml")).unwrap();
    cluster.delete(&path);
    shows("a.yaml: ConfigMap a: it has been deleted");
    save("a.yaml", &map("two"));
    cluster.wait(REPORT, "is empty", |report| report["data"].entries().count() == 0);
    assert_eq!(cluster.get(&path)["data"]["k"], "two");
}
