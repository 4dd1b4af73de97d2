//! Watches.

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::*;

fn summary(event: Value) -> String {
    format!("{} {}", event["type"].text(), name_of(&event["object"]))
}

#[test]
fn objects_enter_and_leave_a_selector() {
    let cluster = Cluster::control_plane();
    let events = cluster.watch(&format!("{CONFIG_MAPS}?watch=true&labelSelector=tier=web"));
    let path = cluster.create(CONFIG_MAPS, named("settings"));
    for labels in [json!({"tier": "web"}), json!({"extra": "1"}), json!({"tier": "db"}), json!({"tier": "web"})] {
        cluster.patch(&path, json!({"metadata": {"labels": labels}}));
    }
    cluster.delete(&path);
    let kinds: Vec<_> = events.take(5).map(|event| event["type"].text().to_owned()).collect();
    assert_eq!(kinds, ["ADDED", "MODIFIED", "DELETED", "ADDED", "DELETED"]);
}

#[test]
fn a_watch_resumes_where_a_list_ended_and_ends_on_time() {
    let cluster = Cluster::control_plane();
    cluster.create(PODS, pod("before", spec(json!({}), json!({"schedulerName": "other"}))));
    let revision = cluster.get(PODS)["metadata"]["resourceVersion"].take();
    cluster.delete(&format!("{PODS}/before"));
    let events = cluster.watch(&format!("{PODS}?watch=true&timeoutSeconds=1&resourceVersion={}", revision.text()));
    assert_eq!(events.map(summary).collect::<Vec<_>>(), ["DELETED before"]);
}

#[test]
fn history_from_before_a_restart_has_expired() {
    let mut cluster = Cluster::control_plane();
    let revision = cluster.get(CONFIG_MAPS)["metadata"]["resourceVersion"].take();
    cluster.create(CONFIG_MAPS, named("later"));
    cluster.restart();
    let events: Vec<_> =
        cluster.watch(&format!("{CONFIG_MAPS}?watch=true&resourceVersion={}", revision.text())).collect();
    assert_eq!((events.len(), events[0]["type"].text(), events[0]["object"]["code"].int()), (1, "ERROR", 410));
}
