//! Connects pods to a bridge on their node, each with an address that the node can reach.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::OnceLock;

use berth_api::network::Cidr;
use parking_lot::Mutex;
use rtnetlink::packet_route::link::{InfoData, InfoVeth};
use rtnetlink::{LinkBridge, LinkBridgePort, LinkUnspec, LinkVeth, RouteMessageBuilder};

use crate::addresses::{self, Addresses, gateway};
use crate::gate::Gate;
use crate::names::{self, Names, hardware_address};
use crate::{Error, Netlink, forwarding, overlay, table};

const POD_LINK: &str = "eth0";

pub struct Bridge {
    host: Netlink,
    index: u32,
    /// It leaves room for a tunnel even on a lone node, whose pods may live to see others join.
    pub(crate) mtu: u32,
    addresses: Mutex<Addresses>,
    gate: OnceLock<Gate>,
}

pub async fn ensure_link(host: &Netlink, names: &Names) -> Result<u32, Error> {
    if host.index_of(&names.bridge).await.is_err() {
        // Set on this bridge alone, these make traffic between its pods pass the rules.
        let bridge = LinkBridge::new(&names.bridge).nf_call_iptables(true).nf_call_ip6tables(true);
        host.add_link(bridge.address(hardware_address(names.address)).up().build()).await?;
    }
    host.index_of(&names.bridge).await
}

impl Bridge {
    /// Finds or makes the bridge of `owner`, a name that tells the nodes on one machine apart.
    pub async fn open(owner: &str) -> Result<Self, Error> {
        let host = Netlink::open()?;
        let index = ensure_link(&host, &Names::of(owner)).await?;
        let held = host.addresses().await?.into_iter().find(|it| it.link == index && it.length < 32);
        let range = match held {
            Some(held) => Cidr::around(held.address, held.length),
            None => {
                let routed: Vec<_> = host.routes().await?.into_iter().map(|route| route.range).collect();
                addresses::free_range(index, &routed).ok_or(Error::NoRange)?
            }
        };
        host.add_address(index, gateway(range), range.length).await?;
        let mtu = host.narrowest_mtu().await?.saturating_sub(overlay::OVERHEAD_BYTES);
        Ok(Self { host, index, mtu, addresses: Mutex::new(Addresses::new(range)), gate: OnceLock::new() })
    }

    /// Undoes the whole network of `owner`, with the links of the given pods, as far as it exists.
    pub async fn remove(owner: &str, pod_uids: &[String]) -> Result<(), Error> {
        let (host, names) = (Netlink::open()?, Names::of(owner));
        forwarding::restore(&host, &names.bridge).await?;
        for name in pod_uids.iter().map(|uid| names::pod_link(uid)).chain([names.tunnel, names.bridge.clone()]) {
            host.delete_link(&name).await?;
        }
        table::remove(&names.bridge).await.map_err(Error::Other)
    }

    /// Marks the address of a pod that was connected before this process started.
    pub fn reserve(&self, pod_uid: &str, address: Ipv4Addr) {
        self.addresses.lock().reserve(pod_uid, address);
    }

    /// The link itself goes with the pod's namespace, in the background, which is far quicker than deleting it.
    pub fn release(&self, pod_uid: &str) {
        self.addresses.lock().release(pod_uid);
        self.gate.get().into_iter().for_each(Gate::note_departure);
    }

    /// `inside` talks to the pod's network namespace, which `namespace` refers to.
    pub async fn connect(&self, pod_uid: &str, namespace: BorrowedFd<'_>, inside: &Netlink) -> Result<Ipv4Addr, Error> {
        let address = self.admit(pod_uid).await?;
        let (name, range) = (names::pod_link(pod_uid), self.range());
        self.host.delete_link(&name).await?;
        let peer = LinkUnspec::new_with_name(POD_LINK).address(hardware_address(address)).mtu(self.mtu);
        let peer = InfoVeth::Peer(peer.setns_by_fd(namespace.as_raw_fd()).build());
        let pair = LinkVeth::new(&name, POD_LINK).set_info_data(InfoData::Veth(peer)).mtu(self.mtu);
        self.host.add_link(pair.controller(self.index).up().build()).await?;
        // A Service may send a pod's request back to that pod.
        self.host.set_port(LinkBridgePort::new(self.host.index_of(&name).await?).hairpin(true).build()).await?;

        let index = inside.index_of(POD_LINK).await?;
        inside.add_address(index, address, range.length).await?;
        for link in ["lo", POD_LINK] {
            inside.set_link(LinkUnspec::new_with_name(link).up().build()).await?;
        }
        inside.add_route(RouteMessageBuilder::<Ipv4Addr>::new().gateway(gateway(range)).build()).await?;
        Ok(address)
    }

    async fn admit(&self, pod_uid: &str) -> Result<Ipv4Addr, Error> {
        let allocate = || {
            let mut addresses = self.addresses.lock();
            addresses.allocate(pod_uid).ok_or(Error::NoAddress(addresses.range))
        };
        let Some(gate) = self.gate.get() else { return allocate() };
        gate.await_network().await?;
        let address = allocate()?;
        gate.await_rules(pod_uid).await.map(|()| address).inspect_err(|_| self.release(pod_uid))
    }

    pub(crate) fn guard_with(&self, gate: Gate) {
        self.gate.get_or_init(|| gate);
    }

    pub(crate) fn range(&self) -> Cidr {
        self.addresses.lock().range
    }

    /// The UID of the pod at each address.
    pub(crate) fn holders(&self) -> BTreeMap<Ipv4Addr, String> {
        self.addresses.lock().holders.clone()
    }

    /// Takes the range that the cluster gave, which need not be the one that the node asked for.
    pub(crate) async fn move_to(&self, range: Cidr) -> Result<(), Error> {
        let old = self.range();
        self.host.delete_address(self.index, gateway(old), old.length).await?;
        self.host.add_address(self.index, gateway(range), range.length).await?;
        self.addresses.lock().range = range;
        Ok(())
    }
}
