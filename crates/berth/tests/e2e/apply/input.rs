//! Bodies as people write them, and bodies that go too far.

use berth_api::JsonExt;
use serde_json::json;

use super::{MAPS, apply};
use crate::support::*;

#[test]
fn an_untidy_yaml_body_gives_the_same_object_as_a_clean_one() {
    let cluster = Cluster::control_plane();
    let untidy = "\u{feff}# mine\n---\napiVersion: v1\nkind: Pod\nspec:\n  hostPID: on\n  containers:\n  - &a\n    name: a # first\n    \
        image: x\n    resources: {limits: {cpu: 0.5}}\n  - <<: *a\n    name: b\n  volumes:\n  - {name: v, secret: {secretName: s, \
        defaultMode: 0644}}\n  automountServiceAccountToken: no\n";
    let container = |name| json!({"name": name, "image": "x", "resources": {"limits": {"cpu": "500m"}}});
    let clean = json!({"apiVersion": "v1", "kind": "Pod", "spec": {
        "hostPID": true, "automountServiceAccountToken": false, "containers": [container("a"), container("b")],
        "volumes": [{"name": "v", "secret": {"secretName": "s", "defaultMode": 420}}],
    }});
    let path = format!("{PODS}/p");
    let [untidy, clean] = [untidy.replace('\n', "\r\n"), clean.to_string()]
        .map(|body| apply(&cluster, &path, "fieldManager=me&dryRun=All", &body));
    assert_eq!((untidy.0, &untidy.1["spec"]), (201, &clean.1["spec"]));
}

#[test]
fn repeated_and_unknown_fields_are_refused_warned_of_or_ignored() {
    let cluster = Cluster::control_plane();
    let json = r#"{"metadata": {"name": "m"}, "dat": 1, "data": {"a": "1", "a": "2"}}"#;
    let yaml = "metadata: {name: m}\ndat: 1\ndata:\n  a: '1'\n  a: '2'\n";
    for (format, body, repeat) in [("application/json", json, "duplicate field"), ("application/yaml", yaml, "line 5")]
    {
        let send = |mode: &str| {
            let path = format!("{MAPS}?dryRun=All&fieldValidation={mode}");
            let mut response = cluster.send("POST", &path, &[("Content-Type", format)], body.as_bytes()).unwrap();
            let warnings = format!("{:?}", response.headers().get_all("Warning").iter().collect::<Vec<_>>());
            (response.status().as_u16(), warnings, response.body_mut().read_to_string().unwrap())
        };
        let names_both = |text: &str| text.contains("unknown field") && text.contains(repeat);
        let [strict, warn, ignore] = ["Strict", "Warn", "Ignore"].map(send);
        assert!(strict.0 == 400 && names_both(&strict.2), "{strict:?}");
        assert!(warn.0 == 201 && names_both(&warn.1) && warn.2.contains(r#""a":"2""#), "{warn:?}");
        assert_eq!((ignore.0, ignore.1.as_str()), (201, "[]"));
    }
}

#[test]
fn whatever_nesting_is_accepted_can_be_read_back_and_changed() {
    let mut cluster = Cluster::control_plane();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({"metadata": {"name": "nests.example.com"}, "spec": {
        "group": "example.com", "scope": "Cluster", "names": {"plural": "nests", "kind": "Nest"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    }});
    cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition);
    let nests = "/apis/example.com/v1/nests";
    cluster.wait(nests, "is served", |_| true);

    let mut accepted = Vec::new();
    for levels in (100..130).chain([100_000]) {
        let spec = format!("{}1{}", r#"{"a":"#.repeat(levels - 1), "}".repeat(levels - 1));
        let body = format!(r#"{{"apiVersion":"example.com/v1","kind":"Nest","spec":{spec}}}"#);
        match apply(&cluster, &format!("{nests}/n{levels}"), "fieldManager=me", &body) {
            (201, object) => accepted.push(object),
            (code, refusal) => assert!(levels > 115 && code == 400, "{levels}: {refusal}"),
        }
    }
    cluster.restart();
    assert_eq!(cluster.list(nests), accepted);
    let deepest = format!("{nests}/{}", name_of(accepted.last().unwrap()));
    assert_eq!(cluster.patch(&deepest, json!({"more": 1}))["metadata"]["managedFields"].items().len(), 2);
    cluster.delete(&deepest);
}

#[test]
fn an_alias_bomb_is_refused() {
    let cluster = Cluster::control_plane();
    let levels = (1..40).map(|n| format!("a{n}: &a{n} {{x: *a{0}, z: *a{0}}}\n", n - 1));
    let bomb = format!("a0: &a0 text\n{}", levels.collect::<String>());
    let (code, refusal) = apply(&cluster, &format!("{MAPS}/m"), "fieldManager=me", &bomb);
    assert!(code == 400 && refusal["message"].text().contains("aliases"), "{refusal}");
}
