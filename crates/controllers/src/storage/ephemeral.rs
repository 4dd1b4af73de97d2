//! Creates the claims of generic ephemeral volumes. Their pod owns them, so the garbage collector removes them.

use berth_api::resource::{PERSISTENT_VOLUME_CLAIMS, PODS};
use berth_api::{JsonExt, Key, Notice, Write};
use berth_view::storage::Claim;
use berth_view::{Context, Decider, Decision, Delta, Pod, View};
use serde_json::json;

use super::unsettled::Unsettled;

#[derive(Default)]
pub struct EphemeralClaims {
    unsettled: Unsettled,
}

impl Decider for EphemeralClaims {
    fn name(&self) -> &'static str {
        "ephemeral_volume"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        if key.resource == PERSISTENT_VOLUME_CLAIMS && change.removed {
            let owner = change.object.controller().filter(|owner| owner.kind == "Pod");
            due.extend(owner.map(|owner| key.sibling(PODS, owner.name.clone())));
            due.extend(self.unsettled.keys().filter(|pod| pod.namespace == key.namespace));
        } else if (change.removed || change.previous.is_none())
            && delta.pod.iter().any(|pod| pod.shape.claims(key).any(|(_, is_ephemeral)| is_ephemeral))
        {
            due.push(key.clone());
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let decision = context.view.pod(key).filter(|pod| pod.is_active()).map(|pod| create_claims(pod, context));
        self.unsettled.note(key, decision.unwrap_or_default())
    }
}

fn create_claims(pod: &Pod, context: &Context) -> Decision {
    let (mut decision, document) = (Decision::default(), pod.content());
    let mut failure =
        context.refusal.map(|refusal| format!("cannot create the claim of an ephemeral volume: {refusal}"));
    for volume in document["spec"]["volumes"].items().iter().filter(|volume| volume["ephemeral"].is_object()) {
        let key = pod.key.sibling(PERSISTENT_VOLUME_CLAIMS, format!("{}-{}", pod.key.name, volume["name"].text()));
        match context.view.get(&key).map(Claim::of) {
            None => {
                let template = &volume["ephemeral"]["volumeClaimTemplate"];
                let mut metadata = json!({"ownerReferences": [pod.as_controller()]});
                ["labels", "annotations"].iter().for_each(|map| metadata.set(map, template["metadata"][map].clone()));
                decision.write(Write::create(key, json!({"metadata": metadata, "spec": template["spec"]})));
            }
            Some(claim) if claim.belongs_to(pod) => {}
            Some(_) => failure = Some(format!("{key} was not created for this pod; delete it, or rename the volume")),
        }
    }
    decision.notices.extend(failure.map(|why| Notice::warning(&pod.object, "FailedBinding", why)));
    decision
}
