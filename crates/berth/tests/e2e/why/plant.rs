//! Carries out the steps of the faults in `crates/explain/faults`, on berth or on Kubernetes.

use std::path::Path;

use berth_api::{HOSTNAME_LABEL, JsonExt, Kinds};
use serde_json::{Value, json};

use crate::support::*;

const STRATEGIC: &str = "application/strategic-merge-patch+json";

pub struct Planter {
    api: Api,
    /// Empty where the certificate is the identity.
    token: String,
    kinds: Kinds,
}

impl Planter {
    pub fn new(kubeconfig: &Path) -> Self {
        let config = berth_api::codec::yaml::documents(&std::fs::read(kubeconfig).unwrap()).unwrap().remove(0);
        let token = config["users"][0]["user"]["token"].text().to_owned();
        Self { api: Api::new(kubeconfig, token.is_empty().then_some(kubeconfig)), token, kinds: Kinds::built_in() }
    }

    pub fn plant(&self, fault: &Value) {
        let namespace = fault["name"].text();
        self.must("POST", NAMESPACES, &named(namespace));
        self.step(namespace, &json!({"await": "serviceaccount/default", "at": "/kind", "is": "ServiceAccount"}));
        fault["steps"].items().iter().for_each(|step| self.step(namespace, step));
    }

    pub fn step(&self, namespace: &str, step: &Value) {
        let path = |verb: &str| {
            let target = step[verb].text();
            format!("{}/{}", self.locate(namespace, target).0, target.split_once('/').unwrap().1)
        };
        let what = format!("in {namespace}, {step} is done");
        match ["make", "refused", "patch", "status", "delete", "await", "start"]
            .into_iter()
            .find(|verb| step[verb].is_string())
            .unwrap()
        {
            "make" => {
                let (collection, object) = self.build(namespace, step["make"].text(), step);
                // A custom kind is served a moment after it is defined.
                let (code, reply) =
                    until_some(&what, || Some(self.call("POST", &collection, &object)).filter(|it| it.0 != 404));
                assert!(code < 300, "{step}: {reply}");
            }
            "refused" => {
                let (collection, object) = self.build(namespace, step["refused"].text(), step);
                until(&what, || self.call("POST", &format!("{collection}?dryRun=All"), &object).0 >= 400);
            }
            "patch" => drop(self.must("PATCH", &path("patch"), &step["with"])),
            "status" => drop(self.must("PATCH", &format!("{}/status", path("status")), &step["with"])),
            "delete" => drop(self.must("DELETE", &path("delete"), &Value::Null)),
            "await" => until(&what, || {
                let (code, object) = self.call("GET", &path("await"), &Value::Null);
                *object.pointer(step["at"].text()).filter(|_| code == 200).unwrap_or(&Value::Null) == step["is"]
            }),
            _ => self.start(namespace, step["start"].text(), step["count"].int() as usize),
        }
    }

    /// Reports an app's placed pods as ready, as their nodes would, once there are `count`.
    fn start(&self, namespace: &str, app: &str, count: usize) {
        let collection = format!("{NAMESPACES}/{namespace}/pods");
        let placed = until_some(&format!("{count} pods of {namespace}/{app} are placed"), || {
            let pods = self.must("GET", &format!("{collection}?labelSelector=app={app}"), &Value::Null);
            let placed: Vec<_> =
                pods["items"].items().iter().filter(|pod| pod["spec"]["nodeName"].is_string()).cloned().collect();
            (placed.len() >= count).then_some(placed)
        });
        for (index, pod) in placed.iter().enumerate() {
            let address = pod["status"]["podIP"].as_str().map_or(format!("10.244.9.{}", index + 1), str::to_owned);
            let ready = json!([{"type": "Ready", "status": "True"}]);
            let status = json!({"status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": ready}});
            let (code, reply) = self.call("PATCH", &format!("{collection}/{}/status", name_of(pod)), &status);
            assert!(code == 200 || code == 404, "{reply}");
        }
    }

    /// The collection of `kind/name`, and a bare object of that kind and name.
    fn locate(&self, namespace: &str, target: &str) -> (String, Value) {
        let (word, name) = target.split_once('/').unwrap();
        let (root, api_version, kind, plural, is_namespaced) =
            match self.kinds.iter().find(|kind| kind.kind.to_lowercase() == word) {
                Some(it) => (it.root_path(), it.api_version.as_str(), it.kind.as_str(), it.plural(), it.namespaced),
                None => ("apis/example.test/v1".into(), "example.test/v1", "Widget", "widgets", true),
            };
        let scope = if is_namespaced { format!("/namespaces/{namespace}") } else { String::new() };
        (
            format!("/{root}{scope}/{plural}"),
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
        )
    }

    fn build(&self, namespace: &str, target: &str, step: &Value) -> (String, Value) {
        let ((collection, mut object), (word, name)) =
            (self.locate(namespace, target), target.split_once('/').unwrap());
        let stay = "trap 'exit 0' TERM; sleep 86400 & wait";
        let mut container = json!({"name": "main", "image": archive::SHELL_IMAGE, "command": ["sh", "-c", stay]});
        merge(&mut container, &step["container"]);
        let mut spec = json!({"containers": [container], "automountServiceAccountToken": false, "terminationGracePeriodSeconds": 1});
        spec.set("restartPolicy", word.ends_with("job").then_some("Never"));
        merge(&mut spec, &step["pod"]);
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
        let usual = match word {
            "pod" => template,
            "deployment" | "statefulset" | "daemonset" => {
                json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}})
            }
            "job" => json!({"spec": {"template": template}}),
            "cronjob" => json!({"spec": {"jobTemplate": {"spec": {"template": template}}}}),
            "persistentvolumeclaim" => {
                json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
            }
            "node" => json!({
                "metadata": {"labels": {HOSTNAME_LABEL: name}},
                "status": {"capacity": {"cpu": "4", "memory": "16Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
            }),
            _ => Value::Null,
        };
        merge(&mut object, &usual);
        merge(&mut object, &step["with"]);
        if let Some(target) = step["owner"].as_str() {
            let (collection, mut owner) = self.locate(namespace, target);
            let name = owner.unset("metadata")["name"].take();
            let uid =
                self.must("GET", &format!("{collection}/{}", name.text()), &Value::Null)["metadata"]["uid"].take();
            merge(&mut owner, &json!({"name": name, "uid": uid, "controller": true}));
            object["metadata"].push_to("ownerReferences", owner);
        }
        (collection, object)
    }

    fn call(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let bearer = format!("Bearer {}", self.token);
        let headers = [
            ("Content-Type", if method == "PATCH" { STRATEGIC } else { "application/json" }),
            ("Authorization", &bearer),
        ];
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.api.raw(method, path, &headers[..if self.token.is_empty() { 1 } else { 2 }], body.as_bytes())
    }

    #[track_caller]
    fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        let (code, reply) = self.call(method, path, body);
        assert!(code < 300, "{method} {path}: {reply}");
        reply
    }
}

fn merge(into: &mut Value, more: &Value) {
    for (name, value) in more.entries() {
        match into.get_mut(name).filter(|own| own.is_object()) {
            Some(own) => merge(own, value),
            None => into.set(name, value.clone()),
        }
    }
}
