//! The node's nftables rules, as a pure function of the facts.

mod hooks;
mod policies;
mod script;
mod services;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use berth_api::network::Cidr;

use crate::facts::{Facts, Pod};
use crate::names::Names;
pub use hooks::for_hub;
pub use script::{Ruleset, UdpRoutes};

/// The bit that asks for a packet's source to be rewritten. Other service proxies use the same.
const MASQUERADE_BIT: &str = "0x4000";

/// What the rules depend on, beside the cluster.
pub struct Setup<'a> {
    pub names: &'a Names,
    /// `None` if CNI plugins connect the pods.
    pub range: Option<Cidr>,
    /// The UID of the pod at each address.
    pub holders: &'a BTreeMap<Ipv4Addr, String>,
    pub dns_port: u16,
    pub filters_bridges: bool,
    /// The machine's links that forward only for pods.
    pub opened_links: Vec<u32>,
}

impl Setup<'_> {
    fn pods<'a>(&'a self, facts: &'a Facts) -> impl Iterator<Item = (Ipv4Addr, &'a Pod)> {
        self.holders.iter().filter_map(|(address, uid)| Some((*address, facts.pods.get(uid.as_str())?)))
    }
}

pub fn generate(facts: &Facts, setup: &Setup) -> Ruleset {
    let mut rules = Ruleset::default();
    services::add(&mut rules, facts, setup);
    hooks::add_translation(&mut rules, setup);
    if let Some(range) = setup.range {
        let isolates_any = policies::add(&mut rules, facts, setup);
        hooks::add_guard(&mut rules, facts, setup, range);
        hooks::add_filters(&mut rules, setup, range, isolates_any);
    }
    rules
}
