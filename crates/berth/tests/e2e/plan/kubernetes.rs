//! A real API server, scheduler and controller manager, with stand-ins for nodes.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_api::{JsonExt, stable_hash};
use serde_json::{Value, json};

use crate::differential::reference::Reference;
use crate::support::{is_deleting, name_of, require};

/// A pod whose name ends in this label's value never becomes ready.
pub const SICK: &str = "sick";

pub struct Kubernetes {
    server: Reference,
    pub kubeconfig: PathBuf,
    is_over: AtomicBool,
}

/// Ends the stand-ins, also when the test fails.
struct Curtain<'a>(&'a AtomicBool);

impl Drop for Curtain<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub fn is_sick(pod: &Value) -> bool {
    pod["metadata"]["labels"][SICK].as_str().is_some_and(|suffix| name_of(pod).ends_with(suffix))
}

pub fn path_of(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", pod["metadata"]["namespace"].text(), name_of(pod))
}

impl Kubernetes {
    /// `None` if the test must be skipped.
    pub fn run<T>(test: impl FnOnce(&Self) -> T) -> Option<T> {
        let programs = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"];
        programs.into_iter().try_for_each(require)?;
        let mut server = Reference::start();
        let kubeconfig = server.kubeconfig();
        let flags = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0";
        let controllers = "deployment,replicaset,statefulset,daemonset,disruption,serviceaccount";
        server.spawn("kube-scheduler", flags);
        server.spawn("kube-controller-manager", &format!("{flags} --controllers={controllers} --kube-api-qps=200"));
        let cluster = Self { server, kubeconfig, is_over: AtomicBool::new(false) };
        std::thread::scope(|scope| {
            let _curtain = Curtain(&cluster.is_over);
            scope.spawn(|| cluster.stand_in());
            Some(test(&cluster))
        })
    }

    /// A PATCH is a merge patch, and a null body is none.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let mut response = self.server.send(method, path, &[("Content-Type", content_type)], body.as_bytes()).unwrap();
        (response.status().as_u16(), serde_json::from_reader(BufReader::new(response.body_mut().as_reader())).unwrap())
    }

    #[track_caller]
    pub fn ok(&self, method: &str, path: &str, body: &Value) -> Value {
        let (code, reply) = self.call(method, path, body);
        assert!(code < 300, "{method} {path}: {reply}");
        reply
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.ok("GET", path, &Value::Null)["items"].items().to_vec()
    }

    fn stand_in(&self) {
        // Without a version, a watch starts with every pod.
        let mut version = String::new();
        std::thread::scope(|scope| {
            while !self.is_over.load(Ordering::Relaxed) {
                let path = format!("/api/v1/pods?watch=true&timeoutSeconds=1&resourceVersion={version}");
                for line in
                    BufReader::new(self.server.send("GET", &path, &[], b"").unwrap().into_body().into_reader()).lines()
                {
                    let mut event: Value = serde_json::from_str(&line.unwrap()).unwrap();
                    let pod = event.unset("object");
                    version = pod["metadata"]["resourceVersion"].text().into();
                    if event["type"] != "DELETED" && pod["spec"]["nodeName"].is_string() {
                        scope.spawn(move || self.tend(&pod));
                    }
                }
            }
        });
    }

    /// Half of the pods start and stop at once, and the others take up to a second.
    fn tend(&self, pod: &Value) {
        let uid = &pod["metadata"]["uid"];
        std::thread::sleep(Duration::from_millis((stable_hash(uid.text()) % 2000).saturating_sub(1000)));
        if is_deleting(pod) && pod["metadata"]["deletionGracePeriodSeconds"] != 0 {
            self.call("DELETE", &path_of(pod), &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}));
        } else if !is_deleting(pod) && pod["status"]["phase"] == "Pending" {
            let ready = json!({"type": "Ready", "status": if is_sick(pod) { "False" } else { "True" }});
            let status =
                json!({"phase": "Running", "startTime": pod["metadata"]["creationTimestamp"], "conditions": [ready]});
            self.call(
                "PATCH",
                &format!("{}/status", path_of(pod)),
                &json!({"metadata": {"uid": uid}, "status": status}),
            );
        }
    }
}
