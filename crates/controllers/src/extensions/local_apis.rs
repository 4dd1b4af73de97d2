//! Keeps a local APIService for each group version that the server itself provides.

use std::collections::BTreeSet;

use berth_api::resource::{API_SERVICES, DEFINITIONS};
use berth_api::{Key, Kind, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::json;

const MANAGED: &str = "kube-aggregator.kubernetes.io/automanaged";

pub struct LocalApis;

fn key_of(kind: &Kind) -> Key {
    Key::new(API_SERVICES, "", format!("{}.{}", kind.version(), kind.group()))
}

impl Decider for LocalApis {
    fn name(&self) -> &'static str {
        "api-registration-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        // Every cluster has that namespace, so it stands for the start.
        if key.resource == DEFINITIONS
            || key.resource == API_SERVICES
            || (key.name == "kube-system" && key.namespace.is_empty())
        {
            due.push(Key::new(API_SERVICES, "", ""));
        }
    }

    fn decide(&mut self, _key: &Key, context: &mut Context) -> Decision {
        let (view, mut wanted, mut decision) = (context.view, BTreeSet::new(), Decision::default());
        for kind in view.kinds.served().filter(|kind| wanted.insert(key_of(kind)) && view.get(&key_of(kind)).is_none())
        {
            let (label, group_priority, version_priority) =
                if kind.custom.is_some() { ("true", 1000, 100) } else { ("onstart", 17_000, 15) };
            let spec = json!({
                "group": kind.group(), "version": kind.version(),
                "groupPriorityMinimum": group_priority, "versionPriority": version_priority,
            });
            decision
                .write(Write::create(key_of(kind), json!({"metadata": {"labels": {MANAGED: label}}, "spec": spec})));
        }
        let managed =
            view.list(API_SERVICES, "").filter(|api| api.labels.get(MANAGED).is_some_and(|label| label == "true"));
        managed
            .filter(|api| !wanted.contains(&api.key) && !api.is_deleting())
            .for_each(|api| decision.write(Write::delete(api)));
        decision
    }
}
