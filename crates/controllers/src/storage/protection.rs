//! Keeps a finalizer on each claim, volume and attributes class, and lets a deleted one go once nothing uses it.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::quota::protection;
use berth_api::resource::{NAMESPACES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, VOLUME_ATTRIBUTES_CLASSES};
use berth_api::{Key, Object, Write};
use berth_view::storage::Volume;
use berth_view::{Context, Decider, Decision, Delta, Pod, View, Wait};
use serde_json::{Value, json};

#[derive(Default)]
pub struct StorageProtection {
    /// Each claim, with each pod on a node that names it. One that has no node yet has mounted nothing.
    users: BTreeSet<(Key, Key)>,
}

impl Decider for StorageProtection {
    fn name(&self) -> &'static str {
        "storage-protection-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, object) = (delta.key(), &delta.change.object);
        if protection(&key.resource).is_some_and(|ours| object.is_deleting() || !object.has_finalizer(ours)) {
            due.push(key.clone());
        }
        if [PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES].contains(&key.resource.as_str()) {
            due.extend(view.list(VOLUME_ATTRIBUTES_CLASSES, "").filter(|it| it.is_deleting()).map(|it| it.key.clone()));
        }
        let Some(pod) = delta.pod.iter().last().filter(|pod| pod.node.is_some()) else { return };
        for (claim, _) in pod.shape.claims(key) {
            due.extend(view.get(&claim).filter(|claim| claim.is_deleting()).map(|claim| claim.key.clone()));
            match delta.change.removed {
                true => self.users.remove(&(claim, key.clone())),
                false => self.users.insert((claim, key.clone())),
            };
        }
    }

    fn decide(&mut self, key: &Key, Context { view, .. }: &mut Context) -> Decision {
        let (Some(object), Some(ours)) = (view.get(key), protection(&key.resource)) else { return Decision::default() };
        // Admission adds it only on creation, and `kubectl replace` drops it.
        if !object.is_deleting() && !object.has_finalizer(ours) {
            let all: Vec<_> = object.finalizers.iter().map(|name| name.as_str()).chain([ours]).collect();
            return Write::amend(object, json!({"metadata": {"finalizers": all}})).into();
        }
        if !object.is_deleting() {
            return Decision::default();
        }
        let others: Vec<_> = object.finalizers.iter().filter(|name| name.as_str() != ours).collect();
        match self.users_of(object, view) {
            _ if others.len() == object.finalizers.len() => Decision::default(),
            users if users.is_empty() => Write::amend(object, json!({"metadata": {"finalizers": others}})).into(),
            users => Decision { waits: vec![Wait::Removal(users)], ..Decision::default() },
        }
    }
}

impl StorageProtection {
    fn users_of(&self, object: &Arc<Object>, view: &View) -> Vec<Key> {
        let key = &object.key;
        match key.resource.as_str() {
            PERSISTENT_VOLUMES => {
                let volume = Volume::of(object);
                Vec::from_iter(volume.claim().filter(|_| volume.phase() == "Bound"))
            }
            PERSISTENT_VOLUME_CLAIMS => {
                let pairs = self.users.range((key.clone(), Key::default())..).take_while(|(claim, _)| claim == key);
                let pods = pairs.filter_map(|(_, pod)| view.pod(pod));
                pods.filter(|pod| holds(pod, object)).map(|pod| pod.key.clone()).collect()
            }
            _ => {
                let claims = view.list(NAMESPACES, "").flat_map(|it| view.list(PERSISTENT_VOLUME_CLAIMS, &it.key.name));
                let storage = claims.chain(view.list(PERSISTENT_VOLUMES, ""));
                storage.filter(|user| has_attributes(&user.content(), &key.name)).map(|user| user.key.clone()).collect()
            }
        }
    }
}

/// A pod that its node is done with may itself be waiting for its ephemeral claims, if it is deleted in the foreground.
fn holds(pod: &Pod, claim: &Object) -> bool {
    let is_own = || claim.controller().is_some_and(|owner| owner.uid == pod.uid);
    let is_shut_down = || pod.is_deleting() && pod.content()["metadata"]["deletionGracePeriodSeconds"] == 0;
    let mut mentions = pod.shape.claims(&pod.key).filter(|(key, _)| *key == claim.key);
    mentions.any(|(_, is_ephemeral)| !is_ephemeral || (is_own() && !is_shut_down()))
}

fn has_attributes(storage: &Value, class: &str) -> bool {
    storage["spec"]["volumeAttributesClassName"] == class
        || storage["status"]["currentVolumeAttributesClassName"] == class
        || storage["status"]["modifyVolumeStatus"]["targetVolumeAttributesClassName"] == class
}
