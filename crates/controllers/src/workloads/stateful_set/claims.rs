//! A StatefulSet's claims. The garbage collector deletes them, so retention is a matter of who owns them.

use berth_api::resource::PERSISTENT_VOLUME_CLAIMS;
use berth_api::{JsonExt, Key, Notice, Object, Owner, Write};
use berth_view::{Decision, Wait};
use serde_json::Value;

use super::Set;
use crate::claim::set_owners;
use crate::{MAX_WRITES, pods};

impl Set<'_> {
    /// Each template, with the key of its claim for this ordinal.
    pub(super) fn claims_of(&self, ordinal: i64) -> impl Iterator<Item = (&Value, Key)> {
        self.value["spec"]["volumeClaimTemplates"].items().iter().map(move |template| {
            let name = format!("{}-{}-{ordinal}", template["metadata"]["name"].text(), self.object.key.name);
            (template, self.object.key.sibling(PERSISTENT_VOLUME_CLAIMS, name))
        })
    }

    fn deletes_claims(&self, occasion: &str) -> bool {
        self.value["spec"]["persistentVolumeClaimRetentionPolicy"][occasion] == "Delete"
    }

    /// Creates those that are missing, and says whether a new pod could use them all.
    pub(super) fn provide_claims(&self, ordinal: i64, decision: &mut Decision) -> bool {
        let (pod, mut are_usable) = (self.pod_key(ordinal), true);
        for (template, key) in self.claims_of(ordinal) {
            match self.view.get(&key) {
                None => {
                    let set = &self.object.key.name;
                    let message = format!("create Claim {} Pod {} in StatefulSet {set} success", key.name, pod.name);
                    let notice = Notice::normal(self.object, "SuccessfulCreate", message);
                    decision.write_and_tell(Write::create(key, self.new_claim(template)), notice);
                }
                Some(claim) if claim.is_deleting() || claim.owners.iter().any(|owner| names_pod(owner, &pod)) => {
                    decision.waits.push(Wait::Removal(vec![key]));
                }
                Some(_) => continue,
            }
            are_usable = false;
        }
        are_usable
    }

    fn new_claim(&self, template: &Value) -> Value {
        let mut claim = pods::from_template(self.object, template);
        for (key, value) in self.value["spec"]["selector"]["matchLabels"].entries() {
            claim["metadata"]["labels"].set(key, value.clone());
        }
        if !self.deletes_claims("whenDeleted") {
            claim["metadata"].unset("ownerReferences");
        }
        claim
    }

    /// Makes the owners of the claims follow the retention policy.
    pub(super) fn assign_claims(&self, decision: &mut Decision) {
        let keeper = self.deletes_claims("whenDeleted").then(|| self.object.as_controller());
        for (ordinal, pod) in &self.pods {
            let goes_with_pod = !self.wanted.contains(ordinal) && self.deletes_claims("whenScaled");
            let owner = if goes_with_pod { Some(pod.as_controller()) } else { keeper.clone() };
            let is_ours = |owner: &Owner| owner.uid == self.object.uid || owner.uid == pod.uid;
            for claim in self.claims_of(*ordinal).filter_map(|(_, key)| self.view.get(&key)) {
                assign(claim, is_ours, owner.clone(), decision);
            }
        }
        // Claims that outlived their pods must not go with the set once the policy says to retain them.
        if keeper.is_none() && decision.steps.is_empty() {
            let owned = self.view.dependents(&self.object.uid).filter(|it| it.key.resource == PERSISTENT_VOLUME_CLAIMS);
            for claim in owned.filter(|claim| self.is_from_template(claim)) {
                assign(claim, |owner| owner.uid == self.object.uid, None, decision);
            }
        }
    }

    fn is_from_template(&self, claim: &Object) -> bool {
        let ordinal = claim.key.name.rsplit('-').next().and_then(|digits| digits.parse().ok());
        ordinal.is_some_and(|ordinal| self.claims_of(ordinal).any(|(_, key)| key == claim.key))
    }
}

fn names_pod(owner: &Owner, pod: &Key) -> bool {
    owner.kind == "Pod" && owner.name == pod.name
}

/// A claim that something else controls is left to it.
fn assign(claim: &Object, is_ours: impl Fn(&Owner) -> bool, owner: Option<Owner>, decision: &mut Decision) {
    let (ours, mut owners): (Vec<_>, Vec<_>) = claim.owners.iter().cloned().partition(is_ours);
    let owner = owner.filter(|_| owners.iter().all(|other| other.controller != Some(true)));
    if ours != owner.as_slice() && decision.steps.len() < MAX_WRITES {
        owners.extend(owner);
        decision.write(set_owners(claim, owners));
    }
}
