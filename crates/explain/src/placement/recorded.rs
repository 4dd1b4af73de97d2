//! What the cluster's own scheduler wrote, for when berth's cannot be asked or would place the pod.

use berth_api::{JsonExt, Time};

use crate::inquiry::{Inquiry, Subject};
use crate::words::{clip, mentions};
use crate::{Cause, Finding};

/// In the order in which a node's reasons come closer to a fit, the closest first.
const PHRASES: [(&str, Cause, &str); 17] = [
    ("no nodes available", Cause::NoNodes, "Add a node."),
    ("persistentvolumeclaim \"", Cause::ClaimMissing, "Check the claim that it names."),
    ("unbound immediate", Cause::NoMatchingVolume, "Ask why its claim has no volume."),
    ("persistent volumes to bind", Cause::NoMatchingVolume, "Create a PersistentVolume that suits its claim."),
    ("anti-affinity", Cause::PodAntiAffinity, "Relax the anti-affinity, or add a node."),
    ("pod affinity", Cause::PodAffinity, "Relax the affinity, or start the pods that it wants."),
    ("missing required label", Cause::TopologyLabelMissing, "Label the nodes, or change the topologyKey."),
    ("topology spread", Cause::TopologySpread, "Relax the constraint, or add room in the emptiest domain."),
    ("insufficient", Cause::InsufficientResources, "Lower the pod's requests, or add a node."),
    ("too many pods", Cause::InsufficientResources, "Add a node."),
    ("free ports", Cause::HostPortTaken, "Drop the hostPort, or add a node."),
    ("volume node affinity", Cause::VolumeNodeConflict, "Let the pod run where its volume is."),
    ("volume's node affinity", Cause::VolumeNodeConflict, "Let the pod run where its volume is."),
    ("node affinity", Cause::NodeSelectorMismatch, "Correct its nodeSelector or node affinity."),
    ("node selector", Cause::NodeSelectorMismatch, "Correct its nodeSelector or node affinity."),
    ("were unschedulable", Cause::NodeCordoned, "Uncordon a node."),
    ("taint", Cause::UntoleratedTaint, "Add a toleration, or remove the taint."),
];

impl Inquiry<'_> {
    /// `fits` is where berth's scheduler would put the pod.
    pub(super) fn as_recorded(&mut self, subject: &Subject, fits: Option<&str>) -> Finding {
        let fit = fits.map(|node| format!("by what was captured, it fits on node {node}"));
        let Some(said) = subject.when("PodScheduled", "False").map(|condition| condition["message"].text()) else {
            return Finding::new(
                Cause::SchedulerSilent,
                format!("no scheduler has looked at it in {}", self.age(subject.created)),
            )
            .waiting_if(self.is_recent(subject.created))
            .citing(fit)
            .fix("If this lasts, check that the scheduler runs.");
        };
        let said = said.split(" preemption: ").next().unwrap_or(said);
        let known = PHRASES.iter().find(|(phrase, ..)| mentions(said, &[phrase]));
        // A scheduler takes up new room at once. A pod that has waited for long is more likely held by something unseen.
        let since = Time::of(&subject.condition("PodScheduled")["lastTransitionTime"]).unwrap_or(subject.created);
        let is_outdated = fits.is_some()
            && self.is_recent(since)
            && self.snapshot.is_whole(berth_api::resource::PODS)
            && !said.to_lowercase().contains("volume");
        match known {
            Some(_) if is_outdated && !mentions(said, &["claim"]) => {
                Finding::new(Cause::InProgress, "room has appeared since the scheduler last tried")
                    .waiting_if(true)
                    .likely_if(true)
                    .citing([said])
                    .citing(fit)
            }
            Some((_, cause, fix)) if !mentions(said, &["max volume count", "free storage"]) => {
                let doubt =
                    "Whether room has only just appeared, or the snapshot lacks some pods or nodes, is not known.";
                self.unknowns.extend(fits.map(|_| doubt.into()));
                Finding::new(*cause, format!("the scheduler says: {}", clip(said)))
                    .likely_if(true)
                    .citing(fit)
                    .fix(*fix)
            }
            _ => {
                self.unknowns.insert(
                    "Volume limits, storage capacity, device claims and scheduler plugins are not checked.".into(),
                );
                Finding::new(Cause::Unschedulable, format!("the scheduler says: {}", clip(said)))
                    .citing(fit)
                    .fix("Correct what the message names.")
            }
        }
    }
}
