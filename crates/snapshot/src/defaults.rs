//! Fills in what a server would have, and a trimmed, written or old file lacks. Only what decisions read is filled in.

use berth_api::resource::*;
use berth_api::{JsonExt, Kind, stable_hash};
use serde_json::{Value, json};

/// A resource, a dotted path, and the default as JSON.
const DEFAULTS: &[(&str, &str, &str)] = &[
    (PODS, "status.phase", r#""Pending""#),
    (NAMESPACES, "status.phase", r#""Active""#),
    (DEPLOYMENTS, "spec.replicas", "1"),
    (DEPLOYMENTS, "spec.revisionHistoryLimit", "10"),
    (DEPLOYMENTS, "spec.progressDeadlineSeconds", "600"),
    (DEPLOYMENTS, "spec.strategy.type", r#""RollingUpdate""#),
    (REPLICA_SETS, "spec.replicas", "1"),
    (REPLICATION_CONTROLLERS, "spec.replicas", "1"),
    (STATEFUL_SETS, "spec.replicas", "1"),
    (STATEFUL_SETS, "spec.revisionHistoryLimit", "10"),
    (STATEFUL_SETS, "spec.podManagementPolicy", r#""OrderedReady""#),
    (STATEFUL_SETS, "spec.updateStrategy.type", r#""RollingUpdate""#),
    (DAEMON_SETS, "spec.revisionHistoryLimit", "10"),
    (DAEMON_SETS, "spec.updateStrategy.type", r#""RollingUpdate""#),
    (JOBS, "spec.parallelism", "1"),
    (JOBS, "spec.backoffLimit", "6"),
    (SERVICES, "spec.type", r#""ClusterIP""#),
    (PERSISTENT_VOLUME_CLAIMS, "spec.volumeMode", r#""Filesystem""#),
    (PERSISTENT_VOLUME_CLAIMS, "status.phase", r#""Pending""#),
    (PERSISTENT_VOLUMES, "spec.volumeMode", r#""Filesystem""#),
    (STORAGE_CLASSES, "volumeBindingMode", r#""Immediate""#),
];

pub fn fill(kind: &Kind, object: &mut Value) {
    identify(kind, object);
    for (_, path, default) in DEFAULTS.iter().filter(|(resource, ..)| kind.storage == *resource) {
        fill_at(object, path, serde_json::from_str::<Value>(default).unwrap_or_default());
    }
    let rolls = |object: &Value, strategy| object["spec"][strategy]["type"] == "RollingUpdate";
    match kind.storage.as_str() {
        PODS => object.get_mut("spec").into_iter().for_each(pod),
        NODES => fill_at(object, "status.allocatable", object["status"]["capacity"].clone()),
        NAMESPACES => {
            let name = object["metadata"]["name"].clone();
            fill_at(object, "metadata.labels", json!({}));
            object.pointer_mut("/metadata/labels").into_iter().for_each(|labels| {
                labels.or_set("kubernetes.io/metadata.name", name.clone());
            });
        }
        DEPLOYMENTS if rolls(object, "strategy") => {
            fill_at(object, "spec.strategy.rollingUpdate.maxSurge", "25%");
            fill_at(object, "spec.strategy.rollingUpdate.maxUnavailable", "25%");
        }
        DAEMON_SETS if rolls(object, "updateStrategy") => {
            let surges = object["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"].scaled(100, true) > Some(0);
            fill_at(object, "spec.updateStrategy.rollingUpdate.maxUnavailable", i64::from(!surges));
        }
        REPLICATION_CONTROLLERS => {
            fill_at(object, "spec.selector", object["spec"]["template"]["metadata"]["labels"].clone());
        }
        SERVICES => object.get_mut("spec").into_iter().flat_map(|spec| spec.items_in("ports")).for_each(|port| {
            port.or_set("protocol", "TCP");
            port.or_set("targetPort", port["port"].clone());
        }),
        DEFINITIONS if object["status"]["conditions"].is_null() => {
            let conditions = json!([{"type": "Established", "status": "True"}]);
            object.set("status", json!({"acceptedNames": object["spec"]["names"], "conditions": conditions}));
        }
        _ => {}
    }
    if kind.custom.is_none() {
        object.pointer_mut("/spec/template/spec").into_iter().for_each(pod_spec);
    }
}

fn fill_at(object: &mut Value, path: &str, default: impl Into<Value>) {
    let Some((field, rest)) = path.split_once('.') else { return object.or_set(path, default) };
    object.or_set(field, json!({}));
    if let Some(inner) = object.get_mut(field) {
        fill_at(inner, rest, default);
    }
}

fn identify(kind: &Kind, object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata") else { return };
    let namespace = metadata["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or("default").to_owned();
    if metadata["uid"].text().is_empty() {
        let hash = stable_hash(format!("{}/{namespace}/{}", kind.storage, metadata["name"].text()));
        metadata.set("uid", format!("00000000-0000-0000-{:04x}-{:012x}", hash >> 48, hash & 0xffff_ffff_ffff));
    }
    metadata.set("namespace", kind.namespaced.then_some(namespace));
}

fn pod_spec(spec: &mut Value) {
    spec.or_set("restartPolicy", "Always");
    spec.or_set("schedulerName", "default-scheduler");
    spec.or_set("terminationGracePeriodSeconds", 30);
    let ports = spec.items_in("containers").iter_mut().flat_map(|container| container.items_in("ports"));
    ports.for_each(|port| port.or_set("protocol", "TCP"));
}

fn pod(spec: &mut Value) {
    pod_spec(spec);
    if spec["nodeName"] == "" {
        spec.unset("nodeName");
    }
    for list in ["initContainers", "containers"] {
        for resources in spec.items_in(list).iter_mut().filter_map(|container| container.get_mut("resources")) {
            for (name, limit) in resources["limits"].clone().entries() {
                resources.or_set("requests", json!({}));
                resources["requests"].or_set(name, limit.clone());
            }
        }
    }
}
