//! Keeps each ResourceQuota's status in step with what its namespace holds.
//!
//! Admission raises `status.used` before it commits the object. A count that fell between the two would give the same
//! room away twice, so such a reservation is honoured until its object arrives or it lapses.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use berth_api::quota::{self, Usage};
use berth_api::resource::{PODS, RESOURCE_QUOTAS};
use berth_api::{Change, JsonExt, Key, Object, Quantity, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::Value;

/// Far longer than a commit takes. The reservation of a write that failed is given back after it.
const RESERVATION_MILLIS: i64 = 5000;

#[derive(Default)]
pub struct Quotas {
    ledgers: BTreeMap<Key, Ledger>,
}

#[derive(Default)]
struct Ledger {
    spec: Value,
    /// The resources that the spec limits.
    resources: BTreeSet<String>,
    /// What the objects in the view use. `None` until they are counted.
    counted: Option<Usage>,
    counted_at: Time,
    /// When a pod that has not gone by then stops counting.
    recount_at: Option<Time>,
    /// Oldest first, each with the time at which it lapses once that is known.
    reserved: VecDeque<(Usage, Option<Time>)>,
}

impl Ledger {
    fn observe_quota(&mut self, change: &Change) {
        let mut quota = change.object.content();
        if let Some(previous) = &change.previous {
            let before = Usage::of(&previous.content()["status"]["used"]);
            let raise = Usage::of(&quota["status"]["used"]).beyond(&before).only(|name| before.get(name).is_some());
            self.reserved.extend(Some((raise, None)).filter(|(raise, _)| !raise.is_empty()));
        }
        if self.spec != quota["spec"] {
            (self.spec, self.counted) = (quota.unset("spec"), None);
            self.resources = self.spec["hard"].entries().map(|(name, _)| quota::resource_behind(name).into()).collect();
        }
    }

    /// Returns whether the change matters to this quota.
    fn observe_object(&mut self, change: &Change) -> bool {
        let before = change.previous.as_ref().map(|object| self.usage_of(object)).unwrap_or_default();
        let after = if change.removed { Usage::default() } else { self.usage_of(&change.object) };
        let (mut arrived, left) = (after.beyond(&before), before.beyond(&after));
        let is_due_sooner = !change.removed && self.expect_overdue(&change.object);
        let matters = is_due_sooner || !arrived.is_empty() || !left.is_empty();
        if let Some(counted) = &mut self.counted {
            counted.add(&arrived);
            *counted = counted.beyond(&left);
        }
        self.reserved.retain_mut(|(reserved, _)| {
            (*reserved, arrived) = (reserved.beyond(&arrived), arrived.beyond(reserved));
            !reserved.is_empty()
        });
        matters
    }

    fn usage_of(&self, object: &Object) -> Usage {
        let is_overdue = overdue_at(object).is_some_and(|time| time <= self.counted_at);
        let (resource, mut object) = (&object.key.resource, object.content());
        if is_overdue {
            object["status"].set("phase", "Failed");
        }
        let applies = quota::in_scope(&self.spec, resource, &object);
        quota::usage(resource, &object).only(|name| applies && self.spec["hard"].get(name).is_some())
    }

    /// Returns whether this brings the next count forward.
    fn expect_overdue(&mut self, object: &Object) -> bool {
        let time = overdue_at(object).filter(|time| *time > self.counted_at);
        let sooner = time.filter(|time| self.recount_at.is_none_or(|planned| *time < planned));
        self.recount_at = sooner.or(self.recount_at);
        sooner.is_some()
    }

    fn count(&mut self, view: &View, namespace: &str, now: Time) -> Usage {
        (self.counted_at, self.recount_at) = (now, None);
        let mut total = Usage::default();
        for object in self.resources.clone().iter().flat_map(|resource| view.list(resource, namespace)) {
            total.add(&self.usage_of(object));
            self.expect_overdue(object);
        }
        total
    }
}

/// A deleted pod on a lost node can stay for ever, and must not keep its replacement out.
fn overdue_at(object: &Object) -> Option<Time> {
    let deadline = object.deletion.filter(|_| object.key.resource == PODS)?;
    Some(deadline.plus_seconds(object.content()["metadata"]["deletionGracePeriodSeconds"].int()).end_of_second())
}

impl Decider for Quotas {
    fn name(&self) -> &'static str {
        "resourcequota-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        let neighbours = self.ledgers.range_mut(key.sibling(RESOURCE_QUOTAS, "")..);
        for (quota, ledger) in neighbours.take_while(|(quota, _)| quota.namespace == key.namespace) {
            if ledger.resources.contains(key.resource.as_str()) && ledger.observe_object(&delta.change) {
                due.push(quota.clone());
            }
        }
        if key.resource == RESOURCE_QUOTAS && delta.change.removed {
            self.ledgers.remove(key);
        } else if key.resource == RESOURCE_QUOTAS {
            self.ledgers.entry(key.clone()).or_default().observe_quota(&delta.change);
            due.push(key.clone());
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        let (Some(object), Some(ledger)) = (context.view.get(key), self.ledgers.get_mut(key)) else { return decision };
        let counted = ledger.counted.take().filter(|_| ledger.recount_at.is_none_or(|time| time > context.now));
        let counted = counted.unwrap_or_else(|| ledger.count(context.view, &key.namespace, context.now));
        decision.wake_at = ledger.recount_at;
        let counted = ledger.counted.insert(counted);

        let mut promised = counted.clone();
        ledger.reserved.retain(|(_, lapses)| lapses.is_none_or(|lapses| lapses > context.now));
        for (reserved, lapses) in &mut ledger.reserved {
            promised.add(reserved);
            decision.wake_by(*lapses.get_or_insert(context.now.plus_millis(RESERVATION_MILLIS)));
        }
        let quota = object.content();
        let (hard, recorded) = (&quota["spec"]["hard"], Usage::of(&quota["status"]["used"]));
        let settle = |name: &str| {
            let [counted, promised, known] =
                [&*counted, &promised, &recorded].map(|usage| usage.get(name).unwrap_or(Quantity::whole(0)));
            match known.nanos() {
                nanos if nanos < counted.nanos() => counted,
                nanos if nanos > promised.nanos() => promised,
                _ => known,
            }
        };
        let mut status = serde_json::json!({});
        status.set("hard", hard.clone());
        status.set("used", hard.entries().map(|(name, _)| (name.as_str(), settle(name))).collect::<Usage>());
        if ["hard", "used"].iter().any(|part| status[part] != quota["status"][part]) {
            decision.write(Write::update_status(object, quota, status));
        }
        decision
    }
}
