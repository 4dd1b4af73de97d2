//! Connects pods to a bridge on their node, each with an address that the node can reach.

mod addresses;
mod netlink;

use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd};

use berth_api::stable_hash;
use parking_lot::Mutex;
use rtnetlink::packet_route::link::{InfoData, InfoVeth};
use rtnetlink::{LinkBridge, LinkUnspec, LinkVeth};

use addresses::{Addresses, PREFIX_LENGTH};
pub use netlink::Netlink;

const POD_LINK: &str = "eth0";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}: {source}")]
    Netlink { action: &'static str, source: std::io::Error },
    #[error("every range from 10.244.0.0 up is in use on this machine")]
    NoRange,
    #[error("no address is left in {0}/{PREFIX_LENGTH}; delete some pods")]
    NoAddress(Ipv4Addr),
}

pub struct Bridge {
    host: Netlink,
    index: u32,
    gateway: Ipv4Addr,
    addresses: Mutex<Addresses>,
}

fn bridge_name(owner: &str) -> String {
    format!("berth{:08x}", stable_hash(owner) as u32)
}

fn link_name(pod_uid: &str) -> String {
    format!("berth{:010x}", stable_hash(pod_uid) >> 24)
}

/// It follows from the address, so that a reused address leaves no stale ARP entry behind.
fn hardware_address(address: Ipv4Addr) -> Vec<u8> {
    [0x02, 0xbe].into_iter().chain(address.octets()).collect()
}

impl Bridge {
    /// Finds or makes the bridge of `owner`, a name that tells the clusters on one machine apart.
    pub async fn open(owner: &str) -> Result<Self, Error> {
        let (host, name) = (Netlink::open()?, bridge_name(owner));
        if host.index_of(&name).await.is_err() {
            host.add_link(LinkBridge::new(&name).build()).await?;
        }
        let index = host.index_of(&name).await?;
        let gateway = match host.address_of(index).await? {
            Some(gateway) => gateway,
            None => {
                let gateway = addresses::free_gateway(index, &host.routed_ranges().await?).ok_or(Error::NoRange)?;
                host.add_address(index, gateway, PREFIX_LENGTH).await?;
                gateway
            }
        };
        host.set_link(LinkUnspec::new_with_index(index).address(hardware_address(gateway)).up().build()).await?;
        Ok(Self { host, index, gateway, addresses: Mutex::new(Addresses::new(gateway)) })
    }

    /// Deletes the bridge of `owner` and the links of the given pods, if they exist.
    pub async fn remove(owner: &str, pod_uids: &[String]) -> Result<(), Error> {
        let host = Netlink::open()?;
        for name in pod_uids.iter().map(|uid| link_name(uid)).chain([bridge_name(owner)]) {
            host.delete_link(&name).await?;
        }
        Ok(())
    }

    /// Marks the address of a pod that was connected before this process started.
    pub fn reserve(&self, pod_uid: &str, address: Ipv4Addr) {
        self.addresses.lock().reserve(pod_uid, address);
    }

    /// The link itself goes with the pod's namespace, in the background, which is far quicker than deleting it.
    pub fn release(&self, pod_uid: &str) {
        self.addresses.lock().release(pod_uid);
    }

    /// `inside` talks to the pod's network namespace, which `namespace` refers to.
    pub async fn connect(&self, pod_uid: &str, namespace: BorrowedFd<'_>, inside: &Netlink) -> Result<Ipv4Addr, Error> {
        let address = self.addresses.lock().allocate(pod_uid).ok_or(Error::NoAddress(self.gateway))?;
        let name = link_name(pod_uid);
        self.host.delete_link(&name).await?;
        let peer =
            LinkUnspec::new_with_name(POD_LINK).address(hardware_address(address)).setns_by_fd(namespace.as_raw_fd());
        let pair = LinkVeth::new(&name, POD_LINK).set_info_data(InfoData::Veth(InfoVeth::Peer(peer.build())));
        self.host.add_link(pair.controller(self.index).up().build()).await?;

        let index = inside.index_of(POD_LINK).await?;
        inside.add_address(index, address, PREFIX_LENGTH).await?;
        for link in ["lo", POD_LINK] {
            inside.set_link(LinkUnspec::new_with_name(link).up().build()).await?;
        }
        inside.add_default_route(self.gateway).await?;
        Ok(address)
    }
}
