//! Gives every namespace its default ServiceAccount and the cluster's CA certificate.

use berth_api::resource::{CONFIG_MAPS, NAMESPACES, SERVICE_ACCOUNTS};
use berth_api::{Key, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::json;

const ACCOUNT: &str = "default";
const AUTHORITY: &str = "kube-root-ca.crt";

pub struct NamespaceDefaults {
    pub authority_pem: String,
}

impl Decider for NamespaceDefaults {
    fn name(&self) -> &'static str {
        "namespace-defaults-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        match (key.resource.as_str(), key.name.as_str()) {
            (NAMESPACES, _) => due.push(key.clone()),
            (SERVICE_ACCOUNTS, ACCOUNT) | (CONFIG_MAPS, AUTHORITY) => due.push(Key::namespace(key.namespace.clone())),
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, mut decision) = (context.view, Decision::default());
        if view.get(key).is_none_or(|namespace| namespace.is_deleting()) {
            return decision;
        }
        let account = Key::new(SERVICE_ACCOUNTS, key.name.clone(), ACCOUNT);
        if view.get(&account).is_none() {
            decision.write(Write::create(account, json!({})));
        }
        let (authority, wanted) =
            (Key::new(CONFIG_MAPS, key.name.clone(), AUTHORITY), json!({"data": {"ca.crt": self.authority_pem}}));
        match view.get(&authority) {
            None => decision.write(Write::create(authority, wanted)),
            Some(map) if map.content()["data"]["ca.crt"] != wanted["data"]["ca.crt"] => {
                decision.write(Write::amend(map, wanted))
            }
            Some(_) => {}
        }
        decision
    }
}
