//! Makes up for what was not captured, which admission and controllers would take for absent.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::*;
use berth_api::{JsonExt, Key, Object};
use berth_snapshot::Snapshot;
use berth_view::{Budget, Delta, Pod, View};
use serde_json::{Value, json};

use crate::base::made;
use crate::workload::controller_of;

pub const REVISION_LABEL: &str = "controller-revision-hash";

/// Objects to add to the view, or to put in place of its own.
pub fn fill(snapshot: &Snapshot, view: &View, deltas: &[Delta]) -> Vec<Arc<Object>> {
    let (mut filled, mut namespaces) = (Vec::new(), BTreeMap::new());
    for object in deltas.iter().map(|delta| &delta.change.object) {
        namespaces.entry(&object.key.namespace).or_insert_with(|| Key::namespace(object.key.namespace.clone()));
        match object.key.resource.as_str() {
            STATEFUL_SETS | DAEMON_SETS => filled.extend(latest_revision(view, object)),
            BUDGETS => filled.extend(view.budget(&object.key).and_then(|budget| countable(snapshot, view, budget))),
            _ => {}
        }
    }
    for key in namespaces.values().filter(|key| !key.name.is_empty() && view.get(key).is_none()) {
        let labels = json!({"kubernetes.io/metadata.name": key.name});
        filled.extend(made(NAMESPACES, &blank(view, key, json!({"metadata": {"labels": labels}}))));
    }
    filled
}

fn blank(view: &View, key: &Key, mut fields: Value) -> Value {
    if let Some(kind) = view.kinds.by_resource(&key.resource) {
        fields.set("apiVersion", kind.api_version.as_str());
        fields.set("kind", kind.kind.as_str());
    }
    fields["metadata"].set("name", key.name.as_str());
    fields["metadata"].set("namespace", Some(key.namespace.as_str()).filter(|it| !it.is_empty()));
    fields["metadata"].set("uid", key.to_string());
    fields
}

/// What admission will look up for a new pod. The classes are worked out from an older pod, if there is one.
pub fn prerequisites(snapshot: &Snapshot, view: &View, pod: &Key, spec: &Value, elder: &Value) -> Vec<(Key, Value)> {
    let priority = json!({"value": elder["priority"].int(), "preemptionPolicy": elder["preemptionPolicy"]});
    let runtime = json!({"overhead": {"podFixed": elder["overhead"]}});
    let wanted = [
        (Key::namespace(pod.namespace.clone()), json!({})),
        (pod.sibling(SERVICE_ACCOUNTS, spec["serviceAccountName"].text()), json!({})),
        (Key::new(PRIORITY_CLASSES, "", spec["priorityClassName"].text()), priority),
        (Key::new(RUNTIME_CLASSES, "", spec["runtimeClassName"].text()), runtime),
    ];
    let is_unknown = |key: &Key| {
        !key.name.is_empty() && view.get(key).is_none() && !snapshot.knows_in(&key.resource, &key.namespace)
    };
    wanted
        .into_iter()
        .filter(|(key, _)| is_unknown(key))
        .map(|(key, it)| (key.clone(), blank(view, &key, it)))
        .collect()
}

/// A set whose revisions were not captured would make a new one, and replace all its pods.
fn latest_revision(view: &View, set: &Object) -> Vec<Arc<Object>> {
    if view.dependents(&set.uid).any(|it| it.key.resource == CONTROLLER_REVISIONS) {
        return Vec::new();
    }
    let mut value = set.content();
    let template = value["spec"].unset("template");
    let data = json!({"spec": {"template": template}});
    let pods: Vec<_> = view.dependents(&set.uid).filter(|it| it.key.resource == PODS).collect();
    let newest = pods.iter().max_by_key(|pod| pod.created).and_then(|pod| pod.labels.get(REVISION_LABEL));
    let tag = value["status"]["updateRevision"].as_str().or(newest.map(|it| it.as_str())).unwrap_or(&set.key.name);
    let name = if set.key.resource == STATEFUL_SETS { tag.into() } else { format!("{}-{tag}", set.key.name) };
    let mut labels = template["metadata"]["labels"].clone();
    labels.set(REVISION_LABEL, tag);
    let fields =
        json!({"metadata": {"labels": labels, "ownerReferences": [set.as_controller()]}, "data": data, "revision": 1});
    let revision = made(CONTROLLER_REVISIONS, &blank(view, &set.key.sibling(CONTROLLER_REVISIONS, name), fields));
    let tagged = pods.iter().filter(|pod| pod.labels.get(REVISION_LABEL).is_none()).filter_map(|pod| {
        let mut pod = pod.value();
        pod["metadata"]["labels"].set(REVISION_LABEL, tag);
        made(PODS, &pod)
    });
    tagged.chain(revision).collect()
}

/// A budget that goes by the size of a workload which is not here keeps the need that its cluster had worked out.
fn countable(snapshot: &Snapshot, view: &View, budget: &Budget) -> Option<Arc<Object>> {
    let (namespace, selector) = (&budget.object.key.namespace, budget.spec.selector.as_ref()?);
    let is_uncounted = |pod: &Arc<Pod>| match controller_of(view, pod) {
        Some(set) => set.controller().is_some() && !snapshot.knows_in(DEPLOYMENTS, namespace),
        None => pod.controller().is_some(),
    };
    if budget.spec.min_available.is_number()
        || budget.status.expected_pods == 0
        || !view.pods_matching(namespace, selector).any(is_uncounted)
    {
        return None;
    }
    let mut value = budget.object.value();
    value["spec"].unset("maxUnavailable");
    value["spec"].set("minAvailable", budget.status.desired_healthy);
    made(BUDGETS, &value)
}
