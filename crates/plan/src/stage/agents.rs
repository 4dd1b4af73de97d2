//! Stands in for the nodes: starts and stops pods, and heals nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::{Condition, DeleteOptions, JsonExt, Key, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, Phase, Pod, Readiness, View};
use smol_str::SmolStr;

use super::Luck;
use super::precedent::{Health, Precedent, is_sick, is_starting};
use crate::base::Base;
use crate::gaps::REVISION_LABEL;
use crate::workload::Workload;

/// The least that a node takes over anything.
const REACTION_MILLIS: i64 = 50;
/// A pod that had outlived its grace period by this much at the capture is stuck.
const OVERDUE_SECONDS: i64 = 60;

pub struct Agents {
    pub doubts: BTreeSet<String>,
    pub busy_until: Time,
    base: Arc<Base>,
    luck: Luck,
    /// By controller and revision.
    precedents: BTreeMap<(Option<SmolStr>, Option<SmolStr>), Precedent>,
    /// By controller, the unready pods that have gone and whose place no pod has taken yet.
    vacancies: BTreeMap<SmolStr, Vec<(SmolStr, Phase)>>,
    /// By UID, the new pods that will never be ready, and how far they get.
    doomed: BTreeMap<SmolStr, Phase>,
    /// By UID and whether it stops, when a pod's present step is over.
    deadlines: BTreeMap<(SmolStr, bool), Time>,
}

impl Agents {
    pub fn new(base: Arc<Base>, luck: Luck) -> Self {
        Self {
            doubts: BTreeSet::new(),
            busy_until: base.start,
            base,
            luck,
            precedents: BTreeMap::new(),
            vacancies: BTreeMap::new(),
            doomed: BTreeMap::new(),
            deadlines: BTreeMap::new(),
        }
    }

    fn hope(&mut self, doubt: String) -> bool {
        self.doubts.insert(doubt);
        self.luck.is_hopeful
    }

    fn precedent(&mut self, view: &View, pod: &Pod) -> Precedent {
        let template = (pod.shape.workload.clone(), pod.labels.get(REVISION_LABEL).cloned());
        match template.0 {
            Some(_) => *self.precedents.entry(template).or_insert_with(|| Precedent::of(&self.base, view, pod)),
            None => Precedent::of(&self.base, view, pod),
        }
    }

    /// The phase in which a pod that has not run yet gets stuck, if it does.
    fn prognosis(&mut self, view: &View, pod: &Pod) -> Option<Phase> {
        let owner = pod.controller()?;
        match self.precedent(view, pod).health {
            Health::Sick(phase) => Some(phase),
            Health::Untried => {
                let name = Workload::of(view, pod)?.name();
                (!self.hope(format!("whether the new template cures the unready pods of {name}")))
                    .then_some(Phase::Running)
            }
            Health::Inherited => {
                let vacancies = self.vacancies.get_mut(&owner.uid)?;
                let index = vacancies.iter().position(|(name, _)| owner.kind != "StatefulSet" || *name == pod.key.name);
                Some(vacancies.swap_remove(index?).1)
            }
        }
    }

    /// `None` if the pod stays as it is.
    fn start_millis(&mut self, pod: &Pod, context: &mut Context) -> Option<i64> {
        let base = self.base.clone();
        if let Some(captured) = base.captured(pod).filter(|captured| captured.node.is_some()) {
            let doubt = || format!("whether {}, which is starting, becomes ready", pod.key.full_name());
            (is_starting(&base, captured) && self.hope(doubt())).then_some(())?;
        }
        let (least, most) = self.precedent(context.view, pod).start_millis;
        (self.doomed.get(&pod.uid) != Some(&Phase::Pending)).then(|| self.luck.between(least, most, context.rng))
    }

    fn stop_millis(&self, pod: &Pod, context: &mut Context) -> Option<i64> {
        let (value, end) = (pod.content(), pod.deletion?);
        let left = match self.base.captured(pod).and_then(|captured| captured.deletion) {
            Some(end) if end.plus_seconds(OVERDUE_SECONDS) < self.base.start => return None,
            Some(_) => end.since(context.now).as_millis() as i64,
            None => value["metadata"]["deletionGracePeriodSeconds"].int().saturating_mul(1000),
        };
        let containers = value["spec"]["containers"].items().iter();
        let sleep = containers.map(|it| it["lifecycle"]["preStop"]["sleep"]["seconds"].int()).fold(0, i64::max);
        Some(self.luck.between(sleep.saturating_mul(1000).min(left), left, context.rng))
    }

    fn is_served(&mut self, pod: &Pod, node: &SmolStr) -> bool {
        let is_ailing = self.base.view.node(node).is_some_and(|node| node.readiness == Readiness::NotReady);
        self.base.is_up(node)
            || (is_ailing
                && pod.is_deleting()
                && !self.base.lost.contains(node)
                && self.hope(format!("whether node {node}, which is not ready, can still stop pods")))
    }

    fn started(&self, pod: &Pod, now: Time) -> Write {
        let mut value = pod.content();
        value["status"].set("phase", "Running");
        Condition::new("Ready", !self.doomed.contains_key(&pod.uid), "", "").set_in(&mut value["status"], now);
        Write::update(pod, value).through("status")
    }
}

/// Only a pod that a finalizer keeps has readers for how it ended.
fn stopped(pod: &Pod, now: Time) -> Option<Write> {
    let mut value = pod.content();
    if !pod.finalizers.is_empty() && !pod.is_finished() {
        value["status"].set("phase", "Failed");
        Condition::new("Ready", false, "PodFailed", "").set_in(&mut value["status"], now);
        return Some(Write::update(pod, value).through("status"));
    }
    (pod.finalizers.is_empty() || value["metadata"]["deletionGracePeriodSeconds"].int() != 0)
        .then(|| Write::delete_with(pod, DeleteOptions::of(pod).at_once()))
}

impl Decider for Agents {
    fn name(&self) -> &'static str {
        "stand-in nodes"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (before, after) = (delta.pod.before.as_deref(), delta.pod.after.as_deref());
        if let Some(pod) = before.filter(|pod| pod.is_active() && after.is_none_or(|after| !after.is_active())) {
            let captured = self.base.captured(pod).filter(|captured| is_sick(&self.base, captured));
            let phase = captured.map(|captured| captured.phase).or(self.doomed.get(&pod.uid).copied());
            if let (Some(owner), Some(phase)) = (pod.controller(), phase) {
                self.vacancies.entry(owner.uid.clone()).or_default().push((pod.key.name.clone(), phase));
            }
        }
        let Some(pod) = after.filter(|pod| pod.is_deleting() || pod.phase == Phase::Pending) else { return };
        if before.is_none()
            && self.base.captured(pod).is_none_or(|captured| captured.node.is_none())
            && let Some(phase) = self.prognosis(view, pod)
        {
            self.doomed.insert(pod.uid.clone(), phase);
        }
        due.push(pod.key.clone());
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let pod = context.view.pod(key).filter(|pod| pod.is_deleting() || pod.phase == Phase::Pending);
        let Some(pod) = pod.filter(|pod| pod.node.as_ref().is_some_and(|node| self.is_served(pod, node))) else {
            return Decision::default();
        };
        let step = (pod.uid.clone(), pod.is_deleting());
        let deadline = self.deadlines.get(&step).copied().or_else(|| {
            let millis =
                if pod.is_deleting() { self.stop_millis(pod, context) } else { self.start_millis(pod, context) };
            Some(context.now.plus_millis(millis?.max(REACTION_MILLIS)))
        });
        let Some(deadline) = deadline else { return Decision::default() };
        self.deadlines.insert(step, deadline);
        self.busy_until = self.busy_until.max(deadline);
        if context.now < deadline {
            Decision { wake_at: Some(deadline), ..Decision::default() }
        } else if pod.is_deleting() {
            stopped(pod, context.now).into_iter().collect()
        } else {
            self.started(pod, context.now).into()
        }
    }
}
