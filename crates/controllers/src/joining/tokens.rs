//! Removes expired bootstrap tokens.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_api::resource::SECRETS;
use berth_api::{JsonExt, Key, Object, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, View};

/// Until then, whoever shows the token can be told that it has expired.
const KEPT_SECONDS: i64 = 24 * 60 * 60;

pub struct TokenCleaner;

impl Decider for TokenCleaner {
    fn name(&self) -> &'static str {
        "token-cleaner-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        if key.resource == SECRETS && key.namespace == "kube-system" && key.name.starts_with("bootstrap-token-") {
            due.push(key.clone());
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let Some(secret) = context.view.get(key).filter(|it| !it.is_deleting()) else { return Decision::default() };
        match expiry(secret).map(|expiry| expiry.plus_seconds(KEPT_SECONDS)) {
            Some(end) if end <= context.now => Write::delete(secret).into(),
            wake_at => Decision { wake_at, ..Decision::default() },
        }
    }
}

fn expiry(secret: &Object) -> Option<Time> {
    let secret = Some(secret.content()).filter(|secret| secret["type"] == "bootstrap.kubernetes.io/token")?;
    String::from_utf8(BASE64_STANDARD.decode(secret["data"]["expiration"].text()).ok()?).ok()?.parse().ok()
}
