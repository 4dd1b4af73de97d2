//! What a node's links and table are called. A later berth finds them by these names, so they may never change.

use std::net::Ipv4Addr;

use berth_api::stable_hash;

/// Of every link that any berth makes.
pub const PREFIX: &str = "berth";

#[derive(Clone)]
pub struct Names {
    /// The table has this name too.
    pub bridge: String,
    pub tunnel: String,
    /// The bridge of a server's local machines, and its table.
    pub hub: String,
    /// The node's own, in a block that is set aside for tests and so is no real host's.
    pub address: Ipv4Addr,
}

impl Names {
    pub fn of(owner: &str) -> Self {
        let hash = stable_hash(owner) as u32;
        let address = Ipv4Addr::new(198, 19, (hash >> 8) as u8 % 128, 1 + hash as u8 % 254);
        let bridge = format!("{PREFIX}{hash:08x}");
        Self { tunnel: format!("{bridge}x"), hub: format!("{bridge}m"), bridge, address }
    }

    pub fn hub_port(&self, port: u8) -> String {
        format!("{}{port:02x}", self.bridge)
    }
}

pub fn pod_link(pod_uid: &str) -> String {
    format!("{PREFIX}{:010x}", stable_hash(pod_uid) >> 24)
}

/// It follows from the address, so that a reused address leaves no stale ARP entry behind.
pub fn hardware_address(address: Ipv4Addr) -> Vec<u8> {
    [0x02, 0xbe].into_iter().chain(address.octets()).collect()
}
