//! Who is asking, and the keys that vouch for it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{JsonExt, Time};

/// The group whose members may do anything.
pub const ADMINISTRATORS: &str = "system:masters";
const ANONYMOUS: &str = "system:anonymous";
const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";
const ACCOUNT_PREFIX: &str = "system:serviceaccount:";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct User {
    pub name: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    /// The controllers, scheduler and node inside the server's own process.
    pub fn berth() -> Self {
        Self { name: "system:berth".into(), groups: vec![ADMINISTRATORS.into()], ..Self::default() }
    }

    pub fn anonymous() -> Self {
        Self { name: ANONYMOUS.into(), ..Self::default() }.with_standing()
    }

    pub fn service_account(namespace: &str, name: &str) -> Self {
        let groups = vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")];
        Self { name: format!("{ACCOUNT_PREFIX}{namespace}:{name}"), groups, ..Self::default() }
    }

    /// Adds the group of all who are authenticated, or of all who are not.
    pub fn with_standing(mut self) -> Self {
        if !self.groups.iter().any(|group| group == AUTHENTICATED || group == UNAUTHENTICATED) {
            self.groups.push(if self.name == ANONYMOUS { UNAUTHENTICATED } else { AUTHENTICATED }.into());
        }
        self
    }

    pub fn is_administrator(&self) -> bool {
        self.groups.iter().any(|group| group == ADMINISTRATORS)
    }

    /// The namespace and name, if this is a service account.
    pub fn account(&self) -> Option<(&str, &str)> {
        self.name.strip_prefix(ACCOUNT_PREFIX)?.split_once(':').filter(|(_, name)| !name.contains(':'))
    }

    /// As a `UserInfo`.
    pub fn info(&self) -> Value {
        let mut info = json!({"username": self.name});
        info.set("uid", Some(self.uid.as_str()).filter(|uid| !uid.is_empty()));
        info.set("groups", (!self.groups.is_empty()).then(|| json!(self.groups)));
        info.set("extra", (!self.extra.is_empty()).then(|| json!(self.extra)));
        info
    }
}

/// The cluster's private keys, as the registry and the controllers use them. An error says what is wrong.
pub trait Signer: Send + Sync {
    fn sign_token(&self, claims: &Value) -> Result<String, String>;

    /// The claims of a token, if this cluster signed it.
    fn read_token(&self, token: &str) -> Option<Value>;

    /// The JSON Web Key Set with which others can check tokens.
    fn public_keys(&self) -> Value;

    /// The `status.certificate` for the spec of an approved request to a built-in signer.
    fn sign_certificate(&self, spec: &Value, now: Time) -> Result<String, String>;
}
