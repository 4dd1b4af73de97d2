//! The real scheduler, asked where pods that do not exist would go.

use std::sync::Arc;

use berth_api::resource::*;
use berth_api::{Change, Draft, JsonExt, Key};
use berth_scheduler::Scheduler;
use berth_view::{Context, Decider, Rejections, View, Wait};
use serde_json::Value;
use smol_str::SmolStr;

use crate::Explainer;

pub struct Bench {
    /// It has seen every placed pod.
    scheduler: Scheduler,
    /// Without those pods, so that it finds no victims to preempt.
    view: View,
}

pub enum Trial {
    Fits(SmolStr),
    Rejected(Arc<Rejections>),
    /// The pod cannot be read.
    Void,
}

impl Bench {
    pub fn new(explainer: &Explainer) -> Self {
        let mut scheduler = Scheduler::default();
        explainer.deltas.iter().for_each(|delta| scheduler.observe(&explainer.view, delta, &mut Vec::new()));
        let kept = [NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES];
        let objects = kept.iter().flat_map(|resource| explainer.snapshot.all(resource)).cloned().collect();
        Self { scheduler, view: View::new(explainer.view.kinds.clone(), 0, objects).0 }
    }

    /// The pod must have a name that no placed pod has. The scheduler forgets it again.
    pub fn try_pod(&mut self, pod: &Value, now: berth_api::Time) -> Trial {
        let mut pod =
            serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"], "spec": pod["spec"]});
        pod["spec"].set("schedulerName", "default-scheduler");
        pod["spec"].set("preemptionPolicy", "Never");
        pod["spec"].unset("nodeName");
        let Ok(draft) = Draft::new(&PODS.into(), &pod) else { return Trial::Void };
        let object = Arc::new(draft.at(0));
        let key: Key = object.key.clone();
        self.show(Change::added(object.clone()));
        let mut context = Context { view: &self.view, now, rng: &mut fastrand::Rng::with_seed(0), refusal: None };
        let decision = self.scheduler.decide(&key, &mut context);
        self.scheduler.failed(&key, &mut Vec::new());
        self.show(Change { object, previous: None, removed: true });
        match (decision.waits.into_iter().next(), decision.steps.into_iter().next().map(|step| step.write.action)) {
            (Some(Wait::Unschedulable(rejections)), _) => Trial::Rejected(rejections),
            (Some(Wait::Volumes { node, .. }), _) => Trial::Fits(node),
            (None, Some(berth_api::Action::Create(binding))) => Trial::Fits(binding["target"]["name"].text().into()),
            _ => Trial::Void,
        }
    }

    fn show(&mut self, change: Change) {
        let delta = self.view.apply(change);
        self.scheduler.observe(&self.view, &delta, &mut Vec::new());
    }
}
