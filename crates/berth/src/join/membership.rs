//! What a node keeps on its disk about the cluster that it has joined, so that it can start while cut off.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use berth_api::network::SERVICE_NAME_LABEL;
use berth_api::resource::ENDPOINT_SLICES;
use berth_api::{Client, JsonExt, Labels, Object, Query, Selector, Update};
use berth_registry::access::node_settings;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};

use super::server::HEARTBEAT;
use crate::client::{Endpoint, Failover};
use crate::data_dir::DataDir;

/// How long a start waits for the servers' settings before it goes by those of the last start.
const SETTINGS_PATIENCE: Duration = Duration::from_secs(3);
const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(10);

/// It may only gain fields.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Membership {
    /// The certificate authority, as PEM text.
    pub authority: String,
    pub given_servers: Vec<Endpoint>,
    pub learnt_servers: Vec<Endpoint>,
    pub labels: Vec<(String, String)>,
    pub address: Option<IpAddr>,
    pub port: Option<u16>,
    pub heartbeat_millis: Option<u64>,
}

fn file(data: &DataDir) -> PathBuf {
    data.path().join("membership.json")
}

/// A server would take the node's containers for leftovers of its own.
pub fn refuse_joined(data: &DataDir) -> Result<()> {
    let path = data.path().display();
    ensure!(!file(data).exists(), "{path} is a joined node's; start it with `berth join`, or pass another --data-dir");
    Ok(())
}

impl Membership {
    pub fn load(data: &DataDir) -> Result<Option<Self>> {
        let path = file(data);
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(&path)?)?);
        path.exists().then(read).transpose().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Writes only a change, so that a node can start on a full disk and evict what fills it.
    pub fn save(&self, data: &DataDir) -> Result<()> {
        if Self::load(data).is_ok_and(|saved| saved.as_ref() == Some(self)) {
            return Ok(());
        }
        data.write(&file(data), &serde_json::to_string_pretty(self)?)
    }

    pub fn servers(&self) -> Vec<Endpoint> {
        let others = self.learnt_servers.iter().filter(|server| !self.given_servers.contains(server));
        self.given_servers.iter().chain(others).cloned().collect()
    }

    pub async fn learn_heartbeat(&mut self, client: &dyn Client) -> Duration {
        if let Ok(Ok(Some(settings))) = tokio::time::timeout(SETTINGS_PATIENCE, client.get(&node_settings())).await {
            self.heartbeat_millis = settings.content()["data"][HEARTBEAT].text().parse().ok();
        }
        let millis = self.heartbeat_millis.filter(|millis| *millis > 0);
        millis.map_or(DEFAULT_HEARTBEAT, Duration::from_millis).min(DEFAULT_HEARTBEAT)
    }

    /// Follows the endpoints of the `kubernetes` Service for ever.
    pub async fn learn_servers(mut self, data: DataDir, client: Arc<dyn Client>, failover: Arc<Failover>) {
        let labels = Selector::exactly(&Labels::from_iter([(SERVICE_NAME_LABEL, "kubernetes")]));
        let mut updates = client.follow(Query { namespace: "default".into(), labels, ..Query::all(ENDPOINT_SLICES) });
        let (mut slices, entry) = (BTreeMap::new(), |slice: Arc<Object>| (slice.key.clone(), servers_in(&slice)));
        while let Some(update) = updates.next().await {
            match update {
                Update::Reset(all) => slices = all.into_iter().map(entry).collect(),
                Update::Put(slice) => slices.extend([entry(slice)]),
                Update::Removed(slice) => drop(slices.remove(&slice.key)),
            }
            let servers: Vec<_> = slices.values().flatten().cloned().collect();
            if !servers.is_empty() && servers != self.learnt_servers {
                self.learnt_servers = servers;
                failover.set_servers(self.servers());
                self.save(&data).unwrap_or_else(|error| tracing::warn!("{error:#}"));
            }
        }
    }
}

fn servers_in(slice: &Object) -> Vec<Endpoint> {
    let slice = slice.content();
    let Ok(port) = u16::try_from(slice["ports"][0]["port"].int()) else { return Vec::new() };
    let hosts = slice["endpoints"].items().iter().filter_map(|endpoint| endpoint["addresses"][0].as_str());
    hosts.map(|host| Endpoint { host: host.into(), port }).collect()
}
