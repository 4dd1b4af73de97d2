//! `berth token`.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use berth_api::resource::CONFIG_MAPS;
use berth_api::{Client, JsonExt, Key, Time, Write};
use berth_registry::access::{bootstrap_secret, split_bootstrap_token};
use berth_server::Trust;
use serde_json::json;

use crate::client::Target;
use crate::duration;
use crate::output::say;

#[derive(clap::Subcommand)]
pub enum Token {
    /// Print a new token for `berth join`
    #[command(after_help = "Example:\n  berth token create --ttl 1h")]
    Create {
        /// How long machines can join with it
        #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = duration::parse)]
        ttl: Duration,
        #[command(flatten)]
        target: Target,
    },
}

impl Token {
    pub fn run(self) -> Result<()> {
        let Self::Create { ttl, target } = self;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { create(&target.connect().await?, ttl).await }).map(say)
    }
}

pub async fn create(client: &dyn Client, ttl: Duration) -> Result<String> {
    let expiry = crate::real_clock().now().plus_millis(ttl.as_millis().try_into().unwrap_or(i64::MAX)).end_of_second();
    create_as(client, &random_word::<6>()?, expiry).await
}

pub async fn create_as(client: &dyn Client, id: &str, expiry: Time) -> Result<String> {
    let (fingerprint, secret) = (fingerprint(client).await?, random_word::<16>()?);
    let data =
        json!({"token-id": id, "token-secret": secret, "expiration": expiry, "usage-bootstrap-authentication": "true"});
    let object = json!({"type": "bootstrap.kubernetes.io/token", "stringData": data});
    client.write(Write::create(bootstrap_secret(id), object)).await.context("cannot create the token")?;
    Ok(format!("{id}.{secret}.{fingerprint}"))
}

/// That of the cluster's certificate authority.
pub async fn fingerprint(client: &dyn Client) -> Result<String> {
    let published = Key::new(CONFIG_MAPS, "default", "kube-root-ca.crt");
    let authority = client.get(&published).await?.with_context(|| format!("the cluster has no {published} yet"))?;
    let authority = Trust::from_pem(authority.content()["data"]["ca.crt"].text());
    Ok(authority.with_context(|| format!("{published} holds no certificate"))?.fingerprint())
}

#[expect(clippy::disallowed_methods, reason = "a secret must not follow from a seed")]
fn random_word<const N: usize>() -> Result<String> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot get random numbers: {error}"))?;
    Ok(bytes.iter().filter_map(|byte| char::from_digit(u32::from(byte % 32), 32)).collect())
}

/// `ID.SECRET.FINGERPRINT`: a bootstrap token, and the SHA-256 of the authority's certificate.
pub struct JoinToken {
    pub bearer: String,
    pub fingerprint: String,
}

impl FromStr for JoinToken {
    type Err = anyhow::Error;

    /// The error leaves the text out, since most of it may be secret.
    fn from_str(text: &str) -> Result<Self> {
        let is_whole = |(bearer, fingerprint): &(&str, &str)| {
            split_bootstrap_token(bearer).is_some()
                && fingerprint.len() == 64
                && fingerprint.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let (bearer, fingerprint) = text.trim().rsplit_once('.').filter(is_whole).context(
            "the token is malformed: it must be the whole line that `berth token create` printed, three parts with dots between",
        )?;
        Ok(Self { bearer: bearer.into(), fingerprint: fingerprint.to_lowercase() })
    }
}
