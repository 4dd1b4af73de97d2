//! What the server says about itself: its version, groups and resources.

mod aggregated;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use base64::Engine;
use berth_api::{JsonExt, KUBERNETES_VERSION, Kind, Kinds, architecture, stable_hash};
use serde_json::{Value, json};

use crate::encoding::{self, Media, Offer};
use crate::request::Request;
use crate::response::{self, Response};
use crate::{Server, aggregation, usage};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// Where two groups have a resource of one name, clients take the earlier group's. All others follow these.
const GROUP_ORDER: [&str; 21] = [
    "",
    "apiregistration.k8s.io",
    "apps",
    "events.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "networking.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "storage.k8s.io",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "scheduling.k8s.io",
    "coordination.k8s.io",
    "node.k8s.io",
    "discovery.k8s.io",
    "resource.k8s.io",
    "flowcontrol.apiserver.k8s.io",
];
const OTHER_PATHS: [&str; 9] =
    ["/api", "/apis", "/healthz", "/livez", "/metrics", "/openapi/v2", "/openapi/v3", "/readyz", "/version"];

struct Group {
    name: String,
    /// The preferred one first.
    versions: Vec<(String, Source)>,
}

enum Source {
    Here,
    /// With its `APIResourceList`, while that can be had.
    Elsewhere(Option<Value>),
}

pub fn version() -> Value {
    json!({
        "major": "1", "minor": "34", "emulationMajor": "1", "emulationMinor": "34",
        "minCompatibilityMajor": "1", "minCompatibilityMinor": "33",
        "gitVersion": KUBERNETES_VERSION, "gitCommit": "", "gitTreeState": "",
        "buildDate": "", "goVersion": "", "compiler": "rustc", "platform": format!("linux/{}", architecture()),
    })
}

pub async fn document(server: &Server, kinds: &Kinds, path: &[&str], request: &Request) -> Option<Response> {
    let document = match *path {
        [] => index(&groups(server, kinds).await),
        [root @ ("api" | "apis")] if wants_aggregated(request) => {
            let groups = groups(server, kinds).await;
            let items = groups.iter().filter(|group| group.name.is_empty() == (root == "api"));
            let items: Value = items.map(|group| aggregated::group(group, kinds)).collect();
            let list = json!({
                "kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}, "items": items,
            });
            let text = list.to_string();
            return Some(response::tagged(request, stable_hash(&text), || response::whole(AGGREGATED, text)));
        }
        ["api"] => {
            let addresses = json!([{"clientCIDR": "0.0.0.0/0", "serverAddress": request.host()}]);
            json!({"kind": "APIVersions", "apiVersion": "v1", "versions": ["v1"], "serverAddressByClientCIDRs": addresses})
        }
        ["apis"] => {
            let groups = groups(server, kinds).await;
            let groups: Value = groups.iter().filter(|group| !group.name.is_empty()).map(Group::summary).collect();
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups})
        }
        ["apis", name] => {
            let mut group = groups(server, kinds).await.iter().find(|group| group.name == name)?.summary();
            group.set("kind", "APIGroup");
            group.set("apiVersion", "v1");
            group
        }
        ["api", version] => resource_list(kinds, "", version)?,
        ["apis", group, version] => resource_list(kinds, group, version)?,
        _ => return None,
    };
    Some(response::json(&document))
}

fn wants_aggregated(request: &Request) -> bool {
    let is_aggregated = |offer: &Offer| {
        let names = ["as", "g", "v"].map(|name| offer.parameter(name));
        offer.media() == Some(Media::Json) && names == ["APIGroupDiscoveryList", "apidiscovery.k8s.io", "v2"]
    };
    let is_plain = |offer: &Offer| offer.media().is_some() && offer.parameter("as").is_empty();
    encoding::offers(request).iter().find(|offer| is_aggregated(offer) || is_plain(offer)).is_some_and(is_aggregated)
}

async fn groups(server: &Server, kinds: &Kinds) -> Vec<Group> {
    let mut found = BTreeMap::<String, BTreeMap<String, Source>>::new();
    for kind in kinds.served() {
        found.entry(kind.group().into()).or_default().insert(kind.version().into(), Source::Here);
    }
    // An APIService of the same name comes later, and so takes its place.
    for api in [usage::api()].into_iter().chain(aggregation::group_versions(server).await) {
        found.entry(api.group).or_default().insert(api.version, Source::Elsewhere(api.resources));
    }
    let mut groups: Vec<_> =
        found.into_iter().map(|(name, versions)| Group { name, versions: versions.into_iter().collect() }).collect();
    groups.sort_by_key(|group| GROUP_ORDER.iter().position(|name| *name == group.name).unwrap_or(usize::MAX));
    for group in &mut groups {
        group.versions.sort_by_key(|(version, _)| Reverse(maturity(version)));
    }
    groups
}

/// Stable beats beta, which beats alpha; then higher numbers win. A name of another pattern is `None`, and last.
fn maturity(version: &str) -> Option<(u8, u64, u64)> {
    let numbers = version.strip_prefix('v')?;
    let staged = |word, level| numbers.split_once(word).map(|(major, minor)| (level, major, minor));
    let (level, major, minor) = staged("alpha", 0).or_else(|| staged("beta", 1)).unwrap_or((2, numbers, "0"));
    Some((level, major.parse().ok()?, minor.parse().ok()?))
}

impl Group {
    fn summary(&self) -> Value {
        let entry = |(version, _): &(String, _)| json!({"groupVersion": format!("{}/{version}", self.name), "version": version});
        let versions: Value = self.versions.iter().map(entry).collect();
        json!({"name": self.name, "preferredVersion": versions[0], "versions": versions})
    }
}

fn index(groups: &[Group]) -> Value {
    let mut paths = OTHER_PATHS.map(String::from).to_vec();
    for group in groups {
        let root = if group.name.is_empty() { "/api".into() } else { format!("/apis/{}", group.name) };
        paths.extend(group.versions.iter().map(|(version, _)| format!("{root}/{version}")));
        paths.push(root);
    }
    paths.sort();
    paths.dedup();
    json!({"paths": paths})
}

fn resource_list(kinds: &Kinds, group: &str, version: &str) -> Option<Value> {
    let served: Vec<_> = kinds.served().filter(|kind| kind.group() == group && kind.version() == version).collect();
    let resources: Value = served.iter().flat_map(|kind| resources(kinds, kind)).collect();
    let group_version = &served.first()?.api_version;
    Some(json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version, "resources": resources}))
}

fn resources(kinds: &Kinds, kind: &Kind) -> impl Iterator<Item = Value> {
    [""].iter().chain(kind.subresources).map(|subresource| {
        let (api_version, body) = kind.body_of(subresource);
        let mut resource = json!({"namespaced": kind.namespaced, "kind": body, "verbs": kind.verbs_of(subresource)});
        if subresource.is_empty() {
            resource.set("name", kind.plural());
            resource.set("singularName", kind.singular.as_str());
            resource.set("shortNames", (!kind.short_names.is_empty()).then(|| json!(kind.short_names)));
            resource.set("categories", (!kind.categories.is_empty()).then(|| json!(kind.categories)));
            resource.set("storageVersionHash", kinds.by_resource(&kind.storage).map(|stored| storage_hash(stored)));
        } else {
            resource.set("name", format!("{}/{subresource}", kind.plural()));
            resource.set("singularName", "");
        }
        if let Some((group, version)) = api_version.split_once('/').filter(|_| api_version != kind.api_version) {
            resource.set("group", group);
            resource.set("version", version);
        }
        resource
    })
}

/// Storage migrators compare it to learn that the stored version has changed.
fn storage_hash(stored: &Kind) -> String {
    let name = format!("{}/{}/{}", stored.group(), stored.version(), stored.kind);
    base64::prelude::BASE64_STANDARD.encode(&ring::digest::digest(&ring::digest::SHA256, name.as_bytes()).as_ref()[..8])
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_sort_by_maturity_then_number() {
        let order = ["v10", "v2", "v1", "v11beta2", "v10beta3", "v3beta1", "v12alpha1", "v11alpha2", "foo1"];
        assert!(order.windows(2).all(|pair| super::maturity(pair[0]) > super::maturity(pair[1])));
    }
}
