//! ResourceQuotas.

use super::*;

const QUOTAS: &str = "/api/v1/namespaces/default/resourcequotas";

fn add_quota(cluster: &Cluster, spec: Value) -> String {
    let path = cluster.create(QUOTAS, with("quota", json!({"spec": spec})));
    cluster.wait(&path, "is counted", |quota| quota["status"]["used"].is_object());
    path
}

#[test]
fn concurrent_writers_never_overspend() {
    let cluster = Cluster::control_plane();
    let quota = add_quota(&cluster, json!({"hard": {"secrets": "20"}}));
    let api: &Api = &cluster;
    std::thread::scope(|scope| {
        for writer in 0..8 {
            scope.spawn(move || {
                for number in 0..8 {
                    let path = format!("{SECRETS}/s-{writer}-{number}");
                    let (code, _) = api.call("POST", SECRETS, &named(&format!("s-{writer}-{number}")));
                    assert!(api.list(SECRETS).len() <= 20);
                    // Each deletion makes the controller lower the count while others raise it.
                    if code == 201 && number % 3 == 0 {
                        api.delete(&path);
                    }
                }
            });
        }
    });
    let count = cluster.list(SECRETS).len();
    assert!(count <= 20, "{count}");
    cluster.wait(&quota, "is exact", |quota| quota["status"]["used"]["secrets"].text().parse() == Ok(count));
    // How much room came back in time for the writers is chance, but none of it is lost.
    for number in count..20 {
        until("there is room", || cluster.call("POST", SECRETS, &named(&format!("rest-{number}"))).0 == 201);
    }
    assert_refused(cluster.call("POST", SECRETS, &named("extra")), 403, "exceeded quota");
}

#[test]
fn pods_in_scope_are_charged_until_they_end() {
    let cluster = Cluster::control_plane();
    let quota = add_quota(&cluster, json!({"hard": {"requests.memory": "1Gi"}, "scopes": ["NotTerminating"]}));
    let sized = |name, memory| pod(name, spec(json!({"resources": {"requests": {"memory": memory}}}), json!({})));
    assert_refused(
        cluster.call("POST", PODS, &pod("vague", plain_spec())),
        403,
        "must specify requests.memory for: main",
    );
    cluster.create(PODS, pod("brief", spec(json!({}), json!({"activeDeadlineSeconds": 600}))));
    cluster.ok("POST", &format!("{PODS}?dryRun=All"), &sized("first", "1Gi"));
    let first = cluster.create(PODS, sized("first", "768Mi"));
    let words = "exceeded quota: quota, requested: requests.memory=512Mi, used: requests.memory=768Mi, limited: requests.memory=1Gi";
    assert_refused(cluster.call("POST", PODS, &sized("second", "512Mi")), 403, words);
    cluster.patch(&format!("{first}/status"), json!({"status": {"phase": "Succeeded"}}));
    cluster.wait(&quota, "is free", |quota| quota["status"]["used"]["requests.memory"] == "0");
    cluster.create(PODS, sized("second", "512Mi"));
}

#[test]
fn a_deleted_pod_that_never_goes_stops_counting() {
    let cluster = Cluster::control_plane();
    cluster.add_node("a");
    let quota = add_quota(&cluster, json!({"hard": {"pods": "1"}}));
    let stuck = cluster.create(PODS, pod("stuck", spec(json!({}), json!({"nodeName": "a"}))));
    assert_refused(cluster.call("POST", PODS, &pod("next", plain_spec())), 403, "exceeded quota");
    cluster.delete(&format!("{stuck}?gracePeriodSeconds=1"));
    cluster.wait(&quota, "is free", |quota| quota["status"]["used"]["pods"] == "0");
    assert!(cluster.exists(&stuck));
}

#[test]
fn custom_resources_are_counted_and_a_lost_reservation_is_given_back() {
    let cluster = Cluster::control_plane();
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"plural": "hats", "kind": "Hat"});
    let definition =
        json!({"spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]}});
    cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", with("hats.example.com", definition));
    let (hats, count) = ("/apis/example.com/v1/namespaces/default/hats", "count/hats.example.com");
    let hat = |name| with(name, json!({"apiVersion": "example.com/v1", "kind": "Hat"}));
    cluster.wait(hats, "is served", |_| true);
    cluster.create(hats, hat("first"));
    let quota = add_quota(&cluster, json!({"hard": {count: "2"}}));
    cluster.patch(&format!("{quota}/status"), json!({"status": {"used": {count: "2"}}}));
    cluster.wait(&quota, "is repaired", |quota| quota["status"]["used"][count] == "1");
    cluster.create(hats, hat("second"));
    assert_refused(cluster.call("POST", hats, &hat("third")), 403, "exceeded quota");
}
