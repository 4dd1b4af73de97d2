//! The few netlink calls that berth makes, with errors that say which one failed.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use futures_util::TryStreamExt;
use rtnetlink::packet_route::address::AddressAttribute;
use rtnetlink::packet_route::link::LinkMessage;
use rtnetlink::packet_route::route::{RouteAddress, RouteAttribute};
use rtnetlink::{Handle, RouteMessageBuilder};
use tokio::task::JoinHandle;

use crate::Error;

pub struct Netlink {
    handle: Handle,
    connection: JoinHandle<()>,
}

fn failed(action: &'static str) -> impl Fn(rtnetlink::Error) -> Error {
    move |error| match error {
        rtnetlink::Error::NetlinkError(message) => Error::Netlink { action, source: message.to_io() },
        other => Error::Netlink { action, source: io::Error::other(other) },
    }
}

impl Netlink {
    /// Talks to the network namespace that the calling thread is in now. Needs a tokio runtime.
    pub fn open() -> Result<Self, Error> {
        let (connection, handle, _) =
            rtnetlink::new_connection().map_err(|source| Error::Netlink { action: "open netlink", source })?;
        Ok(Self { handle, connection: tokio::spawn(connection) })
    }

    pub(crate) async fn index_of(&self, name: &str) -> Result<u32, Error> {
        let links: Vec<_> =
            self.handle.link().get().match_name(name).execute().try_collect().await.map_err(failed("find a link"))?;
        links
            .first()
            .map(|link| link.header.index)
            .ok_or_else(|| failed("find a link")(rtnetlink::Error::RequestFailed))
    }

    pub(crate) async fn add_link(&self, link: LinkMessage) -> Result<(), Error> {
        self.handle.link().add(link).execute().await.map_err(failed("create a link"))
    }

    pub(crate) async fn set_link(&self, link: LinkMessage) -> Result<(), Error> {
        self.handle.link().set(link).execute().await.map_err(failed("bring up a link"))
    }

    /// A link that is not there, or goes meanwhile, is fine.
    pub(crate) async fn delete_link(&self, name: &str) -> Result<(), Error> {
        let Ok(index) = self.index_of(name).await else { return Ok(()) };
        match self.handle.link().del(index).execute().await {
            Err(error) if self.index_of(name).await.is_ok() => Err(failed("delete a link")(error)),
            _ => Ok(()),
        }
    }

    pub(crate) async fn address_of(&self, index: u32) -> Result<Option<Ipv4Addr>, Error> {
        let request = self.handle.address().get().set_link_index_filter(index);
        let messages: Vec<_> = request.execute().try_collect().await.map_err(failed("list addresses"))?;
        Ok(messages.iter().flat_map(|message| &message.attributes).find_map(|attribute| match attribute {
            AddressAttribute::Address(IpAddr::V4(address)) => Some(*address),
            _ => None,
        }))
    }

    pub(crate) async fn add_address(&self, index: u32, address: Ipv4Addr, prefix_length: u8) -> Result<(), Error> {
        self.handle
            .address()
            .add(index, address.into(), prefix_length)
            .execute()
            .await
            .map_err(failed("add an address"))
    }

    pub(crate) async fn routed_ranges(&self) -> Result<Vec<(Ipv4Addr, u8)>, Error> {
        let request = self.handle.route().get(RouteMessageBuilder::<Ipv4Addr>::new().build());
        let routes: Vec<_> = request.execute().try_collect().await.map_err(failed("list routes"))?;
        let ranges = routes.iter().flat_map(|route| {
            route.attributes.iter().filter_map(|attribute| match attribute {
                RouteAttribute::Destination(RouteAddress::Inet(network)) => {
                    Some((*network, route.header.destination_prefix_length))
                }
                _ => None,
            })
        });
        Ok(ranges.collect())
    }

    pub(crate) async fn add_default_route(&self, gateway: Ipv4Addr) -> Result<(), Error> {
        let route = RouteMessageBuilder::<Ipv4Addr>::new().gateway(gateway).build();
        self.handle.route().add(route).execute().await.map_err(failed("add the default route"))
    }
}

/// An open socket would keep its namespace alive.
impl Drop for Netlink {
    fn drop(&mut self) {
        self.connection.abort();
    }
}
