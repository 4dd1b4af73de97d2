//! Field selectors, and the two groups of Events.

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::Cluster;

const CORE: &str = "/api/v1/namespaces/default/events";
const NEW: &str = "/apis/events.k8s.io/v1/namespaces/default/events";

#[test]
fn an_event_shows_and_is_selected_in_both_groups() {
    let cluster = Cluster::control_plane();
    let api = &cluster;
    let event = json!({
        "metadata": {"name": "a"}, "eventTime": "2030-01-02T03:04:05.000006Z", "type": "Normal", "action": "Test",
        "reason": "x=1,y\\2", "note": "hello", "reportingController": "example.com/c", "reportingInstance": "one",
        "regarding": {"kind": "Pod", "namespace": "default", "name": "web"},
    });
    api.create(NEW, event);
    api.create(CORE, json!({"metadata": {"name": "b"}, "message": "other", "count": 3}));
    assert_eq!(api.get(&format!("{CORE}/a"))["message"], "hello");
    assert_eq!(api.get(&format!("{NEW}/b"))["deprecatedCount"], 3);

    let names = |path: &str, selector: &str| {
        let events = api.list(&format!("{path}?fieldSelector={}", selector.replace('\\', "%5C")));
        events.iter().map(|event| event["metadata"]["name"].text()).collect::<String>()
    };
    assert_eq!(names(CORE, "involvedObject.name=web,source==example.com/c"), "a");
    assert_eq!(names(NEW, "regarding.name=web,reportingController=example.com/c"), "a");
    assert_eq!(names(NEW, "regarding.kind!=Pod"), "b");
    assert_eq!(names(CORE, r"reason=x\=1\,y\\2,type=Normal"), "a");
    for refused in ["involvedObject.name=web", "reason=a=b", "reason=a%5Cb", "reason"] {
        assert_eq!(api.call("GET", &format!("{NEW}?fieldSelector={refused}"), &Value::Null).0, 400, "{refused}");
    }
}

#[test]
fn the_kubernetes_service_is_there_from_the_start_and_comes_back() {
    let cluster = Cluster::control_plane();
    let found = cluster.list("/api/v1/services?fieldSelector=spec.clusterIP=10.96.0.1,spec.type=ClusterIP");
    assert_eq!(found[0]["metadata"]["name"], "kubernetes");
    let path = "/api/v1/namespaces/default/services/kubernetes";
    cluster.delete(path);
    cluster.wait(path, "is back", |service| service["spec"]["clusterIP"] == "10.96.0.1");
}
