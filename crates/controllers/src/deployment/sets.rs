//! The ReplicaSets of a Deployment: how they are recognised, named and annotated.

use std::sync::Arc;

use berth_api::manifest::LAST_APPLIED;
use berth_api::resource::REPLICA_SETS;
use berth_api::{HASH_LABEL, JsonExt, Key, Object, hashed_suffix};
use berth_view::{REVISION, revision_in};
use serde_json::{Value, json};

use super::Rollout;

const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
/// On a set whose template admission changed as it was created.
const ALTERED: &str = "berth.dev/template-altered";
const HASH_LENGTH: usize = 10;

pub struct Set<'a> {
    pub object: &'a Arc<Object>,
    pub value: Value,
    pub revision: i64,
    /// `spec.replicas`.
    pub size: i64,
    /// `status.replicas`.
    pub pods: i64,
    /// At most `size`, since the status lags behind a scale-down.
    pub available: i64,
}

impl<'a> Set<'a> {
    pub fn new(object: &'a Arc<Object>) -> Self {
        let value = object.content();
        let (size, status) = (value["spec"]["replicas"].int(), &value["status"]);
        Self {
            object,
            revision: revision_in(&value),
            size,
            pods: status["replicas"].int(),
            available: status["availableReplicas"].int().min(size),
            value,
        }
    }

    fn has_template(&self, template: &Value) -> bool {
        let unhashed = |template: &Value| {
            let mut template = template.clone();
            template["metadata"]["labels"].unset(HASH_LABEL);
            template
        };
        unhashed(&self.value["spec"]["template"]) == unhashed(template)
    }

    /// Whether its controller has caught up with its spec.
    pub fn is_settled(&self) -> bool {
        self.value["status"]["observedGeneration"].int() >= self.object.generation && self.pods == self.size
    }

    /// The Deployment's number of replicas when this set was last sized.
    pub fn sized_for(&self) -> Option<i64> {
        self.value["metadata"]["annotations"][DESIRED_REPLICAS].text().parse().ok()
    }

    /// The most replicas that all sets could have then.
    pub fn sized_under(&self) -> Option<i64> {
        self.value["metadata"]["annotations"][MAX_REPLICAS].text().parse().ok()
    }
}

/// The hash of a Deployment's template, and the key of a set made from it.
fn hash_and_key(key: &Key, deployment: &Value) -> (String, Key) {
    let source = format!("{}{}", deployment["spec"]["template"], deployment["status"]["collisionCount"]);
    let (hash, name) = (hashed_suffix(source, HASH_LENGTH), &key.name);
    let name = format!("{}-{hash}", name[..name.floor_char_boundary(252 - HASH_LENGTH)].trim_end_matches('.'));
    (hash, key.sibling(REPLICA_SETS, name))
}

/// A set that a webhook altered is known by its name, or each would be followed by another. One that was edited later is
/// replaced.
pub fn position_of_current(sets: &[Set], key: &Key, deployment: &Value) -> Option<usize> {
    sets.iter().position(|set| set.has_template(&deployment["spec"]["template"])).or_else(|| {
        let (_, key) = hash_and_key(key, deployment);
        let was_altered =
            |set: &Set| set.object.generation == 1 || set.value["metadata"]["annotations"].get(ALTERED).is_some();
        sets.iter().position(|set| set.object.key == key && was_altered(set))
    })
}

impl Rollout<'_> {
    fn next_revision(&self) -> i64 {
        self.old.last().map_or(0, |set| set.revision).saturating_add(1)
    }

    /// A set that is rolled back to becomes the latest revision.
    pub(super) fn revision_of(&self, new: &Set) -> i64 {
        new.revision.max(self.next_revision())
    }

    pub(super) fn new_set(&self) -> (Key, Value) {
        let spec = &self.value["spec"];
        let (hash, key) = hash_and_key(&self.object.key, &self.value);
        let (mut template, mut selector) = (spec["template"].clone(), spec["selector"].clone());
        template["metadata"]["labels"].set(HASH_LABEL, hash.as_str());
        selector["matchLabels"].set(HASH_LABEL, hash.as_str());
        let set = json!({
            "metadata": {"labels": template["metadata"]["labels"], "ownerReferences": [self.object.as_controller()]},
            "spec": {"selector": selector, "template": template},
        });
        (key, self.with_inheritance(set, self.next_revision()))
    }

    pub(super) fn as_current(&self, set: &Set) -> Value {
        let mut current = self.with_inheritance(set.value.clone(), self.revision_of(set));
        if !set.has_template(&self.value["spec"]["template"]) {
            current["metadata"]["annotations"].set(ALTERED, "true");
        }
        current
    }

    fn with_inheritance(&self, mut set: Value, revision: i64) -> Value {
        let inherited = self.value["metadata"]["annotations"].entries();
        for (key, value) in inherited.filter(|(key, _)| {
            ![LAST_APPLIED, ALTERED].contains(&key.as_str()) && !key.starts_with("deployment.kubernetes.io/")
        }) {
            set["metadata"]["annotations"].set(key, value.clone());
        }
        set["metadata"]["annotations"].set(REVISION, revision.to_string());
        set["spec"].set_count("minReadySeconds", self.value["spec"]["minReadySeconds"].int());
        set
    }

    pub(super) fn sized(&self, mut set: Value, size: i64) -> Value {
        if size > 0 || set["spec"]["replicas"] != 0 {
            set["metadata"]["annotations"].set(DESIRED_REPLICAS, self.replicas.to_string());
            set["metadata"]["annotations"].set(MAX_REPLICAS, (self.replicas + self.max_surge).to_string());
        }
        set["spec"].set("replicas", size);
        set
    }
}
