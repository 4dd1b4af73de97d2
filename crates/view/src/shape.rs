//! Everything about a pod that bears on where it goes. Replicas share one `Shape`.

use berth_api::resource::PERSISTENT_VOLUME_CLAIMS;
use berth_api::{
    Amounts, Effect, HASH_LABEL, Key, Labels, Object, Requirement, ResourceSpec, Selector, Taint, Toleration,
    pod_requests,
};
use serde::Deserialize;
use serde::de::IgnoredAny;
use smol_str::SmolStr;

use crate::Node;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    /// The UID of its controller: for a Deployment's pods, one revision.
    pub workload: Option<SmolStr>,
    /// What the names of all revisions of its Deployment start with.
    lineage: Option<SmolStr>,
    pub labels: Labels,
    pub namespace: SmolStr,
    pub scheduler: SmolStr,
    pub priority: i32,
    /// Whether pods of lower priority may be removed to make room for it.
    pub preempts: bool,
    pub requests: Amounts,
    pub host_ports: Vec<HostPort>,
    pub tolerations: Vec<Toleration>,
    node_selector: Selector,
    /// One of them must match.
    required_nodes: Option<Vec<NodeTerm>>,
    pub preferred_nodes: Vec<(i32, NodeTerm)>,
    pub affinity: PodTerms,
    pub anti_affinity: PodTerms,
    pub spread: Vec<Spread>,
    claims: Vec<ClaimName>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ClaimName {
    Given(SmolStr),
    /// That of an ephemeral volume, which follows the pod's name.
    Suffix(SmolStr),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct HostPort {
    #[serde(rename = "hostPort")]
    pub port: u16,
    protocol: SmolStr,
    #[serde(rename = "hostIP")]
    address: SmolStr,
}

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodTerms {
    pub required: Vec<PodTerm>,
    pub preferred: Vec<(i32, PodTerm)>,
}

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    pub topology_key: SmolStr,
    /// The server has merged `matchLabelKeys` and `mismatchLabelKeys` into it.
    label_selector: Option<Selector>,
    namespaces: Vec<SmolStr>,
    namespace_selector: Option<Selector>,
}

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spread {
    pub topology_key: SmolStr,
    pub max_skew: i64,
    pub min_domains: usize,
    pub label_selector: Option<Selector>,
    when_unsatisfiable: SmolStr,
    node_affinity_policy: SmolStr,
    node_taints_policy: SmolStr,
    match_label_keys: Vec<SmolStr>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    pub node_name: Option<SmolStr>,
    pub scheduling_gates: Vec<IgnoredAny>,
    scheduler_name: SmolStr,
    priority: i32,
    preemption_policy: SmolStr,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    resources: ResourceSpec,
    overhead: Amounts,
    tolerations: Vec<Toleration>,
    node_selector: Labels,
    affinity: Affinity,
    topology_spread_constraints: Vec<Spread>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: SmolStr,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: ResourceSpec,
    ports: Vec<HostPort>,
    restart_policy: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Rules<Option<NodeTerms>, NodeTerm>,
    pod_affinity: Rules<Vec<PodTerm>, PodTerm>,
    pod_anti_affinity: Rules<Vec<PodTerm>, PodTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rules<Required: Default, Term: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Required,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Weighted<Term>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeTerms {
    node_selector_terms: Vec<NodeTerm>,
}

#[derive(Deserialize)]
struct Weighted<Term> {
    weight: i32,
    #[serde(rename = "preference", alias = "podAffinityTerm")]
    term: Term,
}

impl Shape {
    pub(crate) fn new(pod: &Object, spec: PodSpec) -> Self {
        let is_sidecar = |container: &Container| container.restart_policy == "Always";
        let requests = pod_requests(
            spec.init_containers.iter().map(|container| (&container.resources.requests, is_sidecar(container))),
            spec.containers.iter().map(|container| &container.resources.requests),
            &spec.resources.requests,
            &spec.overhead,
        );
        let lasting = spec.init_containers.into_iter().filter(is_sidecar).chain(spec.containers);
        let Affinity { node_affinity, pod_affinity, pod_anti_affinity } = spec.affinity;
        let mut spread = spec.topology_spread_constraints;
        for rule in &mut spread {
            narrow(&mut rule.label_selector, &rule.match_label_keys, &pod.labels);
        }
        let claim_name = |volume: Volume| match volume.persistent_volume_claim {
            Some(source) => Some(ClaimName::Given(source.claim_name)),
            None => volume.ephemeral.map(|_| ClaimName::Suffix(volume.name)),
        };
        Self {
            workload: pod.controller().map(|owner| owner.uid.clone()),
            lineage: lineage(pod),
            labels: pod.labels.clone(),
            namespace: pod.key.namespace.clone(),
            scheduler: spec.scheduler_name,
            priority: spec.priority,
            preempts: spec.preemption_policy != "Never",
            requests,
            host_ports: lasting.flat_map(|container| container.ports).filter(|port| port.port != 0).collect(),
            tolerations: spec.tolerations,
            node_selector: Selector::exactly(&spec.node_selector),
            required_nodes: node_affinity.required.map(|terms| terms.node_selector_terms),
            preferred_nodes: node_affinity.preferred.into_iter().map(|each| (each.weight, each.term)).collect(),
            affinity: PodTerms::new(pod_affinity, pod),
            anti_affinity: PodTerms::new(pod_anti_affinity, pod),
            spread,
            claims: spec.volumes.into_iter().filter_map(claim_name).collect(),
        }
    }

    pub fn is_other_revision(&self, other: &Self) -> bool {
        self.lineage.is_some()
            && (&self.lineage, &self.namespace) == (&other.lineage, &other.namespace)
            && self.workload != other.workload
    }

    pub fn has_claims(&self) -> bool {
        !self.claims.is_empty()
    }

    /// The claims of one pod of this shape, each with whether it is that of an ephemeral volume.
    pub fn claims<'a>(&'a self, pod: &'a Key) -> impl Iterator<Item = (Key, bool)> + 'a {
        self.claims.iter().map(|claim| match claim {
            ClaimName::Given(name) => (pod.sibling(PERSISTENT_VOLUME_CLAIMS, name.clone()), false),
            ClaimName::Suffix(name) => (pod.sibling(PERSISTENT_VOLUME_CLAIMS, format!("{}-{name}", pod.name)), true),
        })
    }

    /// Whether the node selector and the required node affinity allow `node`.
    pub fn selects(&self, node: &Node) -> bool {
        self.node_selector.matches(&node.labels)
            && self.required_nodes.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }

    /// A taint that keeps it off `node`.
    pub fn untolerated<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        let mut hard = node.taints.iter().filter(|taint| taint.effect != Effect::PreferNoSchedule);
        hard.find(|taint| taint.tolerated_by(&self.tolerations).is_none())
    }
}

fn lineage(pod: &Object) -> Option<SmolStr> {
    pod.controller()?.name.strip_suffix(pod.labels.get(HASH_LABEL)?.as_str()).map(SmolStr::from)
}

/// Adds the pod's own values of `keys` to a selector.
fn narrow(selector: &mut Option<Selector>, keys: &[SmolStr], labels: &Labels) {
    let own = keys.iter().filter_map(|key| Some(Requirement::equal(key, labels.get(key)?)));
    if let Some(selector) = selector {
        selector.0.extend(own);
    }
}

impl PodTerms {
    fn new(rules: Rules<Vec<PodTerm>, PodTerm>, pod: &Object) -> Self {
        let resolve = |mut term: PodTerm| {
            if term.namespaces.is_empty() && term.namespace_selector.is_none() {
                term.namespaces.push(pod.key.namespace.clone());
            }
            term
        };
        Self {
            required: rules.required.into_iter().map(resolve).collect(),
            preferred: rules.preferred.into_iter().map(|each| (each.weight, resolve(each.term))).collect(),
        }
    }
}

impl PodTerm {
    pub fn selector(&self) -> Option<&Selector> {
        self.label_selector.as_ref()
    }

    /// `None` if it selects them by their labels.
    pub fn namespaces(&self) -> Option<&[SmolStr]> {
        self.namespace_selector.is_none().then_some(&self.namespaces)
    }

    pub fn matches(&self, pod: &Shape, namespace_labels: impl FnOnce(&SmolStr) -> Labels) -> bool {
        self.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
            && (self.namespaces.contains(&pod.namespace)
                || self
                    .namespace_selector
                    .as_ref()
                    .is_some_and(|selector| selector.matches(&namespace_labels(&pod.namespace))))
    }
}

impl NodeTerm {
    pub fn matches(&self, node: &Node) -> bool {
        self.accepts(&node.name, &node.labels)
    }

    /// An empty term accepts no node.
    pub(crate) fn accepts(&self, name: &SmolStr, labels: &Labels) -> bool {
        *self != Self::default()
            && self.match_expressions.iter().all(|requirement| requirement.accepts(labels.get(&requirement.key)))
            && self.match_fields.iter().all(|requirement| requirement.accepts(Some(name)))
    }
}

impl Spread {
    pub fn is_hard(&self) -> bool {
        self.when_unsatisfiable == "DoNotSchedule"
    }

    /// Whether a node takes part, given whether the pod selects it and tolerates its taints.
    pub fn includes(&self, selected: bool, tolerated: bool) -> bool {
        (selected || self.node_affinity_policy == "Ignore") && (tolerated || self.node_taints_policy != "Honor")
    }
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        let is_wildcard = |port: &Self| port.address.is_empty() || port.address == "0.0.0.0";
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address == other.address || is_wildcard(self) || is_wildcard(other))
    }
}
