//! Removes Events an hour after they were last seen, and routine ones sooner where they pile up.
//!
//! It keeps one timer for each namespace, none for an Event, and decodes only the Events that may be due.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::resource::{EVENTS, PODS};
use berth_api::{DeleteOptions, Key, Object, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, View};

use crate::MAX_WRITES;

const LIFETIME_SECONDS: i64 = 3600;
/// Of a namespace's routine Events, only this many get the whole hour. Otherwise churn would set the size of the store.
const MAX_ROUTINE: usize = 500;
const SURPLUS_LIFETIME_SECONDS: i64 = 300;
const SECONDS_BETWEEN_SWEEPS: i64 = 60;

#[derive(Default)]
pub struct EventExpiry {
    /// The namespaces that have a sweep coming sooner than a new Event could expire.
    scheduled: BTreeSet<Key>,
    /// What the last sweep of a namespace found, and one decision could not remove.
    expired: BTreeMap<Key, Vec<Arc<Object>>>,
}

impl Decider for EventExpiry {
    fn name(&self) -> &'static str {
        "event-expiry-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        if delta.key().resource == EVENTS && delta.change.previous.is_none() {
            let namespace = Key::namespace(delta.key().namespace.clone());
            due.extend(self.scheduled.insert(namespace.clone()).then_some(namespace));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, now, mut decision) = (context.view, context.now, Decision::default());
        let mut expired = self.expired.remove(key).unwrap_or_else(|| sweep(view, &key.name, now, &mut decision));
        for event in expired.split_off(expired.len().saturating_sub(MAX_WRITES)) {
            decision.write(Write::delete_with(&event, DeleteOptions::of_unchanged(&event)));
        }
        // Until a sweep has found the next deadline.
        if !decision.steps.is_empty() {
            decision.wake_by(now.plus_seconds(SECONDS_BETWEEN_SWEEPS));
        }
        if !expired.is_empty() {
            self.expired.insert(key.clone(), expired);
            decision.wake_by(now);
        }
        if decision.wake_at.is_none_or(|time| time > context.now.plus_seconds(SURPLUS_LIFETIME_SECONDS)) {
            self.scheduled.remove(key);
        }
        decision
    }
}

/// Returns the Events that have expired, and has `decision` made again for the rest.
fn sweep(view: &View, namespace: &str, now: Time, decision: &mut Decision) -> Vec<Arc<Object>> {
    let events = view.list(EVENTS, namespace).filter(|event| !event.is_deleting());
    let (mut routine, others): (Vec<_>, Vec<_>) = events.partition(|event| is_routine(view, event));
    routine.sort_by_key(|event| Reverse(event.revision));
    let surplus = routine.split_off(MAX_ROUTINE.min(routine.len()));
    let lifetimes = [(surplus, SURPLUS_LIFETIME_SECONDS), (routine, LIFETIME_SECONDS), (others, LIFETIME_SECONDS)];

    let mut expired = Vec::new();
    for (event, lifetime) in lifetimes.iter().flat_map(|(events, seconds)| events.iter().map(|it| (it, *seconds))) {
        // Coming back while Events are young spares a sweep for each new one.
        if event.created.plus_seconds(SECONDS_BETWEEN_SWEEPS) > now {
            decision.wake_by(now.plus_seconds(SECONDS_BETWEEN_SWEEPS));
        }
        match expiry(event, lifetime, now) {
            later if later > now => decision.wake_by(later.max(now.plus_seconds(SECONDS_BETWEEN_SWEEPS))),
            _ => expired.push(Arc::clone(event)),
        }
    }
    expired
}

/// Neither a warning nor about a pod that exists.
fn is_routine(view: &View, event: &Object) -> bool {
    let pod = || view.get(&event.key.sibling(PODS, event.selected("involvedObject.name")));
    event.selected("type") != "Warning" && pod().is_none_or(|pod| pod.uid != event.selected("involvedObject.uid"))
}

fn expiry(event: &Object, lifetime_seconds: i64, now: Time) -> Time {
    let after = |seen: Time| seen.end_of_second().plus_seconds(lifetime_seconds);
    if after(event.created) > now {
        return after(event.created);
    }
    let value = event.only(&["lastTimestamp", "series"]);
    let seen = [&value["lastTimestamp"], &value["series"]["lastObservedTime"]].into_iter().filter_map(Time::of);
    // A client's clock that is far ahead must not keep an Event for ever.
    after(seen.filter(|time| *time < after(now)).fold(event.created, Time::max))
}

#[cfg(test)]
mod tests {
    use berth_api::{Draft, Kinds};
    use serde_json::json;

    use super::*;

    #[test]
    fn an_event_goes_an_hour_after_it_was_last_seen() {
        let at = |seconds| Time::default().plus_seconds(seconds);
        let event = |(name, last_seen): (&str, i64)| {
            let metadata = json!({"namespace": "a", "name": name, "creationTimestamp": at(0)});
            let event = json!({"metadata": metadata, "lastTimestamp": at(last_seen)});
            Arc::new(Draft::new(&EVENTS.into(), &event).unwrap().at(1))
        };
        let events = [("ahead", 1_000_000), ("once", 0), ("repeated", 1800)].map(event);
        let (view, deltas) = View::new(Kinds::built_in(), 1, events.into());
        let (mut controller, mut due) = (EventExpiry::default(), Vec::new());
        deltas.iter().for_each(|delta| controller.observe(&view, delta, &mut due));
        assert_eq!(due.len(), 1);

        let sweep = |seconds| {
            let mut decision = Decision::default();
            let expired = sweep(&view, &due[0].name, at(seconds), &mut decision);
            (expired.iter().map(|event| event.key.name.as_str()).collect::<Vec<_>>().join(" "), decision.wake_at)
        };
        assert_eq!(sweep(10), (String::new(), Some(at(70))));
        assert_eq!(sweep(100), (String::new(), Some(at(3601))));
        assert_eq!(sweep(3601), ("ahead once".into(), Some(at(5401))));
        assert_eq!(sweep(5401), ("ahead once repeated".into(), None));
    }

    #[test]
    fn the_oldest_routine_events_go_early_where_there_are_too_many() {
        let at = |seconds| Time::default().plus_seconds(seconds);
        let event = |name: &str, kind: &str, uid: &str| {
            let metadata = json!({"namespace": "a", "name": name, "creationTimestamp": at(0)});
            (EVENTS, json!({"metadata": metadata, "type": kind, "involvedObject": {"name": "web", "uid": uid}}))
        };
        let oldest = [
            (PODS, json!({"metadata": {"namespace": "a", "name": "web", "uid": "present"}})),
            event("of-a-present-pod", "Normal", "present"),
            event("warning", "Warning", "gone"),
        ];
        let surplus = (0..MAX_WRITES + 1).map(|number| event(&format!("surplus-{number}"), "Normal", "gone"));
        let newer = (0..MAX_ROUTINE).map(|number| event(&format!("kept-{number}"), "Normal", "gone"));
        let stored = oldest.into_iter().chain(surplus).chain(newer).zip(1..);
        let stored =
            stored.map(|((resource, value), at)| Arc::new(Draft::new(&resource.into(), &value).unwrap().at(at)));
        let (view, _) = View::new(Kinds::built_in(), 1000, stored.collect());

        let (mut controller, mut rng) = (EventExpiry::default(), fastrand::Rng::with_seed(1));
        let mut decide = |seconds| {
            let mut context = Context { view: &view, now: at(seconds), rng: &mut rng, refusal: None };
            let decision = controller.decide(&Key::namespace("a"), &mut context);
            assert!(decision.steps.iter().all(|step| step.write.key.name.starts_with("surplus")));
            (decision.steps.len(), decision.wake_at)
        };
        assert_eq!(decide(200), (0, Some(at(301))));
        assert_eq!([decide(301), decide(301)], [(MAX_WRITES, Some(at(301))), (1, Some(at(361)))]);
    }
}
