//! Gives each node a range of pod addresses, which it keeps.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::network::{Cidr, POD_RANGE_LABEL};
use berth_api::resource::NODES;
use berth_api::{JsonExt, Key, Notice, Write};
use berth_view::{Context, Decider, Decision, Delta, View, is_simulated};
use serde_json::json;

use crate::MAX_WRITES;

/// All nodes are decided under one key, so that no range is given out while an earlier grant is in flight.
#[derive(Default)]
pub struct PodRanges {
    held: BTreeMap<Key, Cidr>,
    waiting: BTreeSet<Key>,
}

impl Decider for PodRanges {
    fn name(&self) -> &'static str {
        "node-ipam-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        if key.resource != NODES {
            return;
        }
        self.waiting.remove(key);
        if change.removed {
            self.held.remove(key);
        } else if self.held.contains_key(key) || is_simulated(&change.object) {
            // A simulated node's pods have addresses that lead nowhere, on purpose.
            return;
        } else {
            let ranges = change.object.content()["spec"]["podCIDRs"].take();
            let range = ranges.items().iter().find_map(|range| range.text().parse().ok());
            self.held.extend(range.map(|range| (key.clone(), range)));
            self.waiting.extend(ranges.items().is_empty().then(|| key.clone()));
        }
        due.extend((!self.waiting.is_empty()).then(|| Key::node("")));
    }

    fn decide(&mut self, _key: &Key, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        let (mut taken, odd): (BTreeSet<Cidr>, BTreeSet<Cidr>) =
            self.held.values().partition(|range| range.length == Cidr::POD_RANGE_LENGTH);
        for node in self.waiting.iter().filter_map(|key| context.view.get(key)).take(MAX_WRITES) {
            // The ranges after the one that it would like are the likeliest to be free on its machine too.
            let wish = node.labels.get(POD_RANGE_LABEL).and_then(|first| first.parse::<std::net::Ipv4Addr>().ok());
            let from_wish = wish.into_iter().flat_map(|wish| Cidr::pod_ranges().skip_while(move |it| it.first != wish));
            let is_free = |range: &Cidr| !taken.contains(range) && !odd.iter().any(|other| other.overlaps(*range));
            match from_wish.chain(Cidr::pod_ranges()).find(is_free) {
                Some(range) => {
                    taken.insert(range);
                    let range = range.to_string();
                    decision.write(Write::amend(node, json!({"spec": {"podCIDR": range, "podCIDRs": [range]}})));
                }
                None => {
                    let why = "Every pod range in 10.224.0.0/11 is taken; delete some nodes";
                    decision.notices.push(Notice::warning(node, "CIDRNotAvailable", why));
                }
            }
        }
        decision
    }
}
