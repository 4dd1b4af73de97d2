//! Removes Events an hour after they were last seen.
//!
//! It keeps one timer for each namespace, none for an Event, and decodes only the Events that are an hour old.

use std::collections::BTreeSet;

use berth_api::resource::EVENTS;
use berth_api::{DeleteOptions, Key, Object, Time, Write};
use berth_view::{Context, Decider, Decision, Delta, View};

use crate::MAX_WRITES;

const LIFETIME_SECONDS: i64 = 3600;
const SECONDS_BETWEEN_SWEEPS: i64 = 30;

#[derive(Default)]
pub struct EventExpiry {
    /// The namespaces that have a sweep coming. A new Event expires no sooner than that.
    scheduled: BTreeSet<Key>,
}

impl Decider for EventExpiry {
    fn name(&self) -> &'static str {
        "event-expiry-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        if delta.key().resource == EVENTS && !delta.change.removed {
            let namespace = Key::namespace(delta.key().namespace.clone());
            due.extend(self.scheduled.insert(namespace.clone()).then_some(namespace));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let decision = sweep(context.view, &key.name, context.now);
        if decision.wake_at.is_none() {
            self.scheduled.remove(key);
        }
        decision
    }
}

fn sweep(view: &View, namespace: &str, now: Time) -> Decision {
    let mut decision = Decision::default();
    for event in view.list(EVENTS, namespace).filter(|event| !event.is_deleting()) {
        match expiry(event, now) {
            later if later > now => decision.wake_by(later.max(now.plus_seconds(SECONDS_BETWEEN_SWEEPS))),
            _ if decision.steps.len() == MAX_WRITES => {
                decision.wake_by(now);
                break;
            }
            _ => decision.write(Write::delete_with(event, DeleteOptions::of_unchanged(event))),
        }
    }
    decision
}

fn expiry(event: &Object, now: Time) -> Time {
    let after = |seen: Time| seen.end_of_second().plus_seconds(LIFETIME_SECONDS);
    if after(event.created) > now {
        return after(event.created);
    }
    let value = event.value();
    let seen = [&value["lastTimestamp"], &value["series"]["lastObservedTime"]].into_iter().filter_map(Time::of);
    // A client's clock that is far ahead must not keep an Event for ever.
    after(seen.filter(|time| *time < after(now)).fold(event.created, Time::max))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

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
            let decision = sweep(&view, &due[0].name, at(seconds));
            let names: Vec<_> = decision.steps.iter().map(|step| step.write.key.name.as_str()).collect();
            (names.join(" "), decision.wake_at)
        };
        assert_eq!(sweep(10), (String::new(), Some(at(3601))));
        assert_eq!(sweep(3601), ("ahead once".into(), Some(at(5401))));
        assert_eq!(sweep(5401), ("ahead once repeated".into(), None));
    }
}
