//! Decides where every node stands, and so whose turn is next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::Time;
use berth_drain::DELETING_TAINT;
use berth_view::{Node, Readiness, View, listed};
use smol_str::SmolStr;

use crate::budgets::Claims;
use crate::pool::{Home, Pool, home};
use crate::standing::Standing;
use crate::{MASTER, Notes, Pools};

/// For this long a node that has not checked a config holds up the others.
const CHECK_SECONDS: i64 = 60;
pub const ETCD_POLL_MILLIS: i64 = 500;

#[derive(Debug, PartialEq)]
pub struct Member {
    pub node: Arc<Node>,
    pub notes: Notes,
}

impl Member {
    pub fn is_ready(&self) -> bool {
        self.node.readiness == Readiness::Ready
    }

    pub fn is_unavailable(&self) -> bool {
        self.notes.turn.is_some() || self.node.cordoned || !self.is_ready()
    }

    pub fn is_leaving(&self) -> bool {
        self.node.taints.iter().any(|taint| taint.key == DELETING_TAINT)
    }

    /// A node that has had its turn cannot stop the others by asking for the config again and refusing it.
    pub fn stops(&self, pool: &Pool) -> bool {
        let (notes, target) = (&self.notes, &pool.target);
        notes.has_failed(target) || (notes.refuses(target) && !notes.has(target) && notes.desired != *target)
    }

    fn zone(&self) -> &str {
        self.node.zone().map_or("", SmolStr::as_str)
    }

    fn describe_unavailable(&self) -> String {
        let why = match () {
            () if !self.is_ready() => "not ready",
            () if self.notes.turn.is_some() => "updating",
            () => "cordoned",
        };
        format!("{} ({why})", self.node.name)
    }

    /// `Queued` if nothing about the node itself decides.
    fn standing(&self, pool: &Pool) -> Standing {
        let notes = &self.notes;
        match () {
            () if notes.turn.is_none() && notes.has(&pool.target) => Standing::Updated,
            () if notes.has_failed(&pool.target) => Standing::Failed { why: notes.reason.clone() },
            () if notes.is_draining() => Standing::Draining,
            () if notes.turn.is_some() => Standing::Applying,
            () if self.is_leaving() => Standing::Leaving,
            () if !notes.accepts() => Standing::NotAccepting,
            () if notes.refuses(&pool.target) => Standing::Refused { why: notes.refusal.clone() },
            () if !self.is_ready() => Standing::NotReady,
            () if pool.is_paused => Standing::Paused,
            () if !notes.has_checked(&pool.target) => Standing::Checking,
            () => Standing::Queued,
        }
    }
}

pub type Roll<'a> = Vec<(&'a Member, Standing)>;

#[derive(Default)]
pub struct Survey<'a> {
    /// By pool.
    pub rolls: BTreeMap<&'a SmolStr, Roll<'a>>,
    pub wake_at: Option<Time>,
}

/// A node that is in its turn, or about to be.
struct Taken<'a> {
    pool: &'a SmolStr,
    node: &'a SmolStr,
    claims: Claims,
}

impl Pools {
    pub(crate) fn survey(&self, view: &View, now: Time) -> Survey<'_> {
        let (mut survey, mut taken) = (Survey::default(), Vec::new());
        for member in self.members.values() {
            match home(self.pools.values(), &member.node.labels) {
                Home::None => {}
                Home::Pool(pool) => {
                    survey.rolls.entry(&pool.name).or_default().push((member, member.standing(pool)));
                    if member.notes.turn.is_some() && !self.settings.is_upstream {
                        let claims = Claims::of(view, &member.node.name).with_recorded(&member.notes.budgets);
                        taken.push(Taken { pool: &pool.name, node: &member.node.name, claims });
                    }
                }
                Home::Contested(rivals) => {
                    let standing = Standing::Contested { pools: rivals.iter().map(|it| it.name.clone()).collect() };
                    for pool in rivals {
                        survey.rolls.entry(&pool.name).or_default().push((member, standing.clone()));
                    }
                }
            }
        }
        for pool in self.pools.values() {
            let Some(roll) = survey.rolls.get_mut(&pool.name) else { continue };
            let wake_at = match self.halt(pool, roll, now) {
                Some((standing, until)) => {
                    let queued = roll.iter_mut().filter(|(_, standing)| *standing == Standing::Queued);
                    queued.for_each(|(_, queued)| *queued = standing.clone());
                    until
                }
                None => self.choose(pool, roll, &mut taken, view).then(|| now.plus_millis(ETCD_POLL_MILLIS)),
            };
            survey.wake_at = survey.wake_at.into_iter().chain(wake_at).min();
        }
        survey
    }

    /// Why no turn may begin in the pool, and when that ends by itself.
    fn halt(&self, pool: &Pool, roll: &Roll, now: Time) -> Option<(Standing, Option<Time>)> {
        let rendering = self.renderings.get(&pool.name);
        let has_failure = roll.iter().any(|(member, standing)| standing.is_degraded() && member.stops(pool));
        if has_failure || rendering.is_some_and(|rendering| !rendering.faults().is_empty()) {
            return Some((Standing::Stopped, None));
        }
        if rendering.is_some_and(|rendering| !rendering.is_in_force(pool)) {
            return Some((Standing::Queued, None));
        }
        // A node that asks for the same config again holds up nobody.
        let checking =
            roll.iter().filter(|(it, standing)| *standing == Standing::Checking && it.notes.desired != pool.target);
        let deadlines = checking.map(|(Member { notes, .. }, _)| {
            notes.proposed_at.filter(|_| notes.proposed == pool.target).unwrap_or(now).plus_seconds(CHECK_SECONDS)
        });
        deadlines.max().filter(|deadline| *deadline > now).map(|deadline| (Standing::Queued, Some(deadline)))
    }

    /// Settles the standing of the queued nodes. Returns whether one waits for etcd.
    fn choose<'a>(&self, pool: &'a Pool, roll: &mut Roll<'a>, taken: &mut Vec<Taken<'a>>, view: &View) -> bool {
        let queue = queue(pool, roll);
        if queue.is_empty() {
            return false;
        }
        let members = roll.iter().map(|(member, _)| *member);
        let mut down: Vec<_> = members.clone().filter(|member| member.is_unavailable()).collect();
        let mut zone = members.clone().find(|member| member.notes.turn.is_some()).map(Member::zone);
        let most = if self.holds_servers(pool) { 1 } else { pool.max_unavailable(roll.len()) };
        let (mut full, mut waits_for_etcd) = (None, false);
        for index in queue {
            let member = roll[index].0;
            // Taking a node that someone has cordoned makes no more of them unavailable.
            let others_down = down.len() - usize::from(member.is_unavailable());
            roll[index].1 = if others_down >= most {
                let down = || listed(down.iter().map(|member| member.describe_unavailable()), 5, ", ");
                Standing::MaxUnavailable { most, down: full.get_or_insert_with(down).clone() }
            } else if *zone.get_or_insert(member.zone()) != member.zone() && !self.settings.is_upstream {
                Standing::Zone { first: zone.unwrap_or_default().into() }
            } else if let Some(why) = self.danger_to_etcd(pool) {
                waits_for_etcd = true;
                Standing::Quorum { why }
            } else {
                let claims = Claims::of(view, &member.node.name);
                let rivals = taken.iter().filter(|it| *it.pool != pool.name && !self.settings.is_upstream);
                match claims.clash(view, &Vec::from_iter(rivals.map(|it| (it.node, &it.claims)))) {
                    Some((budget, with)) => Standing::SharedBudget { budget, with },
                    None => {
                        down.extend((!member.is_unavailable()).then_some(member));
                        taken.push(Taken { pool: &pool.name, node: &member.node.name, claims: claims.clone() });
                        Standing::Next(claims)
                    }
                }
            };
        }
        // The nodes that begin now are not yet what the message would call them.
        if roll.iter().any(|(_, standing)| matches!(standing, Standing::Next(_))) {
            let waiting = roll.iter_mut().filter(|(_, standing)| matches!(standing, Standing::MaxUnavailable { .. }));
            waiting.for_each(|(_, standing)| *standing = Standing::Queued);
        }
        waits_for_etcd
    }

    pub(crate) fn holds_servers(&self, pool: &Pool) -> bool {
        pool.name == MASTER && !self.settings.is_upstream
    }

    /// Any server may carry a member of etcd. With all members up there is no better time, however few they are.
    pub(crate) fn danger_to_etcd(&self, pool: &Pool) -> Option<String> {
        let etcd = self.settings.etcd.as_ref().filter(|_| self.holds_servers(pool))?;
        let Some(health) = etcd.health() else { return Some("etcd's members are being asked how they are".into()) };
        let (all, up) = (health.len(), health.iter().filter(|is_up| **is_up).count());
        (up < all && up <= all / 2 + 1)
            .then(|| format!("only {up} of etcd's {all} members answer, and one fewer would be no quorum"))
    }
}

/// The places in `roll` of the queued nodes. A zone that is begun comes first, and a node's second turn last.
fn queue(pool: &Pool, roll: &Roll) -> Vec<usize> {
    let begun = roll.iter().filter(|(member, _)| member.notes.desired == pool.target);
    let begun: BTreeSet<_> = begun.map(|(member, _)| member.zone()).collect();
    let mut queue: Vec<_> = (0..roll.len()).filter(|index| roll[*index].1 == Standing::Queued).collect();
    queue.sort_by_key(|index| {
        let member = roll[*index].0;
        (member.notes.desired == pool.target, !begun.contains(member.zone()), member.zone())
    });
    queue
}
