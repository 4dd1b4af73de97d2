//! The tokens with which machines join. As in Kubernetes, each is a Secret in kube-system.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_api::resource::SECRETS;
use berth_api::{JsonExt, Key, Time, User};

use crate::Registry;

const GROUP: &str = "system:bootstrappers";

pub fn bootstrap_secret(id: &str) -> Key {
    Key::new(SECRETS, "kube-system", format!("bootstrap-token-{id}"))
}

/// The ID and the secret of `ID.SECRET`. What `berth token create` adds after another dot is for the client.
pub fn split_bootstrap_token(token: &str) -> Option<(&str, &str)> {
    let mut parts = token.split('.');
    let is_plain = |part: &str| part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    let mut part = |length| parts.next().filter(|part| part.len() == length && is_plain(part));
    part(6).zip(part(16))
}

impl Registry {
    pub(super) fn bootstrapper(&self, id: &str, given: &str) -> Result<User, String> {
        let secret = self.store.get(&bootstrap_secret(id)).filter(|secret| !secret.is_deleting());
        let secret = secret.map(|secret| secret.content()).unwrap_or_default();
        let field = |name: &str| {
            String::from_utf8(BASE64_STANDARD.decode(secret["data"][name].text()).unwrap_or_default())
                .unwrap_or_default()
        };
        let is_usable = secret["type"] == "bootstrap.kubernetes.io/token"
            && field("token-id") == id
            && field("usage-bootstrap-authentication") == "true";
        if !is_usable || !is_same(&field("token-secret"), given) {
            return Err("the token is not known: it is mistyped, was deleted, or expired long ago".into());
        }
        let expiry = field("expiration");
        if !expiry.is_empty() && !expiry.parse().is_ok_and(|expiry: Time| self.clock.now() < expiry) {
            return Err(format!("the token expired at {expiry}"));
        }
        let extra = field("auth-extra-groups");
        let groups: Vec<_> = [GROUP].into_iter().chain(extra.split_terminator(',')).map(str::to_owned).collect();
        if groups[1..].iter().any(|group| !group.starts_with(&format!("{GROUP}:"))) {
            return Err(format!("the token's auth-extra-groups must all begin with {GROUP}:"));
        }
        Ok(User { name: format!("system:bootstrap:{id}"), groups, ..User::default() })
    }
}

/// Takes as long wherever the two differ.
fn is_same(one: &str, other: &str) -> bool {
    let difference = one.bytes().zip(other.bytes()).fold(0, |sum, (a, b)| std::hint::black_box(sum | (a ^ b)));
    one.len() == other.len() && difference == 0
}
