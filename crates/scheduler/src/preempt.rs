//! Finds the node where removing pods of lower priority makes room at the least cost.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::{Key, Time};
use berth_view::{Budget, Pod, View};

use crate::fit::obstacle;
use crate::fleet::{Fleet, Nomination, SlotId};
use crate::neighbours::Neighbours;
use crate::screen::Screen;
use crate::upstream::Chance;
use crate::volumes::Needs;

/// The search ends after this many nodes that would do without breaking a budget.
const ENOUGH_CANDIDATES: usize = 100;

/// Lowest wins, and a field only breaks the ties of those above it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    budget_breaches: usize,
    last_resort: bool,
    highest_priority: Option<i32>,
    victims: usize,
    priority_sum: i64,
    siblings: i64,
    /// Pods that have just started lose the least work.
    oldest_start: Reverse<Option<Time>>,
}

struct Search<'a, 'b> {
    fleet: &'a mut Fleet,
    screen: &'a mut Screen,
    view: &'a View,
    pod: &'a Arc<Pod>,
    /// The victims of other pods, which budgets do not show yet.
    doomed: BTreeSet<Key>,
    allowances: BTreeMap<Key, i64>,
    /// Set to choose as kube-scheduler does.
    chance: Option<Chance<'b>>,
}

pub fn plan(
    fleet: &mut Fleet,
    screen: &mut Screen,
    view: &View,
    pod: &Arc<Pod>,
    needs: &Needs,
    chance: Option<Chance>,
) -> Option<Nomination> {
    if !fleet.could_preempt(&pod.shape) {
        return None;
    }
    let (screenings, nominated) = (screen.screenings(fleet, &pod.shape), fleet.nominated_slot(&pod.key));
    let others = fleet.nominations.values().filter(|other| other.pod.key != pod.key);
    let doomed = others.flat_map(|other| &other.victims).map(|victim| victim.key.clone()).collect();
    let mut search = Search { fleet, screen, view, pod, doomed, allowances: BTreeMap::new(), chance };
    let (mut candidates, mut harmless) = (Vec::new(), 0);
    let slots = nominated.into_iter().chain((0..screenings.len()).filter(|slot| Some(*slot) != nominated));
    for slot in slots.filter(|slot| screenings[*slot].passes) {
        if !needs.are_met_in(&search.fleet.slots[slot]) {
            continue;
        }
        let Some(victims) = search.victims_on(slot) else { continue };
        let cost = search.cost(&victims, slot, screenings[slot].last_resort);
        let is_harmless = cost.budget_breaches == 0;
        let nomination = Nomination { pod: pod.clone(), node: search.fleet.slots[slot].name.clone(), victims };
        // Changing its mind would cost a second set of victims.
        if Some(slot) == nominated && is_harmless {
            return Some(nomination);
        }
        candidates.push((cost, Some(slot) != nominated, nomination));
        harmless += usize::from(is_harmless);
        if harmless == ENOUGH_CANDIDATES {
            break;
        }
    }
    let best = candidates.into_iter().min_by(|a, b| (&a.0, a.1, &a.2.node).cmp(&(&b.0, b.1, &b.2.node)));
    best.map(|(_, _, nomination)| nomination)
}

impl Search<'_, '_> {
    /// Takes away every pod of lower priority, then puts back as many as still leave room, the dearest first.
    fn victims_on(&mut self, slot: SlotId) -> Option<Vec<Arc<Pod>>> {
        let residents = self.view.pods_on(&self.fleet.slots[slot].name);
        let is_lesser = |other: &&Arc<Pod>| other.shape.priority < self.pod.shape.priority && !other.is_finished();
        let mut absent: Vec<_> = residents.filter(is_lesser).cloned().collect();
        if absent.is_empty() {
            return None;
        }
        absent.iter().for_each(|other| self.fleet.suppose(other, slot, -1));
        let can_fit = self.fits(slot);
        if can_fit {
            absent.sort_by_cached_key(|other| (Reverse(other.shape.priority), other.targeted, self.start_of(other)));
            let breaches = self.breaches(&absent);
            absent.sort_by_key(|other| (self.doomed.contains(&other.key), !breaches.contains(&other.key)));
            absent.retain(|other| other.is_deleting() || !self.spare(other, slot));
        }
        absent.iter().for_each(|other| self.fleet.suppose(other, slot, 1));
        absent.retain(|other| !other.is_deleting());
        can_fit.then_some(absent)
    }

    /// Timestamps have whole seconds, and kube-scheduler leaves their ties to chance.
    fn start_of(&mut self, pod: &Pod) -> Time {
        let blur = self.chance.as_mut().map_or(0, |chance| chance.error() * 1000 + chance.rng.i64(0..1000));
        pod.bound_at.plus_millis(blur)
    }

    /// Puts a pod back, if there is still room then.
    fn spare(&mut self, other: &Pod, slot: SlotId) -> bool {
        self.fleet.suppose(other, slot, 1);
        let fits = self.fits(slot);
        if !fits {
            self.fleet.suppose(other, slot, -1);
        }
        fits
    }

    fn fits(&mut self, slot: SlotId) -> bool {
        let neighbours = Neighbours::count(self.fleet, self.screen, &self.pod.shape);
        obstacle(self.fleet, self.screen, self.pod, slot, &neighbours).is_none()
    }

    /// Those that their budgets would not cover if all of them went. The last are covered first.
    fn breaches(&mut self, victims: &[Arc<Pod>]) -> BTreeSet<Key> {
        let (mut spent, mut breaches) = (BTreeMap::<&Key, i64>::new(), BTreeSet::new());
        for victim in victims.iter().rev().filter(|victim| !self.doomed.contains(&victim.key)) {
            for budget in self.view.budgets_of(victim).filter(|budget| budget.charges_for(victim)) {
                let key = &budget.object.key;
                let allowed =
                    self.allowances.entry(key.clone()).or_insert_with(|| allowance(self.view, budget, &self.doomed));
                let count = spent.entry(key).or_default();
                *count += 1;
                breaches.extend((count > allowed).then(|| victim.key.clone()));
            }
        }
        breaches
    }

    fn cost(&mut self, victims: &[Arc<Pod>], slot: SlotId, last_resort: bool) -> Cost {
        let priorities = victims.iter().map(|victim| victim.shape.priority);
        let siblings = self.pod.shape.workload.as_ref().and_then(|uid| self.fleet.workloads.get(uid)?.get(&slot));
        let (siblings, is_own_choice) = (siblings.copied().unwrap_or(0), self.chance.is_none());
        let highest_priority = priorities.clone().max();
        let timed = victims.iter().filter(|victim| is_own_choice || Some(victim.shape.priority) == highest_priority);
        Cost {
            siblings: if is_own_choice { siblings } else { 0 },
            budget_breaches: self.breaches(victims).len(),
            last_resort: last_resort && is_own_choice,
            highest_priority,
            victims: victims.len(),
            priority_sum: priorities.map(i64::from).sum(),
            oldest_start: Reverse(timed.map(|victim| self.start_of(victim)).min()),
        }
    }
}

/// Counted afresh, since the budget's status lags behind a run of preemptions.
fn allowance(view: &View, budget: &Budget, doomed: &BTreeSet<Key>) -> i64 {
    let pods =
        budget.spec.selector.iter().flat_map(|selector| view.pods_matching(&budget.object.key.namespace, selector));
    let healthy = pods.filter(|pod| pod.is_healthy() && !doomed.contains(&pod.key)).count() as i64;
    budget.allowed().min(healthy - budget.status.desired_healthy)
}
