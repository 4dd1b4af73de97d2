//! How fast failed nodes may lose their pods. When many fail together the fault is more likely the network's, and
//! evicting would only make things worse.

use std::collections::BTreeMap;

use berth_api::{Effect, Taint, Time, taint_key};
use berth_view::{Node, Readiness, Transition};
use smol_str::SmolStr;

const REGION_LABEL: &str = "topology.kubernetes.io/region";
const EXCLUDED_LABEL: &str = "node.kubernetes.io/exclude-disruption";
const USUAL_PAUSE_SECONDS: i64 = 10;
const CAUTIOUS_PAUSE_SECONDS: i64 = 100;
/// A zone is disrupted when at least this many of its nodes, and this share of them, are down.
const DISRUPTED_NODES: i64 = 3;
const DISRUPTED_PERCENT: i64 = 55;
/// A disrupted zone of no more nodes than this evicts nothing.
const SMALL_ZONE: i64 = 50;

type ZoneName = (Option<SmolStr>, Option<SmolStr>);

#[derive(Default)]
pub struct Zones(BTreeMap<ZoneName, Zone>);

#[derive(Default)]
struct Zone {
    up: i64,
    down: i64,
    /// When a node was last given a NoExecute taint, and which.
    last_turn: Option<(Time, SmolStr)>,
}

/// When a failed node may get its NoExecute taint.
pub enum Turn {
    Now,
    At(Time),
    /// Not until more of its zone is back.
    Held,
}

impl Zone {
    /// The time between two nodes' turns, or `None` if there are none.
    fn pause_seconds(&self) -> Option<i64> {
        let size = self.up + self.down;
        // A zone that is wholly down, while another is up, really is down.
        if self.up == 0 || self.down < DISRUPTED_NODES || self.down * 100 < size * DISRUPTED_PERCENT {
            Some(USUAL_PAUSE_SECONDS)
        } else {
            (size > SMALL_ZONE).then_some(CAUTIOUS_PAUSE_SECONDS)
        }
    }
}

impl Zones {
    /// Returns whether the pace changed anywhere.
    pub fn observe(&mut self, node: &Transition<Node>) -> bool {
        let pace = |zones: &Self| {
            let pauses = node.iter().map(|node| zones.0.get(&zone_of(node)).map_or(Some(0), Zone::pause_seconds));
            (zones.are_all_down(), pauses.collect::<Vec<_>>())
        };
        let earlier = pace(self);
        node.after.iter().for_each(|node| self.count(node, 1));
        node.before.iter().for_each(|node| self.count(node, -1));
        earlier != pace(self)
    }

    pub fn are_all_down(&self) -> bool {
        self.0.values().all(|zone| zone.up == 0) && self.0.values().any(|zone| zone.down > 0)
    }

    /// A node keeps the turn that it has taken, in case its write fails.
    pub fn take_turn(&mut self, node: &Node, now: Time) -> Turn {
        let zone = self.0.entry(zone_of(node)).or_default();
        let Some(pause) = zone.pause_seconds() else { return Turn::Held };
        match &zone.last_turn {
            Some((time, name)) if *name != node.name && now < time.plus_seconds(pause) => {
                Turn::At(time.plus_seconds(pause))
            }
            _ => {
                zone.last_turn = Some((now, node.name.clone()));
                Turn::Now
            }
        }
    }

    fn count(&mut self, node: &Node, sign: i64) {
        if node.labels.get(EXCLUDED_LABEL).is_some() {
            return;
        }
        let zone = self.0.entry(zone_of(node)).or_default();
        *(if node.readiness == Readiness::Ready { &mut zone.up } else { &mut zone.down }) += sign;
        // The taints say whose turn it last was, so a restart does not hurry the next.
        let added = node.taints.iter().filter(|taint| is_failure_taint(taint)).filter_map(|taint| taint.time_added);
        zone.last_turn = zone.last_turn.take().max(added.max().map(|time| (time, node.name.clone())));
        if zone.up + zone.down == 0 {
            self.0.remove(&zone_of(node));
        }
    }
}

fn zone_of(node: &Node) -> ZoneName {
    (node.labels.get(REGION_LABEL).cloned(), node.zone().cloned())
}

pub fn is_failure_taint(taint: &Taint) -> bool {
    taint.effect == Effect::NoExecute && [taint_key::NOT_READY, taint_key::UNREACHABLE].contains(&taint.key.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_slows_down_or_stops_when_most_of_it_is_down() {
        let pause = |up, down| Zone { up, down, last_turn: None }.pause_seconds();
        assert_eq!([pause(1, 2), pause(3, 3), pause(0, 9), pause(46, 54)], [Some(10); 4]);
        assert_eq!([pause(2, 3), pause(1, 49), pause(9, 11)], [None; 3]);
        assert_eq!([pause(1, 50), pause(45, 55)], [Some(100); 2]);
    }
}
