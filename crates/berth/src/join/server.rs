//! A server's part in letting machines join.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use berth_api::{Client, Write};
use berth_registry::Registry;
use berth_registry::access::node_settings;
use berth_server::{Authority, Credentials};
use rustls::pki_types::ServerName;
use serde_json::json;

use super::{RETRY_PAUSE, sleep_until};
use crate::data_dir::DataDir;
use crate::duration;

/// The entry of `node_settings` that says how often nodes report.
pub const HEARTBEAT: &str = "heartbeatMilliseconds";
const LIFETIMES: std::ops::RangeInclusive<u64> = 10..=87_600 * 3600;

/// The flags of `berth up` that concern certificates.
#[derive(Clone, clap::Args)]
pub struct Certificates {
    /// Further names and addresses under which the API is reached, such as a load balancer's
    #[arg(long = "tls-san", value_name = "HOST,...", value_delimiter = ',', value_parser = host)]
    pub names: Vec<String>,
    /// How long the certificates of servers, nodes and the kubeconfig last; each is renewed half way
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = lifetime)]
    certificate_lifetime: Duration,
    /// Refuse to reach a kubelet whose serving certificate is not from this cluster
    #[arg(long)]
    verify_kubelets: bool,
}

fn host(text: &str) -> Result<String, &'static str> {
    ServerName::try_from(text).map(|_| text.into()).map_err(|_| "expected a DNS name or an address")
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = Some(duration::parse(text)?).filter(|lifetime| LIFETIMES.contains(&lifetime.as_secs()));
    lifetime.ok_or_else(|| "expected between 10s and 87600h".into())
}

impl Certificates {
    pub fn open(&self, authority_pem: &str) -> Result<(Arc<Authority>, Arc<Credentials>)> {
        let authority = Arc::new(Authority::from_pem(authority_pem)?.with_lifetime(self.certificate_lifetime));
        Ok((authority.clone(), Arc::new(Credentials::new(authority, crate::real_clock(), self.verify_kubelets)?)))
    }

    /// Writes the administrator's kubeconfig now, and again whenever half of its time has passed.
    pub fn keep_kubeconfig(&self, data: &DataDir, authority: &Arc<Authority>, url: &str) -> Result<()> {
        let (data, authority, url) = (data.clone(), authority.clone(), url.to_owned());
        let half_life_millis = self.certificate_lifetime.as_millis() as i64 / 2;
        let has_earlier = data.kubeconfig().exists();
        let write = move || {
            let now = crate::real_clock().now();
            data.write(&data.kubeconfig(), &authority.admin_kubeconfig(&url, now)?)?;
            anyhow::Ok(now.plus_millis(half_life_millis))
        };
        // On a full disk the earlier one serves until there is room.
        let mut due = write().or_else(|error| if has_earlier { Ok(crate::real_clock().now()) } else { Err(error) })?;
        tokio::spawn(async move {
            loop {
                sleep_until(due).await;
                match write() {
                    Ok(next) => due = next,
                    Err(error) => {
                        tracing::warn!("cannot renew the kubeconfig, and will try again: {error:#}");
                        tokio::time::sleep(RETRY_PAUSE).await;
                    }
                }
            }
        });
        Ok(())
    }
}

/// Tells nodes how often to report.
pub async fn announce(registry: Arc<Registry>, heartbeat_interval: Duration) {
    let settings = json!({"data": {HEARTBEAT: heartbeat_interval.as_millis().to_string()}});
    let write = || async {
        let write = match registry.get(&node_settings()).await? {
            Some(current) => Write::amend(&current, settings.clone()),
            None => Write::create(node_settings(), settings.clone()),
        };
        registry.write(write).await
    };
    while let Err(status) = write().await {
        if !status.is_race() {
            tracing::warn!("cannot write {}, and will try again: {status}", node_settings());
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
