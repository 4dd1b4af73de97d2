//! The address of one object.

use std::fmt;

use smol_str::SmolStr;

/// Names of the built-in resources, as `plural.group`.
pub mod resource {
    pub const BUDGETS: &str = "poddisruptionbudgets.policy";
    pub const CONFIG_MAPS: &str = "configmaps";
    pub const DEPLOYMENTS: &str = "deployments.apps";
    pub const EVENTS: &str = "events";
    pub const LEASES: &str = "leases.coordination.k8s.io";
    pub const NAMESPACES: &str = "namespaces";
    pub const NODES: &str = "nodes";
    pub const PODS: &str = "pods";
    pub const REPLICA_SETS: &str = "replicasets.apps";
    pub const REPLICATION_CONTROLLERS: &str = "replicationcontrollers";
    pub const SECRETS: &str = "secrets";
    pub const SERVICE_ACCOUNTS: &str = "serviceaccounts";
}

/// Keys sort by resource, then namespace, so that a list is a range.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub resource: SmolStr,
    /// Empty for a cluster-scoped object.
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl Key {
    pub fn new(resource: impl Into<SmolStr>, namespace: impl Into<SmolStr>, name: impl Into<SmolStr>) -> Self {
        Self { resource: resource.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn node(name: impl Into<SmolStr>) -> Self {
        Self::new(resource::NODES, "", name)
    }

    /// The Lease through which a node shows that it is alive.
    pub fn node_lease(name: impl Into<SmolStr>) -> Self {
        Self::new(resource::LEASES, "kube-node-lease", name)
    }

    pub fn namespace(name: impl Into<SmolStr>) -> Self {
        Self::new(resource::NAMESPACES, "", name)
    }

    /// Another object in the same namespace.
    pub fn sibling(&self, resource: &str, name: impl Into<SmolStr>) -> Self {
        Self::new(resource, self.namespace.clone(), name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.resource, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.resource, self.name),
        }
    }
}
