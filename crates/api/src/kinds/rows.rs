//! The built-in kinds. Where several rows share a storage, the first is the version that is stored.

use crate::resource::*;

pub struct Row {
    pub resource: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub short_names: &'static [&'static str],
    pub subresources: &'static [&'static str],
    pub namespaced: bool,
    pub categories: &'static [&'static str],
    /// Another resource, whose objects this one shows.
    pub stored_as: Option<&'static str>,
    pub is_review: bool,
}

const PLAIN: Row = Row {
    resource: "",
    version: "v1",
    kind: "",
    short_names: &[],
    subresources: &[],
    namespaced: true,
    categories: &[],
    stored_as: None,
    is_review: false,
};
const WITH_STATUS: Row = Row { subresources: &["status"], ..PLAIN };
const APPLICATION: Row = Row { categories: &["all"], ..WITH_STATUS };
const SCALABLE: Row = Row { subresources: &["scale", "status"], ..APPLICATION };
const CLUSTER: Row = Row { namespaced: false, ..PLAIN };
const CLUSTER_WITH_STATUS: Row = Row { namespaced: false, ..WITH_STATUS };
const EXTENSION: Row = Row { categories: &["api-extensions"], ..CLUSTER };
const REVIEW: Row = Row { is_review: true, ..CLUSTER };

pub const BUILT_IN: &[Row] = &[
    Row {
        resource: PODS,
        kind: "Pod",
        short_names: &["po"],
        subresources: &[
            "attach",
            "binding",
            "ephemeralcontainers",
            "eviction",
            "exec",
            "log",
            "portforward",
            "proxy",
            "resize",
            "status",
        ],
        ..SCALABLE
    },
    Row { resource: BINDINGS, kind: "Binding", namespaced: true, ..REVIEW },
    Row { resource: POD_TEMPLATES, kind: "PodTemplate", ..PLAIN },
    Row { resource: REPLICATION_CONTROLLERS, kind: "ReplicationController", short_names: &["rc"], ..SCALABLE },
    Row { resource: CONFIG_MAPS, kind: "ConfigMap", short_names: &["cm"], ..PLAIN },
    Row { resource: SECRETS, kind: "Secret", ..PLAIN },
    Row { resource: SERVICE_ACCOUNTS, kind: "ServiceAccount", short_names: &["sa"], subresources: &["token"], ..PLAIN },
    Row { resource: EVENTS, kind: "Event", short_names: &["ev"], ..PLAIN },
    Row { resource: EVENTS_V1, kind: "Event", short_names: &["ev"], stored_as: Some(EVENTS), ..PLAIN },
    Row { resource: ENDPOINTS, kind: "Endpoints", short_names: &["ep"], ..PLAIN },
    Row {
        resource: SERVICES,
        kind: "Service",
        short_names: &["svc"],
        subresources: &["proxy", "status"],
        ..APPLICATION
    },
    Row { resource: LIMIT_RANGES, kind: "LimitRange", short_names: &["limits"], ..PLAIN },
    Row { resource: RESOURCE_QUOTAS, kind: "ResourceQuota", short_names: &["quota"], ..WITH_STATUS },
    Row { resource: PERSISTENT_VOLUME_CLAIMS, kind: "PersistentVolumeClaim", short_names: &["pvc"], ..WITH_STATUS },
    Row { resource: PERSISTENT_VOLUMES, kind: "PersistentVolume", short_names: &["pv"], ..CLUSTER_WITH_STATUS },
    Row {
        resource: NAMESPACES,
        kind: "Namespace",
        short_names: &["ns"],
        subresources: &["finalize", "status"],
        ..CLUSTER
    },
    Row { resource: NODES, kind: "Node", short_names: &["no"], subresources: &["proxy", "status"], ..CLUSTER },
    Row { resource: MUTATING_WEBHOOKS, kind: "MutatingWebhookConfiguration", ..EXTENSION },
    Row { resource: VALIDATING_WEBHOOKS, kind: "ValidatingWebhookConfiguration", ..EXTENSION },
    Row { resource: ADMISSION_POLICIES, kind: "ValidatingAdmissionPolicy", subresources: &["status"], ..EXTENSION },
    Row { resource: ADMISSION_POLICY_BINDINGS, kind: "ValidatingAdmissionPolicyBinding", ..EXTENSION },
    Row {
        resource: DEFINITIONS,
        kind: "CustomResourceDefinition",
        short_names: &["crd", "crds"],
        subresources: &["status"],
        ..EXTENSION
    },
    Row { resource: API_SERVICES, kind: "APIService", subresources: &["status"], ..EXTENSION },
    Row { resource: CONTROLLER_REVISIONS, kind: "ControllerRevision", ..PLAIN },
    Row { resource: DAEMON_SETS, kind: "DaemonSet", short_names: &["ds"], ..APPLICATION },
    Row { resource: DEPLOYMENTS, kind: "Deployment", short_names: &["deploy"], ..SCALABLE },
    Row { resource: REPLICA_SETS, kind: "ReplicaSet", short_names: &["rs"], ..SCALABLE },
    Row { resource: STATEFUL_SETS, kind: "StatefulSet", short_names: &["sts"], ..SCALABLE },
    Row { resource: SELF_SUBJECT_REVIEWS, kind: "SelfSubjectReview", ..REVIEW },
    Row { resource: TOKEN_REVIEWS, kind: "TokenReview", ..REVIEW },
    Row { resource: LOCAL_SUBJECT_ACCESS_REVIEWS, kind: "LocalSubjectAccessReview", namespaced: true, ..REVIEW },
    Row { resource: SELF_SUBJECT_ACCESS_REVIEWS, kind: "SelfSubjectAccessReview", ..REVIEW },
    Row { resource: SELF_SUBJECT_RULES_REVIEWS, kind: "SelfSubjectRulesReview", ..REVIEW },
    Row { resource: SUBJECT_ACCESS_REVIEWS, kind: "SubjectAccessReview", ..REVIEW },
    Row { resource: AUTOSCALERS, kind: "HorizontalPodAutoscaler", short_names: &["hpa"], version: "v2", ..APPLICATION },
    Row { resource: AUTOSCALERS, kind: "HorizontalPodAutoscaler", short_names: &["hpa"], ..APPLICATION },
    Row { resource: CRON_JOBS, kind: "CronJob", short_names: &["cj"], ..APPLICATION },
    Row { resource: JOBS, kind: "Job", ..APPLICATION },
    Row {
        resource: SIGNING_REQUESTS,
        kind: "CertificateSigningRequest",
        short_names: &["csr"],
        subresources: &["approval", "status"],
        ..CLUSTER
    },
    Row { resource: LEASES, kind: "Lease", ..PLAIN },
    Row { resource: ENDPOINT_SLICES, kind: "EndpointSlice", ..PLAIN },
    Row { resource: FLOW_SCHEMAS, kind: "FlowSchema", ..CLUSTER_WITH_STATUS },
    Row { resource: PRIORITY_LEVELS, kind: "PriorityLevelConfiguration", ..CLUSTER_WITH_STATUS },
    Row { resource: INGRESS_CLASSES, kind: "IngressClass", ..CLUSTER },
    Row { resource: INGRESSES, kind: "Ingress", short_names: &["ing"], ..WITH_STATUS },
    Row { resource: IP_ADDRESSES, kind: "IPAddress", short_names: &["ip"], ..CLUSTER },
    Row { resource: NETWORK_POLICIES, kind: "NetworkPolicy", short_names: &["netpol"], ..PLAIN },
    Row { resource: SERVICE_CIDRS, kind: "ServiceCIDR", ..CLUSTER_WITH_STATUS },
    Row { resource: RUNTIME_CLASSES, kind: "RuntimeClass", ..CLUSTER },
    Row { resource: BUDGETS, kind: "PodDisruptionBudget", short_names: &["pdb"], ..WITH_STATUS },
    Row { resource: CLUSTER_ROLE_BINDINGS, kind: "ClusterRoleBinding", ..CLUSTER },
    Row { resource: CLUSTER_ROLES, kind: "ClusterRole", ..CLUSTER },
    Row { resource: ROLE_BINDINGS, kind: "RoleBinding", ..PLAIN },
    Row { resource: ROLES, kind: "Role", ..PLAIN },
    Row { resource: DEVICE_CLASSES, kind: "DeviceClass", ..CLUSTER },
    Row { resource: RESOURCE_CLAIMS, kind: "ResourceClaim", ..WITH_STATUS },
    Row { resource: RESOURCE_CLAIM_TEMPLATES, kind: "ResourceClaimTemplate", ..PLAIN },
    Row { resource: RESOURCE_SLICES, kind: "ResourceSlice", ..CLUSTER },
    Row { resource: PRIORITY_CLASSES, kind: "PriorityClass", short_names: &["pc"], ..CLUSTER },
    Row { resource: CSI_DRIVERS, kind: "CSIDriver", ..CLUSTER },
    Row { resource: CSI_NODES, kind: "CSINode", ..CLUSTER },
    Row { resource: CSI_STORAGE_CAPACITIES, kind: "CSIStorageCapacity", ..PLAIN },
    Row { resource: STORAGE_CLASSES, kind: "StorageClass", short_names: &["sc"], ..CLUSTER },
    Row { resource: VOLUME_ATTACHMENTS, kind: "VolumeAttachment", ..CLUSTER_WITH_STATUS },
    Row { resource: VOLUME_ATTRIBUTES_CLASSES, kind: "VolumeAttributesClass", short_names: &["vac"], ..CLUSTER },
];
