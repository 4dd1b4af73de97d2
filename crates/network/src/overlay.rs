//! The VXLAN tunnel to the other nodes. A lone node has none.
//!
//! Each node's end has the first address of its range, and a hardware address that follows from that. So nothing is
//! learned or flooded, and a Node says all that its peers need.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use berth_api::network::Cidr;
use rtnetlink::packet_route::route::RouteMessage;
use rtnetlink::{LinkUnspec, LinkVxlan, RouteMessageBuilder};

use crate::keeper::Site;
use crate::names::hardware_address;
use crate::{Error, forwarding};

pub const PORT: u16 = 4789;
pub const OVERHEAD_BYTES: u32 = 50;

#[derive(Clone, PartialEq)]
pub struct Tunnels {
    /// Tells the cluster's traffic from that of others between the same machines.
    pub id: u32,
    pub address: Ipv4Addr,
    pub range: Cidr,
    /// The address of the machine that has each range.
    pub peers: BTreeMap<Cidr, Ipv4Addr>,
}

#[derive(Default)]
pub struct Overlay {
    /// What was last carried out in full, and whether there were rules.
    done: Option<(Option<Tunnels>, bool)>,
}

fn route(index: u32, range: Cidr) -> RouteMessage {
    let route = RouteMessageBuilder::<Ipv4Addr>::new().destination_prefix(range.first, range.length);
    route.gateway(range.first).output_interface(index).onlink().build()
}

impl Overlay {
    pub async fn update(&mut self, site: &Site, plan: Option<Tunnels>, has_rules: bool) -> Result<(), Error> {
        let wanted = (plan, has_rules);
        if self.done.as_ref() == Some(&wanted) {
            return Ok(());
        }
        let known = self.done.take().and_then(|(plan, _)| plan).map(|plan| plan.peers).unwrap_or_default();
        match &wanted.0 {
            None => site.host.delete_link(&site.names.tunnel).await?,
            Some(plan) => {
                let index = ensure_link(site, plan).await?;
                forwarding::open_own(&site.names.tunnel, has_rules)?;
                update_peers(site, index, &known, &plan.peers).await?;
            }
        }
        self.done = Some(wanted);
        Ok(())
    }
}

/// One that an earlier process made is kept if it fits, so that a restart drops no packet.
async fn ensure_link(site: &Site, plan: &Tunnels) -> Result<u32, Error> {
    let (Site { host, names, bridge, .. }, Tunnels { id, address, range, .. }) = (site, plan);
    let description = format!("network {id} from {address} for {range}");
    if let Some(link) = host.link(&names.tunnel).await.ok().filter(|link| link.alias == description) {
        return Ok(link.index);
    }
    host.delete_link(&names.tunnel).await?;
    let link = LinkVxlan::new(&names.tunnel, *id).local(*address).port(PORT).learning(false);
    let link = bridge.iter().fold(link, |link, bridge| link.mtu(bridge.mtu));
    host.add_link(link.address(hardware_address(range.first)).up().build()).await?;
    let index = host.index_of(&names.tunnel).await?;
    host.add_address(index, range.first, 32).await?;
    host.set_link(LinkUnspec::new_with_index(index).alias(description).build()).await.map(|()| index)
}

async fn update_peers(
    Site { host, .. }: &Site,
    index: u32,
    known: &BTreeMap<Cidr, Ipv4Addr>,
    peers: &BTreeMap<Cidr, Ipv4Addr>,
) -> Result<(), Error> {
    let routes = host.routes().await?.into_iter().filter(|route| route.link == index && route.range.length < 32);
    let routed: std::collections::BTreeSet<_> = routes.map(|route| route.range).collect();
    for range in routed.iter().filter(|range| !peers.contains_key(range)) {
        host.delete_route(route(index, *range)).await?;
        host.forget_far_end(index, range.first).await;
    }
    // One node that cannot be routed to must not cut off the rest.
    let mut outcome = Ok(());
    for (range, machine) in peers.iter().filter(|(range, it)| known.get(range) != Some(it) || !routed.contains(range)) {
        let mut added = host.set_far_end(index, range.first, *machine).await;
        if !routed.contains(range) {
            added = added.and(host.add_route(route(index, *range)).await);
        }
        let explain = |error| Error::Other(format!("the pods in {range}, on {machine}, are out of reach: {error}"));
        outcome = outcome.and(added.map_err(explain));
    }
    outcome
}
