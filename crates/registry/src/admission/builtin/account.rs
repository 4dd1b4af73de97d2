//! Gives a pod its service account, with the account's pull secrets and a volume for its token.

use berth_api::resource::SERVICE_ACCOUNTS;
use berth_api::{JsonExt, Status, generated_name};
use serde_json::{Value, json};

use crate::call::Call;
use crate::validate::MIRROR;

const VOLUME_PREFIX: &str = "kube-api-access-";
const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub fn assign(call: &Call, pod: &mut Value) -> Result<(), Status> {
    // A mirror pod only shows what a node runs of its own accord.
    if pod["metadata"]["annotations"].get(MIRROR).is_some() {
        return Ok(());
    }
    let spec = &mut pod["spec"];
    spec.or_set("serviceAccountName", "default");
    spec.set("serviceAccount", spec["serviceAccountName"].clone());
    let key = call.key.sibling(SERVICE_ACCOUNTS, spec["serviceAccountName"].text());
    let account = match call.registry.store.get(&key) {
        Some(account) => account.value(),
        // The default account follows its namespace within moments, which is no reason to refuse a pod.
        None if key.name == "default" => Value::Null,
        None => {
            let (namespace, name) = (&key.namespace, &key.name);
            let why = format!("error looking up service account {namespace}/{name}: serviceaccount {name:?} not found");
            return Err(Status::forbidden(&call.key, format!("spec.serviceAccountName: {why}")));
        }
    };
    if spec["imagePullSecrets"].items().is_empty() {
        spec.set("imagePullSecrets", account["imagePullSecrets"].clone());
    }
    if [&*spec, &account].iter().find_map(|it| it["automountServiceAccountToken"].as_bool()).unwrap_or(true) {
        mount_token(call, spec);
    }
    Ok(())
}

fn mount_token(call: &Call, spec: &mut Value) {
    let mut names = spec["volumes"].items().iter().map(|volume| volume["name"].text());
    let existing = names.find(|name| name.starts_with(VOLUME_PREFIX)).map(str::to_owned);
    let name = existing.clone().unwrap_or_else(|| generated_name(VOLUME_PREFIX, &mut call.registry.rng.lock()));
    let mut is_mounted = false;
    for list in ["initContainers", "containers"] {
        for container in spec.items_in(list) {
            if !container["volumeMounts"].items().iter().any(|mount| mount["mountPath"] == MOUNT_PATH) {
                container.push_to("volumeMounts", json!({"name": name, "readOnly": true, "mountPath": MOUNT_PATH}));
                is_mounted = true;
            }
        }
    }
    if is_mounted && existing.is_none() {
        let namespace = json!({"apiVersion": "v1", "fieldPath": "metadata.namespace"});
        let sources = json!([
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": namespace}]}},
        ]);
        spec.push_to("volumes", json!({"name": name, "projected": {"defaultMode": 0o644, "sources": sources}}));
    }
}
