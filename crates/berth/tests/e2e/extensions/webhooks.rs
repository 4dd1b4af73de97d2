//! Admission webhooks.

use base64::Engine;
use berth_api::JsonExt;
use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::remote::Remote;
use super::*;
use crate::support::{CONFIG_MAPS, Cluster, DEPLOYMENTS, NAMESPACES, named, plain_spec, workload};

const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// The path says what to do.
fn review(head: &Parts, review: &Value) -> Value {
    let add = |path: &str, value: Value| {
        let patch = json!([{"op": "add", "path": path, "value": value}]).to_string();
        json!({"allowed": true, "patchType": "JSONPatch", "patch": base64::prelude::BASE64_STANDARD.encode(patch)})
    };
    let mut response = match head.uri.path() {
        "/hang" => return Value::Null,
        "/deny" => json!({"allowed": false, "status": {"code": 403, "message": "not today"}}),
        "/warn" => json!({"allowed": true, "warnings": ["mind the gap"]}),
        "/stray" => json!({"allowed": true, "uid": "another"}),
        "/count" => add("/data/count", review["request"]["object"]["data"].entries().count().to_string().into()),
        "/sidecar" => add("/spec/template/spec/containers/-", json!({"name": "side", "image": "b:1", "junk": 1})),
        "/image" => add("/spec/template/spec/containers/0/image", json!("mirror/a:1")),
        "/stamp" => add("/metadata/annotations/stamp", review["request"]["uid"].clone()),
        "/mistype" => add("/data", json!([1])),
        "/uid" => add("/metadata/uid", json!("forged")),
        "/replicas" => add("/spec/replicas", json!(7)),
        path => add(&format!("/data{path}"), json!("set")),
    };
    response.or_set("uid", review["request"]["uid"].clone());
    json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response})
}

/// It is about objects labelled `hook: NAME`.
fn hook(name: &str, client: Value, mut settings: Value) -> Value {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]});
    settings.or_set("rules", json!([rule]));
    settings.or_set("objectSelector", json!({"matchLabels": {"hook": name}}));
    settings.or_set("name", format!("{name}.example.com"));
    settings.set("clientConfig", client);
    settings.set("sideEffects", "None");
    settings.set("admissionReviewVersions", json!(["v1"]));
    settings
}

fn configure(api: &Api, collection: &str, webhooks: &[Value]) -> String {
    api.create(collection, json!({"metadata": {"name": "hooks"}, "webhooks": webhooks}))
}

fn hooked(name: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"hook": name}}, "data": {"a": "1"}})
}

#[test]
fn mutating_webhooks_run_in_order_and_again_if_they_ask() {
    let (cluster, remote) = (Cluster::control_plane(), Remote::start(None, review));
    let again = json!({"name": "first.example.com", "reinvocationPolicy": "IfNeeded"});
    let hooks =
        [hook("both", remote.client_config("/count"), again), hook("both", remote.client_config("/b"), json!({}))];
    configure(&cluster, MUTATING, &hooks);
    let created = cluster.ok("POST", &format!("{CONFIG_MAPS}?dryRun=All"), &hooked("both"));
    assert_eq!(created["data"], json!({"a": "1", "b": "set", "count": "3"}));
    let bodies = remote.take_bodies();
    let request = &bodies[0]["request"];
    assert_eq!(
        (bodies.len(), &request["dryRun"], &request["userInfo"]["username"]),
        (3, &json!(true), &json!("admin"))
    );
    assert_eq!(request["resource"], json!({"group": "", "version": "v1", "resource": "configmaps"}));
    cluster.create(CONFIG_MAPS, named("unlabelled"));
    assert!(remote.take_bodies().is_empty());
}

#[test]
fn a_patched_object_is_checked_and_defaulted_again() {
    let (cluster, remote) = (Cluster::control_plane(), Remote::start(None, review));
    let mut hooks =
        ["sidecar", "mistype", "uid"].map(|it| hook(it, remote.client_config(&format!("/{it}")), json!({}))).to_vec();
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["*/scale"]});
    hooks.push(hook("scale", remote.client_config("/replicas"), json!({"rules": [rule], "objectSelector": {}})));
    configure(&cluster, MUTATING, &hooks);
    assert_refused(cluster.call("POST", CONFIG_MAPS, &hooked("mistype")), 500, "mistype.example.com");
    assert_ne!(cluster.ok("POST", CONFIG_MAPS, &hooked("uid"))["metadata"]["uid"], "forged");

    let mut deployment = workload("web", 1, plain_spec());
    deployment["metadata"].set("labels", json!({"hook": "sidecar"}));
    let side =
        cluster.ok("POST", &format!("{DEPLOYMENTS}?dryRun=All"), &deployment)["spec"]["template"]["spec"]["containers"]
            [1]
        .take();
    assert_eq!((&side["imagePullPolicy"], &side["junk"]), (&json!("IfNotPresent"), &Value::Null));

    let path = cluster.create(DEPLOYMENTS, workload("web", 1, plain_spec()));
    cluster.patch(&format!("{path}/scale"), json!({"spec": {"replicas": 2}}));
    assert_eq!(cluster.get(&path)["spec"]["replicas"], 7);
}

#[test]
fn a_deployment_settles_although_webhooks_alter_its_replica_sets() {
    let (cluster, remote) = (Cluster::start(&["--simulated-nodes", "1"]), Remote::start(None, review));
    let rules = json!([{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["replicasets"]}]);
    let settings = json!({"rules": rules, "objectSelector": {"matchLabels": {"app": "web"}}});
    let hooks = ["image", "stamp"].map(|it| hook(it, remote.client_config(&format!("/{it}")), settings.clone()));
    configure(&cluster, MUTATING, &hooks);
    let mut deployment = workload("web", 1, plain_spec());
    deployment["metadata"].set("annotations", json!({"stamp": "own"}));
    let path = cluster.create(DEPLOYMENTS, deployment);
    for replicas in [1, 2, 3] {
        cluster.patch(&path, json!({"spec": {"replicas": replicas}}));
        cluster.wait(&path, "is ready", |it| it["status"]["readyReplicas"] == replicas);
    }
    let sets = cluster.list("/apis/apps/v1/namespaces/default/replicasets");
    assert_eq!(sets.len(), 1);
    assert_eq!(sets[0]["spec"]["template"]["spec"]["containers"][0]["image"], "mirror/a:1");

    // Old sets expire only once the controller has nothing else to write.
    let template = json!({"metadata": {"labels": {"turn": "2"}}});
    cluster.patch(&path, json!({"spec": {"revisionHistoryLimit": 0, "template": template}}));
    cluster.wait_gone(&format!("/apis/apps/v1/namespaces/default/replicasets/{}", sets[0]["metadata"]["name"].text()));
}

#[test]
fn validating_webhooks_deny_and_warn_where_they_match() {
    let (cluster, remote) = (Cluster::control_plane(), Remote::start(None, review));
    let through_service =
        json!({"service": {"path": "/deny", "namespace": "default", "name": "remote"}, "caBundle": remote.bundle});
    remote.expose(&cluster);
    let narrowed = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
        "matchConditions": [{"name": "a", "expression": "request.operation == 'DELETE' || object.data.a == '1'"}],
    });
    configure(
        &cluster,
        VALIDATING,
        &[hook("deny", through_service, narrowed), hook("warn", remote.client_config("/warn"), json!({}))],
    );
    let denial = r#"admission webhook "deny.example.com" denied the request: not today"#;
    assert_refused(cluster.call("POST", CONFIG_MAPS, &hooked("deny")), 403, denial);
    cluster.create(&format!("{NAMESPACES}/kube-public/configmaps"), hooked("deny"));
    let mut other = hooked("deny");
    other["data"].set("a", "2");
    assert_refused(cluster.call("DELETE", &cluster.create(CONFIG_MAPS, other), &Value::Null), 403, denial);
    assert_eq!(warnings_of(&cluster, CONFIG_MAPS, &hooked("warn")), [r#"299 - "mind the gap""#]);
}

#[test]
fn a_broken_webhook_fails_as_its_policy_says_and_can_be_removed() {
    let (cluster, remote) = (Cluster::control_plane(), Remote::start(None, review));
    let mut untrusted = remote.client_config("/warn");
    untrusted.set("caBundle", Remote::start(None, review).bundle);
    let hooks = [
        hook("slow", remote.client_config("/hang"), json!({"timeoutSeconds": 1})),
        hook("ignored", remote.client_config("/hang"), json!({"timeoutSeconds": 1, "failurePolicy": "Ignore"})),
        hook("stray", remote.client_config("/stray"), json!({})),
        hook("untrusted", untrusted, json!({})),
        hook("absent", json!({"service": {"namespace": "default", "name": "absent"}}), json!({})),
    ];
    let path = configure(&cluster, VALIDATING, &hooks);
    for (name, why) in
        [("slow", "within 1s"), ("stray", "response.uid"), ("untrusted", "certificate"), ("absent", "not present")]
    {
        assert_refused(cluster.call("POST", CONFIG_MAPS, &hooked(name)), 500, why);
    }
    cluster.create(CONFIG_MAPS, hooked("ignored"));
    cluster.patch(&path, json!({"metadata": {"labels": {"hook": "absent"}}}));
    cluster.delete(&path);
    cluster.create(CONFIG_MAPS, hooked("absent"));
}

#[test]
fn a_rule_for_one_version_covers_the_others_unless_it_is_exact() {
    let (cluster, remote) = (Cluster::control_plane(), Remote::start(None, review));
    establish(&cluster, definition("widgets", json!([open_version("v1"), open_version("v2")])));
    let rules = json!([{"apiGroups": ["example.com"], "apiVersions": ["v2"], "operations": ["CREATE"], "resources": ["widgets"]}]);
    let policy = |name: &str| {
        hook(&name.to_lowercase(), remote.client_config("/b"), json!({"rules": rules, "matchPolicy": name}))
    };
    configure(&cluster, MUTATING, &[policy("Exact"), policy("Equivalent")]);
    assert_eq!(cluster.ok("POST", WIDGETS, &hooked("exact"))["data"], json!({"a": "1"}));
    let created = cluster.ok("POST", WIDGETS, &hooked("equivalent"));
    assert_eq!((created["apiVersion"].text(), created["data"]["b"].text()), ("example.com/v1", "set"));
    let request = remote.take_bodies()[0]["request"].take();
    assert_eq!(
        (request["object"]["apiVersion"].text(), request["requestKind"]["version"].text()),
        ("example.com/v2", "v1")
    );
}
