//! The kinds that are served, as rows of data.

use std::collections::BTreeMap;
use std::sync::Arc;

use smol_str::SmolStr;

use crate::resource::*;
use crate::schema::{self, Message};

pub struct Kind {
    /// `plural.group`, under which objects are stored.
    pub resource: SmolStr,
    pub api_version: SmolStr,
    pub kind: SmolStr,
    pub namespaced: bool,
    pub short_names: Vec<SmolStr>,
    pub categories: Vec<SmolStr>,
    pub subresources: &'static [&'static str],
    pub schema: &'static Message,
}

struct Row {
    resource: &'static str,
    kind: &'static str,
    short_names: &'static [&'static str],
    subresources: &'static [&'static str],
    namespaced: bool,
    categories: &'static [&'static str],
}

const PLAIN: Row =
    Row { resource: "", kind: "", short_names: &[], subresources: &[], namespaced: true, categories: &[] };
const WITH_STATUS: Row = Row { subresources: &["status"], ..PLAIN };
const WORKLOAD: Row = Row { subresources: &["scale", "status"], categories: &["all"], ..PLAIN };

const BUILT_IN: &[Row] = &[
    Row { resource: BUDGETS, kind: "PodDisruptionBudget", short_names: &["pdb"], ..WITH_STATUS },
    Row { resource: CONFIG_MAPS, kind: "ConfigMap", short_names: &["cm"], ..PLAIN },
    Row { resource: DEPLOYMENTS, kind: "Deployment", short_names: &["deploy"], ..WORKLOAD },
    Row { resource: EVENTS, kind: "Event", short_names: &["ev"], ..PLAIN },
    Row { resource: LEASES, kind: "Lease", ..PLAIN },
    Row {
        resource: NAMESPACES,
        kind: "Namespace",
        short_names: &["ns"],
        subresources: &["finalize", "status"],
        namespaced: false,
        ..PLAIN
    },
    Row { resource: NODES, kind: "Node", short_names: &["no"], namespaced: false, ..WITH_STATUS },
    Row {
        resource: PODS,
        kind: "Pod",
        short_names: &["po"],
        subresources: &["binding", "eviction", "log", "status"],
        ..WORKLOAD
    },
    Row { resource: REPLICA_SETS, kind: "ReplicaSet", short_names: &["rs"], ..WORKLOAD },
    Row { resource: REPLICATION_CONTROLLERS, kind: "ReplicationController", short_names: &["rc"], ..WORKLOAD },
    Row { resource: SECRETS, kind: "Secret", ..PLAIN },
    Row { resource: SERVICE_ACCOUNTS, kind: "ServiceAccount", short_names: &["sa"], ..PLAIN },
];

impl Kind {
    pub fn plural(&self) -> &str {
        self.resource.split('.').next().unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        self.resource.split_once('.').map_or("", |(_, group)| group)
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    /// `api/v1` or `apis/GROUP/VERSION`.
    pub fn root_path(&self) -> String {
        format!("{}/{}", if self.group().is_empty() { "api" } else { "apis" }, self.api_version)
    }

    /// The API version and kind of what a subresource takes and gives.
    pub fn body_of(&self, subresource: &str) -> (&str, &str) {
        match subresource {
            "scale" => ("autoscaling/v1", "Scale"),
            "binding" => ("v1", "Binding"),
            "eviction" => ("policy/v1", "Eviction"),
            _ => (&self.api_version, &self.kind),
        }
    }

    pub fn schema_of(&self, subresource: &str) -> &'static Message {
        let (api_version, kind) = self.body_of(subresource);
        (kind != self.kind).then(|| schema::of_kind(api_version, kind)).flatten().unwrap_or(self.schema)
    }

    pub fn verbs_of(&self, subresource: &str) -> &'static [&'static str] {
        match subresource {
            "" if self.resource == NAMESPACES => &["create", "delete", "get", "list", "patch", "update", "watch"],
            "" => &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"],
            "binding" | "eviction" => &["create"],
            "finalize" => &["update"],
            "log" => &["get"],
            _ => &["get", "patch", "update"],
        }
    }
}

/// The catalogue of served kinds. Cloning it is cheap.
#[derive(Clone)]
pub struct Kinds(Arc<BTreeMap<SmolStr, Arc<Kind>>>);

impl Kinds {
    pub fn built_in() -> Self {
        let kind = |row: &Row| {
            let api_version = row.resource.split_once('.').map_or("v1".into(), |(_, group)| format!("{group}/v1"));
            let kind = Kind {
                schema: schema::of_kind(&api_version, row.kind)?,
                resource: SmolStr::new_static(row.resource),
                api_version: api_version.into(),
                kind: row.kind.into(),
                namespaced: row.namespaced,
                short_names: row.short_names.iter().copied().map(SmolStr::new_static).collect(),
                categories: row.categories.iter().copied().map(SmolStr::new_static).collect(),
                subresources: row.subresources,
            };
            Some((kind.resource.clone(), Arc::new(kind)))
        };
        Self(Arc::new(BUILT_IN.iter().filter_map(kind).collect()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.0.values()
    }

    pub fn by_resource(&self, resource: &str) -> Option<&Arc<Kind>> {
        self.0.get(resource)
    }

    /// Finds a kind in any version of the group that `api_version` names.
    pub fn by_kind(&self, api_version: &str, kind: &str) -> Option<&Arc<Kind>> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        self.iter().find(|candidate| candidate.kind == kind && candidate.group() == group)
    }
}
