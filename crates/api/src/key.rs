//! The address of one object.

use std::fmt;

use smol_str::SmolStr;

/// Names of the built-in resources, as `plural.group`.
pub mod resource {
    pub const ADMISSION_POLICIES: &str = "validatingadmissionpolicies.admissionregistration.k8s.io";
    pub const ADMISSION_POLICY_BINDINGS: &str = "validatingadmissionpolicybindings.admissionregistration.k8s.io";
    pub const API_SERVICES: &str = "apiservices.apiregistration.k8s.io";
    pub const AUTOSCALERS: &str = "horizontalpodautoscalers.autoscaling";
    pub const BINDINGS: &str = "bindings";
    pub const BUDGETS: &str = "poddisruptionbudgets.policy";
    pub const CLUSTER_ROLES: &str = "clusterroles.rbac.authorization.k8s.io";
    pub const CLUSTER_ROLE_BINDINGS: &str = "clusterrolebindings.rbac.authorization.k8s.io";
    pub const CLUSTER_VERSIONS: &str = "clusterversions.config.openshift.io";
    pub const CONFIG_MAPS: &str = "configmaps";
    pub const CONTROLLER_REVISIONS: &str = "controllerrevisions.apps";
    pub const CRON_JOBS: &str = "cronjobs.batch";
    pub const CSI_DRIVERS: &str = "csidrivers.storage.k8s.io";
    pub const CSI_NODES: &str = "csinodes.storage.k8s.io";
    pub const CSI_STORAGE_CAPACITIES: &str = "csistoragecapacities.storage.k8s.io";
    pub const DAEMON_SETS: &str = "daemonsets.apps";
    pub const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";
    pub const DEPLOYMENTS: &str = "deployments.apps";
    pub const DEVICE_CLASSES: &str = "deviceclasses.resource.k8s.io";
    pub const ENDPOINTS: &str = "endpoints";
    pub const ENDPOINT_SLICES: &str = "endpointslices.discovery.k8s.io";
    pub const EVENTS: &str = "events";
    /// The same objects as `EVENTS`, with other field names.
    pub const EVENTS_V1: &str = "events.events.k8s.io";
    pub const FLOW_SCHEMAS: &str = "flowschemas.flowcontrol.apiserver.k8s.io";
    pub const INGRESSES: &str = "ingresses.networking.k8s.io";
    pub const INGRESS_CLASSES: &str = "ingressclasses.networking.k8s.io";
    pub const IP_ADDRESSES: &str = "ipaddresses.networking.k8s.io";
    pub const JOBS: &str = "jobs.batch";
    pub const LEASES: &str = "leases.coordination.k8s.io";
    pub const LIMIT_RANGES: &str = "limitranges";
    pub const LOCAL_SUBJECT_ACCESS_REVIEWS: &str = "localsubjectaccessreviews.authorization.k8s.io";
    pub const MACHINES: &str = "machines.machine.openshift.io";
    pub const MACHINE_CONFIGS: &str = "machineconfigs.machineconfiguration.openshift.io";
    pub const MACHINE_CONFIG_POOLS: &str = "machineconfigpools.machineconfiguration.openshift.io";
    pub const MACHINE_HEALTH_CHECKS: &str = "machinehealthchecks.machine.openshift.io";
    pub const MACHINE_SETS: &str = "machinesets.machine.openshift.io";
    pub const MUTATING_WEBHOOKS: &str = "mutatingwebhookconfigurations.admissionregistration.k8s.io";
    pub const NAMESPACES: &str = "namespaces";
    pub const NETWORK_POLICIES: &str = "networkpolicies.networking.k8s.io";
    pub const NODES: &str = "nodes";
    pub const PERSISTENT_VOLUMES: &str = "persistentvolumes";
    pub const PERSISTENT_VOLUME_CLAIMS: &str = "persistentvolumeclaims";
    pub const PODS: &str = "pods";
    pub const POD_TEMPLATES: &str = "podtemplates";
    pub const PRIORITY_CLASSES: &str = "priorityclasses.scheduling.k8s.io";
    pub const PRIORITY_LEVELS: &str = "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io";
    pub const REPLICATION_CONTROLLERS: &str = "replicationcontrollers";
    pub const REPLICA_SETS: &str = "replicasets.apps";
    pub const RESOURCE_CLAIMS: &str = "resourceclaims.resource.k8s.io";
    pub const RESOURCE_CLAIM_TEMPLATES: &str = "resourceclaimtemplates.resource.k8s.io";
    pub const RESOURCE_QUOTAS: &str = "resourcequotas";
    pub const RESOURCE_SLICES: &str = "resourceslices.resource.k8s.io";
    pub const ROLES: &str = "roles.rbac.authorization.k8s.io";
    pub const ROLE_BINDINGS: &str = "rolebindings.rbac.authorization.k8s.io";
    pub const RUNTIME_CLASSES: &str = "runtimeclasses.node.k8s.io";
    pub const SECRETS: &str = "secrets";
    pub const SELF_SUBJECT_ACCESS_REVIEWS: &str = "selfsubjectaccessreviews.authorization.k8s.io";
    pub const SELF_SUBJECT_REVIEWS: &str = "selfsubjectreviews.authentication.k8s.io";
    pub const SELF_SUBJECT_RULES_REVIEWS: &str = "selfsubjectrulesreviews.authorization.k8s.io";
    pub const SERVICES: &str = "services";
    pub const SERVICE_ACCOUNTS: &str = "serviceaccounts";
    pub const SERVICE_CIDRS: &str = "servicecidrs.networking.k8s.io";
    pub const SIGNING_REQUESTS: &str = "certificatesigningrequests.certificates.k8s.io";
    pub const STATEFUL_SETS: &str = "statefulsets.apps";
    pub const STORAGE_CLASSES: &str = "storageclasses.storage.k8s.io";
    pub const SUBJECT_ACCESS_REVIEWS: &str = "subjectaccessreviews.authorization.k8s.io";
    pub const TOKEN_REVIEWS: &str = "tokenreviews.authentication.k8s.io";
    pub const VALIDATING_WEBHOOKS: &str = "validatingwebhookconfigurations.admissionregistration.k8s.io";
    pub const VOLUME_ATTACHMENTS: &str = "volumeattachments.storage.k8s.io";
    pub const VOLUME_ATTRIBUTES_CLASSES: &str = "volumeattributesclasses.storage.k8s.io";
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

    /// `namespace/name`, or the name alone for a cluster-scoped object.
    pub fn full_name(&self) -> String {
        if self.namespace.is_empty() { self.name.to_string() } else { format!("{}/{}", self.namespace, self.name) }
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
