//! The chains that the kernel calls, which lead to those of Services and policies.

use berth_api::network::Cidr;

use super::{MASQUERADE_BIT, Ruleset, Setup};
use crate::facts::Facts;
use crate::names::{Names, PREFIX};
use crate::{addresses, dns, overlay};

const LOOPBACK: &str = "127.0.0.0/8";

fn own_links(Names { bridge, tunnel, .. }: &Names) -> String {
    format!(r#"{{ "{bridge}", "{tunnel}" }}"#)
}

pub fn add_translation(rules: &mut Ruleset, setup: &Setup) {
    let (Names { tunnel, hub, address, .. }, links, dns_port) = (setup.names, own_links(setup.names), setup.dns_port);
    let services = vec![
        format!(
            "ip daddr {address} meta l4proto {{ tcp, udp }} th dport {} dnat ip to {address}:{dns_port}",
            dns::PORT
        ),
        format!("ip daddr {address} return"),
        "ip daddr . meta l4proto . th dport vmap @addresses".into(),
        "meta nfproto ipv4 fib daddr type local meta l4proto . th dport vmap @node-ports".into(),
        "ip daddr @cluster-addresses goto refuse".into(),
    ];
    rules.chain("services", services);
    rules.chain("refuse", vec!["meta l4proto tcp reject with tcp reset".into(), "reject".into()]);
    // The pods of another berth on this machine have other Services at the same addresses.
    let arriving =
        vec![format!(r#"iifname "{PREFIX}*" iifname != {links} iifname != "{hub}" return"#), "jump services".into()];
    rules.hook("arriving", "type nat hook prerouting priority -100", arriving);
    rules.hook("sent", "type nat hook output priority -100", vec!["jump services".into()]);

    let mut rewritten = vec![
        format!("meta mark & {MASQUERADE_BIT} != 0 meta mark set meta mark ^ {MASQUERADE_BIT}"),
        "ct status dnat ip saddr . ip daddr @hairpins".into(),
    ];
    if let Some(range) = setup.range {
        rewritten.extend([
            format!(r#"ip saddr {range} oifname != "{PREFIX}*" oifname != "lo""#),
            format!("ip saddr {LOOPBACK} oifname {links}"),
            // Or the reply would not come back through the tunnel.
            format!(r#"ip saddr != {range} oifname "{tunnel}""#),
        ]);
    }
    let leaving = rewritten.iter().map(|packets| format!("{packets} masquerade fully-random")).collect();
    rules.hook("leaving", "type nat hook postrouting priority 100", leaving);
}

/// Drops what nobody has a reason to send, before it is tracked or translated.
pub fn add_guard(rules: &mut Ruleset, facts: &Facts, setup: &Setup, range: Cidr) {
    let (Names { bridge, hub, address, .. }, links) = (setup.names, own_links(setup.names));
    let mut dropped = vec![
        format!("iifname {links} ip daddr {LOOPBACK}"),
        format!("iifname {links} ip saddr {LOOPBACK}"),
        format!(r#"iifname "{bridge}" ip saddr != {range}"#),
        // Link-local addresses would be a way round every policy.
        format!("iifname {links} meta nfproto ipv6"),
        format!(r#"ip daddr {address} iifname != {links} iifname != {{ "lo", "{hub}" }}"#),
    ];
    if let Some(tunnels) = facts.tunnels(range) {
        let nodes = rules.set("nodes", "type ipv4_addr");
        tunnels.peers.values().for_each(|machine| nodes.add(machine));
        let tunnelled = format!("udp dport {} @th,96,24 {}", overlay::PORT, tunnels.id);
        dropped.extend([format!("{tunnelled} ip saddr != @nodes"), format!("iifname {links} {tunnelled}")]);
    }
    let guard = dropped.iter().map(|packets| format!("{packets} drop")).collect();
    rules.hook("guard", "type filter hook prerouting priority -300", guard);
}

/// The rules that keep `links` from forwarding for anyone but berth.
fn limit_forwarding(rules: &mut Ruleset, links: &[u32]) -> Vec<String> {
    rules.chain("unless-published", vec!["ct status dnat return".into(), "drop".into()]);
    let rule = |link| format!(r#"meta nfproto ipv4 iif {link} oifname != "{PREFIX}*" jump unless-published"#);
    links.iter().map(rule).collect()
}

/// The host's rules for its local machines: they can call out, and nobody outside can call them.
pub fn for_hub(hub: &str, range: Cidr, opened_links: &[u32]) -> Ruleset {
    let mut rules = Ruleset::default();
    let mut forward = vec!["ct state established,related accept".to_owned()];
    forward.push(format!(r#"oifname "{hub}" iifname != "{PREFIX}*" drop"#));
    forward.extend(limit_forwarding(&mut rules, opened_links));
    rules.hook("passing", "type filter hook forward priority 0", forward);
    let rewritten = [
        format!(r#"ip saddr {range} oifname != "{PREFIX}*" oifname != "lo""#),
        // A machine would answer a pod of the host through the tunnel.
        format!(r#"oifname "{hub}" ip saddr != {range} fib saddr type != local"#),
    ];
    let leaving = rewritten.iter().map(|packets| format!("{packets} masquerade fully-random")).collect();
    rules.hook("leaving", "type nat hook postrouting priority 100", leaving);
    rules
}

pub fn add_filters(rules: &mut Ruleset, setup: &Setup, range: Cidr, isolates_any: bool) {
    let Names { bridge, address, .. } = setup.names;
    let (known, from_pod) =
        ("ct state established,related accept", format!(r#"iifname "{bridge}" ip saddr vmap @egress"#));
    let mut forward = vec![known.to_owned()];
    forward.extend(limit_forwarding(rules, &setup.opened_links));
    forward.extend([from_pod.clone(), format!(r#"oifname "{bridge}" ip daddr vmap @ingress"#)]);
    if isolates_any {
        // These would reach every pod, whoever may talk to it.
        let everyone = format!("{{ 224.0.0.0/4, 255.255.255.255, {} }}", addresses::broadcast(range));
        forward.push(format!(r#"oifname "{bridge}" ip daddr {everyone} drop"#));
    }
    rules.hook("passing", "type filter hook forward priority 0", forward);

    // A policy speaks of port 53, so queries are judged before they are sent on to the port that DNS really has.
    let to_dns =
        format!("ip daddr {address} meta l4proto {{ tcp, udp }} th dport {{ {}, {} }}", dns::PORT, setup.dns_port);
    rules.hook(
        "querying",
        "type filter hook prerouting priority -110",
        vec![format!("{to_dns} ct state new {from_pod}")],
    );
    rules.hook(
        "received",
        "type filter hook input priority 0",
        vec![known.into(), format!("{to_dns} accept"), from_pod],
    );
}
