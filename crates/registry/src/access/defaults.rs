//! The roles and bindings that every cluster has. `defaults.txt` lists them.

use berth_api::resource::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES};
use berth_api::{JsonExt, Key, Reason, Status, Write};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::RBAC_GROUP;
use crate::{Options, Registry};

/// A refusal, such as a webhook's, must not stop the server: only through it can the cause be mended.
pub async fn bootstrap(registry: &Registry) -> Result<(), Status> {
    let missing = objects().into_iter().filter(|(key, _)| registry.store.get(key).is_none());
    let writes = missing.map(|(key, object)| registry.submit(Write::create(key, object), Options::default()));
    let failures = join_all(writes).await.into_iter().filter_map(Result::err);
    for failure in failures.filter(|failure| failure.reason != Reason::AlreadyExists) {
        tracing::warn!("cannot create a default role or binding: {failure}");
    }
    Ok(())
}

fn objects() -> Vec<(Key, Value)> {
    let mut objects = Vec::new();
    for paragraph in include_str!("defaults.txt").split("\n\n").filter(|paragraph| !paragraph.starts_with('#')) {
        let mut lines = paragraph.lines();
        let title = lines.next().unwrap_or_default();
        let (namespace, name) = title.split_once('/').unwrap_or(("", title));
        let (kind, roles, bindings) = match namespace {
            "" => ("ClusterRole", CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS),
            _ => ("Role", ROLES, ROLE_BINDINGS),
        };
        let mut role = blank();
        for line in lines {
            let label = |target: &str| format!("{RBAC_GROUP}/aggregate-to-{target}");
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["part-of", target] => role["metadata"]["labels"].set(&label(target), "true"),
                ["aggregate"] => {
                    role.set(
                        "aggregationRule",
                        json!({"clusterRoleSelectors": [{"matchLabels": {label(name): "true"}}]}),
                    );
                }
                ["bound", ref subjects @ ..] => {
                    let mut binding = blank();
                    binding.set("roleRef", json!({"kind": kind, "name": name}));
                    subjects.iter().for_each(|text| binding.push_to("subjects", subject(text)));
                    let prefix = if name.starts_with("system:") || namespace.is_empty() { "" } else { "system::" };
                    objects.push((Key::new(bindings, namespace, format!("{prefix}{name}")), binding));
                }
                [verbs, ref targets @ ..] => role.push_to("rules", rule(verbs, targets)),
                [] => {}
            }
        }
        objects.push((Key::new(roles, namespace, name), role));
    }
    objects
}

fn blank() -> Value {
    json!({"metadata": {"labels": {"kubernetes.io/bootstrapping": "rbac-defaults"}}})
}

fn subject(text: &str) -> Value {
    match text.split_once('=').unwrap_or_default() {
        ("ServiceAccount", name) => json!({"kind": "ServiceAccount", "name": name, "namespace": "kube-system"}),
        (kind, name) => json!({"kind": kind, "name": name}),
    }
}

fn rule(verbs: &str, targets: &[&str]) -> Value {
    let verbs = verbs.replace("read", "get,list,watch").replace("write", "create,delete,deletecollection,patch,update");
    let mut verbs: Vec<_> = verbs.split(',').collect();
    verbs.sort_unstable();
    let mut rule = json!({"verbs": verbs});
    for target in targets {
        match target.split_at_checked(1).unwrap_or_default() {
            ("@", "core") => rule.push_to("apiGroups", ""),
            ("@", group) => rule.push_to("apiGroups", group),
            ("=", name) => rule.push_to("resourceNames", name),
            _ if rule["apiGroups"].is_null() => rule.push_to("nonResourceURLs", *target),
            _ => rule.push_to("resources", *target),
        }
    }
    rule
}
