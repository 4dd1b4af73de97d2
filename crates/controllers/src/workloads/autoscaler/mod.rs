//! Sizes the target of a HorizontalPodAutoscaler by what its pods use.

mod metrics;
mod pace;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::AUTOSCALERS;
use berth_api::{Condition, JsonExt, Key, Notice, Object, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::{Value, json};

use super::usage::PodUsage;
use crate::pods;
use crate::scale::Scale;
use pace::Memory;

/// Usage changes without any write to the cluster, so only a timer can follow it.
const INTERVAL_SECONDS: i64 = 15;
const ABLE: &str = "AbleToScale";
const ACTIVE: &str = "ScalingActive";

pub struct Autoscalers {
    usage: Arc<dyn PodUsage>,
    /// The `scaleTargetRef` of each.
    targets: BTreeMap<Key, Value>,
    memories: BTreeMap<Key, Memory>,
}

/// One look at one autoscaler.
struct Round<'a> {
    object: &'a Arc<Object>,
    spec: &'a Value,
    /// Another autoscaler of the same target. Each would undo the other's work.
    rival: Option<&'a Key>,
    status: Value,
    decision: Decision,
    view: &'a View,
    now: Time,
}

/// Why an autoscaler cannot work: the condition that is false, its reason and its message.
struct Obstacle(&'static str, &'static str, String);

impl Autoscalers {
    pub fn new(usage: Arc<dyn PodUsage>) -> Self {
        Self { usage, targets: BTreeMap::new(), memories: BTreeMap::new() }
    }
}

impl Decider for Autoscalers {
    fn name(&self) -> &'static str {
        "horizontal-pod-autoscaler"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, change) = (delta.key(), &delta.change);
        if key.resource != AUTOSCALERS {
            return;
        }
        if change.removed {
            self.targets.remove(key);
            self.memories.remove(key);
        } else if change.previous.as_ref().is_none_or(|it| it.content()["spec"] != change.object.content()["spec"]) {
            self.targets.insert(key.clone(), change.object.content()["spec"]["scaleTargetRef"].take());
            due.push(key.clone());
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, now) = (context.view, context.now);
        let Some(object) = view.get(key).filter(|it| !pods::is_frozen(view, it)) else { return Decision::default() };
        let value = object.content();
        let (spec, status) = (&value["spec"], value["status"].clone());
        let mut nearby =
            self.targets.range(key.sibling(AUTOSCALERS, "")..).take_while(|(it, _)| it.namespace == key.namespace);
        let rival =
            nearby.find(|(other, target)| *other != key && **target == spec["scaleTargetRef"]).map(|(it, _)| it);
        let mut round = Round { object, spec, rival, status, decision: Decision::default(), view, now };
        let refusal = context.refusal.map(|refusal| refusal.message.as_str());
        if let Err(obstacle) = round.scale(self.memories.entry(key.clone()).or_default(), self.usage.as_ref(), refusal)
        {
            round.report(obstacle);
        }
        let Round { mut decision, status, .. } = round;
        if status != value["status"] {
            decision.write(Write::update_status(object, value, status));
        } else {
            // An obstacle that lasts is told once, and stays in its condition.
            decision.notices.clear();
        }
        decision.wake_by(now.plus_seconds(INTERVAL_SECONDS));
        decision
    }
}

impl<'a> Round<'a> {
    fn scale(&mut self, memory: &mut Memory, usage: &dyn PodUsage, refusal: Option<&str>) -> Result<(), Obstacle> {
        let target = self.target().map_err(|why| Obstacle(ABLE, "FailedGetScale", why))?;
        let scale = Scale::of(self.view, target);
        let (size, least, most) = (scale.size, self.spec["minReplicas"].int(), self.spec["maxReplicas"].int());
        self.set(ABLE, true, "SucceededGetScale", "the HPA controller was able to get the target's current scale");
        self.status.set_count("currentReplicas", size);
        memory.begin(size, self.now);
        let (desired, why) = if size == 0 {
            self.set(
                ACTIVE,
                false,
                "ScalingDisabled",
                "scaling is disabled since the replica count of the target is zero",
            );
            (0, String::new())
        } else if size > most {
            (most, "Current number of replicas above Spec.MaxReplicas".into())
        } else if size < least {
            (least, "Current number of replicas below Spec.MinReplicas".into())
        } else {
            if let Some(rival) = &self.rival {
                return Err(Obstacle(ACTIVE, "AmbiguousSelector", format!("{rival} has the same spec.scaleTargetRef")));
            }
            let (proposed, metric) = self.propose(&scale, usage)?;
            let paced = self.pace(memory, size, proposed);
            (paced, if paced > size { format!("{metric} above target") } else { "All metrics below target".into() })
        };
        self.status.set("desiredReplicas", desired);
        if desired == size {
            return Ok(());
        }
        let write = Write::amend(target, json!({"spec": {"replicas": desired}})).through("scale");
        let notice = Notice::normal(self.object, "SuccessfulRescale", format!("New size: {desired}; reason: {why}"));
        self.decision.write_and_tell(write, notice);
        memory.note_change(size, desired, self.now);
        if let Some(why) = refusal {
            return Err(Obstacle(ABLE, "FailedUpdateScale", format!("the target's scale cannot be updated: {why}")));
        }
        let message = format!("the HPA controller was able to update the target scale to {desired}");
        self.set(ABLE, true, "SucceededRescale", &message);
        self.status.set("lastScaleTime", self.now);
        Ok(())
    }

    fn target(&self) -> Result<&'a Arc<Object>, String> {
        let [version, kind, name] = ["apiVersion", "kind", "name"].map(|it| self.spec["scaleTargetRef"][it].text());
        let served = self.view.kinds.by_kind(version, kind).and_then(|it| self.view.kinds.by_resource(&it.storage));
        let served = served.ok_or_else(|| format!("spec.scaleTargetRef: there is no kind {kind} in {version}"))?;
        if !served.subresources.contains(&"scale") {
            return Err(format!("spec.scaleTargetRef: a {kind} has no scale subresource"));
        }
        let key = self.object.key.sibling(&served.storage, name);
        self.view.get(&key).ok_or_else(|| format!("spec.scaleTargetRef: {key} was not found"))
    }

    fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        Condition::new(kind, holds, reason, message).set_in(&mut self.status, self.now);
    }

    fn report(&mut self, Obstacle(condition, reason, message): Obstacle) {
        self.set(condition, false, reason, &message);
        self.decision.notices.push(Notice::warning(self.object, reason, message));
    }
}
