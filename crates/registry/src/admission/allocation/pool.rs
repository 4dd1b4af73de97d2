//! The ranges that addresses and ports come from.

use std::fmt;
use std::net::Ipv4Addr;
use std::ops::Range;

use berth_api::allocation::{Slot, usable_addresses};
use berth_api::resource::SERVICE_CIDRS;
use berth_api::{JsonExt, Query};

use crate::Registry;
use crate::strategy::cluster::SERVICE_RANGE;

const NODE_PORTS: Range<u32> = 30_000..32_768;

pub enum Pool {
    Addresses(Vec<Range<u32>>),
    Ports,
}

impl Pool {
    pub fn of(slot: Slot, registry: &Registry) -> Self {
        match slot {
            Slot::Address(_) => Self::addresses(registry),
            Slot::Port(_) => Self::Ports,
        }
    }

    /// The cluster's own range, and those that further ServiceCIDRs add.
    pub fn addresses(registry: &Registry) -> Self {
        let mut blocks = Vec::from_iter(usable_addresses(SERVICE_RANGE));
        for range in registry.store.list(&Query::all(SERVICE_CIDRS)).items.iter().filter(|it| !it.is_deleting()) {
            blocks.extend(range.value()["spec"]["cidrs"].items().iter().filter_map(|it| usable_addresses(it.text())));
        }
        blocks.sort_by_key(|block| (block.start, block.end));
        blocks.dedup();
        Self::Addresses(blocks)
    }

    fn blocks(&self) -> &[Range<u32>] {
        match self {
            Self::Addresses(blocks) => blocks,
            Self::Ports => std::slice::from_ref(&NODE_PORTS),
        }
    }

    pub fn contains(&self, slot: Slot) -> bool {
        let number = match slot {
            Slot::Address(address) => address.to_bits(),
            Slot::Port(port) => port.into(),
        };
        self.blocks().iter().any(|block| block.contains(&number))
    }

    /// Every slot, from a random one on. The low end of a block comes last, since people pick from there by hand.
    pub fn candidates(&self, random: u32) -> Box<dyn Iterator<Item = Slot> + Send + '_> {
        let numbers = self.blocks().iter().flat_map(move |block| {
            let size = block.end - block.start;
            let low = if matches!(self, Self::Ports) { size / 32 } else { (size / 16).clamp(16, 256) };
            let high = block.start + if low < size { low } else { 0 };
            let first = high + random.checked_rem(block.end - high).unwrap_or(0);
            (first..block.end).chain(high..first).chain(block.start..high)
        });
        Box::new(numbers.map(move |number| match self {
            Self::Addresses(_) => Slot::Address(number.into()),
            Self::Ports => Slot::Port(number as u16),
        }))
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |block: &Range<u32>| match self {
            Self::Addresses(_) => format!("{}-{}", Ipv4Addr::from(block.start), Ipv4Addr::from(block.end - 1)),
            Self::Ports => format!("{}-{}", block.start, block.end - 1),
        };
        f.write_str(&self.blocks().iter().map(spell).collect::<Vec<_>>().join(", "))
    }
}
