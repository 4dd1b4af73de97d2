//! What the side panel lists of one object: a few facts, its owner and its pods. Never the object's body.

use std::sync::Arc;

use berth_api::resource::NODES;
use berth_api::{JsonExt, Key, Object};
use berth_view::{Node, Pod};
use serde_json::{Value, json};

use crate::Board;
use crate::board::{named, reference};
use crate::nodes::percent_requested;
use crate::pods::standing;

const MOST_PODS: usize = 250;

pub fn of(board: &Board, object: &Arc<Object>) -> Value {
    let (view, content) = (&board.view, object.content());
    let node = view.node(&object.key.name).filter(|_| object.key.resource == NODES);
    let mut facts = match (node, view.pod(&object.key)) {
        (Some(node), _) => node_facts(board, node, &content),
        (_, Some(pod)) => pod_facts(pod, &content),
        _ => vec![("Images", listed(&content["spec"]["template"]["spec"]["containers"], "image").join("\n").into())],
    };
    facts.push(("Owner", owner(board, object).into()));
    facts.retain(|(_, value)| !value.is_null() && value != "");

    let mut pods: Vec<_> = match node {
        Some(node) => view.pods_on(&node.name).map(|pod| (standing(pod), pod)).collect(),
        None => pods_under(board, object).map(|pod| (standing(pod), pod)).collect(),
    };
    pods.sort_by_key(|((state, _), _)| *state);
    let rows = pods.iter().take(MOST_PODS).map(|((state, word), pod)| json!([reference(pod), state, word]));
    let mut containers = listed(&content["spec"]["containers"], "name");
    containers.extend(listed(&content["spec"]["initContainers"], "name"));
    containers.retain(|_| view.pod(&object.key).is_some_and(|pod| pod.node.is_some()));
    json!({
        "object": reference(object), "created": object.created.millis(), "facts": facts,
        "podCount": pods.len(), "pods": rows.collect::<Vec<_>>(), "containers": containers,
    })
}

fn listed<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.items().iter().map(|item| item[field].text()).collect()
}

fn node_facts(board: &Board, node: &Node, content: &Value) -> Vec<(&'static str, Value)> {
    let requested = |resource, all: String| {
        percent_requested(&board.view, node, resource).map(|percent| format!("{percent}% of {all} requested")).into()
    };
    let taints = node.taints.iter().map(|taint| format!("{}:{:?}", taint.key, taint.effect));
    let gibibytes = node.allocatable.get("memory") as f64 / f64::from(1 << 30);
    vec![
        ("Zone", json!(node.zone())),
        ("CPU", requested("cpu", format!("{} cores", node.allocatable.get("cpu") as f64 / 1000.0))),
        ("Memory", requested("memory", format!("{} GiB", (gibibytes * 10.0).round() / 10.0))),
        ("Taints", taints.collect::<Vec<_>>().join("\n").into()),
        ("Version", content["status"]["nodeInfo"]["kubeletVersion"].text().into()),
    ]
}

fn pod_facts(pod: &Pod, content: &Value) -> Vec<(&'static str, Value)> {
    vec![
        ("Status", standing(pod).1.into()),
        ("Node", pod.node.as_ref().map(|node| named("Node", &Key::node(node.clone()))).into()),
        ("Address", content["status"]["podIP"].text().into()),
        ("Restarts", (pod.restarts > 0).then(|| pod.restarts.to_string()).into()),
        ("Images", listed(&content["spec"]["containers"], "image").join("\n").into()),
    ]
}

/// Skips a ReplicaSet for its Deployment.
fn owner(board: &Board, object: &Object) -> Option<Value> {
    let controller = |object: &Object| {
        let owner = object.controller()?;
        let kind = board.snapshot.kinds.by_kind(&owner.api_version, &owner.kind)?;
        let namespace = if kind.namespaced { object.key.namespace.as_str() } else { "" };
        board.snapshot.get(&Key::new(kind.storage.clone(), namespace, owner.name.clone()))
    };
    let parent = controller(object)?;
    Some(reference(controller(parent).filter(|_| parent.type_meta().1 == "ReplicaSet").unwrap_or(parent)))
}

/// Its own pods, and those of what it owns.
fn pods_under<'a>(board: &'a Board, object: &Object) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
    let view = &board.view;
    let family = view.dependents(&object.uid).flat_map(|child| view.dependents(&child.uid).chain([child]));
    family.filter_map(|member| view.pod(&member.key))
}
