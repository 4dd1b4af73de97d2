//! Changes to a pod, or to a node, that take one obstacle away.

use berth_api::{Effect, JsonExt, Quantity, Taint, taint_key};
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::words::{amount, is_in_bytes, list};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone, PartialEq)]
pub enum Change {
    /// With each container's new request.
    Lower {
        resource: SmolStr,
        from: i64,
        to: i64,
        containers: Vec<(String, String)>,
    },
    Tolerate(Taint),
    /// The node loses a taint that stands for its state. For the scheduler, that is the same as tolerating it.
    Mend(Taint),
    /// No longer select nodes by these labels.
    Unselect(Vec<SmolStr>),
    DropHostPort(u16),
    HonourTaints(SmolStr),
    SoftenSpread(SmolStr),
    /// `podAffinity` or `podAntiAffinity`.
    Prefer(&'static str),
}

impl Change {
    /// Shrinks all containers in proportion.
    pub fn lower(spec: &Value, resource: &SmolStr, from: i64, to: i64) -> Self {
        let count =
            |value: &Value| Quantity::of(value).map(|it| if resource == "cpu" { it.millis() } else { it.units() });
        let overhead = count(&spec["overhead"][resource.as_str()]).unwrap_or(0);
        let share = |container: &Value| {
            let own = i128::from(count(&container["resources"]["requests"][resource.as_str()])?);
            let lowered =
                own * i128::from(to.saturating_sub(overhead).max(0)) / i128::from(from.saturating_sub(overhead).max(1));
            Some((container["name"].text().to_owned(), amount(resource, lowered.min(own) as i64)))
        };
        let containers = spec["initContainers"].items().iter().chain(spec["containers"].items()).chain([spec]);
        Self::Lower { resource: resource.clone(), from, to, containers: containers.filter_map(share).collect() }
    }

    pub fn for_taint(taint: &Taint) -> Self {
        if taint.key.starts_with("node.kubernetes.io/") {
            Self::Mend(taint.clone())
        } else {
            Self::Tolerate(taint.clone())
        }
    }

    pub fn uncordon() -> Self {
        Self::Mend(Taint::new(taint_key::UNSCHEDULABLE, Effect::NoSchedule))
    }

    pub fn apply(&self, spec: &mut Value) {
        match self {
            Self::Lower { resource, containers, .. } => {
                for (name, amount) in containers {
                    for list in ["initContainers", "containers"] {
                        let named =
                            spec.items_in(list).iter_mut().filter(|container| container["name"] == name.as_str());
                        named.for_each(|container| set_request(container, resource, amount));
                    }
                    // The pod's own resources have no name.
                    if name.is_empty() {
                        set_request(spec, resource, amount);
                    }
                }
            }
            Self::Tolerate(taint) => {
                let mut toleration = json!({"key": taint.key, "effect": taint.effect});
                toleration.set("value", Some(taint.value.as_str()).filter(|value| !value.is_empty()));
                spec.push_to("tolerations", toleration);
            }
            Self::Mend(taint) => spec.push_to("tolerations", json!({"key": taint.key, "operator": "Exists"})),
            Self::Unselect(keys) => unselect(spec, keys),
            Self::DropHostPort(number) => {
                let ports = spec.items_in("containers").iter_mut().flat_map(|container| container.items_in("ports"));
                ports.filter(|port| port["hostPort"] == *number).for_each(|port| drop(port.unset("hostPort")));
            }
            Self::HonourTaints(key) => set_in_spread(spec, key, "nodeTaintsPolicy", "Honor"),
            Self::SoftenSpread(key) => set_in_spread(spec, key, "whenUnsatisfiable", "ScheduleAnyway"),
            Self::Prefer(kind) => {
                let Some(rules) = spec.pointer_mut(&format!("/affinity/{kind}")) else { return };
                for term in rules.unset(REQUIRED).items() {
                    rules.push_to(PREFERRED, json!({"weight": 100, "podAffinityTerm": term}));
                }
            }
        }
    }

    /// A clause in the imperative.
    pub fn describe(&self, node: &str) -> String {
        match self {
            Self::Lower { resource, to: 0, .. } => format!("drop its request for {resource}"),
            Self::Lower { resource, from, to, .. } => {
                format!("lower its {resource} request from {} to {}", amount(resource, *from), amount(resource, *to))
            }
            Self::Tolerate(taint) => format!("tolerate the taint {taint}"),
            Self::Mend(taint) if taint.key == taint_key::UNSCHEDULABLE => format!("uncordon node {node}"),
            Self::Mend(taint) => {
                format!("repair node {node} ({})", taint.key.trim_start_matches("node.kubernetes.io/"))
            }
            Self::Unselect(keys) => format!("stop selecting nodes by {}", list(keys)),
            Self::DropHostPort(port) => format!("drop hostPort {port}"),
            Self::HonourTaints(key) => format!("set nodeTaintsPolicy to Honor in its spread over {key}"),
            Self::SoftenSpread(key) => format!("set whenUnsatisfiable to ScheduleAnyway in its spread over {key}"),
            Self::Prefer(kind) => format!("make its {kind} preferred instead of required"),
        }
    }
}

fn set_request(container: &mut Value, resource: &str, amount: &str) {
    // A device's limit must equal its request.
    let is_device = resource != "cpu" && (!is_in_bytes(resource) || resource.starts_with("hugepages-"));
    let mut resources = container.unset("resources");
    for part in ["requests", "limits"].into_iter().take(if is_device { 2 } else { 1 }) {
        let mut amounts = resources.unset(part);
        amounts.set(resource, amount);
        resources.set(part, amounts);
    }
    container.set("resources", resources);
}

fn set_in_spread(spec: &mut Value, key: &str, field: &str, value: &str) {
    for rule in spec.items_in("topologySpreadConstraints").iter_mut().filter(|rule| rule["topologyKey"] == key) {
        rule.set(field, value);
        // Only a hard rule may have it.
        if rule["whenUnsatisfiable"] == "ScheduleAnyway" {
            rule.unset("minDomains");
        }
    }
}

fn unselect(spec: &mut Value, keys: &[SmolStr]) {
    if let Some(selector) = spec.get_mut("nodeSelector") {
        keys.iter().for_each(|key| drop(selector.unset(key)));
    }
    let Some(affinity) = spec.pointer_mut("/affinity/nodeAffinity") else { return };
    let terms = affinity.get_mut(REQUIRED).map(|required| required.items_in("nodeSelectorTerms")).unwrap_or_default();
    for term in terms.iter_mut() {
        for list in ["matchExpressions", "matchFields"] {
            let kept: Vec<_> = term[list]
                .items()
                .iter()
                .filter(|rule| keys.iter().all(|key| rule["key"] != key.as_str()))
                .cloned()
                .collect();
            term.set(list, Some(kept).filter(|kept| !kept.is_empty()));
        }
    }
    // A term without rules would match no node, rather than all.
    if terms.iter().any(|term| term.entries().next().is_none()) {
        affinity.unset(REQUIRED);
    }
}
