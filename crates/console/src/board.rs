//! One snapshot, arranged for the page. `web/types.js` describes the JSON.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use berth_api::resource::{NAMESPACES, NODES, PODS};
use berth_api::{Key, Object};
use berth_snapshot::{Origin, Snapshot};
use berth_view::View;
use serde_json::{Value, json};

use crate::events::{EventFilter, Events};
use crate::workloads::Workloads;
use crate::{detail, nodes, rollouts};

pub struct Board {
    pub snapshot: Arc<Snapshot>,
    pub(crate) view: View,
    events: OnceLock<Events>,
}

impl Board {
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        Self { view: snapshot.view().0, snapshot, events: OnceLock::new() }
    }

    /// What the map, the workloads and the roll-outs are drawn from.
    pub fn cluster(&self) -> Value {
        let (snapshot, workloads) = (&self.snapshot, Workloads::of(self));
        let (nodes, unplaced) = nodes::map(self, &workloads);
        let named = snapshot.all(NAMESPACES).iter().map(|namespace| &namespace.key.name);
        let namespaces: BTreeSet<_> = named.chain(snapshot.all(PODS).iter().map(|pod| &pod.key.namespace)).collect();
        let mut cluster = json!({
            "captured": snapshot.captured.millis(),
            "origin": if snapshot.origin == Origin::Berth { "berth" } else { "Kubernetes" },
            "gaps": snapshot.gaps,
            "knowsNodes": snapshot.knows(NODES),
            "namespaces": namespaces,
        });
        // `json!` would copy them.
        cluster["nodes"] = nodes.into();
        cluster["unplaced"] = unplaced.into();
        cluster["workloads"] = workloads.rows(self).into();
        cluster["rollouts"] = rollouts::all(self).into();
        cluster
    }

    /// `None` if there is no such object.
    pub fn detail(&self, key: &Key) -> Option<Value> {
        let object = self.snapshot.get(key)?;
        let mut detail = detail::of(self, object);
        detail["events"] = self.all_events().about(object).into();
        Some(detail)
    }

    pub fn events(&self, filter: &EventFilter) -> Value {
        self.all_events().matching(filter)
    }

    fn all_events(&self) -> &Events {
        self.events.get_or_init(|| Events::of(&self.snapshot))
    }
}

/// How the page names an object.
pub(crate) fn reference(object: &Object) -> Value {
    named(object.type_meta().1, &object.key)
}

pub(crate) fn named(kind: &str, key: &Key) -> Value {
    json!({"kind": kind, "resource": key.resource, "namespace": key.namespace, "name": key.name})
}
