//! What a node may do. Authorization decides by the request alone, and `restriction` looks into what is written.

mod graph;
mod restriction;

use berth_api::resource::*;
use berth_api::{JsonExt, Key, User};
use berth_view::storage::{Volume, node_label};

use super::Act;
use crate::Registry;
pub(super) use graph::Graph;
pub use restriction::is_protected_label;
pub(crate) use restriction::restrict_node;

const GROUP: &str = "system:nodes";
const PREFIX: &str = "system:node:";

/// Every node reads all of these: they are what routing, names and policy are made of.
const SHARED: [&str; 9] = [
    CSI_DRIVERS,
    ENDPOINT_SLICES,
    NAMESPACES,
    NETWORK_POLICIES,
    NODES,
    RUNTIME_CLASSES,
    SERVICES,
    SERVICE_CIDRS,
    STORAGE_CLASSES,
];
/// A node reads one of these by name, if one of its pods needs it.
const REFERRED: [&str; 6] =
    [CONFIG_MAPS, PERSISTENT_VOLUMES, PERSISTENT_VOLUME_CLAIMS, RESOURCE_CLAIMS, SECRETS, SERVICE_ACCOUNTS];
/// The annotations by which a pool names the MachineConfigs that a node may read.
const ASSIGNED_CONFIGS: [&str; 2] =
    ["machineconfiguration.openshift.io/desiredConfig", "pool.berth.dev/proposedConfig"];

pub fn node_user(name: &str) -> User {
    User { name: format!("{PREFIX}{name}"), groups: vec![GROUP.into()], ..User::default() }
}

/// What nodes need to know of the servers' flags.
pub fn node_settings() -> Key {
    Key::new(CONFIG_MAPS, "kube-system", "berth-nodes")
}

fn node_of(user: &User) -> Option<&str> {
    user.name.strip_prefix(PREFIX).filter(|name| !name.is_empty() && user.groups.iter().any(|group| group == GROUP))
}

impl Registry {
    pub(super) fn permits_node(&self, user: &User, act: &Act) -> bool {
        // A dot would let a resource pass for one of another group.
        let Some(node) = node_of(user).filter(|_| act.path.is_none() && !act.resource.contains('.')) else {
            return false;
        };
        let resource = [act.resource, act.group].join(if act.group.is_empty() { "" } else { "." });
        let namespace = if resource == NAMESPACES { "" } else { act.namespace };
        let key = Key::new(&resource, namespace, act.name);
        let is_needed = || !act.name.is_empty() && self.access.graph.is_needed(&self.store, node, &key);
        let is_its_own = || self.store.get(&key).is_some_and(|it| it.content()["spec"]["nodeName"] == node);
        match (resource.as_str(), act.subresource, act.verb) {
            (resource, "", "get" | "list" | "watch") if SHARED.contains(&resource) => true,
            (PERSISTENT_VOLUMES, "", "list" | "watch") if act.node == node_label(node) => true,
            (PERSISTENT_VOLUMES, "", "get" | "patch") if self.is_home_of(node, &key) => true,
            (CONFIG_MAPS, "", "get") if key == node_settings() => true,
            (MACHINE_CONFIGS, "", "get") => self.is_config_for(node, act.name),
            (resource, "", "get" | "list" | "watch") if REFERRED.contains(&resource) => is_needed(),
            (PODS, "", "get" | "list" | "watch") => act.node == node || is_needed(),
            (PERSISTENT_VOLUME_CLAIMS, "status", "get" | "update" | "patch") => is_needed(),
            (SERVICE_ACCOUNTS, "token", "create") => is_needed(),
            (EVENTS, "", "get") => self.is_event_of(node, &key),
            (LEASES, "", "create") => act.namespace == Key::node_lease(node).namespace,
            (LEASES, "", "get" | "update" | "patch" | "delete") => key == Key::node_lease(node),
            (NODES, "" | "status", "update" | "patch") => act.name == node,
            (CSI_NODES, "", "get" | "update" | "patch" | "delete") => act.name == node,
            (RESOURCE_SLICES, "", "list" | "watch" | "deletecollection") => act.node == node,
            (RESOURCE_SLICES | VOLUME_ATTACHMENTS, "", "get") => is_its_own(),
            // A patch is applied before restriction sees it, and its errors can quote any field of the object.
            (PODS, "status", "patch") | (RESOURCE_SLICES, "", "patch") => {
                self.store.get(&key).is_none() || is_its_own()
            }
            // Restriction keeps these to the node's own, and lets it learn that a pod has gone.
            (PODS, "", "create" | "delete") | (PODS, "status", "update") | (PODS, "eviction", "create") => true,
            (NODES | CSI_NODES, "", "create") | (RESOURCE_SLICES, "", "create" | "update" | "delete") => true,
            (EVENTS | EVENTS_V1, "", "create" | "update" | "patch") => true,
            (SIGNING_REQUESTS, "", "create" | "get" | "list" | "watch") => true,
            (TOKEN_REVIEWS | SUBJECT_ACCESS_REVIEWS | LOCAL_SUBJECT_ACCESS_REVIEWS, "", "create") => true,
            _ => false,
        }
    }

    fn is_home_of(&self, node: &str, volume: &Key) -> bool {
        self.store.get(volume).is_some_and(|volume| Volume::of(&volume).home() == Some(node))
    }

    fn is_config_for(&self, node: &str, config: &str) -> bool {
        let node = self.store.get(&Key::node(node)).map(|node| node.content()).unwrap_or_default();
        ASSIGNED_CONFIGS.iter().any(|name| node["metadata"]["annotations"][name] == config)
    }

    /// A node counts a repeat on the Event that it made before.
    fn is_event_of(&self, node: &str, key: &Key) -> bool {
        let about = self.store.get(key).map(|event| event.content().unset("involvedObject")).unwrap_or_default();
        let kind = self.kinds().by_kind(about["apiVersion"].text(), about["kind"].text()).cloned();
        let about = kind.map(|kind| Key::new(kind.storage.clone(), about["namespace"].text(), about["name"].text()));
        about.is_some_and(|about| {
            about == Key::node(node)
                || self.is_home_of(node, &about)
                || self.access.graph.is_needed(&self.store, node, &about)
        })
    }
}
