//! The Events about each object. A namespace's are read when the first is needed.

use std::collections::BTreeMap;
use std::rc::Rc;

use berth_api::resource::EVENTS;
use berth_api::{Object, Time};
use berth_snapshot::Snapshot;
use serde::Deserialize;
use smol_str::SmolStr;

pub struct Events<'a> {
    snapshot: &'a Snapshot,
    /// By namespace, then by the name of the object.
    read: BTreeMap<SmolStr, BTreeMap<SmolStr, Vec<Rc<Event>>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    pub reason: SmolStr,
    pub message: String,
    r#type: SmolStr,
    involved_object: Involved,
    last_timestamp: Option<Time>,
    event_time: Option<Time>,
    series: Option<Series>,
    #[serde(skip)]
    pub time: Time,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Involved {
    kind: SmolStr,
    name: SmolStr,
    uid: SmolStr,
    field_path: SmolStr,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    last_observed_time: Option<Time>,
}

/// Those of one object, the newest first.
pub struct History(Vec<Rc<Event>>);

impl<'a> Events<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, read: BTreeMap::new() }
    }

    pub fn of(&mut self, object: &Object) -> History {
        let namespace = if object.key.namespace.is_empty() { "default" } else { &object.key.namespace };
        let by_name = self.read.entry(namespace.into()).or_insert_with(|| read(self.snapshot, namespace));
        // An earlier object may have had the same name. A kubelet gives a node's name as its UID.
        let is_about = |event: &&Rc<Event>| {
            let Involved { kind, uid, .. } = &event.involved_object;
            kind == object.type_meta().1 && (uid.is_empty() || *uid == object.uid || *uid == object.key.name)
        };
        let mut events: Vec<_> =
            by_name.get(&object.key.name).into_iter().flatten().filter(is_about).cloned().collect();
        events.sort_by_key(|event| std::cmp::Reverse(event.time));
        History(events)
    }
}

fn read(snapshot: &Snapshot, namespace: &str) -> BTreeMap<SmolStr, Vec<Rc<Event>>> {
    let mut by_name = BTreeMap::<SmolStr, Vec<_>>::new();
    for object in snapshot.list(EVENTS, namespace) {
        let Ok(mut event) = object.decode::<Event>() else { continue };
        let repeated = event.series.as_ref().and_then(|series| series.last_observed_time);
        event.time = repeated.or(event.last_timestamp).or(event.event_time).unwrap_or(object.created);
        event.message = event.message.trim_start_matches("(combined from similar events): ").into();
        by_name.entry(event.involved_object.name.clone()).or_default().push(Rc::new(event));
    }
    by_name
}

impl Event {
    /// Events that name no container may be about any.
    pub fn may_concern(&self, container: &str) -> bool {
        let path = &self.involved_object.field_path;
        path.is_empty() || path.ends_with(&format!("{{{container}}}"))
    }

    pub fn line(&self) -> String {
        format!("event {}: {}", self.reason, self.message)
    }
}

impl History {
    pub fn find(&self, test: impl Fn(&Event) -> bool) -> Option<&Event> {
        self.0.iter().map(Rc::as_ref).find(|event| test(event))
    }

    pub fn latest(&self, reasons: &[&str]) -> Option<&Event> {
        self.find(|event| reasons.contains(&event.reason.as_str()))
    }

    /// A kubelet without a DNS address says so about every pod, healthy or not.
    pub fn warning(&self) -> Option<&Event> {
        self.find(|event| event.r#type == "Warning" && event.reason != "MissingClusterDNS")
    }
}
