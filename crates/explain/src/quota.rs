//! ResourceQuotas.

use berth_api::resource::RESOURCE_QUOTAS;
use berth_api::{JsonExt, Quantity};
use serde_json::{Map, Value, json};

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{between, count, list};
use crate::{Cause, Finding};

/// Bounds the sum for a workload that wants absurdly many pods.
const MAX_PODS_PRICED: i64 = 100_000;

impl Inquiry<'_> {
    pub fn quota(&mut self, subject: &Subject) -> Report {
        let is_full = |(name, hard): &(&String, &Value)| {
            let amounts = Quantity::of(&subject.status()["used"][name]).zip(Quantity::of(hard));
            amounts.is_some_and(|(used, hard)| used.nanos() >= hard.nanos() && used.nanos() > 0)
        };
        let full: Vec<_> = subject.spec()["hard"]
            .entries()
            .filter(is_full)
            .map(|(name, hard)| format!("{name} ({})", hard.text()))
            .collect();
        if full.is_empty() {
            return Report::healthy("is not used up");
        }
        let finding = Finding::new(Cause::QuotaExceeded, format!("nothing is left of {}", list(full))).warning();
        Report::new("is used up", [finding.fix("Raise spec.hard, or remove something from the namespace.")])
    }

    pub fn exceeded(&self, subject: &Subject, name: &str, said: &str, wanted: i64) -> Finding {
        let key = subject.key.sibling(RESOURCE_QUOTAS, name);
        let (reference, quota) = (self.refer(&key), self.view.get(&key).map(|it| it.content()).unwrap_or_default());
        let amounts = |label: &str| -> Vec<(&str, Quantity)> {
            let pairs =
                between(said, label, ", ").unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
            pairs.filter_map(|(name, amount)| Some((name, amount.trim().parse().ok()?))).collect()
        };
        let (mut clauses, mut enough, mut has_room) = (Vec::new(), Map::new(), true);
        for (((resource, each), (_, used)), (_, hard)) in
            amounts("requested: ").into_iter().zip(amounts("used: ")).zip(amounts("limited: "))
        {
            let used = Quantity::of(&quota["status"]["used"][resource]).unwrap_or(used);
            let hard = Quantity::of(&quota["spec"]["hard"][resource]).unwrap_or(hard);
            has_room &= used.plus(each).nanos() <= hard.nanos();
            clauses.push(format!("{resource} to {hard}, with {used} used and {each} more needed"));
            let total = (0..wanted.clamp(1, MAX_PODS_PRICED)).fold(used, |total, _| total.plus(each));
            enough.insert(resource.into(), total.to_string().into());
        }
        if clauses.is_empty() {
            return Finding::at(Cause::QuotaExceeded, reference, "is used up")
                .citing([said])
                .fix("Raise its spec.hard.");
        } else if has_room {
            return Finding::at(Cause::QuotaExceeded, reference, "was used up, and has room now")
                .citing([said])
                .waiting_if(true);
        }
        let raise = reference.merge(json!({"spec": {"hard": enough}}));
        Finding::at(Cause::QuotaExceeded, reference, format!("limits {}", clauses.join("; and ")))
            .fix_by(format!("Raise the quota to hold {}.", count(wanted.max(1), "more pod")), raise)
            .fix("Ask for less, or remove something else from the namespace.")
    }

    /// A quota that has no room for one more of a workload's pods, for when no refusal is on record.
    pub fn quota_in_the_way(&self, workload: &Subject) -> Option<Finding> {
        let containers = workload.spec()["template"]["spec"]["containers"].items();
        let need = |name: &str| {
            if ["pods", "count/pods"].contains(&name) {
                return "1".parse().ok();
            }
            let (side, resource) = name.split_once('.').unwrap_or(("requests", name));
            let amount = |it: &Value| Quantity::of(&it[side][resource]).or(Quantity::of(&it["limits"][resource]));
            containers.iter().filter_map(|container| amount(&container["resources"])).reduce(Quantity::plus)
        };
        self.snapshot.list(RESOURCE_QUOTAS, &workload.key.namespace).iter().find_map(|object| {
            let quota = object.content();
            if !quota["spec"]["scopes"].is_null() || !quota["spec"]["scopeSelector"].is_null() {
                return None;
            }
            let state = quota["spec"]["hard"].entries().find_map(|(name, hard)| {
                let (hard, used, each) =
                    (Quantity::of(hard)?, Quantity::of(&quota["status"]["used"][name])?, need(name)?);
                (used.plus(each).nanos() > hard.nanos())
                    .then(|| format!("limits {name} to {hard}, with {used} used and {each} more needed"))
            })?;
            let finding = Finding::at(Cause::QuotaExceeded, self.refer(&object.key), state).likely_if(true);
            Some(finding.fix("Raise its spec.hard, or remove something from the namespace."))
        })
    }
}
