//! The rules that depend on where other pods are: affinity, anti-affinity and topology spread.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_view::{PodTerm, Rejection, Shape, Spread};

use crate::fleet::{Cohort, Fleet, SlotId};
use crate::screen::{Screen, Screening, Topology};

/// What a node without the label counts as under a soft spread rule: worse than any that has it.
const UNLABELLED_PENALTY: i64 = 1 << 32;

type Related<'a> = [(&'a Arc<Shape>, &'a Cohort)];

/// A number for each value of a node label.
pub struct Tally {
    topology: Arc<Topology>,
    sums: Vec<i64>,
}

impl Tally {
    pub fn new(topology: Arc<Topology>) -> Self {
        Self { sums: vec![0; topology.domains], topology }
    }

    pub fn add(&mut self, slot: SlotId, amount: i64) {
        if let Some(domain) = self.topology.domain_of_slot[slot] {
            self.sums[domain] += amount;
        }
    }

    /// `None` if the node lacks the label.
    pub fn at(&self, slot: SlotId) -> Option<i64> {
        self.topology.domain_of_slot[slot].map(|domain| self.sums[domain])
    }

    pub fn domains_among(&self, slots: impl Iterator<Item = SlotId>) -> usize {
        slots.map(|slot| self.topology.domain_of_slot[slot]).collect::<BTreeSet<_>>().len()
    }

    fn add_cohort(&mut self, cohort: &Cohort, weight: i64) {
        cohort.iter().for_each(|(slot, count)| self.add(*slot, count.all * weight));
    }
}

/// One pod's rules, counted against the fleet as it is now.
#[derive(Default)]
pub struct Neighbours {
    /// With the most that a domain may already hold.
    hard_spread: Vec<(Tally, i64)>,
    /// In the order of the pod's rules.
    pub soft_spread: Vec<Tally>,
    wanted: Vec<Tally>,
    /// It wants pods like itself and none exists, so it may start the group anywhere.
    is_first: bool,
    shunned: Vec<Tally>,
    shunned_by: Vec<Tally>,
    wanted_by: Vec<Tally>,
    preferences: Vec<Tally>,
    /// The parts of `preferences` and `soft_spread` that only keep it from other revisions of its own Deployment.
    passing_preferences: Vec<Tally>,
    passing_spread: Vec<Tally>,
}

impl Neighbours {
    pub fn count(fleet: &Fleet, screen: &mut Screen, shape: &Arc<Shape>) -> Self {
        let (mut neighbours, related) = (Self::default(), fleet.related(shape));
        neighbours.count_spread(fleet, screen, shape, &related);
        neighbours.count_own_terms(fleet, screen, shape, &related);
        neighbours.count_others_terms(fleet, screen, shape, &related);
        neighbours
    }

    pub fn rejection(&self, slot: SlotId) -> Option<Rejection> {
        for (tally, most) in &self.hard_spread {
            match tally.at(slot) {
                None => return Some(Rejection::MissingTopologyLabel(tally.topology.key.clone())),
                Some(count) if count > *most => return Some(Rejection::Spread(tally.topology.key.clone())),
                Some(_) => {}
            }
        }
        let occupied = |tally: &Tally| tally.at(slot).is_some_and(|count| count > 0);
        if !self.wanted.iter().all(|tally| occupied(tally) || (self.is_first && tally.at(slot).is_some())) {
            Some(Rejection::PodAffinity)
        } else if self.shunned.iter().any(occupied) {
            Some(Rejection::PodAntiAffinity)
        } else {
            self.shunned_by.iter().any(occupied).then_some(Rejection::OthersAntiAffinity)
        }
    }

    pub fn preference(&self, slot: SlotId) -> i64 {
        self.preferences.iter().filter_map(|tally| tally.at(slot)).sum()
    }

    /// How many pods nearby require the company of pods like this one.
    pub fn pull(&self, slot: SlotId) -> i64 {
        self.wanted_by.iter().filter_map(|tally| tally.at(slot)).sum()
    }

    pub fn crowding(&self, slot: SlotId) -> i64 {
        self.soft_spread.iter().map(|tally| tally.at(slot).unwrap_or(UNLABELLED_PENALTY)).sum()
    }

    /// The parts of `preference` and `crowding` that will be gone when the rollout is over.
    pub fn passing(&self, slot: SlotId) -> (i64, i64) {
        let sum = |tallies: &[Tally]| tallies.iter().filter_map(|tally| tally.at(slot)).sum();
        (sum(&self.passing_preferences), sum(&self.passing_spread))
    }

    fn count_spread(&mut self, fleet: &Fleet, screen: &mut Screen, shape: &Arc<Shape>, related: &Related) {
        for rule in &shape.spread {
            let screenings = screen.screenings(fleet, shape);
            // A node takes part only if it has the labels of all rules that are as hard as this one.
            let peers = shape.spread.iter().filter(|peer| peer.is_hard() == rule.is_hard());
            let topologies: Vec<_> = peers.map(|peer| screen.topology(fleet, &peer.topology_key)).collect();
            let takes_part = |slot: SlotId| {
                let Screening { selected, tolerated, .. } = screenings[slot];
                rule.includes(selected, tolerated) && topologies.iter().all(|it| it.domain_of_slot[slot].is_some())
            };
            let selector = rule.label_selector.as_ref().filter(|selector| !selector.0.is_empty());
            let counts = |other: &Shape| {
                other.namespace == shape.namespace && selector.is_some_and(|s| s.matches(&other.labels))
            };
            let mut tally_of = |is_among: &dyn Fn(&Shape) -> bool| {
                let mut tally = Tally::new(screen.topology(fleet, &rule.topology_key));
                let placed =
                    related.iter().filter(|(it, _)| is_among(it) && counts(it)).flat_map(|(_, cohort)| *cohort);
                placed.filter(|(slot, _)| takes_part(**slot)).for_each(|(slot, count)| tally.add(*slot, count.staying));
                tally
            };
            let tally = tally_of(&|_| true);
            if rule.is_hard() {
                let most = most_allowed(rule, shape, &tally, (0..fleet.slots.len()).filter(|slot| takes_part(*slot)));
                self.hard_spread.push((tally, most));
            } else {
                self.soft_spread.push(tally);
                self.passing_spread
                    .extend(is_rolling(shape, related).then(|| tally_of(&|it| shape.is_other_revision(it))));
            }
        }
    }

    fn count_own_terms(&mut self, fleet: &Fleet, screen: &mut Screen, shape: &Shape, related: &Related) {
        let mut tally = |term: &PodTerm, weight: i32, counts: &dyn Fn(&Shape) -> bool| {
            let mut tally = Tally::new(screen.topology(fleet, &term.topology_key));
            let cohorts = related.iter().filter(|(other, _)| counts(other));
            cohorts.for_each(|(_, cohort)| tally.add_cohort(cohort, weight.into()));
            tally
        };
        // One pod must meet all required affinity terms at once.
        let meets_all = |other: &Shape| shape.affinity.required.iter().all(|term| matches(fleet, term, other));
        self.wanted = shape.affinity.required.iter().map(|term| tally(term, 1, &meets_all)).collect();
        self.is_first = self.wanted.iter().all(|tally| tally.sums.iter().all(|sum| *sum == 0)) && meets_all(shape);
        let mut of_term = |(weight, term): (i32, &PodTerm)| tally(term, weight, &|other| matches(fleet, term, other));
        self.shunned = shape.anti_affinity.required.iter().map(|term| of_term((1, term))).collect();
        self.preferences = weighted_terms(shape).map(of_term).collect();
        for (weight, term) in shape.anti_affinity.preferred.iter().filter(|_| is_rolling(shape, related)) {
            let counts = |other: &Shape| shape.is_other_revision(other) && matches(fleet, term, other);
            self.passing_preferences.push(tally(term, -weight, &counts));
        }
    }

    fn count_others_terms(&mut self, fleet: &Fleet, screen: &mut Screen, shape: &Shape, related: &Related) {
        for (other, cohort) in related {
            // Terms with one topology share a tally, since each pod of a StatefulSet is a cohort of its own.
            let mut add = |tallies: &mut Vec<Tally>, weight: i32, term: &PodTerm| {
                if matches(fleet, term, shape) {
                    let known = tallies.iter().position(|tally| tally.topology.key == term.topology_key);
                    let index = known.unwrap_or_else(|| {
                        tallies.push(Tally::new(screen.topology(fleet, &term.topology_key)));
                        tallies.len() - 1
                    });
                    tallies[index].add_cohort(cohort, weight.into());
                }
            };
            other.anti_affinity.required.iter().for_each(|term| add(&mut self.shunned_by, 1, term));
            other.affinity.required.iter().for_each(|term| add(&mut self.wanted_by, 1, term));
            weighted_terms(other).for_each(|(weight, term)| add(&mut self.preferences, weight, term));
            let passing = other.anti_affinity.preferred.iter().filter(|_| shape.is_other_revision(other));
            passing.for_each(|(weight, term)| add(&mut self.passing_preferences, -weight, term));
        }
    }
}

fn is_rolling(shape: &Shape, related: &Related) -> bool {
    related.iter().any(|(other, _)| shape.is_other_revision(other))
}

fn matches(fleet: &Fleet, term: &PodTerm, pod: &Shape) -> bool {
    term.matches(pod, |namespace| fleet.namespace_labels(namespace))
}

/// Preferred terms, with anti-affinity as negative weights.
fn weighted_terms(shape: &Shape) -> impl Iterator<Item = (i32, &PodTerm)> {
    let liked = shape.affinity.preferred.iter().map(|(weight, term)| (*weight, term));
    liked.chain(shape.anti_affinity.preferred.iter().map(|(weight, term)| (-weight, term)))
}

fn most_allowed(rule: &Spread, shape: &Shape, tally: &Tally, slots: impl Iterator<Item = SlotId>) -> i64 {
    let mut in_play = vec![false; tally.sums.len()];
    slots.filter_map(|slot| tally.topology.domain_of_slot[slot]).for_each(|domain| in_play[domain] = true);
    let counts = tally.sums.iter().zip(in_play).filter_map(|(count, in_play)| in_play.then_some(*count));
    let emptiest = if counts.clone().count() < rule.min_domains { 0 } else { counts.min().unwrap_or(0) };
    let counts_itself = rule.label_selector.as_ref().is_some_and(|selector| selector.matches(&shape.labels));
    (emptiest - i64::from(counts_itself)).saturating_add(rule.max_skew)
}
