//! NetworkPolicy.

use berth_api::JsonExt;
use serde_json::Value;

use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::strategy::cluster::ip::Block;
use crate::table::Column;
use crate::validate::{Field, Problems, label_selector};

const DIRECTIONS: [(&str, &str); 2] = [("ingress", "from"), ("egress", "to")];

pub struct NetworkPolicy;

impl Strategy for NetworkPolicy {
    fn default(&self, policy: &mut Value) {
        let spec = &mut policy["spec"];
        for (direction, _) in DIRECTIONS {
            for port in spec.items_in(direction).iter_mut().flat_map(|rule| rule.items_in("ports")) {
                port.or_set("protocol", "TCP");
            }
        }
        spec.or_set("policyTypes", if spec["egress"].is_null() { vec!["Ingress"] } else { vec!["Ingress", "Egress"] });
    }

    fn validate(&self, policy: &Field, problems: &mut Problems) {
        let spec = policy.at("spec");
        label_selector(&spec.at("podSelector"), problems);
        for (direction, peers) in DIRECTIONS {
            for rule in spec.each(direction) {
                rule.each("ports").for_each(|each| port(&each, problems));
                rule.each(peers).for_each(|each| peer(&each, problems));
            }
        }
        if spec["policyTypes"].items().len() > 2 {
            return problems.invalid(&spec.at("policyTypes"), "may not have more than two items");
        }
        spec.each("policyTypes").for_each(|kind| problems.one_of(&kind, &["Ingress", "Egress"]));
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, Column::new("Pod-Selector", |policy, _| spell(&policy["spec"]["podSelector"])), Column::AGE] }
    }
}

/// Unlike `Selector`, it keeps `in` with one value as it was written.
fn spell(selector: &Value) -> Value {
    let equal = selector["matchLabels"].entries().map(|(key, value)| (key.as_str(), format!("{key}={}", value.text())));
    let mut terms: Vec<_> = equal.collect();
    for expression in selector["matchExpressions"].items() {
        let (key, mut values) = (expression["key"].text(), texts(&expression["values"]));
        values.sort_unstable();
        let term = match expression["operator"].text() {
            "Exists" => key.into(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        };
        terms.push((key, term));
    }
    terms.sort_by_key(|(key, _)| *key);
    listed(&terms.iter().map(|(_, term)| term).collect::<Vec<_>>(), "<none>")
}

fn port(port: &Field, problems: &mut Problems) {
    problems.one_of(&port.at("protocol"), PROTOCOLS);
    port_number_or_name(&port.at("port"), problems);
    let Some(end) = port.present("endPort") else { return };
    match port["port"].as_i64() {
        Some(start) => problems.within(&end, start.max(1)..=65535),
        None => problems.invalid(&end, "needs `port` to be a number"),
    }
}

fn peer(peer: &Field, problems: &mut Problems) {
    label_selector(&peer.at("podSelector"), problems);
    label_selector(&peer.at("namespaceSelector"), problems);
    if peer.entries().next().is_none() {
        problems.missing(peer, "must specify a peer");
    }
    let Some(block) = peer.present("ipBlock") else { return };
    if peer.entries().count() > 1 {
        problems.forbidden(peer, "may not have both `ipBlock` and a selector");
    }
    let cidr = block.at("cidr");
    let Some(whole) = problems.required(&cidr).then(|| Block::check(&cidr, problems)).flatten() else { return };
    for except in block.each("except") {
        if Block::check(&except, problems).is_some_and(|part| !whole.strictly_contains(part)) {
            problems.invalid(&except, "must be a strict subset of `cidr`");
        }
    }
}
