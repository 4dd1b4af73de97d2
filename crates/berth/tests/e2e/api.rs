//! Reads, writes and errors of the API.

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn only_this_clusters_certificates_get_in() {
    let (cluster, other) = (Cluster::control_plane(), Cluster::control_plane());
    let anonymous = Api::new(&cluster.kubeconfig(), None);
    assert_eq!(anonymous.call("GET", PODS, &Value::Null).0, 403);
    assert_eq!(anonymous.get("/readyz"), "ok");
    let stranger = Api::new(&cluster.kubeconfig(), Some(&other.kubeconfig()));
    assert!(stranger.send("GET", PODS, &[], b"").is_err());
}

#[test]
fn a_stale_update_conflicts_and_an_empty_one_writes_nothing() {
    let cluster = Cluster::control_plane();
    let path = cluster.create(CONFIG_MAPS, named("settings"));
    let stale = cluster.get(&path);
    let changed = cluster.patch(&path, json!({"data": {"a": "1"}}));
    assert_eq!(cluster.call("PUT", &path, &stale).1["reason"], "Conflict");
    assert_eq!(cluster.ok("PUT", &path, &changed), changed);
    assert_eq!(cluster.call("POST", CONFIG_MAPS, &named("settings")).1["reason"], "AlreadyExists");
}

#[test]
fn concurrent_patches_all_land() {
    let cluster = Cluster::control_plane();
    let path = cluster.create(CONFIG_MAPS, named("shared"));
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let (api, path) = (&*cluster, &path);
            scope.spawn(move || {
                (0..10).for_each(|n| drop(api.patch(path, json!({"data": {format!("k{writer}-{n}"): "v"}}))))
            });
        }
    });
    assert_eq!(cluster.get(&path)["data"].entries().count(), 80);
}

#[test]
fn a_bad_request_names_its_field() {
    let cluster = Cluster::control_plane();
    let cases = [
        (json!({"image": ""}), 422, "spec.containers[0].image: Required value"),
        (json!({"ports": [{"containerPort": 70000}]}), 422, "spec.containers[0].ports[0].containerPort"),
        (json!({"env": [{"name": "A", "value": 1}]}), 400, "spec.containers[0].env[0].value must be a string"),
        (json!({"resources": {"limits": {"memory": "1MB"}}}), 400, "resources.limits[memory] must be a quantity"),
        (json!({"comand": ["x"]}), 400, r#"unknown field "spec.containers[0].comand" (did you mean "command"?)"#),
    ];
    for (container, code, words) in cases {
        let (found, status) =
            cluster.call("POST", &format!("{PODS}?fieldValidation=Strict"), &pod("bad", spec(container, json!({}))));
        assert_eq!((found, status["kind"].text()), (code, "Status"), "{status}");
        assert!(status["message"].text().contains(words), "{status}");
    }
    assert!(cluster.list(PODS).is_empty());
}

/// Swaps one random part of `value` for something of another shape.
fn damage(value: &mut Value, rng: &mut fastrand::Rng) {
    let mut children: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(entries) => entries.values_mut().collect(),
        _ => Vec::new(),
    };
    if children.is_empty() || rng.u8(..6) == 0 {
        let junk = [
            json!(null),
            json!(-1),
            json!(""),
            json!("é/é"),
            json!([]),
            json!([null]),
            json!({}),
            json!(i64::MAX),
            json!(true),
        ];
        *value = junk[rng.usize(..junk.len())].clone();
    } else {
        damage(children.swap_remove(rng.usize(..children.len())), rng);
    }
}

#[test]
fn damaged_objects_are_taken_or_refused_but_never_break_the_server() {
    let cluster = Cluster::control_plane();
    let mut budget = named("budget");
    budget.set("spec", json!({"minAvailable": "50%", "selector": {"matchLabels": {"app": "pod"}}}));
    let paths = [
        cluster.add_node("a1"),
        cluster.create(PODS, pod("pod", plain_spec())),
        cluster.create(DEPLOYMENTS, workload("web", 0, plain_spec())),
        cluster.create(BUDGETS, budget),
        cluster.create(NAMESPACES, named("team")),
    ];
    let originals = paths.clone().map(|path| cluster.get(&path));
    let mut rng = fastrand::Rng::with_seed(3);
    for round in 0..1500 {
        let (path, mut object) = (&paths[round % 5], originals[round % 5].clone());
        object["metadata"].unset("resourceVersion");
        damage(&mut object, &mut rng);
        let targets = [
            ("PUT", path.clone()),
            ("PATCH", format!("{path}/status")),
            ("POST", path.rsplit_once('/').unwrap().0.into()),
        ];
        let (method, target) = &targets[rng.usize(..3)];
        let (code, reply) = cluster.call(method, target, &object);
        assert!(code < 500, "{method} {target} {object}: {reply}");
    }
}

#[test]
fn pages_come_from_one_snapshot() {
    let cluster = Cluster::control_plane();
    for name in ["a", "b", "c", "d"] {
        cluster.create(CONFIG_MAPS, json!({"metadata": {"name": name, "labels": {"paged": "yes"}}}));
    }
    let first = cluster.get(&format!("{CONFIG_MAPS}?labelSelector=paged&limit=2"));
    cluster.delete(&format!("{CONFIG_MAPS}/c"));
    cluster.create(CONFIG_MAPS, json!({"metadata": {"name": "e", "labels": {"paged": "yes"}}}));
    let second = cluster
        .get(&format!("{CONFIG_MAPS}?labelSelector=paged&limit=2&continue={}", first["metadata"]["continue"].text()));
    let names: Vec<_> = [&first, &second].iter().flat_map(|page| page["items"].items()).map(name_of).collect();
    assert_eq!(names, ["a", "b", "c", "d"]);
    assert_eq!(second["metadata"], json!({"resourceVersion": first["metadata"]["resourceVersion"]}));
}

#[test]
fn subresources_change_only_their_part() {
    let cluster = Cluster::control_plane();
    let path = cluster.create(PODS, pod("web", spec(json!({}), json!({"schedulerName": "other"}))));
    let pod = cluster
        .patch(&format!("{path}/status"), json!({"spec": {"activeDeadlineSeconds": 5}, "status": {"reason": "A"}}));
    assert_eq!((&pod["spec"]["activeDeadlineSeconds"], pod["status"]["reason"].text()), (&Value::Null, "A"));
    assert_eq!(cluster.patch(&path, json!({"status": {"reason": "B"}}))["status"]["reason"], "A");

    let binding = json!({"metadata": {"name": "web"}, "target": {"name": "a1"}});
    assert_eq!(cluster.call("POST", &format!("{path}/binding"), &binding).0, 201);
    assert_eq!(cluster.call("POST", &format!("{path}/binding"), &binding).0, 409);

    let path = cluster.create(DEPLOYMENTS, workload("app", 2, plain_spec()));
    assert_eq!(
        cluster.patch(&format!("{path}/scale"), json!({"spec": {"replicas": 0}}))["status"]["selector"],
        "app=app"
    );
    assert_eq!(cluster.get(&path)["spec"]["replicas"], 0);
}

#[test]
fn finalizers_and_grace_periods_hold_an_object() {
    let cluster = Cluster::control_plane();
    cluster.add_node("a1");
    let mut held = pod("held", spec(json!({}), json!({"nodeName": "a1"})));
    held["metadata"].set("finalizers", json!(["example.test/hold"]));
    let path = cluster.create(PODS, held);
    let grace_after = |seconds| {
        cluster.delete(&format!("{path}?gracePeriodSeconds={seconds}"))["metadata"]["deletionGracePeriodSeconds"].int()
    };
    assert_eq!([grace_after(20), grace_after(60), grace_after(0)], [20, 20, 0]);
    assert_eq!(cluster.call("PATCH", &path, &json!({"metadata": {"finalizers": ["example.test/more"]}})).0, 422);
    cluster.patch(&path, json!({"metadata": {"finalizers": null}}));
    assert!(!cluster.exists(&path));
}

#[test]
fn a_dry_run_stores_nothing() {
    let cluster = Cluster::control_plane();
    assert_eq!(
        cluster.ok("POST", &format!("{PODS}?dryRun=All"), &pod("web", plain_spec()))["spec"]["restartPolicy"],
        "Always"
    );
    assert!(cluster.list(PODS).is_empty());
}
