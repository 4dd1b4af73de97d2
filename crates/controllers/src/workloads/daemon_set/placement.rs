//! Which nodes a DaemonSet is for, and how a pod is tied to one. The scheduler still binds it, so it may preempt.

use berth_api::{Effect, JsonExt, Labels, Selector, Toleration, taint_key};
use berth_view::{Node, NodeTerm, Pod};
use serde::Deserialize;
use serde_json::{Value, json};
use smol_str::SmolStr;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const ALWAYS_TOLERATED: [(&str, Effect); 6] = [
    (taint_key::NOT_READY, Effect::NoExecute),
    (taint_key::UNREACHABLE, Effect::NoExecute),
    ("node.kubernetes.io/disk-pressure", Effect::NoSchedule),
    ("node.kubernetes.io/memory-pressure", Effect::NoSchedule),
    ("node.kubernetes.io/pid-pressure", Effect::NoSchedule),
    (taint_key::UNSCHEDULABLE, Effect::NoSchedule),
];
const NO_NETWORK: (&str, Effect) = ("node.kubernetes.io/network-unavailable", Effect::NoSchedule);

#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Wanted,
    /// It gets no new pod, but may keep the one that it has.
    Tolerated,
    Unwanted,
}

pub struct Placement {
    node_name: Option<SmolStr>,
    selector: Selector,
    /// One of them must match.
    terms: Option<Vec<NodeTerm>>,
    tolerations: Vec<Toleration>,
}

impl Placement {
    pub fn of(spec: &Value) -> Self {
        Self {
            node_name: spec["nodeName"].as_str().map(SmolStr::from),
            selector: Selector::exactly(&Labels::deserialize(&spec["nodeSelector"]).unwrap_or_default()),
            terms: Vec::deserialize(required_terms(spec)).ok(),
            tolerations: Vec::deserialize(tolerations(spec)).unwrap_or_default(),
        }
    }

    pub fn fit(&self, node: &Node) -> Fit {
        let is_selected = self.node_name.as_ref().is_none_or(|name| *name == node.name)
            && self.selector.matches(&node.labels)
            && self.terms.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)));
        let repels =
            |effect| node.taints.iter().any(|it| it.effect == effect && it.tolerated_by(&self.tolerations).is_none());
        if !is_selected || repels(Effect::NoExecute) {
            Fit::Unwanted
        } else if repels(Effect::NoSchedule) {
            Fit::Tolerated
        } else {
            Fit::Wanted
        }
    }
}

pub fn pin(spec: &mut Value, node: &str) {
    spec.set("tolerations", tolerations(spec));
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    spec["affinity"]["nodeAffinity"].set(REQUIRED, json!({"nodeSelectorTerms": [term]}));
}

/// The node that the pod is on, or is pinned to. Empty if there is neither.
pub fn node_of(pod: &Pod) -> SmolStr {
    let pinned = || required_terms(&pod.content()["spec"])[0]["matchFields"][0]["values"][0].text().into();
    pod.node.clone().unwrap_or_else(pinned)
}

fn required_terms(spec: &Value) -> &Value {
    &spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
}

/// The template's own, and those that every daemon has.
fn tolerations(spec: &Value) -> Value {
    let mut all = spec["tolerations"].items().to_vec();
    for (key, effect) in ALWAYS_TOLERATED.into_iter().chain(spec["hostNetwork"].flag().then_some(NO_NETWORK)) {
        let added = json!({"key": key, "operator": "Exists", "effect": effect});
        all.retain(|own| added.entries().any(|(field, value)| own[field] != *value));
        all.push(added);
    }
    all.into()
}
