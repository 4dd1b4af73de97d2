//! The hard rules of placement, written a second time and as plainly as possible.
//!
//! They cover what scenarios use: terms within one namespace, and spread with its default policies.

use std::collections::BTreeMap;

use berth_api::{JsonExt, Quantity};
use serde_json::{Value, json};

use super::{is_deleting, is_finished, matches, name_of, node_of, selects};
use crate::{Verdict, ensure};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub struct Cluster<'a> {
    pub nodes: Vec<&'a Value>,
    pub pods: Vec<&'a Value>,
}

impl Cluster<'_> {
    /// The rules that no late view excuses, since only a binding can break them.
    pub fn check_room(&self, pod: &Value, node: &str) -> Verdict {
        let Some(object) = self.node(node) else { return Ok(()) };
        let neighbours: Vec<_> = self.others(pod).filter(|other| node_of(other) == node).collect();
        for (resource, amount) in object["status"]["allocatable"].entries() {
            let (own, has) = (request(pod, resource), millis(amount));
            let asked = own + neighbours.iter().map(|other| request(other, resource)).sum::<i64>();
            ensure(own == 0 || asked <= has, || format!("{node} is overcommitted: {asked}m of {has}m {resource}"))?;
        }
        for port in host_ports(pod) {
            let is_taken = neighbours.iter().any(|other| host_ports(other).any(|held| held == port));
            ensure(!is_taken, || format!("host port {} is taken on {node}", port.0))?;
        }
        for other in self.others(pod) {
            let repels = |holder: &Value, target: &Value| {
                terms(holder, "podAntiAffinity").iter().any(|term| {
                    selects(holder, &term["labelSelector"], target) && self.are_together(term, node, node_of(other))
                })
            };
            ensure(!repels(pod, other) && !repels(other, pod), || format!("it may not be near {}", name_of(other)))?;
        }
        Ok(())
    }

    /// The rules that can only hold in what the scheduler saw, since nodes change and pods go at any time.
    pub fn check_choice(&self, pod: &Value, node: &str) -> Verdict {
        let object = self.node(node).ok_or_else(|| format!("there is no node {node}"))?;
        ensure(is_selected(pod, object), || format!("{node} does not match its node selector or affinity"))?;
        let cordon = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
        let cordon = object["spec"]["unschedulable"].flag().then_some(&cordon);
        for taint in object["spec"]["taints"].items().iter().chain(cordon) {
            let is_fine = taint["effect"] == "PreferNoSchedule" || tolerates(pod, taint);
            ensure(is_fine, || format!("it does not tolerate {} on {node}", taint["key"]))?;
        }
        for term in terms(pod, "podAffinity") {
            let friends: Vec<_> = self.others(pod).filter(|it| selects(pod, &term["labelSelector"], it)).collect();
            let is_first = friends.is_empty() && selects(pod, &term["labelSelector"], pod);
            let is_near = friends.iter().any(|friend| self.are_together(term, node, node_of(friend)));
            ensure(is_first || is_near, || format!("{node} is near no pod that it needs"))?;
        }
        let rules = pod["spec"]["topologySpreadConstraints"].items().iter();
        rules
            .filter(|rule| rule["whenUnsatisfiable"] == "DoNotSchedule")
            .try_for_each(|it| self.check_skew(pod, node, it))
    }

    fn check_skew(&self, pod: &Value, node: &str, rule: &Value) -> Verdict {
        let mut counts = BTreeMap::<&str, i64>::new();
        let is_counted = |other: &&Value| selects(pod, &rule["labelSelector"], other) && !is_deleting(other);
        for name in self.nodes.iter().filter(|node| is_selected(pod, node)).map(|node| name_of(node)) {
            if let Some(domain) = self.domain(rule, name) {
                let count = self.others(pod).filter(is_counted).filter(|other| node_of(other) == name).count();
                *counts.entry(domain).or_default() += count as i64;
            }
        }
        let here = self.domain(rule, node).and_then(|domain| counts.get(domain));
        let here = here.ok_or_else(|| format!("{node} lacks the label {}", rule["topologyKey"]))?;
        let skew = here + i64::from(is_counted(&pod)) - counts.values().min().unwrap_or(&0);
        ensure(skew <= rule["maxSkew"].int(), || format!("on {node} it makes a skew of {skew}, from {counts:?}"))
    }

    fn node(&self, name: &str) -> Option<&Value> {
        self.nodes.iter().copied().find(|node| name_of(node) == name)
    }

    /// The other pods that hold a place on some node.
    fn others<'s>(&'s self, pod: &'s Value) -> impl Iterator<Item = &'s Value> {
        let is_other = |other: &Value| other["metadata"]["uid"] != pod["metadata"]["uid"];
        self.pods.iter().copied().filter(move |it| is_other(it) && !node_of(it).is_empty() && !is_finished(it))
    }

    fn domain(&self, rule: &Value, node: &str) -> Option<&str> {
        self.node(node)?["metadata"]["labels"][rule["topologyKey"].text()].as_str()
    }

    fn are_together(&self, rule: &Value, one: &str, other: &str) -> bool {
        self.domain(rule, one).is_some_and(|domain| self.domain(rule, other) == Some(domain))
    }
}

/// Whether `check_choice` looks at other pods, and at nodes other than the chosen one.
pub fn depends_on_others(pod: &Value) -> bool {
    !terms(pod, "podAffinity").is_empty() || !pod["spec"]["topologySpreadConstraints"].is_null()
}

fn terms<'a>(pod: &'a Value, kind: &str) -> &'a [Value] {
    pod["spec"]["affinity"][kind][REQUIRED].items()
}

fn is_selected(pod: &Value, node: &Value) -> bool {
    let (labels, required) = (&node["metadata"]["labels"], &pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]);
    pod["spec"]["nodeSelector"].entries().all(|(key, value)| labels[key] == *value)
        && (required.is_null() || required["nodeSelectorTerms"].items().iter().any(|term| matches(term, labels)))
}

fn tolerates(pod: &Value, taint: &Value) -> bool {
    pod["spec"]["tolerations"].items().iter().any(|toleration| {
        let agrees = |field: &str| toleration[field].text().is_empty() || toleration[field] == taint[field];
        agrees("key")
            && agrees("effect")
            && (toleration["operator"] == "Exists" || toleration["value"].text() == taint["value"].text())
    })
}

fn millis(amount: &Value) -> i64 {
    Quantity::of(amount).map_or(0, Quantity::millis)
}

/// In thousandths.
fn request(pod: &Value, resource: &str) -> i64 {
    if resource == "pods" {
        return 1000;
    }
    let each = |list: &str| pod["spec"][list].items().iter().map(|it| millis(&it["resources"]["requests"][resource]));
    each("initContainers").fold(each("containers").sum(), i64::max) + millis(&pod["spec"]["overhead"][resource])
}

fn host_ports(pod: &Value) -> impl Iterator<Item = (i64, &str)> {
    let ports = pod["spec"]["containers"].items().iter().flat_map(|container| container["ports"].items());
    ports.filter_map(|port| Some((port["hostPort"].as_i64()?, port["protocol"].text())))
}
