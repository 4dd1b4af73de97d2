//! Service-account tokens that are bound to their pod, and renewed before they expire.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use berth_api::resource::SERVICE_ACCOUNTS;
use berth_api::{Action, JsonExt, Reply, Time, Write};
use serde_json::{Value, json};

use crate::source::Reader;

const MAX_AGE_SECONDS: i64 = 24 * 3600;

impl Reader<'_> {
    /// The `current` one serves until it is due, and for as long as no other can be had.
    pub async fn token(&mut self, settings: &Value, current: Option<String>) -> Result<String, String> {
        let now = self.node.clock.now();
        let token = match current {
            Some(token) if renewal_time(&token).is_some_and(|time| time > now) => token,
            current => match self.request_token(settings).await {
                Ok(token) => token,
                Err(why) => current.ok_or(why)?,
            },
        };
        match renewal_time(&token).filter(|time| *time > now) {
            Some(time) => self.read_again_by(time),
            None => self.retry_soon(),
        }
        Ok(token)
    }

    async fn request_token(&self, settings: &Value) -> Result<String, String> {
        let (pod, account) = (&self.pod, self.spec()["serviceAccountName"].as_str().unwrap_or("default"));
        let request = json!({"spec": {
            "audiences": Vec::from_iter(settings["audience"].as_str().filter(|audience| !audience.is_empty())),
            "expirationSeconds": settings["expirationSeconds"].as_i64().unwrap_or(3600),
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod.key.name, "uid": pod.uid},
        }});
        let key = pod.key.sibling(SERVICE_ACCOUNTS, account);
        let written =
            self.node.client.write(Write { key, subresource: "token", action: Action::Create(request) }).await;
        let written =
            written.map_err(|why| format!("cannot get a token for spec.serviceAccountName {account:?}: {why}"))?;
        let reply = match written.reply {
            Reply::Other(reply) => reply,
            Reply::Object(reply) => reply.content(),
        };
        Ok(reply["status"]["token"].as_str().ok_or("the server's answer has no token")?.into())
    }
}

/// After four fifths of its life, or a day. It follows from the token itself, so a restart changes nothing.
fn renewal_time(token: &str) -> Option<Time> {
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    // A server may let a token live longer than was asked, for clients that never read it again.
    let (issued, expiry) =
        (claims["iat"].int(), claims["kubernetes.io"]["warnafter"].as_i64().or(claims["exp"].as_i64())?);
    let age = (expiry.checked_sub(issued)? / 5 * 4).min(MAX_AGE_SECONDS);
    Some(Time::from_millis(issued.checked_add(age)?.checked_mul(1000)?))
}
