//! A stored object: its JSON, encoded once and shared, and a small parsed header.

mod body;
mod draft;
mod meta;
mod pool;
mod set;
#[cfg(test)]
mod tests;

use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use crate::JsonExt;
use crate::codec::skim::skim;
use crate::query::header_paths;
use body::Body;
pub use draft::Draft;
pub use meta::{Meta, Owner};
pub(crate) use pool::Pool;
pub use set::ObjectSet;

/// Orders all writes to a cluster. Clients see it as `resourceVersion`.
pub type Revision = u64;

#[derive(Debug)]
pub struct Object {
    meta: Meta,
    pub revision: Revision,
    body: Body,
}

impl Deref for Object {
    type Target = Meta;

    fn deref(&self) -> &Meta {
        &self.meta
    }
}

impl Object {
    /// Takes back what `Draft::json` gave. Where it can, it parses only the header.
    pub fn from_draft_json(resource: &SmolStr, json: &[u8], revision: Revision) -> serde_json::Result<Self> {
        let skimmed = || {
            let body = Body::parse(str::from_utf8(json).ok()?, revision)?;
            Self::with_header(resource, body).filter(|object| object.revision == revision)
        };
        skimmed().map_or_else(|| Ok(Draft::new(resource, &serde_json::from_slice(json)?)?.at(revision)), Ok)
    }

    /// Takes back what `json` gave for an object without `managedFields`, and parses only the header. `None` for any
    /// other text.
    pub fn restored(resource: &SmolStr, content: Bytes) -> Option<Self> {
        Self::with_header(resource, Body::unmanaged(content))
    }

    fn with_header(resource: &SmolStr, body: Body) -> Option<Self> {
        let header = skim(str::from_utf8(&body.content).ok()?, &header_paths(resource)).ok()?;
        let revision = header["metadata"]["resourceVersion"].text().parse().ok()?;
        let is_as_encoded = body.content.starts_with(draft::opening(&header).as_bytes())
            && header["metadata"]["managedFields"].is_null();
        let meta = Meta::of(resource, &header).ok().filter(|_| is_as_encoded)?;
        Some(Self { meta, revision, body })
    }

    pub fn json(&self) -> Bytes {
        self.body.json()
    }

    pub fn write_json(&self, json: &mut Vec<u8>) {
        self.body.write_json(json);
    }

    /// The length of its JSON.
    pub fn size(&self) -> usize {
        self.body.size()
    }

    pub fn value(&self) -> Value {
        serde_json::from_slice(&self.json()).unwrap_or_default()
    }

    /// Like `value`, but without `managedFields` and so cheaper. An update that leaves them out keeps them.
    pub fn content(&self) -> Value {
        self.decode().unwrap_or_default()
    }

    /// At least the fields at these dotted paths, which is cheaper still.
    pub fn only(&self, paths: &[&str]) -> Value {
        let skimmed = str::from_utf8(&self.body.content).ok().and_then(|json| skim(json, paths).ok());
        skimmed.unwrap_or_else(|| self.content())
    }

    /// The JSON of each entry.
    pub fn managed_fields(&self) -> Vec<Vec<u8>> {
        self.body.managed_fields()
    }

    /// Reads just the fields that `T` declares. It does not see `managedFields`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.body.content)
    }

    /// The API version and kind, read from the front of the JSON.
    pub fn type_meta(&self) -> (&str, &str) {
        let mut strings =
            self.body.content.split(|byte| *byte == b'"').map(|part| str::from_utf8(part).unwrap_or_default());
        (strings.nth(3).unwrap_or_default(), strings.nth(3).unwrap_or_default())
    }

    /// The reference that marks another object as controlled by this one.
    pub fn as_controller(&self) -> Owner {
        let (api_version, kind) = self.type_meta();
        Owner {
            api_version: api_version.into(),
            kind: kind.into(),
            name: self.key.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }
}

/// One committed write.
#[derive(Clone, Debug)]
pub struct Change {
    /// The new state or, after a removal, the last one. It carries the revision of this change.
    pub object: Arc<Object>,
    pub previous: Option<Arc<Object>>,
    pub removed: bool,
}

impl Change {
    pub fn added(object: Arc<Object>) -> Self {
        Self { object, previous: None, removed: false }
    }

    /// The states before and after.
    pub fn states(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.previous.iter().chain([&self.object])
    }
}
