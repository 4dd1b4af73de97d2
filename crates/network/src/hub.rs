//! The bridge that joins local machines, which are network namespaces, to each other and to their host.

use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd};

use berth_api::network::Cidr;
use berth_api::stable_hash;
use rtnetlink::packet_route::link::{InfoData, InfoVeth};
use rtnetlink::{LinkBridge, LinkUnspec, LinkVeth, RouteMessageBuilder};

use crate::addresses::{claims, free_range, gateway};
use crate::forwarding::{self, Forwarding};
use crate::names::{Names, hardware_address};
use crate::table::{self, Table};
use crate::{Error, Netlink, bridge, rules};

/// Set aside for tests, and so no real host's. Each hub takes a /24 of it.
const BLOCK: Cidr = Cidr { first: Ipv4Addr::new(198, 19, 128, 0), length: 17 };
const RANGE_LENGTH: u8 = 24;
const MACHINE_LINK: &str = "eth0";

pub struct Hub {
    host: Netlink,
    names: Names,
    index: u32,
    range: Cidr,
}

/// The host's address on the hub, if `address` is a local machine's.
pub(crate) fn host_of(address: Ipv4Addr) -> Option<Ipv4Addr> {
    BLOCK.contains(address).then(|| gateway(Cidr::around(address, RANGE_LENGTH)))
}

async fn routed(host: &Netlink) -> Result<Vec<Cidr>, Error> {
    Ok(host.routes().await?.into_iter().map(|route| route.range).collect())
}

/// The search starts from the owner's name, so that a cluster's machines tend to get their old addresses back.
fn unused_range(owner: &str, routed: &[Cidr]) -> Option<Cidr> {
    let ranges = (128..=255).map(|third| Cidr::around(Ipv4Addr::new(198, 19, third, 0), RANGE_LENGTH));
    let mut ranges = ranges.clone().skip(stable_hash(owner) as usize % 128).chain(ranges);
    ranges.find(|range| !routed.iter().any(|route| claims(*route, *range)))
}

impl Hub {
    /// The places that a machine can have. Each is the last part of an address.
    pub const PORTS: std::ops::RangeInclusive<u8> = 2..=254;

    /// Finds or makes the hub of `owner`, the name under which the server's own node has its links.
    pub async fn open(owner: &str) -> Result<Self, Error> {
        let (host, names) = (Netlink::open()?, Names::of(owner));
        if host.index_of(&names.hub).await.is_err() {
            host.add_link(LinkBridge::new(&names.hub).address(hardware_address(names.address)).up().build()).await?;
        }
        let index = host.index_of(&names.hub).await?;
        let range = match host.addresses().await?.into_iter().find(|it| it.link == index) {
            Some(held) => Cidr::around(held.address, held.length),
            None => unused_range(owner, &routed(&host).await?)
                .ok_or_else(|| Error::Other(format!("every range in {BLOCK} is in use on this host")))?,
        };
        host.add_address(index, gateway(range), range.length).await?;
        forwarding::open_own(&names.hub, false)?;
        let hub = Self { host, names, index, range };
        if let Err(error) = hub.open_way_out().await {
            tracing::warn!("local machines reach nothing beyond this host: {error}");
        }
        Ok(hub)
    }

    async fn open_way_out(&self) -> Result<(), Error> {
        let forwarding = Forwarding::plan(&self.host).await?;
        let rules = rules::for_hub(&self.names.hub, self.range, &forwarding.links());
        Table::new(self.names.hub.clone()).write(rules, Default::default()).await.map_err(Error::Other)?;
        forwarding.open_uplinks(&self.host, self.index).await
    }

    /// Undoes the hub of `owner`, as far as it exists.
    pub async fn remove(owner: &str) -> Result<(), Error> {
        let (host, name) = (Netlink::open()?, Names::of(owner).hub);
        forwarding::restore(&host, &name).await?;
        host.delete_link(&name).await?;
        table::remove(&name).await.map_err(Error::Other)
    }

    /// The link would also go with the machine's namespace, but only in the kernel's own time.
    pub async fn disconnect(owner: &str, port: u8) -> Result<(), Error> {
        Netlink::open()?.delete_link(&Names::of(owner).hub_port(port)).await
    }

    /// The host's own.
    pub fn address(&self) -> Ipv4Addr {
        gateway(self.range)
    }

    /// `inside` talks to the machine's new network namespace, which `namespace` refers to.
    pub async fn connect(&self, port: u8, namespace: BorrowedFd<'_>, inside: &Netlink) -> Result<Ipv4Addr, Error> {
        let address = Ipv4Addr::from_bits(self.range.first.to_bits() | u32::from(port));
        let (name, mtu) = (self.names.hub_port(port), self.host.narrowest_mtu().await?);
        self.host.delete_link(&name).await?;
        let peer = LinkUnspec::new_with_name(MACHINE_LINK).address(hardware_address(address)).mtu(mtu);
        let peer = InfoVeth::Peer(peer.setns_by_fd(namespace.as_raw_fd()).build());
        let pair = LinkVeth::new(&name, MACHINE_LINK).set_info_data(InfoData::Veth(peer)).mtu(mtu);
        self.host.add_link(pair.controller(self.index).up().build()).await?;

        inside.add_address(inside.index_of(MACHINE_LINK).await?, address, self.range.length).await?;
        for link in ["lo", MACHINE_LINK] {
            inside.set_link(LinkUnspec::new_with_name(link).up().build()).await?;
        }
        inside.add_route(RouteMessageBuilder::<Ipv4Addr>::new().gateway(self.address()).build()).await?;
        Ok(address)
    }

    /// Has the machine's node, whose links are `owner`'s, ask for pod addresses that the host does not route yet. From
    /// the inside it cannot see those of the host's other clusters.
    pub async fn suggest_pod_range(&self, owner: &str, inside: &Netlink) -> Result<(), Error> {
        let range = free_range(stable_hash(owner) as u32, &routed(&self.host).await?).ok_or(Error::NoRange)?;
        inside.add_address(bridge::ensure_link(inside, &Names::of(owner)).await?, gateway(range), range.length).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_in_use_is_passed_over() {
        let first = unused_range("owner", &[]).unwrap();
        assert!(unused_range("owner", &[first]).is_some_and(|second| second != first && BLOCK.overlaps(second)));
        assert_eq!(unused_range("owner", &[BLOCK]), None);
    }
}
