//! MachineConfigs and their pools.

mod nodes;
mod pools;

use berth_api::{JsonExt, find_condition};
use serde_json::{Value, json};

use crate::support::*;

const CONFIGS: &str = "/apis/machineconfiguration.openshift.io/v1/machineconfigs";
const POOLS: &str = "/apis/machineconfiguration.openshift.io/v1/machineconfigpools";
const CURRENT: &str = "machineconfiguration.openshift.io/currentConfig";
const DESIRED: &str = "machineconfiguration.openshift.io/desiredConfig";
const DESIRED_DRAIN: &str = "machineconfiguration.openshift.io/desiredDrain";
const STATE: &str = "machineconfiguration.openshift.io/state";

/// Each file is a path and its text.
fn config(name: &str, role: &str, files: &[(&str, &str)]) -> Value {
    let file = |(path, text): &(&str, &str)| json!({"path": path, "contents": {"source": format!("data:,{text}")}});
    let storage = json!({"files": Vec::from_iter(files.iter().map(file))});
    json!({
        "metadata": {"name": name, "labels": {"machineconfiguration.openshift.io/role": role}},
        "spec": {"config": {"ignition": {"version": "3.2.0"}, "storage": storage}},
    })
}

/// Waits until one of the pool's conditions has these words, and returns the pool.
#[track_caller]
fn await_words(api: &Api, pool: &str, kind: &str, words: &str) -> Value {
    let says = |pool: &Value| find_condition(&pool["status"], kind)["message"].text().contains(words);
    api.wait(&format!("{POOLS}/{pool}"), &format!("says {words:?}"), says)
}

/// Waits until all its nodes have these sources, and returns the name of the rendered config.
#[track_caller]
fn await_updated(api: &Api, pool: &str, sources: &[&str]) -> String {
    let is_updated = |pool: &Value| {
        let names = pool["status"]["configuration"]["source"].items().iter().map(|source| source["name"].text());
        find_condition(&pool["status"], "Updated")["status"] == "True" && names.eq(sources.iter().copied())
    };
    api.wait(&format!("{POOLS}/{pool}"), "is updated", is_updated)["status"]["configuration"]["name"].text().into()
}

fn node(api: &Api, name: &str) -> Value {
    api.get(&format!("{NODES}/{name}"))
}

fn note<'a>(node: &'a Value, name: &str) -> &'a str {
    node["metadata"]["annotations"][name].text()
}

fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"].flag()
}

fn was_ever_taken(node: &Value) -> bool {
    !note(node, DESIRED_DRAIN).is_empty()
}
