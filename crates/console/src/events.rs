//! Events, newest first.

use std::cmp::Reverse;

use berth_api::resource::EVENTS;
use berth_api::{JsonExt, Key, Object, Time};
use berth_snapshot::Snapshot;
use serde::Serialize;
use serde_json::{Value, json};

use crate::board::named;

const MOST_IN_A_LIST: usize = 300;
const MOST_OF_AN_OBJECT: usize = 12;

pub struct EventFilter<'a> {
    /// Empty for all.
    pub namespace: &'a str,
    pub only_warnings: bool,
    /// Found in the reason, the message or the object's name, in any case.
    pub text: &'a str,
}

pub struct Events(Vec<Event>);

#[derive(Serialize)]
struct Event {
    uid: String,
    time: i64,
    count: i64,
    warning: bool,
    reason: String,
    message: String,
    object: Value,
    #[serde(skip)]
    about: Key,
}

impl Events {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut events: Vec<_> = snapshot.all(EVENTS).iter().collect();
        // Times have whole seconds, and revisions order what happened within one.
        events.sort_by_key(|event| Reverse(event.revision));
        let mut events: Vec<_> = events.into_iter().map(|event| Event::of(snapshot, event)).collect();
        events.sort_by_key(|event| Reverse(event.time));
        Self(events)
    }

    pub fn about(&self, object: &Object) -> Vec<Value> {
        self.0.iter().filter(|event| event.about == object.key).take(MOST_OF_AN_OBJECT).map(|it| json!(it)).collect()
    }

    pub fn matching(&self, filter: &EventFilter) -> Value {
        let text = filter.text.to_lowercase();
        let says = |field: &str| text.is_empty() || field.to_lowercase().contains(&text);
        let found: Vec<_> = (self.0.iter())
            .filter(|event| filter.namespace.is_empty() || event.about.namespace == filter.namespace)
            .filter(|event| event.warning || !filter.only_warnings)
            .filter(|event| says(&event.about.name) || says(&event.reason) || says(&event.message))
            .collect();
        json!({"total": found.len(), "events": found[..found.len().min(MOST_IN_A_LIST)]})
    }
}

impl Event {
    fn of(snapshot: &Snapshot, object: &Object) -> Self {
        let event = object.content();
        let (involved, series) = (&event["involvedObject"], &event["series"]);
        let kind = involved["kind"].text();
        // Kubelets leave the version out.
        let known = snapshot.kinds.by_kind(involved["apiVersion"].as_str().unwrap_or("v1"), kind);
        let namespace = if known.is_none_or(|kind| kind.namespaced) { involved["namespace"].text() } else { "" };
        let about = Key::new(known.map_or("", |kind| &kind.storage), namespace, involved["name"].text());
        let times = [&series["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
        Self {
            uid: object.uid.to_string(),
            time: times.into_iter().find_map(Time::of).unwrap_or(object.created).millis(),
            count: series["count"].int().max(event["count"].int()),
            warning: event["type"] == "Warning",
            reason: event["reason"].text().into(),
            message: event["message"].text().into(),
            object: named(kind, &about),
            about,
        }
    }
}
