//! Nodes, and what would hold up their drain.

use berth_api::{JsonExt, Key, Time, taint_key};
use berth_drain::{Drain, Hold, Options};
use berth_view::{Context, Decider, Delta, Transition};

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, count, list, quoted};
use crate::{Cause, Finding};

/// Each with the cure.
const PRESSURES: [(&str, &str); 4] = [
    ("MemoryPressure", "Free memory on it, and give its pods memory requests that match their use."),
    ("DiskPressure", "Free disk space on it: unused images, logs and emptyDir volumes."),
    ("PIDPressure", "Find the pod that starts so many processes."),
    ("NetworkUnavailable", "Check the network plugin's pod on it."),
];

impl Inquiry<'_> {
    pub fn node(&mut self, subject: &Subject) -> Report {
        let ailment = self.ailment(subject);
        if !subject.spec()["unschedulable"].flag() {
            let pods = self.view.pods_on(&subject.key.name).filter(|pod| !pod.is_finished()).count();
            let failure = self.config_failure(subject).map(|finding| Report::new("is not configured", [finding]));
            return ailment
                .or(failure)
                .unwrap_or_else(|| Report::healthy(format!("is ready, and has {}", count(pods, "pod"))));
        }
        let mut findings = ailment.map(|report| report.findings).unwrap_or_default();
        let (blockers, remaining) = self.drain_blockers(&subject.key);
        let state = if blockers.is_empty() { "takes no new pods" } else { "is cordoned, and cannot finish draining" };
        findings.extend(blockers);
        if findings.is_empty() {
            findings.extend(self.config_failure(subject));
        }
        if findings.is_empty() {
            findings.extend(self.missing_flags(subject));
            let reason = match remaining {
                0 => "it is cordoned, and drained".into(),
                _ => format!("it is cordoned, and no budget holds its {}", count(remaining, "pod")),
            };
            findings.push(
                Finding::new(Cause::NodeCordoned, reason)
                    .warning()
                    .fix_by("If its maintenance is over, uncordon it.", uncordon(&subject.key.name)),
            );
        }
        Report::new(state, findings)
    }

    /// What the node's conditions say is wrong with it.
    fn ailment(&mut self, subject: &Subject) -> Option<Report> {
        let (ready, name) = (subject.condition("Ready"), quoted(&subject.key.name));
        let since =
            Time::of(&ready["lastTransitionTime"]).map(|time| format!(" (for {})", self.age(time))).unwrap_or_default();
        let (state, finding) = match ready["status"].text() {
            "True" => {
                let (condition, cure) =
                    PRESSURES.iter().find_map(|(kind, cure)| Some((subject.when(kind, "True")?, *cure)))?;
                ("turns pods away".into(), Finding::new(Cause::NodePressure, words::condition(condition)).fix(cure))
            }
            "False" => {
                let finding = Finding::new(Cause::NodeNotReady, words::condition(ready));
                (format!("is not ready{since}"), finding.fix("Repair what its agent reports, on the machine."))
            }
            "" => {
                let finding = Finding::new(Cause::NodeNotReady, "its agent has never reported")
                    .waiting_if(self.is_recent(subject.created));
                ("is not ready".into(), finding.fix("Start the agent on that machine."))
            }
            _ => {
                let retire = format!("kubectl taint node {name} {}:NoExecute", taint_key::OUT_OF_SERVICE);
                let finding = Finding::new(Cause::NodeUnreachable, "its agent has stopped reporting")
                    .citing([words::condition(ready)])
                    .fix("Bring back the machine, its network or its agent.")
                    .fix_by("Only if it is powered off, release its pods and volumes.", retire);
                (format!("is unreachable{since}"), finding)
            }
        };
        Some(Report::new(state, [finding]))
    }

    /// What is wrong with the machine itself, whether or not it is cordoned.
    pub fn node_ailment(&mut self, name: &str) -> Option<Finding> {
        let subject = self.subject(&Key::node(name))?;
        let Report { state, mut findings } = self.ailment(&subject)?;
        Some(findings.pop()?.under(subject.reference, &state))
    }

    /// What a drain with every consent would wait for, and how many pods it has yet to remove.
    pub fn drain_blockers(&mut self, node: &Key) -> (Vec<Finding>, usize) {
        let holds = self.holds(node, true);
        let mut findings = Vec::new();
        for (pod, hold) in &holds {
            match hold {
                Hold::Budget { budget, .. } => findings.extend(self.refusing_budget(pod, budget)),
                Hold::OverlappingBudgets { budgets } => {
                    let state = format!("cannot be evicted: the budgets {} overlap on it", list(budgets));
                    let finding = Finding::at(Cause::OverlappingBudgets, self.refer(pod), state);
                    findings.push(finding.fix("Narrow the budgets' spec.selector, or delete all but one."));
                }
                Hold::GracePeriod { .. } | Hold::Overdue { .. } | Hold::Finalizers { .. } => {
                    findings.extend(self.follow(pod))
                }
                _ => {}
            }
        }
        (findings, holds.len())
    }

    fn missing_flags(&self, subject: &Subject) -> Option<Finding> {
        let holds = self.holds(&subject.key, false);
        let needy: Vec<_> = holds.iter().filter(|(_, hold)| hold.needs_consent()).collect();
        let reason = format!("it is cordoned, and a drain needs a flag for {}", count(needy.len(), "pod"));
        let finding = Finding::new(Cause::DrainNeedsFlag, reason)
            .warning()
            .citing(needy.iter().take(3).map(|(pod, hold)| format!("pod {} {hold}", pod.full_name())))
            .fix("Drain it with those flags, if what they remove may go.");
        (!needy.is_empty()).then_some(finding)
    }

    /// Runs a drain's decisions once, and drops their writes.
    fn holds(&self, node: &Key, consent: bool) -> Vec<(Key, Hold)> {
        let nodes = [node.name.clone()].into();
        let mut drain =
            Drain::new(Options { nodes, force: consent, delete_emptydir_data: consent, ..Options::default() });
        let pods = self.view.pods_on(&node.name).map(|pod| &pod.key);
        for object in [node].into_iter().chain(pods).filter_map(|key| self.view.get(key)) {
            let pod = Transition { before: None, after: self.view.pod(&object.key).cloned() };
            let after = self.view.node(&node.name).filter(|_| object.key == *node).cloned();
            let delta = Delta {
                change: berth_api::Change::added(object.clone()),
                pod,
                node: Transition { before: None, after },
            };
            drain.observe(self.view, &delta, &mut Vec::new());
        }
        let mut rng = fastrand::Rng::with_seed(0);
        for pod in drain.report().waiting.clone().keys() {
            drain.decide(pod, &mut Context { view: self.view, now: self.now, rng: &mut rng, refusal: None });
        }
        drain.report().waiting.clone().into_iter().collect()
    }
}

pub fn uncordon(node: &str) -> String {
    format!("kubectl uncordon {}", quoted(node))
}
