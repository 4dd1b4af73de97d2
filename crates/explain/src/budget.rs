//! Disruption budgets.

use berth_api::resource::{BUDGETS, DEPLOYMENTS, PODS, STATEFUL_SETS};
use berth_api::{JsonExt, Key};
use serde_json::json;

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, count};
use crate::{Cause, Finding, Verdict};

impl Inquiry<'_> {
    pub fn budget(&mut self, subject: &Subject) -> Report {
        let Some(budget) = self.view.budget(&subject.key) else { return self.any_kind(subject) };
        let (status, selector) = (&budget.status, budget.spec.selector.clone().unwrap_or_default());
        let (healthy, needed, expected) = (status.current_healthy, status.desired_healthy, status.expected_pods);
        if budget.allowed() > 0 {
            return Report::healthy(format!("allows {}", count(budget.allowed(), "eviction")));
        }
        let covered =
            self.view.pods_matching(&subject.key.namespace, &selector).find(|_| budget.spec.selector.is_some());
        let Some(covered) = covered else {
            return match self.knows(PODS, &subject.key.namespace) {
                true => Report::new("protects nothing", [self.nothing_selected(subject, &selector).warning()]),
                false => Report::new("allows no eviction", [Self::not_captured("its pods")]),
            };
        };
        if subject.status().entries().next().is_none() {
            let finding = self.silent_controller("its controller has not counted its pods", subject.created);
            return Report::new("allows no eviction", [finding]);
        }
        let state = format!("allows no eviction, with {} healthy and {needed} needed", count(healthy, "pod"));
        let mut findings = Vec::new();
        if expected > 0 && needed >= expected {
            let (field, value) = match budget.spec.max_unavailable.is_null() {
                true => ("minAvailable", &budget.spec.min_available),
                false => ("maxUnavailable", &budget.spec.max_unavailable),
            };
            let mut finding = Finding::new(
                Cause::BudgetTooStrict,
                format!("{field} is {value}, with only {} in all", count(expected, "pod")),
            );
            let workload = self.refer(&self.workload_of(&covered.object).key);
            if budget.spec.min_available.is_number()
                && [DEPLOYMENTS, STATEFUL_SETS].contains(&workload.resource.as_str())
            {
                let command = format!("{} --replicas={}", workload.kubectl("scale"), needed.saturating_add(1));
                finding = finding.fix_by("Run one pod more than the budget needs.", command);
            }
            let loosen = subject.reference.merge(json!({"spec": {"minAvailable": null, "maxUnavailable": 1}}));
            findings.push(finding.fix_by("Let one pod go at a time.", loosen).warning());
        }
        if healthy < expected {
            findings.extend(self.behind_selector(&subject.key.namespace, &selector));
        }
        if findings.is_empty() {
            let failure =
                subject.when("DisruptionAllowed", "False").filter(|condition| condition["reason"] == "SyncFailed");
            let warning = self.events.of(subject).warning().map(|event| event.line());
            let finding = match failure.is_some() || expected == 0 {
                true => Finding::new(Cause::BudgetTooStrict, "it cannot tell how many pods there should be")
                    .fix("For pods without a scalable controller, use a whole number in spec.minAvailable.")
                    .warning(),
                false => Finding::new(Cause::InProgress, "it waits for evicted pods to be replaced").waiting_if(true),
            };
            findings.push(finding.citing(failure.map(words::condition)).citing(warning));
        }
        Report::new(state, findings)
    }

    /// A budget that is only a warning by itself is a fault once a drain waits for it.
    pub fn refusing_budget(&mut self, pod: &Key, name: &str) -> Vec<Finding> {
        let key = pod.sibling(BUDGETS, name);
        let is_unready = self.view.pod(pod).is_some_and(|pod| !pod.is_healthy());
        let release = self.refer(&key).merge(json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}));
        let sharpen = |finding: Finding| {
            let verdict = if finding.verdict == Verdict::Warning { Verdict::Broken } else { finding.verdict };
            let finding =
                finding.verdict(verdict).citing([format!("the budget holds pod {} on the node", pod.full_name())]);
            if is_unready {
                finding.fix_by("Let the budget release pods that are not ready.", release.clone())
            } else {
                finding
            }
        };
        self.follow(&key).into_iter().map(sharpen).collect()
    }
}
