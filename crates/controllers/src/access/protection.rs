//! Lets a deleted claim go once no pod uses it, and a deleted volume once no claim is bound to it.

use std::collections::BTreeSet;

use berth_api::quota::{CLAIM_PROTECTION, VOLUME_PROTECTION};
use berth_api::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS};
use berth_api::{JsonExt, Key, Object, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::{Value, json};

#[derive(Default)]
pub struct StorageProtection {
    /// Deleted claims that a pod still uses.
    held: BTreeSet<Key>,
}

impl Decider for StorageProtection {
    fn name(&self) -> &'static str {
        "storage-protection-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        match key.resource.as_str() {
            PERSISTENT_VOLUME_CLAIMS | PERSISTENT_VOLUMES if delta.change.object.is_deleting() => due.push(key.clone()),
            PODS if delta.change.removed => {
                due.extend(self.held.iter().filter(|claim| claim.namespace == key.namespace).cloned());
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        self.held.remove(key);
        let finalizer = if key.resource == PERSISTENT_VOLUMES { VOLUME_PROTECTION } else { CLAIM_PROTECTION };
        let is_waiting = |object: &Object| object.is_deleting() && object.finalizers.iter().any(|it| it == finalizer);
        let Some(object) = context.view.get(key).filter(|object| is_waiting(object)) else {
            return Decision::default();
        };
        if key.resource == PERSISTENT_VOLUMES {
            if object.value()["status"]["phase"] == "Bound" {
                return Decision::default();
            }
        } else if context.view.list(PODS, &key.namespace).any(|pod| uses(&pod.value(), &key.name)) {
            self.held.insert(key.clone());
            return Decision::default();
        }
        let others: Vec<_> = object.finalizers.iter().filter(|name| *name != finalizer).collect();
        Write::amend(object, json!({"metadata": {"finalizers": others}})).into()
    }
}

/// A pod that has no node yet does not count: it is never placed while its claim is being deleted.
fn uses(pod: &Value, claim: &str) -> bool {
    let is_claim = |volume: &Value| {
        let generated = || format!("{}-{}", pod["metadata"]["name"].text(), volume["name"].text());
        volume["persistentVolumeClaim"]["claimName"] == claim || volume["ephemeral"].is_object() && generated() == claim
    };
    !pod["spec"]["nodeName"].is_null() && pod["spec"]["volumes"].items().iter().any(is_claim)
}
