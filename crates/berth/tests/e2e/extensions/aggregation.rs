//! APIService.

use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::remote::Remote;
use super::*;
use crate::support::Cluster;

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";

fn extension(head: &Parts, body: &Value) -> Value {
    if head.uri.path() == "/apis/far.example.com/v1" {
        let resource =
            json!({"name": "things", "singularName": "thing", "kind": "Thing", "namespaced": false, "verbs": ["get"]});
        return json!({"kind": "APIResourceList", "groupVersion": "far.example.com/v1", "resources": [resource]});
    }
    let all = |name| head.headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect::<Vec<_>>();
    json!({"uri": head.uri.to_string(), "body": body, "users": all("x-remote-user"), "groups": all("x-remote-group")})
}

#[test]
fn an_extension_server_is_called_as_the_user_while_it_is_available() {
    let cluster = Cluster::control_plane();
    let published = cluster.get("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication");
    let remote = Remote::start(published["data"]["requestheader-client-ca-file"].as_str(), extension);
    let spec = json!({
        "group": "far.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "service": {"namespace": "default", "name": "remote"}, "caBundle": remote.bundle,
    });
    let path = cluster.create(API_SERVICES, json!({"metadata": {"name": "v1.far.example.com"}, "spec": spec}));
    cluster.wait(&path, "lacks its service", |api| api["status"]["conditions"][0]["reason"] == "ServiceNotFound");
    let things = "/apis/far.example.com/v1/things?a=b";
    assert_refused(cluster.call("GET", things, &Value::Null), 503, "not present");

    remote.expose(&cluster);
    cluster.wait(&path, "is available", |api| holds(api, "Available"));
    let (code, echo) = cluster.raw("POST", things, &[("X-Remote-User", "someone"), ("X-Remote-Group", "else")], b"[1]");
    assert_eq!(
        (code, &echo["uri"], &echo["body"], &echo["users"]),
        (200, &json!(things), &json!([1]), &json!(["admin"]))
    );
    assert!(
        echo["groups"].items().contains(&"system:masters".into()) && !echo["groups"].items().contains(&"else".into())
    );
    let accept = ("Accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList");
    assert!(cluster.raw("GET", "/apis", &[accept], b"").1.to_string().contains(r#""resource":"things""#));

    cluster.delete(&path);
    cluster.wait_gone(things);
}

#[test]
fn the_servers_own_groups_are_listed_as_local() {
    let cluster = Cluster::control_plane();
    let definition = establish(&cluster, definition("widgets", json!([open_version("v1")])));
    for name in ["v1.", "v1.apps", "v1.example.com"] {
        cluster.wait(&format!("{API_SERVICES}/{name}"), "is available", |api| holds(api, "Available"));
    }
    cluster.delete(&definition);
    cluster.wait_gone(&format!("{API_SERVICES}/v1.example.com"));
}
