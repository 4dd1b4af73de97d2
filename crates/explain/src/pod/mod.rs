//! Pods, at each stage of their life.

mod alike;
mod container;
mod ending;
mod exit;
mod probes;
mod references;
mod runtime;

use berth_api::{Effect, JsonExt, Key};
use berth_view::{Phase, Pod, Readiness};

use crate::events::History;
use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, clip, count, span};
use crate::{Cause, Finding};
use container::Container;

/// A pod that has a node, with its Events.
pub struct Case<'a> {
    subject: &'a Subject<'a>,
    pod: &'a Pod,
    history: History,
    containers: Vec<Container<'a>>,
}

impl Inquiry<'_> {
    pub fn pod(&mut self, subject: &Subject) -> Report {
        let Some(pod) = self.view.pod(&subject.key) else { return self.any_kind(subject) };
        if pod.is_deleting() {
            return self.terminating(subject, pod);
        } else if pod.phase == Phase::Succeeded {
            return Report::healthy("has completed");
        } else if pod.node.is_none() && !pod.is_finished() {
            return self.pending(subject, pod);
        }
        let case = Case { subject, pod, history: self.events.of(subject), containers: Container::all(subject) };
        if pod.phase == Phase::Failed {
            return self.failed(&case);
        }
        let node = pod.node.as_deref().unwrap_or_default();
        if let Some(finding) = self.node_outage(node) {
            return Report::new("is on a node that is down", [finding]);
        }
        if let Some(report) = self.containers(&case).or_else(|| self.doomed(pod)) {
            return report;
        }
        if pod.ready_since.is_none() {
            return self.unready(&case);
        }
        let restarts =
            if pod.restarts > 0 { format!(", after {}", count(pod.restarts, "restart")) } else { String::new() };
        Report::healthy(format!("is running and ready on node {node}{restarts}"))
    }

    /// Why nothing that a node says about its pods can be trusted.
    fn node_outage(&mut self, node: &str) -> Option<Finding> {
        let key = Key::node(node);
        match self.view.node(node) {
            Some(known) if known.readiness == Readiness::Ready => None,
            Some(_) => self.node_ailment(node),
            None => self.lacks(&key).then(|| {
                Finding::at(Cause::NodeMissing, self.refer(&key), "does not exist")
                    .fix("The pod will be collected. If its spec.nodeName was set by hand, correct that.")
            }),
        }
    }

    /// A pod that tolerates a taint only for a time.
    fn doomed(&self, pod: &Pod) -> Option<Report> {
        let node = self.view.node(pod.node.as_ref()?)?;
        let deadlines = node.taints.iter().filter(|taint| taint.effect == Effect::NoExecute).filter_map(|taint| {
            let seconds = taint.tolerated_by(&pod.shape.tolerations).map_or(Some(0), |it| it.toleration_seconds)?;
            Some((taint.time_added.unwrap_or(self.now).max(pod.bound_at).plus_seconds(seconds), taint))
        });
        let (until, taint) = deadlines.min()?;
        let finding = Finding::at(
            Cause::UntoleratedTaint,
            self.refer(&Key::node(node.name.clone())),
            format!("has the taint {taint}"),
        )
        .fix(format!("To keep the pod there, remove the taint or extend {}.", self.field(pod, "tolerations")));
        Some(Report::new(format!("will be evicted in {}", span(until.since(self.now))), [finding.warning()]))
    }

    /// No container explains it.
    fn unready(&mut self, case: &Case) -> Report {
        let subject = case.subject;
        let mut gates = subject.spec()["readinessGates"].items().iter().map(|gate| gate["conditionType"].text());
        if let Some(gate) =
            gates.find(|gate| subject.when(gate, "True").is_none()).filter(|_| case.pod.phase == Phase::Running)
        {
            let finding =
                Finding::new(Cause::ReadinessGate, format!("nothing has set its readiness gate {gate} to True"))
                    .citing([words::condition(subject.condition(gate))])
                    .fix(format!(
                        "Check the controller that sets it, or remove it from {}.",
                        self.field(subject, "readinessGates")
                    ));
            return Report::new("is not ready", [finding]);
        }
        if case.pod.phase == Phase::Pending {
            return Report::new("has not started", self.before_start(case));
        }
        let ready = subject.condition("Ready");
        let reason = if ready.is_null() { "its node has not said why".into() } else { clip(&words::condition(ready)) };
        let since = berth_api::Time::of(&ready["lastTransitionTime"]).unwrap_or(case.pod.bound_at);
        Report::new("is not ready", [self.starting(case, reason, since)])
    }

    fn starting(&self, case: &Case, reason: String, since: berth_api::Time) -> Finding {
        Finding::new(Cause::Starting, reason)
            .waiting_if(self.is_recent(since))
            .citing(case.history.warning().or(case.history.latest(&["Pulling"])).map(|event| event.line()))
            .fix(format!(
                "If this lasts, read the agent's log on node {}.",
                case.pod.node.as_deref().unwrap_or_default()
            ))
    }

    pub fn not_captured(what: &str) -> Finding {
        Finding::new(Cause::NotCaptured, format!("the snapshot lacks {what}")).verdict(crate::Verdict::Unknown)
    }
}
