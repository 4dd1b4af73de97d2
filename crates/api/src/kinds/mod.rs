//! The kinds that are served, as rows of data.

mod custom;
mod rows;
mod shipped;

use std::collections::BTreeMap;
use std::sync::Arc;

use smol_str::SmolStr;

use crate::resource::*;
use crate::schema::{self, Message};
pub use custom::Custom;
use rows::Row;

/// One version of one resource.
pub struct Kind {
    /// `plural.group`.
    pub resource: SmolStr,
    /// The resource in its objects' keys. It differs from `resource` where two groups show the same objects.
    pub storage: SmolStr,
    pub api_version: SmolStr,
    pub kind: SmolStr,
    pub singular: SmolStr,
    pub list_kind: SmolStr,
    pub namespaced: bool,
    pub short_names: Vec<SmolStr>,
    pub categories: Vec<SmolStr>,
    pub subresources: &'static [&'static str],
    /// A question that is answered and never stored.
    pub is_review: bool,
    pub schema: &'static Message,
    pub custom: Option<Custom>,
}

impl Kind {
    fn of_row(row: &Row) -> Option<Self> {
        let api_version =
            row.resource.split_once('.').map_or(row.version.into(), |(_, group)| format!("{group}/{}", row.version));
        Some(Self {
            schema: schema::of_kind(&api_version, row.kind)?,
            resource: SmolStr::new_static(row.resource),
            storage: SmolStr::new_static(row.stored_as.unwrap_or(row.resource)),
            api_version: api_version.into(),
            kind: SmolStr::new_static(row.kind),
            singular: row.kind.to_lowercase().into(),
            list_kind: format!("{}List", row.kind).into(),
            namespaced: row.namespaced,
            short_names: row.short_names.iter().copied().map(SmolStr::new_static).collect(),
            categories: row.categories.iter().copied().map(SmolStr::new_static).collect(),
            subresources: row.subresources,
            is_review: row.is_review,
            custom: None,
        })
    }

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
            "token" => ("authentication.k8s.io/v1", "TokenRequest"),
            "eviction" => ("policy/v1", "Eviction"),
            "attach" => ("v1", "PodAttachOptions"),
            "exec" => ("v1", "PodExecOptions"),
            "portforward" => ("v1", "PodPortForwardOptions"),
            "proxy" if self.resource == NODES => ("v1", "NodeProxyOptions"),
            "proxy" if self.resource == SERVICES => ("v1", "ServiceProxyOptions"),
            "proxy" => ("v1", "PodProxyOptions"),
            _ => (&self.api_version, &self.kind),
        }
    }

    /// Whether a subresource leads to something that runs, and so takes options and gives no object.
    pub fn is_connection(subresource: &str) -> bool {
        matches!(subresource, "attach" | "exec" | "portforward" | "proxy")
    }

    pub fn schema_of(&self, subresource: &str) -> &'static Message {
        let (api_version, kind) = self.body_of(subresource);
        (kind != self.kind).then(|| schema::of_kind(api_version, kind)).flatten().unwrap_or(self.schema)
    }

    pub fn verbs_of(&self, subresource: &str) -> &'static [&'static str] {
        match subresource {
            "" if self.is_review => &["create"],
            "" if self.resource == NAMESPACES => &["create", "delete", "get", "list", "patch", "update", "watch"],
            "" => &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"],
            "binding" | "eviction" | "token" => &["create"],
            "finalize" => &["update"],
            "log" => &["get"],
            "attach" | "exec" | "portforward" => &["create", "get"],
            "proxy" => &["create", "delete", "get", "patch", "update"],
            _ => &["get", "patch", "update"],
        }
    }
}

/// The catalogue of served kinds. Cloning it is cheap.
#[derive(Clone)]
pub struct Kinds(Arc<Catalogue>);

#[derive(Clone, Default)]
struct Catalogue {
    /// By resource, the preferred version first.
    served: BTreeMap<SmolStr, Vec<Arc<Kind>>>,
    /// By storage, the version that is written.
    stored: BTreeMap<SmolStr, Arc<Kind>>,
}

impl Kinds {
    pub fn built_in() -> Self {
        let mut catalogue = Catalogue::default();
        for kind in rows::BUILT_IN.iter().filter_map(Kind::of_row).map(Arc::new) {
            if !kind.is_review {
                catalogue.stored.entry(kind.storage.clone()).or_insert_with(|| kind.clone());
            }
            catalogue.served.entry(kind.resource.clone()).or_default().push(kind);
        }
        let mut kinds = Self(Arc::new(catalogue));
        shipped::DEFINITIONS.keys().for_each(|resource| kinds.define(resource, None));
        kinds
    }

    /// Each stored resource once, in the version that is written.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.0.stored.values()
    }

    /// Every version of every resource that clients can ask for.
    pub fn served(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.0.served.values().flatten()
    }

    pub fn find(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Kind>> {
        let resource = if group.is_empty() { plural.into() } else { format!("{plural}.{group}") };
        self.0.served.get(resource.as_str())?.iter().find(|kind| kind.version() == version && kind.group() == group)
    }

    /// The version that is written, for the resource of a key.
    pub fn by_resource(&self, resource: &str) -> Option<&Arc<Kind>> {
        self.0.stored.get(resource)
    }

    /// Finds a kind in the group that `api_version` names: in that version if it is served, else in another.
    pub fn by_kind(&self, api_version: &str, kind: &str) -> Option<&Arc<Kind>> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let versions = self.served().filter(|candidate| candidate.kind == kind && candidate.group() == group);
        versions.min_by_key(|candidate| candidate.api_version != api_version)
    }
}
