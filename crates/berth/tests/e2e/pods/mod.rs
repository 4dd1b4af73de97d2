//! The life of a pod.

mod admission;
mod eviction;
mod order;
mod outage;
mod probes;
mod pulls;
mod settings;

use berth_api::{JsonExt, find_condition};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// Ends a script that stays until it gets SIGTERM.
const STAY: &str = "trap 'exit 0' TERM; sleep 600 & wait";

fn shell(name: &str, text: &str, more: Value) -> Value {
    let mut container = script(text, more, json!({}))["containers"][0].take();
    container.set("name", name);
    container
}

fn exec(text: &str) -> Value {
    json!({"exec": {"command": ["sh", "-c", text]}})
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    find_condition(&object["status"], kind)
}

/// A folder that the test shares with every container of its pods, at `/board`.
struct Board(TempDir);

impl Board {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn create(&self, cluster: &Api, name: &str, mut spec: Value) -> String {
        spec.push_to("volumes", json!({"name": "board", "hostPath": {"path": self.0.path()}}));
        for list in ["initContainers", "containers"] {
            let mount = json!({"name": "board", "mountPath": "/board"});
            spec.items_in(list).iter_mut().for_each(|container| container.push_to("volumeMounts", mount.clone()));
        }
        cluster.create(PODS, pod(name, spec))
    }

    fn put(&self, name: &str) {
        std::fs::write(self.0.path().join(name), "").unwrap();
    }

    fn take(&self, name: &str) {
        std::fs::remove_file(self.0.path().join(name)).unwrap();
    }

    fn lines(&self, name: &str) -> Vec<String> {
        std::fs::read_to_string(self.0.path().join(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }
}

impl Cluster {
    #[track_caller]
    fn wait_phase(&self, path: &str, phase: &str) -> Value {
        self.wait(path, phase, |pod| pod["status"]["phase"] == phase)
    }

    #[track_caller]
    fn wait_waiting(&self, path: &str, reason: &str) -> String {
        let pod = self.wait(path, reason, |pod| main_container(pod)["state"]["waiting"]["reason"] == reason);
        main_container(&pod)["state"]["waiting"]["message"].text().into()
    }
}
