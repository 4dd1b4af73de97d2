//! What a user calls the owner of a pod: its controller or, for a ReplicaSet, the Deployment above.

use std::sync::Arc;

use berth_api::resource::{DAEMON_SETS, DEPLOYMENTS, JOBS, REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS};
use berth_api::{JsonExt, Key, Object, Owner};
use berth_view::{Pod, View};
use smol_str::SmolStr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload {
    /// Its resource is empty for an operator's kind.
    pub key: Key,
    pub kind: SmolStr,
    pub uid: SmolStr,
}

/// `None` for a kind whose controller berth does not have.
pub fn resource_of(owner: &Owner) -> Option<&'static str> {
    let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
    Some(match (group, owner.kind.as_str()) {
        ("apps" | "extensions", "Deployment") => DEPLOYMENTS,
        ("apps" | "extensions", "ReplicaSet") => REPLICA_SETS,
        ("apps" | "extensions", "DaemonSet") => DAEMON_SETS,
        ("apps", "StatefulSet") => STATEFUL_SETS,
        ("batch", "Job") => JOBS,
        ("", "ReplicationController") => REPLICATION_CONTROLLERS,
        _ => return None,
    })
}

/// The object's controller, if it is in the view and one of berth's controllers acts for it.
pub fn controller_of<'a>(view: &'a View, object: &Object) -> Option<&'a Arc<Object>> {
    let owner = object.controller()?;
    view.get(&object.key.sibling(resource_of(owner)?, owner.name.clone())).filter(|found| found.uid == owner.uid)
}

/// Whether it is a DaemonSet's pod or a mirror pod, which never move.
pub fn is_fixture(pod: &Object) -> bool {
    pod.controller().is_some_and(|owner| owner.kind == "DaemonSet" || owner.kind == "Node")
}

impl Workload {
    pub fn of(view: &View, pod: &Object) -> Option<Self> {
        Some(Self::behind(view, &pod.key, pod.controller().filter(|owner| owner.kind != "Node")?))
    }

    /// That of a pod with this key and controller.
    pub fn behind(view: &View, pod: &Key, owner: &Owner) -> Self {
        let set = view.get(&pod.sibling(REPLICA_SETS, owner.name.clone())).filter(|set| set.uid == owner.uid);
        let owner = set.and_then(|set| set.controller()).unwrap_or(owner);
        let key = pod.sibling(resource_of(owner).unwrap_or_default(), owner.name.clone());
        Self { key, kind: owner.kind.clone(), uid: owner.uid.clone() }
    }

    pub fn name(&self) -> String {
        format!("{} {}", self.kind, self.key.full_name())
    }

    pub fn pods<'a>(&self, view: &'a View) -> Vec<&'a Arc<Pod>> {
        let sets = view.dependents(&self.uid).filter(|it| it.key.resource == REPLICA_SETS);
        let objects = view.dependents(&self.uid).chain(sets.flat_map(|set| view.dependents(&set.uid)));
        objects.filter_map(|object| view.pod(&object.key)).collect()
    }

    /// How many pods it asks for, if it says.
    pub fn size(&self, view: &View) -> Option<i64> {
        let value = view.get(&self.key)?.content();
        match self.key.resource.as_str() {
            DAEMON_SETS => Some(value["status"]["desiredNumberScheduled"].int()),
            _ => value["spec"]["replicas"].as_i64(),
        }
    }
}
