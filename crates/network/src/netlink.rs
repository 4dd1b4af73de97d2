//! The few calls on links, addresses and routes that berth makes, with errors that say which one failed.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use berth_api::network::Cidr;
use futures_util::TryStreamExt;
use rtnetlink::packet_route::address::AddressAttribute;
use rtnetlink::packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use rtnetlink::packet_route::neighbour::NeighbourFlags;
use rtnetlink::packet_route::route::{RouteAddress, RouteAttribute, RouteMessage};
use rtnetlink::{Handle, NeighbourAddRequest, RouteMessageBuilder};
use tokio::task::JoinHandle;

use crate::names::PREFIX;
use crate::{Error, cannot};

const USUAL_MTU: u32 = 1500;

pub struct Netlink {
    handle: Handle,
    connection: JoinHandle<()>,
}

#[derive(Default)]
pub struct Link {
    pub index: u32,
    pub name: String,
    pub alias: String,
    pub mtu: u32,
    is_loopback: bool,
}

pub struct Address {
    pub link: u32,
    pub address: Ipv4Addr,
    pub length: u8,
}

pub struct Route {
    pub link: u32,
    pub range: Cidr,
}

fn failed(action: &'static str) -> impl Fn(rtnetlink::Error) -> Error {
    move |error| match error {
        rtnetlink::Error::NetlinkError(message) => cannot(action)(message.to_io()),
        other => cannot(action)(io::Error::other(other)),
    }
}

impl From<LinkMessage> for Link {
    fn from(message: LinkMessage) -> Self {
        let is_loopback = message.header.flags.contains(LinkFlags::Loopback);
        let mut link = Self { index: message.header.index, is_loopback, ..Self::default() };
        for attribute in message.attributes {
            match attribute {
                LinkAttribute::IfName(name) => link.name = name,
                LinkAttribute::IfAlias(alias) => link.alias = alias,
                LinkAttribute::Mtu(mtu) => link.mtu = mtu,
                _ => {}
            }
        }
        link
    }
}

impl From<RouteMessage> for Route {
    fn from(message: RouteMessage) -> Self {
        let range = Cidr { first: Ipv4Addr::UNSPECIFIED, length: message.header.destination_prefix_length };
        let mut route = Self { link: 0, range };
        for attribute in message.attributes {
            match attribute {
                RouteAttribute::Destination(RouteAddress::Inet(first)) => route.range.first = first,
                RouteAttribute::Oif(link) => route.link = link,
                _ => {}
            }
        }
        route
    }
}

impl Netlink {
    /// Talks to the network namespace that the calling thread is in now. Needs a tokio runtime.
    pub fn open() -> Result<Self, Error> {
        let (connection, handle, _) = rtnetlink::new_connection().map_err(cannot("open netlink"))?;
        Ok(Self { handle, connection: tokio::spawn(connection) })
    }

    pub(crate) async fn link(&self, name: &str) -> Result<Link, Error> {
        let links: Vec<_> =
            self.handle.link().get().match_name(name).execute().try_collect().await.map_err(failed("find a link"))?;
        links.into_iter().next().map(Link::from).ok_or_else(|| failed("find a link")(rtnetlink::Error::RequestFailed))
    }

    pub(crate) async fn index_of(&self, name: &str) -> Result<u32, Error> {
        Ok(self.link(name).await?.index)
    }

    /// Those that have an IPv4 address.
    pub(crate) async fn links(&self) -> Result<Vec<Link>, Error> {
        let mut links = Vec::new();
        for index in self.addresses().await?.iter().map(|it| it.link).collect::<std::collections::BTreeSet<_>>() {
            // It may have gone just now.
            let found: Result<Vec<_>, _> = self.handle.link().get().match_index(index).execute().try_collect().await;
            links.extend(found.into_iter().flatten().map(Link::from));
        }
        Ok(links)
    }

    /// The links through which the machine reaches others.
    pub(crate) async fn uplinks(&self) -> Result<Vec<Link>, Error> {
        Ok(self.links().await?.into_iter().filter(|link| !link.is_loopback && !link.name.starts_with(PREFIX)).collect())
    }

    pub(crate) async fn narrowest_mtu(&self) -> Result<u32, Error> {
        Ok(self.uplinks().await?.iter().map(|link| link.mtu).min().unwrap_or(USUAL_MTU))
    }

    pub(crate) async fn add_link(&self, link: LinkMessage) -> Result<(), Error> {
        self.handle.link().add(link).execute().await.map_err(failed("create a link"))
    }

    pub(crate) async fn set_link(&self, link: LinkMessage) -> Result<(), Error> {
        self.handle.link().set(link).execute().await.map_err(failed("set up a link"))
    }

    pub(crate) async fn set_port(&self, port: LinkMessage) -> Result<(), Error> {
        self.handle.link().set_port(port).execute().await.map_err(failed("set up a port of the bridge"))
    }

    /// A link that is not there, or goes meanwhile, is fine.
    pub(crate) async fn delete_link(&self, name: &str) -> Result<(), Error> {
        let Ok(index) = self.index_of(name).await else { return Ok(()) };
        match self.handle.link().del(index).execute().await {
            Err(error) if self.index_of(name).await.is_ok() => Err(failed("delete a link")(error)),
            _ => Ok(()),
        }
    }

    pub(crate) async fn addresses(&self) -> Result<Vec<Address>, Error> {
        let messages: Vec<_> =
            self.handle.address().get().execute().try_collect().await.map_err(failed("list addresses"))?;
        let addresses = messages.iter().flat_map(|message| {
            message.attributes.iter().filter_map(|attribute| match attribute {
                AddressAttribute::Local(IpAddr::V4(address)) => {
                    Some(Address { link: message.header.index, address: *address, length: message.header.prefix_len })
                }
                _ => None,
            })
        });
        Ok(addresses.collect())
    }

    /// It may be there already.
    pub(crate) async fn add_address(&self, index: u32, address: Ipv4Addr, length: u8) -> Result<(), Error> {
        let request = self.handle.address().add(index, address.into(), length).replace();
        request.execute().await.map_err(failed("add an address"))
    }

    pub(crate) async fn delete_address(&self, index: u32, address: Ipv4Addr, length: u8) -> Result<(), Error> {
        let message = self.handle.address().add(index, address.into(), length).message_mut().clone();
        self.handle.address().del(message).execute().await.map_err(failed("delete an address"))
    }

    pub(crate) async fn routes(&self) -> Result<Vec<Route>, Error> {
        let request = self.handle.route().get(RouteMessageBuilder::<Ipv4Addr>::new().build());
        request.execute().map_ok(Route::from).try_collect().await.map_err(failed("list routes"))
    }

    pub(crate) async fn add_route(&self, route: RouteMessage) -> Result<(), Error> {
        self.handle.route().add(route).execute().await.map_err(failed("add a route"))
    }

    pub(crate) async fn delete_route(&self, route: RouteMessage) -> Result<(), Error> {
        self.handle.route().del(route).execute().await.map_err(failed("delete a route"))
    }

    /// The entries by which a tunnel finds `neighbour`: its hardware address, and the machine that has that.
    fn far_end(&self, index: u32, neighbour: Ipv4Addr, machine: Ipv4Addr) -> [NeighbourAddRequest; 2] {
        let (entries, hardware) = (self.handle.neighbours(), crate::names::hardware_address(neighbour));
        [
            entries.add(index, neighbour.into()).link_layer_address(&hardware),
            entries.add_bridge(index, &hardware).destination(machine.into()).flags(NeighbourFlags::Own),
        ]
    }

    pub(crate) async fn set_far_end(&self, index: u32, neighbour: Ipv4Addr, machine: Ipv4Addr) -> Result<(), Error> {
        for entry in self.far_end(index, neighbour, machine) {
            entry.replace().execute().await.map_err(failed("add a node to the tunnel"))?;
        }
        Ok(())
    }

    /// With no route to it, an entry that stays does no harm.
    pub(crate) async fn forget_far_end(&self, index: u32, neighbour: Ipv4Addr) {
        for mut entry in self.far_end(index, neighbour, Ipv4Addr::UNSPECIFIED) {
            self.handle.neighbours().del(entry.message_mut().clone()).execute().await.ok();
        }
    }
}

/// An open socket would keep its namespace alive.
impl Drop for Netlink {
    fn drop(&mut self) {
        self.connection.abort();
    }
}
