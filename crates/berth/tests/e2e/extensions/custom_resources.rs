//! The life of a definition and its objects. Their validation is in the differential cases.

use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::remote::Remote;
use super::*;
use crate::support::{Cluster, named};

#[test]
fn a_definition_waits_for_its_names() {
    let cluster = Cluster::control_plane();
    let first = establish(&cluster, definition("widgets", json!([open_version("v1")])));
    let second = cluster.create(DEFINITIONS, definition("others", json!([open_version("v1")])));
    let refused = cluster.wait(&second, "is judged", |it| !it["status"]["conditions"].is_null());
    assert!(!holds(&refused, "NamesAccepted") && !cluster.exists("/apis/example.com/v1/others"));
    cluster.delete(&first);
    cluster.wait(&second, "is established", |it| holds(it, "Established"));
    assert!(cluster.exists("/apis/example.com/v1/others"));
}

#[test]
fn objects_survive_a_restart_and_go_before_their_definition() {
    let mut cluster = Cluster::control_plane();
    let path = establish(&cluster, definition("widgets", json!([open_version("v1")])));
    let plain =
        cluster.create(WIDGETS, json!({"metadata": {"name": "plain"}, "spec": 0, "status": [null], "none": null}));
    let held = cluster.create(WIDGETS, json!({"metadata": {"name": "held", "finalizers": ["example.com/hold"]}}));
    cluster.restart();
    let patched = cluster.patch(&plain, json!({"more": ""}));
    assert_eq!([&patched["spec"], &patched["status"], &patched["more"]], [&json!(0), &json!([null]), &json!("")]);
    assert!(patched.get("none").is_some());

    cluster.delete(&path);
    cluster.wait_gone(&plain);
    assert_refused(cluster.call("POST", WIDGETS, &named("late")), 403, "terminating");
    cluster.patch(&held, json!({"metadata": {"finalizers": null}}));
    cluster.wait_gone(&path);
    assert!(!cluster.exists(WIDGETS));
}

#[test]
fn an_object_that_could_not_be_read_back_is_refused() {
    let cluster = Cluster::control_plane();
    establish(&cluster, definition("widgets", json!([open_version("v1")])));
    let body = r#"{"metadata": {"name": "a"}, "spec": {"z": 1, "$serde_json::private::RawValue": "x"}}"#;
    let headers = [("Content-Type", "application/json")];
    assert_refused(cluster.raw("POST", WIDGETS, &headers, body.as_bytes()), 400, "is reserved");
    cluster.create(WIDGETS, json!({"metadata": {"name": "a"}, "quoted": body}));
}

#[test]
fn counted_unicode_classes_match_and_mistaken_rules_are_refused() {
    let cluster = Cluster::control_plane();
    let with_rule = |rule: &str| {
        let tag = json!({"type": "string", "maxLength": 300, "x-kubernetes-validations": [{"rule": rule}]});
        let note = json!({"type": "string", "pattern": r"^(?P<a>\p{^N})(?P<a>[\p{L} ]{0,999})$"});
        let mut version = open_version("v1");
        version["schema"]["openAPIV3Schema"].set("properties", json!({"tag": tag, "note": note}));
        definition("widgets", json!([version]))
    };
    for (rule, words) in [
        ("self.matches('(')", "invalid matches argument"),
        ("self.startsWith(1)", "takes a string"),
        ("self && true", "takes a bool"),
        ("true ||\nfalse", "line breaks"),
    ] {
        assert_refused(cluster.call("POST", DEFINITIONS, &with_rule(rule)), 422, words);
    }
    establish(&cluster, with_rule(r"self.matches(r'^[\p{L}\p{Z}\p{N}_.-]{0,256}$')"));
    for (field, text, code) in
        [("tag", "a 1", 201), ("tag", "café 東京", 201), ("tag", "5 €", 422), ("note", "a b", 201), ("note", "1", 422)]
    {
        let widget = json!({"metadata": {"name": "w"}, field: text});
        assert_eq!(cluster.call("POST", &format!("{WIDGETS}?dryRun=All"), &widget).0, code, "{text}");
    }
    assert_refused(cluster.call("POST", WIDGETS, &json!({"metadata": {}})), 422, "name or generateName is required");
}

#[test]
fn a_definition_never_displaces_a_built_in_resource() {
    let cluster = Cluster::control_plane();
    let leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
    let lease = cluster.create(leases, named("kept"));
    let mut shadow = definition("leases", json!([open_version("v1")]));
    shadow["spec"].set("group", "coordination.k8s.io");
    shadow.set(
        "metadata",
        json!({"name": "leases.coordination.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved"}}),
    );
    let path = establish(&cluster, shadow);
    cluster.delete(&path);
    cluster.wait_gone(&path);
    assert_eq!(cluster.get(&lease)["kind"], "Lease");
}

#[test]
fn a_changed_schema_defaults_on_reading_and_spares_unchanged_values() {
    let cluster = Cluster::control_plane();
    let path = establish(&cluster, definition("widgets", json!([open_version("v1")])));
    let widget = cluster.create(WIDGETS, json!({"metadata": {"name": "a"}, "size": 9, "dropped": 1}));
    let mut version = open_version("v1");
    let size = json!({"type": "integer", "maximum": 5, "x-kubernetes-validations": [{"rule": "self % 2 == 0"}]});
    let properties = json!({"size": size, "color": {"type": "string", "default": "red"}});
    version["schema"].set("openAPIV3Schema", json!({"type": "object", "properties": properties}));
    cluster.patch(&path, json!({"spec": {"versions": [version]}}));
    let read = cluster.get(&widget);
    assert_eq!((&read["color"], &read["dropped"]), (&json!("red"), &Value::Null));
    cluster.patch(&widget, json!({"color": "blue"}));
    assert_refused(cluster.call("PATCH", &widget, &json!({"size": 8})), 422, "less than or equal to 5");
    assert_refused(cluster.call("PATCH", &widget, &json!({"size": 3})), 422, "failed rule");
}

#[test]
fn a_creation_answers_with_whole_numbers_the_last_date_and_a_default_status() {
    let cluster = Cluster::control_plane();
    let mut version = open_version("v1");
    version.set("subresources", json!({"status": {}}));
    let properties = json!({
        "ports": {"type": "array", "items": {"type": "integer"}},
        "until": {"type": "string", "format": "date-time"},
        "status": {"type": "object", "properties": {"seen": {"type": "integer"}}, "default": {"seen": -1}},
    });
    version["schema"]["openAPIV3Schema"].set("properties", properties);
    establish(&cluster, definition("widgets", json!([version])));
    let widget =
        json!({"metadata": {"name": "a"}, "ports": [80.0], "free": [{"n": 1.0}], "until": "9999-12-31T23:59:59Z"});
    let made = cluster.ok("POST", WIDGETS, &widget);
    assert_eq!(json!([made["ports"], made["free"], made["status"]]), json!([[80], [{"n": 1}], {"seen": -1}]));
}

/// v1 has `size` where v2 has `count`.
fn rename(_: &Parts, review: &Value) -> Value {
    let mut request = review["request"].clone();
    let version = request["desiredAPIVersion"].take();
    let (from, to) = if version == "example.com/v1" { ("count", "size") } else { ("size", "count") };
    for object in request.items_in("objects") {
        let value = object.unset(from);
        object["metadata"].set(
            if value == "rename" { "name" } else { "generation" },
            if value == "rename" { json!("b") } else { json!(99) },
        );
        object.set(to, value);
        object.set("apiVersion", version.clone());
    }
    let response =
        json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": request["objects"]});
    json!({"apiVersion": review["apiVersion"], "kind": "ConversionReview", "response": response})
}

#[test]
fn a_webhook_converts_between_versions() {
    let (cluster, remote) = (Cluster::control_plane(), Remote::start(None, rename));
    let mut widgets = definition("widgets", json!([open_version("v1"), open_version("v2")]));
    let webhook = json!({"clientConfig": remote.client_config("/"), "conversionReviewVersions": ["v1"]});
    widgets["spec"].set("conversion", json!({"strategy": "Webhook", "webhook": webhook}));
    let path = establish(&cluster, widgets);
    let v2 = WIDGETS.replace("v1", "v2");
    let mut changes = cluster.watch(&format!("{v2}?watch=1"));
    cluster.create(&v2, json!({"metadata": {"name": "old"}, "count": 1}));
    assert_eq!(changes.next().unwrap()["object"]["count"], 1);
    assert_refused(
        cluster.call("POST", &v2, &json!({"metadata": {"name": "a"}, "count": "rename"})),
        500,
        "changed /metadata/name",
    );

    let mut versions = [open_version("v1"), open_version("v2")];
    versions.iter_mut().for_each(|version| version.set("storage", version["name"] == "v2"));
    assert_eq!(
        cluster.patch(&path, json!({"spec": {"versions": versions}}))["status"]["storedVersions"],
        json!(["v1", "v2"])
    );
    cluster.create(WIDGETS, json!({"metadata": {"name": "recent"}, "size": 2}));
    for (list, field) in [(WIDGETS, "size"), (&v2, "count")] {
        let seen: Value =
            cluster.list(list).iter().map(|it| json!([it[field], it["metadata"]["generation"]])).collect();
        assert_eq!(seen, json!([[1, 1], [2, 1]]));
    }
    assert_refused(cluster.call("PATCH", &path, &json!({"spec": {"versions": [versions[1]]}})), 422, "storedVersions");
}

#[test]
fn an_empty_update_moves_an_object_to_the_storage_version() {
    let (cluster, remote) = (Cluster::control_plane(), Remote::start(None, rename));
    let path = establish(&cluster, definition("widgets", json!([open_version("v1")])));
    cluster.create(WIDGETS, json!({"metadata": {"name": "a"}, "size": 1}));
    let mut versions = [open_version("v1"), open_version("v2")];
    versions.iter_mut().for_each(|version| version.set("storage", version["name"] == "v2"));
    let webhook = json!({"clientConfig": remote.client_config("/"), "conversionReviewVersions": ["v1"]});
    let conversion = json!({"strategy": "Webhook", "webhook": webhook});
    cluster.patch(&path, json!({"spec": {"versions": versions, "conversion": conversion}}));

    let widget = format!("{}/a", WIDGETS.replace("v1", "v2"));
    let moved = cluster.patch(&widget, json!({}));
    assert_eq!(cluster.patch(&widget, json!({})), moved);
    cluster.patch(&format!("{path}/status"), json!({"status": {"storedVersions": ["v2"]}}));
    let conversion = json!({"strategy": "None", "webhook": null});
    cluster.patch(&path, json!({"spec": {"versions": [versions[1]], "conversion": conversion}}));
    let read = cluster.get(&widget);
    assert_eq!([&read["count"], &read["metadata"]["generation"]], [1, 1]);
}

#[test]
fn manifests_may_hold_a_definition_and_its_objects_in_any_order() {
    let mut widgets = definition("widgets", json!([open_version("v1")]));
    widgets.set("apiVersion", "apiextensions.k8s.io/v1");
    widgets.set("kind", "CustomResourceDefinition");
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}});
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("all.yaml"), format!("{widget}\n---\n{widgets}")).unwrap();
    let cluster = Cluster::start(&["--no-node", "--manifests", folder.path().to_str().unwrap()]);
    cluster.wait(&format!("{WIDGETS}/a"), "exists", |_| true);
}
