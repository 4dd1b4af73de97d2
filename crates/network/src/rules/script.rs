//! The content of a table, and the `nft` script that gets there from an earlier one.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};

/// Where UDP to an address and port may go. No address stands for all of the machine's.
pub type UdpRoutes = BTreeMap<(Option<Ipv4Addr>, u16), BTreeSet<SocketAddrV4>>;

/// A name always goes with the same hook or type.
#[derive(Default)]
pub struct Ruleset {
    chains: BTreeMap<String, Chain>,
    sets: BTreeMap<String, Set>,
    pub udp: UdpRoutes,
}

#[derive(PartialEq)]
struct Chain {
    hook: Option<&'static str>,
    rules: Vec<String>,
}

/// Or a map, whose values are verdicts.
#[derive(PartialEq)]
pub struct Set {
    definition: &'static str,
    elements: BTreeMap<String, Option<String>>,
}

impl Set {
    pub fn add(&mut self, element: impl ToString) {
        self.elements.insert(element.to_string(), None);
    }

    /// The first to claim a key keeps it. Tells whether this one was.
    pub fn claim(&mut self, key: String, verdict: String) -> bool {
        let is_free = !self.elements.contains_key(&key);
        self.elements.entry(key).or_insert(Some(verdict));
        is_free
    }

    fn kind(&self) -> &'static str {
        if self.definition.ends_with("verdict") { "map" } else { "set" }
    }
}

impl Ruleset {
    pub fn chain(&mut self, name: &str, rules: Vec<String>) {
        self.chains.insert(name.into(), Chain { hook: None, rules });
    }

    pub fn hook(&mut self, name: &str, hook: &'static str, rules: Vec<String>) {
        self.chains.insert(name.into(), Chain { hook: Some(hook), rules });
    }

    pub fn has_set(&self, name: &str) -> bool {
        self.sets.contains_key(name)
    }

    pub fn set(&mut self, name: &str, definition: &'static str) -> &mut Set {
        self.sets.entry(name.into()).or_insert_with(|| Set { definition, elements: BTreeMap::new() })
    }

    /// Empty if there is nothing to do. With no `before`, it replaces whatever is there.
    pub fn script(&self, table: &str, before: Option<&Self>) -> String {
        let (table, nothing, mut lines) = (format!("inet {table}"), Self::default(), Vec::new());
        if before.is_none() {
            lines.extend(["add", "delete", "add"].map(|verb| format!("{verb} table {table}")));
        }
        let before = before.unwrap_or(&nothing);
        // Emptied first and deleted last, so that nothing is deleted while it is referred to.
        lines.extend(differing(&before.chains, &self.chains).map(|(name, _)| format!("flush chain {table} {name}")));
        lines.extend(
            differing(&before.sets, &self.sets).map(|(name, set)| format!("flush {} {table} {name}", set.kind())),
        );
        for (name, set) in lacking(&self.sets, &before.sets) {
            lines.push(format!("add {} {table} {name} {{ {}; }}", set.kind(), set.definition));
        }
        for (name, chain) in lacking(&self.chains, &before.chains) {
            let hook = chain.hook.map(|hook| format!(" {{ {hook}; }}")).unwrap_or_default();
            lines.push(format!("add chain {table} {name}{hook}"));
        }
        for (name, chain) in differing(&self.chains, &before.chains) {
            lines.extend(chain.rules.iter().map(|rule| format!("add rule {table} {name} {rule}")));
        }
        for (name, set) in differing(&self.sets, &before.sets).filter(|(_, set)| !set.elements.is_empty()) {
            let spell = |(key, verdict): (&String, &Option<String>)| {
                verdict.as_ref().map_or(key.clone(), |it| format!("{key} : {it}"))
            };
            let elements: Vec<_> = set.elements.iter().map(spell).collect();
            lines.push(format!("add element {table} {name} {{ {} }}", elements.join(", ")));
        }
        lines.extend(lacking(&before.chains, &self.chains).map(|(name, _)| format!("delete chain {table} {name}")));
        lines.extend(
            lacking(&before.sets, &self.sets).map(|(name, set)| format!("delete {} {table} {name}", set.kind())),
        );
        lines.iter().flat_map(|line| [line, "\n"]).collect()
    }
}

type Named<T> = BTreeMap<String, T>;

fn differing<'a, T: PartialEq>(these: &'a Named<T>, those: &'a Named<T>) -> impl Iterator<Item = (&'a String, &'a T)> {
    these.iter().filter(|(name, item)| those.get(*name) != Some(item))
}

fn lacking<'a, T>(these: &'a Named<T>, those: &'a Named<T>) -> impl Iterator<Item = (&'a String, &'a T)> {
    these.iter().filter(|(name, _)| !those.contains_key(*name))
}
