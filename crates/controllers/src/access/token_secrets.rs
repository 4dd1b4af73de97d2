//! Puts a token into each Secret of type `kubernetes.io/service-account-token`, and deletes it with its account.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::resource::{SECRETS, SERVICE_ACCOUNTS};
use berth_api::{FieldSelector, JsonExt, Key, Query, Signer, User, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::json;

const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

pub struct TokenSecrets {
    signer: Arc<dyn Signer>,
    authority_pem: String,
    /// Picks them out without decoding every Secret.
    query: Option<Query>,
    secrets: BTreeSet<Key>,
}

impl TokenSecrets {
    pub fn new(signer: Arc<dyn Signer>, authority_pem: String) -> Self {
        let fields = FieldSelector::parse(SECRETS, "type=kubernetes.io/service-account-token").ok();
        let query = fields.map(|fields| Query { fields, ..Query::all(SECRETS) });
        Self { signer, authority_pem, query, secrets: BTreeSet::new() }
    }
}

impl Decider for TokenSecrets {
    fn name(&self) -> &'static str {
        "serviceaccount-token-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        match key.resource.as_str() {
            SECRETS if change.removed => drop(self.secrets.remove(key)),
            SECRETS if self.query.as_ref().is_some_and(|query| query.matches(&change.object)) => {
                self.secrets.insert(key.clone());
                due.push(key.clone());
            }
            SERVICE_ACCOUNTS if change.removed => {
                due.extend(self.secrets.iter().filter(|secret| secret.namespace == key.namespace).cloned());
            }
            _ => {}
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let object = context.view.get(key).filter(|object| self.secrets.contains(key) && !object.is_deleting());
        let Some(object) = object else { return Decision::default() };
        let secret = object.content();
        let annotations = &secret["metadata"]["annotations"];
        let account = context.view.get(&key.sibling(SERVICE_ACCOUNTS, annotations[ACCOUNT_NAME].text()));
        let Some(account) = account.filter(|it| ["", it.uid.as_str()].contains(&annotations[ACCOUNT_UID].text()))
        else {
            return Write::delete(object).into();
        };
        let lacks = |entry: &str| secret["data"][entry].text().is_empty();
        if !["token", "namespace", "ca.crt"].into_iter().any(lacks) {
            return Decision::default();
        }
        let mut data = json!({"namespace": key.namespace, "ca.crt": self.authority_pem});
        if lacks("token") {
            let claims = json!({
                "iss": "kubernetes/serviceaccount",
                "sub": User::service_account(&key.namespace, &account.key.name).name,
                "kubernetes.io/serviceaccount/namespace": key.namespace,
                "kubernetes.io/serviceaccount/secret.name": key.name,
                "kubernetes.io/serviceaccount/service-account.name": account.key.name,
                "kubernetes.io/serviceaccount/service-account.uid": account.uid,
            });
            data.set("token", self.signer.sign_token(&claims).ok());
        }
        Write::amend(object, json!({"metadata": {"annotations": {ACCOUNT_UID: account.uid}}, "stringData": data}))
            .into()
    }
}
