//! A node's network: the bridge that its pods are on, Services, network policies, DNS, and tunnels to other nodes.
//!
//! `follower` turns what the cluster says into `facts`. From those, `rules` and `dns::zone` are pure, and `keeper` makes
//! the kernel agree.

mod addresses;
mod api;
mod bridge;
mod dns;
mod facts;
mod follower;
mod forwarding;
mod gate;
mod health;
mod hub;
mod keeper;
mod names;
mod netfilter;
mod netlink;
mod overlay;
mod rules;
mod table;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use berth_api::network::{Cidr, POD_RANGE_LABEL};
use berth_api::{Client, Clock};
use parking_lot::RwLock;

pub use api::{API_NAMES, advertise, advertise_instead, api_endpoint, relay};
pub use bridge::Bridge;
pub use hub::Hub;
pub use netlink::Netlink;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}: {source}")]
    System { action: &'static str, source: std::io::Error },
    #[error("every range in 10.224.0.0/11 is in use on this machine")]
    NoRange,
    #[error("no address is left in {0}; delete some pods")]
    NoAddress(Cidr),
    #[error("the node's network is not ready: it needs the API, and an IPv4 range in the Node's spec.podCIDR")]
    NotReady,
    #[error("a NetworkPolicy selects the pod and cannot be enforced: {0}")]
    Unenforced(String),
    #[error("{0}")]
    Other(String),
}

fn cannot(action: &'static str) -> impl Fn(std::io::Error) -> Error {
    move |source| Error::System { action, source }
}

pub struct Settings {
    /// A name that tells the nodes on one machine apart.
    pub owner: String,
    pub node: String,
    /// It must already know the addresses of running pods. `None` if CNI plugins connect the pods.
    pub bridge: Option<Arc<Bridge>>,
    /// Where the API listens, if that is in this process.
    pub local_api: Option<SocketAddr>,
}

pub struct Network {
    /// Where pods find the node's own services: DNS, and an API that listens on loopback.
    pub address: Ipv4Addr,
    /// For the Node to be registered with.
    pub labels: Vec<(String, String)>,
}

impl Network {
    /// It runs until the runtime ends. Links and rules outlive it, until `Bridge::remove`.
    pub async fn start(client: Arc<dyn Client>, clock: Clock, settings: Settings) -> Result<Self, Error> {
        let (host, names) = (Netlink::open()?, names::Names::of(&settings.owner));
        let index = bridge::ensure_link(&host, &names).await?;
        host.add_address(index, names.address, 32).await?;
        if let Some(api) = settings.local_api.filter(|api| api.ip().is_loopback()) {
            let listener = tokio::net::TcpListener::bind((names.address, api.port())).await;
            tokio::spawn(relay(listener.map_err(cannot("offer the API to pods"))?, api));
        }
        let facts = Arc::new(RwLock::new(facts::Facts::new(&settings.node)));
        let dns_port = dns::serve(names.address, facts.clone()).await.map_err(cannot("serve DNS"))?;
        let wish = settings.bridge.as_ref().map(|bridge| (POD_RANGE_LABEL.into(), bridge.range().first.to_string()));
        let network = Self { address: names.address, labels: wish.into_iter().collect() };
        let site = keeper::Site { host, names, index, dns_port, bridge: settings.bridge.clone() };
        let (jobs, is_ready) = keeper::start(site, facts.clone(), client.clone(), clock);
        let (gate, admissions) = gate::Gate::new(is_ready, jobs.clone());
        if let Some(bridge) = settings.bridge {
            bridge.guard_with(gate);
        }
        tokio::spawn(follower::run(client, facts, admissions, jobs));
        Ok(network)
    }
}
