//! Which range a node uses, and which pod has which address.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

pub const PREFIX_LENGTH: u8 = 24;

/// Routes wider than this, such as a VPN's, do not count as a use of the addresses under them.
const WIDEST_CLAIM: u8 = 16;

/// The search starts from the bridge's link index, so that clusters that start together choose differently.
pub fn free_gateway(link_index: u32, routed: &[(Ipv4Addr, u8)]) -> Option<Ipv4Addr> {
    let overlaps = |gateway: Ipv4Addr, &(network, length): &(Ipv4Addr, u8)| {
        length >= WIDEST_CLAIM && (gateway.to_bits() ^ network.to_bits()) >> (32 - length.min(PREFIX_LENGTH)) == 0
    };
    let thirds = (0..=255_u8).map(|step| step.wrapping_add(link_index as u8));
    let mut gateways =
        (244..=255).flat_map(|second| thirds.clone().map(move |third| Ipv4Addr::new(10, second, third, 1)));
    gateways.find(|gateway| !routed.iter().any(|route| overlaps(*gateway, route)))
}

pub struct Addresses {
    gateway: Ipv4Addr,
    holders: BTreeMap<Ipv4Addr, String>,
    last_given: u8,
}

impl Addresses {
    pub fn new(gateway: Ipv4Addr) -> Self {
        Self { gateway, holders: BTreeMap::new(), last_given: 1 }
    }

    pub fn reserve(&mut self, holder: &str, address: Ipv4Addr) {
        self.holders.insert(address, holder.into());
    }

    pub fn release(&mut self, holder: &str) {
        self.holders.retain(|_, other| other != holder);
    }

    /// Goes round the range, so that an address rests as long as it can before its next use.
    pub fn allocate(&mut self, holder: &str) -> Option<Ipv4Addr> {
        self.release(holder);
        let [a, b, c, _] = self.gateway.octets();
        let mut candidates =
            (self.last_given + 1..=254).chain(2..=self.last_given).map(|last| Ipv4Addr::new(a, b, c, last));
        let address = candidates.find(|address| !self.holders.contains_key(address))?;
        self.last_given = address.octets()[3];
        self.reserve(holder, address);
        Some(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_in_use_is_passed_over() {
        let routed = [([10, 0, 0, 0].into(), 8), ([10, 244, 0, 0].into(), 16), ([10, 245, 3, 128].into(), 25)];
        assert_eq!(free_gateway(3, &routed), Some([10, 245, 4, 1].into()));
    }

    #[test]
    fn addresses_run_out_and_come_back() {
        let mut addresses = Addresses::new([10, 244, 0, 1].into());
        assert_eq!((0..300).filter_map(|pod| addresses.allocate(&pod.to_string())).count(), 253);
        addresses.release("5");
        assert_eq!(addresses.allocate("new"), Some([10, 244, 0, 7].into()));
    }
}
