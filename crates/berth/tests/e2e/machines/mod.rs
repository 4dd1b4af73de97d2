//! MachineSets, Machines and MachineHealthChecks.

mod dead_nodes;
mod deletion;
mod health;
mod programs;
mod sets;

use berth_api::{JsonExt, find_condition};
use serde_json::{Value, json};

use crate::support::*;

const GROUP: &str = "/apis/machine.openshift.io/v1beta1/namespaces";
const SETS: &str = "/apis/machine.openshift.io/v1beta1/namespaces/default/machinesets";
const MACHINES: &str = "/apis/machine.openshift.io/v1beta1/namespaces/default/machines";

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn from(provider: &str, zone: &str) -> Value {
    json!({"providerSpec": {"value": {"provider": provider, "zone": zone}}})
}

fn set(name: &str, replicas: u32, machine: Value) -> Value {
    let template = json!({"metadata": {"labels": {"set": name}}, "spec": machine});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"set": name}}, "template": template});
    object("MachineSet", name, spec)
}

fn path_of(machine: &Value) -> String {
    format!("{GROUP}/{}/machines/{}", machine["metadata"]["namespace"].text(), name_of(machine))
}

fn node_name(machine: &Value) -> &str {
    machine["status"]["providerStatus"]["nodeName"].text()
}

fn node_of(machine: &Value) -> String {
    format!("{NODES}/{}", node_name(machine))
}

/// Waits until the set has that many Machines, all ready.
#[track_caller]
fn running(cluster: &Api, set: &str, count: usize) -> Vec<Value> {
    let is_so = |list: &Value| list["items"].items().len() == count && list["items"].items().iter().all(is_serving);
    cluster.wait(&format!("{MACHINES}?labelSelector=set={set}"), "are ready", is_so)["items"].items().to_vec()
}

fn is_serving(machine: &Value) -> bool {
    is_ready(machine) && !is_deleting(machine)
}

/// Waits until the message of a condition has `words`, and returns the object.
#[track_caller]
fn says(cluster: &Api, path: &str, condition: &str, words: &str) -> Value {
    let has_them = |it: &Value| find_condition(&it["status"], condition)["message"].text().contains(words);
    cluster.wait(path, &format!("says {words:?}"), has_them)
}
