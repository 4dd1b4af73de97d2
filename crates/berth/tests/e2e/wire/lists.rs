//! The options of lists and watches.

use berth_api::JsonExt;

use super::*;

fn names(list: &Value) -> Vec<&str> {
    list["items"].items().iter().map(name_of).collect()
}

fn summary(event: Value) -> String {
    format!("{} {}", event["type"].text(), name_of(&event["object"]))
}

const TEMPLATES: &str = "/api/v1/namespaces/default/podtemplates";

fn with_templates(names: &[&str]) -> Cluster {
    let cluster = Cluster::control_plane();
    for name in names {
        cluster.create(TEMPLATES, json!({"metadata": {"name": name}, "template": {"spec": plain_spec()}}));
    }
    cluster
}

#[test]
fn pages_count_what_remains_and_survive_expiry() {
    let mut cluster = with_templates(&["a", "b", "c", "d"]);
    let next = |page: &Value| format!("{TEMPLATES}?limit=1&continue={}", page["metadata"]["continue"].text());
    let first = cluster.get(&format!("{TEMPLATES}?limit=1"));
    cluster.delete(&format!("{TEMPLATES}/c"));
    let second = cluster.get(&next(&first));
    assert_eq!([&first, &second].map(|page| page["metadata"]["remainingItemCount"].int()), [3, 2]);
    let then = first["metadata"]["resourceVersion"].text();
    let at = |matching| cluster.get(&format!("{TEMPLATES}?resourceVersion={then}&resourceVersionMatch={matching}"));
    assert_eq!((names(&at("Exact")).len(), names(&at("NotOlderThan")).len()), (4, 3));

    cluster.restart();
    let (code, expired) = cluster.call("GET", &next(&second), &Value::Null);
    assert_eq!((code, expired["reason"].text()), (410, "Expired"));
    assert_eq!(names(&cluster.get(&next(&expired))), ["d"]);
}

#[test]
fn contradictory_options_are_refused() {
    let cluster = Cluster::control_plane();
    for (options, expected) in [
        ("resourceVersionMatch=Exact", 422),
        ("resourceVersionMatch=Exact&resourceVersion=0", 422),
        ("resourceVersionMatch=Newest&resourceVersion=1", 422),
        ("sendInitialEvents=true", 422),
        ("watch=1&sendInitialEvents=true", 422),
        ("watch=1&resourceVersionMatch=NotOlderThan", 422),
        ("resourceVersion=soon", 400),
        ("continue=nonsense", 400),
        ("resourceVersion=99999999", 504),
    ] {
        assert_eq!(cluster.call("GET", &format!("{PODS}?{options}"), &Value::Null).0, expected, "{options}");
    }
}

#[test]
fn bookmarks_end_the_initial_events_and_the_watch() {
    let cluster = with_templates(&["a"]);
    let options = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true&timeoutSeconds=1";
    let events: Vec<_> = cluster.watch(&format!("{TEMPLATES}?watch=1&{options}")).collect();
    assert_eq!(events.iter().map(|event| event["type"].text()).collect::<Vec<_>>(), ["ADDED", "BOOKMARK", "BOOKMARK"]);
    let ends_initial =
        |event: &Value| event["object"]["metadata"]["annotations"]["k8s.io/initial-events-end"] == "true";
    assert_eq!(events.iter().map(ends_initial).collect::<Vec<_>>(), [false, true, false]);
}

#[test]
fn the_old_watch_paths_work() {
    let cluster = with_templates(&["a", "b"]);
    let watch =
        |path| cluster.watch(&format!("/api/v1/watch/{path}?timeoutSeconds=1")).map(summary).collect::<Vec<_>>();
    assert_eq!(watch("podtemplates"), ["ADDED a", "ADDED b"]);
    assert_eq!(watch("namespaces/default/podtemplates/b"), ["ADDED b"]);
    assert_eq!(cluster.call("DELETE", "/api/v1/watch/namespaces/default/podtemplates/b", &Value::Null).0, 405);
}

#[test]
fn a_custom_watch_converts_selects_and_ends_with_its_version() {
    let cluster = Cluster::control_plane();
    let definition = define_widgets(&cluster);
    let red = format!("{}?fieldSelector=spec.color=red", WIDGETS.replace("v1", "v1beta1"));
    let events = cluster.watch(&format!("{red}&watch=1"));
    let paths =
        [("a", "blue"), ("b", "red"), ("c", "red")].map(|(name, color)| cluster.create(WIDGETS, widget(name, color)));
    let page = cluster.get(&format!("{red}&limit=1"));
    let rest = cluster.get(&format!("{red}&continue={}", page["metadata"]["continue"].text()));
    assert_eq!([names(&page), names(&rest)], [["b"], ["c"]]);
    assert_eq!(cluster.call("GET", &format!("{WIDGETS}?fieldSelector=spec.size=1"), &Value::Null).0, 400);

    cluster.patch(&paths[0], json!({"spec": {"color": "red"}}));
    cluster.patch(&paths[1], json!({"spec": {"color": "blue"}}));
    let mut versions = widget_definition()["spec"]["versions"].take();
    versions[0]["served"] = json!(false);
    cluster.patch(&definition, json!({"spec": {"versions": versions}}));
    let events = events.inspect(|event| assert_eq!(event["object"]["apiVersion"], "example.com/v1beta1"));
    assert_eq!(events.map(summary).collect::<Vec<_>>(), ["ADDED b", "ADDED c", "ADDED a", "DELETED b"]);

    assert_eq!(names(&cluster.delete(&format!("{WIDGETS}?fieldSelector=spec.color=red"))), ["a", "c"]);
    let events = cluster.watch(&format!("{WIDGETS}?watch=1"));
    cluster.delete(&definition);
    assert_eq!(
        events.map(summary).filter(|event| !event.starts_with("MODIFIED")).collect::<Vec<_>>(),
        ["ADDED b", "DELETED b"]
    );
}
