//! What makes a pod the one of its ordinal: its name, labels, host name and volumes.

use berth_api::resource::PODS;
use berth_api::{JsonExt, Key, Object, Write};
use berth_view::Pod;
use serde_json::{Value, json};

use super::Set;
use crate::pods;
use crate::workloads::history::REVISION_LABEL;

const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

pub fn ordinal_in(set: &Object, pod: &Object) -> Option<i64> {
    let digits = pod.key.name.strip_prefix(set.key.name.as_str())?.strip_prefix('-')?;
    digits.parse::<u32>().ok().filter(|ordinal| ordinal.to_string() == digits).map(i64::from)
}

impl Set<'_> {
    pub(super) fn pod_key(&self, ordinal: i64) -> Key {
        self.object.key.sibling(PODS, format!("{}-{ordinal}", self.object.key.name))
    }

    /// Pods below this ordinal keep the current revision.
    pub(super) fn partition(&self) -> i64 {
        self.wanted.start + self.value["spec"]["updateStrategy"]["rollingUpdate"]["partition"].int()
    }

    pub(super) fn new_pod(&self, ordinal: i64) -> Write {
        let revision = if ordinal < self.partition() { self.current() } else { &self.history.latest };
        let (key, mut pod) = (self.pod_key(ordinal), pods::from_template(self.object, &revision.template));
        pod["metadata"].set("generateName", format!("{}-", self.object.key.name));
        let labels = &mut pod["metadata"]["labels"];
        labels.set(NAME_LABEL, key.name.as_str());
        labels.set(INDEX_LABEL, ordinal.to_string());
        labels.set(REVISION_LABEL, revision.tag);

        let claimed = self.claims_of(ordinal).map(|(template, claim)| {
            json!({"name": template["metadata"]["name"], "persistentVolumeClaim": {"claimName": claim.name}})
        });
        let claimed: Vec<_> = claimed.collect();
        let is_free = |volume: &&Value| claimed.iter().all(|other| other["name"] != volume["name"]);
        let own = revision.template["spec"]["volumes"].items().iter().filter(is_free);
        pod["spec"].set("volumes", claimed.iter().chain(own).cloned().collect::<Value>());
        pod["spec"].set("hostname", key.name.as_str());
        pod["spec"].set("subdomain", self.value["spec"]["serviceName"].clone());
        Write::create(key, pod)
    }
}

/// Gives the labels of its identity to a pod that was adopted, or has lost them.
pub fn relabel(pod: &Pod, ordinal: i64) -> Option<Write> {
    let labels = json!({NAME_LABEL: pod.key.name, INDEX_LABEL: ordinal.to_string()});
    let is_right = labels.entries().all(|(key, value)| pod.labels.get(key).is_some_and(|own| own == value.text()));
    (!is_right).then(|| Write::amend(pod, json!({"metadata": {"labels": labels}})))
}
