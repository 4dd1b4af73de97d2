//! Where a node looks for a registry's images: `registries.yaml`, in its images folder.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use ureq::http::Uri;

use crate::reference::{Reference, canonical_registry};
use crate::{Error, invalid};

pub const FILE: &str = "registries.yaml";
const ANY_REGISTRY: &str = "*";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    mirrors: Vec<String>,
    /// A PEM file of authorities to trust beside the machine's.
    ca: Option<PathBuf>,
    plain_http: bool,
}

/// One place to ask for a repository.
pub struct Source {
    pub scheme: String,
    pub host: String,
    pub repository: String,
    pub ca: Option<PathBuf>,
    /// Whether to try again without TLS if the host speaks none.
    pub may_be_plain: bool,
}

impl Source {
    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.host)
    }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Uri>().is_ok_and(|uri| uri.host().is_some_and(berth_api::network::is_loopback))
}

/// The mirrors in order, then the registry itself.
pub fn sources(folder: &Path, image: &Reference) -> Result<Vec<Source>, Error> {
    let file = folder.join(FILE);
    let entries = read(&file).or_else(|why| invalid(format!("{}: {why}", file.display())))?;
    let entry_of = |host: &str| entries.iter().find(|(name, _)| canonical_registry(name) == host).map(|(_, it)| it);
    let ca_of = |host: &str| entry_of(host).and_then(|entry| Some(folder.join(entry.ca.as_ref()?)));
    let mirror = |text: &String| {
        let uri = text.parse::<Uri>().unwrap_or_default();
        let (Some(scheme @ ("http" | "https")), Some(host)) = (uri.scheme_str(), uri.authority()) else {
            return invalid(format!("{}: the mirror {text:?} must start with https:// or http://", file.display()));
        };
        let parts = uri.path().split('/').filter(|part| !["", "v2"].contains(part));
        let repository = parts.chain([image.repository.as_str()]).collect::<Vec<_>>().join("/");
        let (scheme, host) = (scheme.into(), host.to_string());
        Ok(Source { scheme, ca: ca_of(&host), host, repository, may_be_plain: false })
    };
    let own = entry_of(&image.registry);
    let origin = Source {
        scheme: if own.is_some_and(|entry| entry.plain_http) { "http" } else { "https" }.into(),
        host: image.host().into(),
        repository: image.repository.clone(),
        ca: ca_of(&image.registry),
        may_be_plain: is_loopback(&image.registry),
    };
    let mirrors = own.filter(|entry| !entry.mirrors.is_empty()).or_else(|| entry_of(ANY_REGISTRY));
    mirrors.into_iter().flat_map(|entry| &entry.mirrors).map(mirror).chain([Ok(origin)]).collect()
}

fn read(file: &Path) -> Result<BTreeMap<String, Entry>, String> {
    let bytes = match std::fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        bytes => bytes.map_err(|error| error.to_string())?,
    };
    let documents = berth_api::codec::yaml::documents(&bytes)?.into_iter().filter(|document| !document.is_null());
    let parts: Result<Vec<BTreeMap<_, _>>, _> = documents.map(serde_json::from_value).collect();
    Ok(parts.map_err(|error| error.to_string())?.into_iter().flatten().collect())
}
