//! What a pod's claims demand of its node, and the writes that get them volumes there.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES};
use berth_api::{Key, Write};
use berth_view::storage::annotation::SELECTED_NODE;
use berth_view::storage::{Claim, Class, Stock, Volume};
use berth_view::{ClaimFault, Decision, Delta, Node, Pod, Rejection, View, Wait};
use serde_json::json;

use crate::fleet::Slot;

#[derive(Default)]
pub struct Storage {
    pub stock: Stock,
    /// Each claim, with each pod that names it and has no node.
    waiting: BTreeSet<(Key, Key)>,
}

/// Empty for a pod without claims.
#[derive(Default)]
pub struct Needs(Vec<(Claim, Need)>);

enum Need {
    /// It has this volume, or is about to.
    Volume(Volume),
    /// Its volume is being made on its selected node.
    SelectedNode,
    /// It can have one of these volumes, or else a new one of the class.
    Choice { offers: Vec<Arc<Volume>>, class: Option<Class> },
}

impl Storage {
    /// Names the pods that a change to a claim, a volume or a class bears on.
    pub fn observe(&mut self, delta: &Delta, due: &mut Vec<Key>) {
        let claims = match delta.key().resource.as_str() {
            PERSISTENT_VOLUME_CLAIMS => vec![Some(delta.key().clone())],
            PERSISTENT_VOLUMES => self.stock.observe(&delta.change),
            STORAGE_CLASSES => vec![None],
            _ => return,
        };
        for claim in claims {
            let pairs = self.waiting.range((claim.clone().unwrap_or_default(), Key::default())..);
            let pairs = pairs.take_while(|(named, _)| claim.as_ref().is_none_or(|claim| claim == named));
            due.extend(pairs.map(|(_, pod)| pod.clone()));
        }
    }

    pub fn set_waiting(&mut self, pod: &Pod, is_waiting: bool) {
        for pair in pod.shape.claims(&pod.key).map(|(claim, _)| (claim, pod.key.clone())) {
            match is_waiting {
                true => self.waiting.insert(pair),
                false => self.waiting.remove(&pair),
            };
        }
    }

    /// The error is what rules out every node.
    pub fn needs(&self, pod: &Pod, view: &View) -> Result<Needs, Rejection> {
        let mut needs = Vec::<(Claim, Need)>::new();
        for (key, is_ephemeral) in pod.shape.claims(&pod.key) {
            let need = match view.get(&key).map(Claim::of) {
                _ if needs.iter().any(|(claim, _)| claim.key == key) => continue,
                None => Err(if is_ephemeral { ClaimFault::Awaited } else { ClaimFault::Missing }),
                Some(claim) if is_ephemeral && !claim.belongs_to(pod) => Err(ClaimFault::Foreign),
                Some(claim) if claim.is_deleting() => Err(ClaimFault::Deleted),
                Some(claim) => self.need_of(&claim, view).map(|need| (claim, need)),
            };
            needs.push(need.map_err(|fault| Rejection::Claim(key.name, fault))?);
        }
        // Small claims choose first, and leave the large volumes.
        needs.sort_by_key(|(claim, _)| claim.bytes());
        Ok(Needs(needs))
    }

    fn need_of(&self, claim: &Claim, view: &View) -> Result<Need, ClaimFault> {
        if let Some(name) = claim.volume_name() {
            let volume = view.get(&Key::new(PERSISTENT_VOLUMES, "", name)).map(Volume::of);
            return match volume.filter(|volume| volume.is_kept_for(claim)) {
                Some(volume) => Ok(Need::Volume(volume)),
                None if claim.was_bound() => Err(ClaimFault::Lost(name.into())),
                None => Err(ClaimFault::Unbound),
            };
        }
        if let Some(volume) = self.stock.kept_for(claim, view) {
            return Ok(Need::Volume(volume));
        }
        let class = Class::of(claim, view).ok_or(ClaimFault::Unbound)?;
        let refusal = class.is_built_in().then(|| class.recipe(claim).err()).flatten();
        let chooses = class.waits_for_consumer() && claim.selected_node().is_none();
        let offers = if chooses { self.stock.offers(claim) } else { Vec::new() };
        match refusal {
            Some(why) if offers.is_empty() => Err(ClaimFault::Unprovisionable(why.into())),
            _ if chooses => {
                let can_provision = refusal.is_none() && class.provisioner().is_some();
                Ok(Need::Choice { offers, class: can_provision.then_some(class) })
            }
            _ if class.waits_for_consumer() => Ok(Need::SelectedNode),
            _ => Err(ClaimFault::Unbound),
        }
    }
}

impl Needs {
    pub fn are_met_in(&self, slot: &Slot) -> bool {
        self.0.is_empty() || slot.node.as_ref().is_some_and(|node| self.rejection(node).is_none())
    }

    pub fn rejection(&self, node: &Node) -> Option<Rejection> {
        self.choices(node).err()
    }

    /// Each claim that has yet to choose, with the volume that it would take on this node. `None` is a new one.
    fn choices(&self, node: &Node) -> Result<Vec<(&Claim, Option<&Volume>)>, Rejection> {
        let mut choices = Vec::<(&Claim, Option<&Volume>)>::new();
        for (claim, need) in &self.0 {
            let no_volume = || Rejection::NoVolume(claim.key.name.clone());
            match need {
                Need::Volume(volume) => exclusion(volume, node).map_or(Ok(()), Err)?,
                Need::SelectedNode if claim.selected_node() == Some(&node.name) => {}
                Need::SelectedNode => return Err(no_volume()),
                Need::Choice { offers, class } => {
                    let is_taken =
                        |volume: &Volume| choices.iter().any(|(_, it)| it.is_some_and(|it| it.key == volume.key));
                    let volume = offers.iter().find(|volume| exclusion(volume, node).is_none() && !is_taken(volume));
                    if volume.is_none() && !class.as_ref().is_some_and(|class| class.allows(&node.labels)) {
                        return Err(no_volume());
                    }
                    choices.push((claim, volume.map(AsRef::as_ref)));
                }
            }
        }
        Ok(choices)
    }

    /// What must happen before the pod is bound to the node, unless all its claims have their volumes.
    pub fn arrange(&self, pod: &Key, node: &Node, stock: &mut Stock) -> Option<Decision> {
        let unbound = self.0.iter().filter(|(claim, _)| !claim.was_bound());
        let claims: Vec<_> = unbound.map(|(claim, _)| claim.key.clone()).collect();
        if claims.is_empty() {
            return None;
        }
        let write = |(claim, volume): (&Claim, Option<&Volume>)| match volume {
            Some(volume) => {
                stock.promise(&volume.key, pod);
                volume.give_to(claim)
            }
            None => Write::amend(claim, json!({"metadata": {"annotations": {SELECTED_NODE: node.name}}})),
        };
        let mut decision: Decision = self.choices(node).into_iter().flatten().map(write).collect();
        decision.waits.push(Wait::Volumes { node: node.name.clone(), claims });
        Some(decision)
    }
}

fn exclusion(volume: &Volume, node: &Node) -> Option<Rejection> {
    if !volume.reaches(&node.name, &node.labels) {
        return Some(Rejection::VolumeAffinity(volume.key.name.clone()));
    }
    (!volume.is_in_zone_of(&node.labels)).then(|| Rejection::VolumeZone(volume.key.name.clone()))
}
