//! Authentication, authorization and built-in admission.

mod admission;
mod certificates;
mod quota;
mod rbac;
mod tokens;

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::*;

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const CLUSTER_ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
const CLUSTER_BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles";
const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

/// Sends extra headers with every request.
struct Caller {
    api: Api,
    headers: Vec<(&'static str, String)>,
}

impl Caller {
    fn impersonating(cluster: &Cluster, user: &str) -> Self {
        Self { api: Api::clone(cluster), headers: vec![("Impersonate-User", user.into())] }
    }

    fn bearing(cluster: &Cluster, token: &str) -> Self {
        Self { api: Api::new(&cluster.kubeconfig(), None), headers: vec![("Authorization", format!("Bearer {token}"))] }
    }

    fn call(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let mut headers: Vec<_> = self.headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
        headers.push(("Content-Type", "application/json"));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.api.raw(method, path, &headers, body.as_bytes())
    }

    fn code(&self, path: &str) -> u16 {
        self.call("GET", path, &Value::Null).0
    }

    fn identity(&self) -> Value {
        self.call("POST", WHO_AM_I, &json!({})).1["status"]["userInfo"].take()
    }
}

fn with(name: &str, mut object: Value) -> Value {
    object["metadata"].set("name", name);
    object
}

fn rule(verbs: &[&str], group: &str, resource: &str) -> Value {
    json!({"verbs": verbs, "apiGroups": [group], "resources": [resource]})
}

fn binding(user: &str, kind: &str, role: &str) -> Value {
    let binding = json!({"roleRef": {"kind": kind, "name": role}, "subjects": [{"kind": "User", "name": user}]});
    with(&format!("{user}-{role}"), binding)
}

/// Gives `user` these rules in the default namespace, and returns the role's path.
fn grant(cluster: &Cluster, user: &str, rules: Value) -> String {
    cluster.create(BINDINGS, binding(user, "Role", user));
    cluster.create(ROLES, with(user, json!({"rules": rules})))
}

fn grant_everywhere(cluster: &Cluster, user: &str, rules: Value) -> String {
    cluster.create(CLUSTER_BINDINGS, binding(user, "ClusterRole", user));
    cluster.create(CLUSTER_ROLES, with(user, json!({"rules": rules})))
}

#[track_caller]
fn assert_refused((code, reply): (u16, Value), expected: u16, words: &str) {
    assert!(code == expected && reply["message"].text().contains(words), "{code}: {reply}");
}

fn claim(name: &str, size: &str) -> Value {
    with(name, json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}}))
}
