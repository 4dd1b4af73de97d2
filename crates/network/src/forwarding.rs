//! The kernel settings that pods need, link by link.
//!
//! The bridge's alias lists the machine's links on which a berth turned forwarding on. So the record lasts exactly as long
//! as the setting, and each berth on the machine can see what the others need.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use rtnetlink::LinkUnspec;

use crate::keeper::Site;
use crate::names::PREFIX;
use crate::netlink::Link;
use crate::{Error, Netlink, cannot, netfilter};

const ALIAS_START: &str = "forwarding:";
const BRIDGE_FILTER: &str = "/proc/sys/net/bridge/bridge-nf-call-iptables";

fn is_on(path: &str) -> bool {
    fs::read_to_string(path).is_ok_and(|value| value.trim() != "0")
}

fn setting(link: &str, name: &str) -> String {
    format!("/proc/sys/net/ipv4/conf/{link}/{name}")
}

fn set(link: &str, name: &str, on: bool) -> Result<(), Error> {
    fs::write(setting(link, name), if on { "1" } else { "0" })
        .map_err(cannot("change a link's setting in /proc/sys/net"))
}

/// For a link of berth's own. Only the rules make it safe to carry the machine's requests to 127.0.0.1 over it.
pub fn open_own(link: &str, has_rules: bool) -> Result<(), Error> {
    set(link, "forwarding", true)?;
    // Or a pod would be told to reach an endpoint on the same bridge directly, past the rules.
    set(link, "send_redirects", false)?;
    set(link, "route_localnet", has_rules)
}

/// Whether packets that stay on the pods' bridge pass the rules.
pub async fn can_filter_bridges(is_own_bridge: bool) -> bool {
    if !is_own_bridge {
        return is_on(BRIDGE_FILTER);
    }
    if netfilter::iptables_drops_forwarded() {
        tracing::warn!(
            "iptables drops forwarded packets here, so pods reach nothing unless it has the rules \
             `-I FORWARD -i {PREFIX}+ -j ACCEPT` and `-I FORWARD -o {PREFIX}+ -j ACCEPT`"
        );
    }
    if !Path::new(BRIDGE_FILTER).exists() {
        tokio::process::Command::new("modprobe").arg("br_netfilter").output().await.ok();
    }
    Path::new(BRIDGE_FILTER).exists()
}

fn recorded<'a>(links: impl Iterator<Item = &'a Link>) -> BTreeSet<u32> {
    let records =
        links.filter(|link| link.name.starts_with(PREFIX)).filter_map(|link| link.alias.strip_prefix(ALIAS_START));
    records.flat_map(|record| record.split(',')).filter_map(|index| index.parse().ok()).collect()
}

/// Then it is somebody else's wish, and not berth's to limit or undo.
fn is_router() -> bool {
    is_on("/proc/sys/net/ipv4/ip_forward")
}

#[derive(Default)]
pub struct Forwarding {
    /// The machine's links that forward only because of a berth, by index.
    links: BTreeMap<u32, String>,
    /// Whether there were rules when this plan was last carried out.
    opened_with: Option<bool>,
}

impl Forwarding {
    pub async fn plan(host: &Netlink) -> Result<Self, Error> {
        let recorded = recorded(host.links().await?.iter());
        let is_ours = |link: &Link| recorded.contains(&link.index) || !is_on(&setting(&link.name, "forwarding"));
        let links = host.uplinks().await?.into_iter().filter(|link| !is_router() && is_ours(link));
        Ok(Self { links: links.map(|link| (link.index, link.name)).collect(), opened_with: None })
    }

    pub fn links(&self) -> Vec<u32> {
        self.links.keys().copied().collect()
    }

    /// The machine's links are opened only once the rules keep them from forwarding for anyone else.
    pub async fn open(&mut self, site: &Site, has_rules: bool) -> Result<(), Error> {
        if site.bridge.is_none() || self.opened_with == Some(has_rules) {
            return Ok(());
        }
        open_own(&site.names.bridge, has_rules)?;
        if has_rules {
            self.open_uplinks(&site.host, site.index).await?;
        }
        self.opened_with = Some(has_rules);
        Ok(())
    }

    /// `bridge` is the index of the link that keeps the record.
    pub async fn open_uplinks(&self, host: &Netlink, bridge: u32) -> Result<(), Error> {
        let indexes: Vec<_> = self.links.keys().map(u32::to_string).collect();
        let record = LinkUnspec::new_with_index(bridge).alias(format!("{ALIAS_START}{}", indexes.join(",")));
        host.set_link(record.build()).await?;
        self.links.values().try_for_each(|name| set(name, "forwarding", true))
    }
}

/// Turns forwarding off again on the links where no other berth needs it.
pub async fn restore(host: &Netlink, bridge: &str) -> Result<(), Error> {
    let links = host.links().await?;
    let [ours, theirs] = [true, false].map(|own| recorded(links.iter().filter(|link| (link.name == bridge) == own)));
    let unneeded = links.iter().filter(|link| ours.contains(&link.index) && !theirs.contains(&link.index));
    unneeded.filter(|_| !is_router()).try_for_each(|link| set(&link.name, "forwarding", false))
}
