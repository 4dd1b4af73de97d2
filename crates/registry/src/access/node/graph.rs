//! What the pods of each node refer to. It is built when a node first asks, and catches up at each later question.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::resource::*;
use berth_api::{JsonExt, Key, Object, Query};
use berth_store::{Store, Watch};
use parking_lot::Mutex;
use serde_json::Value;
use smol_str::SmolStr;

use crate::validate::MIRROR;

#[derive(Default)]
pub struct Graph(Mutex<Option<Index>>);

struct Index {
    watch: Watch,
    /// By node, and then by pod.
    nodes: BTreeMap<SmolStr, BTreeMap<Key, Box<[Key]>>>,
}

impl Graph {
    /// Whether `key` is a pod on `node`, or something that one refers to, directly or through a claim.
    pub fn is_needed(&self, store: &Store, node: &str, key: &Key) -> bool {
        let mut index = self.0.lock();
        let current = index.take().and_then(Index::caught_up).unwrap_or_else(|| Index::of(store));
        let Some(pods) = index.insert(current).nodes.get(node) else { return false };
        let referred = || pods.values().flatten();
        if pods.contains_key(key) || referred().any(|referred| referred == key) {
            return true;
        }
        let claims: BTreeSet<_> = referred().filter(|it| it.resource == PERSISTENT_VOLUME_CLAIMS).cloned().collect();
        drop(index);
        let mut volumes = claims.iter().filter_map(|claim| volume_of(store, claim));
        volumes.any(|(volume, spec)| volume == *key || secrets_of_volume(&spec).any(|secret| secret == *key))
    }
}

impl Index {
    fn of(store: &Store) -> Self {
        let page = store.list(&Query::all(PODS));
        let mut index = Self { watch: store.watch(Query::all(PODS), page.revision), nodes: BTreeMap::new() };
        page.items.iter().for_each(|pod| index.take_in(pod, false));
        index
    }

    /// `None` if history no longer reaches back to it.
    fn caught_up(mut self) -> Option<Self> {
        loop {
            let changes = self.watch.ready_changes().ok()?;
            if changes.is_empty() {
                return Some(self);
            }
            changes.iter().for_each(|change| self.take_in(&change.object, change.removed));
        }
    }

    fn take_in(&mut self, object: &Object, removed: bool) {
        let pod = object.content();
        let Some(node) = pod["spec"]["nodeName"].as_str() else { return };
        let pods = self.nodes.entry(node.into()).or_default();
        if !removed {
            // A node makes its own mirror pods, so they open nothing to it.
            let references = if is_mirror(&pod) { BTreeSet::new() } else { references(&object.key, &pod) };
            pods.insert(object.key.clone(), references.into_iter().collect());
        } else if pods.remove(&object.key).is_some() && pods.is_empty() {
            self.nodes.remove(node);
        }
    }
}

pub fn is_mirror(pod: &Value) -> bool {
    pod["metadata"]["annotations"].get(MIRROR).is_some()
}

pub fn references(key: &Key, pod: &Value) -> BTreeSet<Key> {
    let (spec, mut found) = (&pod["spec"], BTreeSet::new());
    let mut add = |resource, name: &Value| found.extend(name.as_str().map(|name| key.sibling(resource, name)));
    add(SERVICE_ACCOUNTS, &spec["serviceAccountName"]);
    spec["imagePullSecrets"].items().iter().for_each(|secret| add(SECRETS, &secret["name"]));
    for container in ["initContainers", "containers", "ephemeralContainers"].iter().flat_map(|it| spec[it].items()) {
        for variable in container["env"].items() {
            add(SECRETS, &variable["valueFrom"]["secretKeyRef"]["name"]);
            add(CONFIG_MAPS, &variable["valueFrom"]["configMapKeyRef"]["name"]);
        }
        for source in container["envFrom"].items() {
            add(SECRETS, &source["secretRef"]["name"]);
            add(CONFIG_MAPS, &source["configMapRef"]["name"]);
        }
    }
    for volume in spec["volumes"].items() {
        for (_, source) in volume.entries() {
            let secrets =
                [&source["secretName"], &source["secretRef"]["name"], &source["nodePublishSecretRef"]["name"]];
            secrets.into_iter().for_each(|name| add(SECRETS, name));
        }
        add(CONFIG_MAPS, &volume["configMap"]["name"]);
        for source in volume["projected"]["sources"].items() {
            add(SECRETS, &source["secret"]["name"]);
            add(CONFIG_MAPS, &source["configMap"]["name"]);
        }
        add(PERSISTENT_VOLUME_CLAIMS, &volume["persistentVolumeClaim"]["claimName"]);
        if volume["ephemeral"].is_object() {
            add(PERSISTENT_VOLUME_CLAIMS, &format!("{}-{}", key.name, volume["name"].text()).into());
        }
    }
    for claim in spec["resourceClaims"].items().iter().chain(pod["status"]["resourceClaimStatuses"].items()) {
        add(RESOURCE_CLAIMS, &claim["resourceClaimName"]);
    }
    found
}

/// The key and spec of a claim's volume. Anyone can name a volume in a claim, so the volume must agree.
fn volume_of(store: &Store, claim: &Key) -> Option<(Key, Value)> {
    let key = Key::new(PERSISTENT_VOLUMES, "", store.get(claim)?.content()["spec"]["volumeName"].as_str()?);
    let spec = store.get(&key)?.content().unset("spec");
    let owner = &spec["claimRef"];
    (owner["namespace"].text() == claim.namespace && owner["name"].text() == claim.name).then_some((key, spec))
}

/// Those that mounting needs, and not those of the driver's controller.
fn secrets_of_volume(spec: &Value) -> impl Iterator<Item = Key> {
    const FIELDS: [&str; 4] = ["secretRef", "nodePublishSecretRef", "nodeStageSecretRef", "nodeExpandSecretRef"];
    spec.entries().flat_map(|(_, source)| FIELDS.map(|field| &source[field])).filter_map(|secret| {
        let namespace = secret["namespace"].as_str().or(spec["claimRef"]["namespace"].as_str())?;
        Some(Key::new(SECRETS, namespace, secret["name"].as_str()?))
    })
}
