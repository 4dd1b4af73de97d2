//! Lets a deleted claim, volume or attributes class go once nothing uses it.

use std::collections::BTreeSet;

use berth_api::quota::protection;
use berth_api::resource::*;
use berth_api::{JsonExt, Key, Object, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::{Value, json};

#[derive(Default)]
pub struct StorageProtection {
    /// Deleted, but still in use.
    held: BTreeSet<Key>,
}

impl Decider for StorageProtection {
    fn name(&self) -> &'static str {
        "storage-protection-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        if delta.change.object.is_deleting() && protection(&key.resource).is_some() {
            due.push(key.clone());
        }
        let may_be_freed = |held: &&Key| match key.resource.as_str() {
            PODS => delta.change.removed && held.namespace == key.namespace,
            PERSISTENT_VOLUME_CLAIMS | PERSISTENT_VOLUMES => held.resource == VOLUME_ATTRIBUTES_CLASSES,
            _ => false,
        };
        due.extend(self.held.iter().filter(may_be_freed).cloned());
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        self.held.remove(key);
        let Some(object) = context.view.get(key).filter(|it| it.is_deleting()) else { return Decision::default() };
        let others: Vec<_> =
            object.finalizers.iter().filter(|name| Some(name.as_str()) != protection(&key.resource)).collect();
        if others.len() == object.finalizers.len() {
            return Decision::default();
        }
        if is_in_use(context.view, object) {
            self.held.insert(key.clone());
            return Decision::default();
        }
        Write::amend(object, json!({"metadata": {"finalizers": others}})).into()
    }
}

fn is_in_use(view: &View, object: &Object) -> bool {
    let Key { resource, namespace, name } = &object.key;
    match resource.as_str() {
        PERSISTENT_VOLUMES => object.value()["status"]["phase"] == "Bound",
        PERSISTENT_VOLUME_CLAIMS => view.list(PODS, namespace).any(|pod| mounts(&pod.value(), name)),
        _ => {
            let claims = view.list(NAMESPACES, "").flat_map(|it| view.list(PERSISTENT_VOLUME_CLAIMS, &it.key.name));
            claims.chain(view.list(PERSISTENT_VOLUMES, "")).any(|user| has_attributes(&user.value(), name))
        }
    }
}

/// A pod that has no node yet has mounted nothing.
fn mounts(pod: &Value, claim: &str) -> bool {
    let is_claim = |volume: &Value| {
        let generated = || format!("{}-{}", pod["metadata"]["name"].text(), volume["name"].text());
        volume["persistentVolumeClaim"]["claimName"] == claim || volume["ephemeral"].is_object() && generated() == claim
    };
    !pod["spec"]["nodeName"].is_null() && pod["spec"]["volumes"].items().iter().any(is_claim)
}

fn has_attributes(storage: &Value, class: &str) -> bool {
    storage["spec"]["volumeAttributesClassName"] == class
        || storage["status"]["currentVolumeAttributesClassName"] == class
        || storage["status"]["modifyVolumeStatus"]["targetVolumeAttributesClassName"] == class
}
