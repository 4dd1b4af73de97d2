//! Gives a ClusterRole with an aggregation rule the rules of the roles that it selects.

use std::collections::BTreeMap;

use berth_api::resource::CLUSTER_ROLES;
use berth_api::{JsonExt, Key, Selector, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde::Deserialize;
use serde_json::json;

#[derive(Default)]
pub struct RoleAggregation {
    selectors: BTreeMap<Key, Vec<Selector>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Aggregate {
    aggregation_rule: Rule,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    cluster_role_selectors: Vec<Selector>,
}

impl Decider for RoleAggregation {
    fn name(&self) -> &'static str {
        "clusterrole-aggregation-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        if key.resource != CLUSTER_ROLES {
            return;
        }
        self.selectors.remove(key);
        if let Some(Aggregate { aggregation_rule }) = change.object.decode().ok().filter(|_| !change.removed) {
            self.selectors.insert(key.clone(), aggregation_rule.cluster_role_selectors);
            due.push(key.clone());
        }
        let selects = |selector: &Selector| change.states().any(|role| selector.matches(&role.labels));
        due.extend(self.selectors.iter().filter(|(_, all)| all.iter().any(selects)).map(|(key, _)| key.clone()));
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let view = context.view;
        let (Some(role), Some(selectors)) = (view.get(key), self.selectors.get(key)) else {
            return Decision::default();
        };
        let mut rules = Vec::new();
        for selector in selectors {
            for part in view.list(CLUSTER_ROLES, "").filter(|part| part.key != *key && selector.matches(&part.labels)) {
                for rule in part.content()["rules"].items() {
                    if !rules.contains(rule) {
                        rules.push(rule.clone());
                    }
                }
            }
        }
        // Order is left out of the comparison, so that roles which select each other come to rest.
        let current = role.content();
        let current = current["rules"].items();
        if current.len() == rules.len() && rules.iter().all(|rule| current.contains(rule)) {
            return Decision::default();
        }
        Write::amend(role, json!({"rules": rules})).into()
    }
}
