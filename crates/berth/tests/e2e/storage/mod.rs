//! Volumes and claims.

mod binding;
mod mounted;
mod placement;

use berth_api::{JsonExt, find_condition};
use serde_json::{Value, json};

use crate::support::*;

const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const BUILT_IN: &str = "local.berth.dev";

fn merged(mut base: Value, more: Value) -> Value {
    more.entries().for_each(|(name, value)| base.set(name, value.clone()));
    base
}

fn claim_spec(size: &str, more: Value) -> Value {
    merged(json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}), more)
}

fn add_claim(api: &Api, name: &str, size: &str, more: Value) -> String {
    api.create(CLAIMS, json!({"metadata": {"name": name}, "spec": claim_spec(size, more)}))
}

fn of_class(name: &str) -> Value {
    json!({"storageClassName": name})
}

/// It has the label `name`, and is available or bound on return.
fn add_volume(api: &Api, name: &str, size: &str, more: Value) -> String {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "hostPath": {"path": "/srv"}});
    let metadata = json!({"name": name, "labels": {"name": name}});
    let path = api.create(VOLUMES, json!({"metadata": metadata, "spec": merged(spec, more)}));
    api.wait(&path, "has a phase", |volume| volume["status"]["phase"] != "Pending");
    path
}

fn add_class(api: &Api, name: &str, more: Value) -> String {
    let class =
        json!({"metadata": {"name": name}, "provisioner": BUILT_IN, "volumeBindingMode": "WaitForFirstConsumer"});
    api.create(CLASSES, merged(class, more))
}

fn on_node(name: &str) -> Value {
    let rule = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [name]});
    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}})
}

/// Volumes for a pod, each named as its claim is.
fn claimed(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}})).collect()
}

#[track_caller]
fn wait_phase(api: &Api, path: &str, phase: &str) -> Value {
    api.wait(path, &format!("is {phase}"), |object| object["status"]["phase"] == phase)
}

/// Waits until a claim is bound, and returns the path of its volume.
#[track_caller]
fn volume_of(api: &Api, claim: &str) -> String {
    format!("{VOLUMES}/{}", wait_phase(api, claim, "Bound")["spec"]["volumeName"].text())
}

#[track_caller]
fn wait_told(api: &Api, object: &str, reason: &str, words: &str) {
    let path = format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={object},reason={reason}");
    let says = |event: &Value| event["message"].text().contains(words);
    api.wait(&path, &format!("says {words:?}"), |list| list["items"].items().iter().any(says));
}

#[track_caller]
fn wait_rejected(api: &Api, pod: &str, words: &str) {
    let says = |pod: &Value| find_condition(&pod["status"], "PodScheduled")["message"].text().contains(words);
    api.wait(pod, &format!("is unschedulable with {words:?}"), says);
}
