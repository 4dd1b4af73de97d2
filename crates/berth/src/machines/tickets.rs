//! The token with which a Machine's host joins. Each has one, which ends when it has joined or is deleted.

use std::sync::Arc;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_api::{Client, JsonExt, Key, Object, Time, Write, hashed_suffix};
use berth_machines::{Failure, Order};
use berth_registry::Registry;
use berth_registry::access::bootstrap_secret;

use crate::token;

const LIFE_SECONDS: i64 = 24 * 60 * 60;

pub struct Tickets(Arc<Registry>);

impl Tickets {
    pub fn new(registry: Arc<Registry>) -> Self {
        Self(registry)
    }

    /// A repeat gives the same token, since the host may exist already.
    pub async fn issue(&self, order: &Order) -> Result<String, Failure> {
        let issued = self.try_issue(&id(order)).await;
        issued.map_err(|error| Failure::passing(format!("no token can be made for it: {error:#}")))
    }

    pub async fn revoke(&self, order: &Order) -> Result<(), Failure> {
        let Some(secret) = self.0.store().get(&bootstrap_secret(&id(order))) else { return Ok(()) };
        match self.0.write(Write::delete(&secret)).await {
            Err(status) if !status.is_race() => Err(Failure::passing(format!("its token cannot be deleted: {status}"))),
            _ => Ok(()),
        }
    }

    pub fn has_joined(&self, order: &Order) -> bool {
        self.0.store().get(&Key::node(order.node_name.as_str())).is_some()
    }

    async fn try_issue(&self, id: &str) -> Result<String> {
        let (client, now) = (self.0.as_ref(), self.0.clock().now());
        if let Some(earlier) = client.get(&bootstrap_secret(id)).await? {
            let expiry = field(&earlier, "expiration").and_then(|text| text.parse::<Time>().ok());
            if expiry > Some(now.plus_seconds(LIFE_SECONDS / 2)) {
                let secret = field(&earlier, "token-secret").context("its Secret has no token")?;
                return Ok(format!("{id}.{secret}.{}", token::fingerprint(client).await?));
            }
            client.write(Write::delete(&earlier)).await?;
        }
        token::create_as(client, id, now.plus_seconds(LIFE_SECONDS)).await
    }
}

fn id(order: &Order) -> String {
    hashed_suffix(&order.uid, 6)
}

fn field(secret: &Object, name: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(secret.content()["data"][name].text()).ok()?).ok()
}
