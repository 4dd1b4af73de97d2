//! Which range a node would like, and which pod has which address.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use berth_api::network::Cidr;

/// Routes wider than this, such as a VPN's, do not count as a use of the addresses under them.
const WIDEST_CLAIM: u8 = 16;

pub fn claims(route: Cidr, range: Cidr) -> bool {
    route.length >= WIDEST_CLAIM && route.overlaps(range)
}

/// The search starts from the bridge's link index, so that clusters that start together choose differently.
pub fn free_range(link_index: u32, routed: &[Cidr]) -> Option<Cidr> {
    let mut ranges = Cidr::pod_ranges().skip(link_index as usize % 256).chain(Cidr::pod_ranges());
    ranges.find(|range| !routed.iter().any(|route| claims(*route, *range)))
}

pub fn gateway(range: Cidr) -> Ipv4Addr {
    Ipv4Addr::from_bits(range.first.to_bits() | 1)
}

pub fn broadcast(range: Cidr) -> Ipv4Addr {
    Ipv4Addr::from_bits(range.first.to_bits() | u32::MAX.checked_shr(range.length.into()).unwrap_or(0))
}

pub struct Addresses {
    pub range: Cidr,
    pub holders: BTreeMap<Ipv4Addr, String>,
    last_given: u32,
}

impl Addresses {
    pub fn new(range: Cidr) -> Self {
        Self { range, holders: BTreeMap::new(), last_given: 0 }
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
        let (first, end) = (gateway(self.range).to_bits().saturating_add(1), broadcast(self.range).to_bits());
        let next = self.last_given.saturating_add(1).max(first).min(end);
        let mut candidates = (next..end).chain(first..next).map(Ipv4Addr::from_bits);
        let address = candidates.find(|address| !self.holders.contains_key(address))?;
        self.last_given = address.to_bits();
        self.reserve(holder, address);
        Some(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_in_use_is_passed_over() {
        let routed = ["10.0.0.0/8", "10.244.0.0/16", "10.245.0.128/25"].map(|route| route.parse().unwrap());
        assert_eq!(free_range(3, &routed), "10.245.1.0/24".parse().ok());
    }

    #[test]
    fn addresses_run_out_and_come_back() {
        let mut addresses = Addresses::new("10.244.0.0/24".parse().unwrap());
        assert_eq!((0..300).filter_map(|pod| addresses.allocate(&pod.to_string())).count(), 253);
        addresses.release("5");
        assert_eq!(addresses.allocate("new"), Some([10, 244, 0, 7].into()));
    }
}
