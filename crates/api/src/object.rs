//! A stored object: its JSON, encoded once and shared, and a small parsed header.

use std::ops::{Deref, Range};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::codec::skim::skim;
use crate::query::{header_paths, selectable_values};
use crate::schema::fields::shared;
use crate::{JsonExt, Key, Labels, Time};

/// Orders all writes to a cluster. Clients see it as `resourceVersion`.
pub type Revision = u64;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Meta {
    #[serde(skip)]
    pub key: Key,
    pub uid: SmolStr,
    pub generation: i64,
    #[serde(rename = "creationTimestamp")]
    pub created: Time,
    /// Set once deletion was asked for: when the grace period ends.
    #[serde(rename = "deletionTimestamp")]
    pub deletion: Option<Time>,
    pub labels: Labels,
    #[serde(rename = "ownerReferences")]
    pub owners: Box<[Owner]>,
    pub finalizers: Box<[SmolStr]>,
    #[serde(skip)]
    pub(crate) selectable: Box<[SmolStr]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: SmolStr,
    pub kind: SmolStr,
    pub name: SmolStr,
    pub uid: SmolStr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl Meta {
    fn of(resource: &SmolStr, object: &Value) -> serde_json::Result<Self> {
        let metadata = &object["metadata"];
        let mut meta = Self::deserialize(metadata)?;
        meta.key = Key::new(resource.clone(), metadata["namespace"].text(), metadata["name"].text());
        meta.selectable = selectable_values(resource, object);
        Ok(meta)
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller == Some(true))
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion.is_some()
    }
}

/// An object that is encoded but has no revision yet.
#[derive(Clone, Debug)]
pub struct Draft {
    meta: Meta,
    json: Vec<u8>,
    /// Where each entry of `managedFields` is.
    managed: Vec<Range<usize>>,
}

/// Encoding puts `metadata` straight after two strings, so this is the first match in any object.
const METADATA_START: &[u8] = b"\"metadata\":{";

const MANAGED_START: &[u8] = b",\"managedFields\":[";

impl Draft {
    pub fn new(resource: &SmolStr, object: &Value) -> serde_json::Result<Self> {
        let metadata = &object["metadata"];
        let meta = Meta::of(resource, object)?;

        let (api_version, kind) = (json!(object["apiVersion"].text()), json!(object["kind"].text()));
        let mut json = Vec::with_capacity(2048);
        json.extend(format!("{{\"apiVersion\":{api_version},\"kind\":{kind},\"metadata\":{{\"name\":").bytes());
        serde_json::to_writer(&mut json, &meta.key.name)?;
        append_fields(&mut json, metadata, &["name", "resourceVersion", "managedFields"])?;
        let mut managed = Vec::new();
        for entry in metadata["managedFields"].items() {
            json.extend_from_slice(if managed.is_empty() { MANAGED_START } else { b"," });
            let start = json.len();
            serde_json::to_writer(&mut json, entry)?;
            managed.push(start..json.len());
        }
        json.extend_from_slice(if managed.is_empty() { b"}" } else { b"]}" });
        append_fields(&mut json, object, &["apiVersion", "kind", "metadata"])?;
        json.push(b'}');
        Ok(Self { meta, json, managed })
    }

    pub fn key(&self) -> &Key {
        &self.meta.key
    }

    /// The form that backends keep.
    pub fn json(&self) -> &[u8] {
        &self.json
    }

    /// Revision 0 stands for an object that was never stored.
    pub fn at(self, revision: Revision) -> Object {
        let split = memchr::memmem::find(&self.json, METADATA_START).map_or(0, |start| start + METADATA_START.len());
        let version = if revision == 0 { String::new() } else { format!("\"resourceVersion\":\"{revision}\",") };
        let gap = match (self.managed.first(), self.managed.last()) {
            (Some(first), Some(last)) => first.start - MANAGED_START.len()..last.end + 1,
            _ => split..split,
        };
        let content = [&self.json[..split], version.as_bytes(), &self.json[split..gap.start], &self.json[gap.end..]];
        Object {
            content: content.concat().into(),
            managed: self.managed.into_iter().map(|entry| shared(&self.json[entry])).collect(),
            managed_at: gap.start + version.len(),
            meta: self.meta,
            revision,
        }
    }
}

/// Appends the fields of `object` to an open JSON object that already has one.
fn append_fields(json: &mut Vec<u8>, object: &Value, except: &[&str]) -> serde_json::Result<()> {
    for (name, value) in object.entries().filter(|(name, _)| !except.contains(&name.as_str())) {
        json.push(b',');
        serde_json::to_writer(&mut *json, name)?;
        json.push(b':');
        serde_json::to_writer(&mut *json, value)?;
    }
    Ok(())
}

#[derive(Debug)]
pub struct Object {
    meta: Meta,
    pub revision: Revision,
    /// The JSON less `managedFields`, which few readers want and many objects have in common.
    content: Bytes,
    managed: Box<[Arc<[u8]>]>,
    /// Where in `content` they belong.
    managed_at: usize,
}

impl Deref for Object {
    type Target = Meta;

    fn deref(&self) -> &Meta {
        &self.meta
    }
}

impl Object {
    /// Takes back what `json` gave for an object without `managedFields`, and parses only the header. `None` for any
    /// other text.
    pub fn restored(resource: &SmolStr, content: Bytes) -> Option<Self> {
        let header = skim(str::from_utf8(&content).ok()?, &header_paths(resource)).ok()?;
        let revision = header["metadata"]["resourceVersion"].text().parse().ok()?;
        let (api_version, kind) = (&header["apiVersion"], &header["kind"]);
        let start = format!("{{\"apiVersion\":{api_version},\"kind\":{kind},\"metadata\":{{");
        let is_as_encoded = content.starts_with(start.as_bytes()) && header["metadata"]["managedFields"].is_null();
        let meta = Meta::of(resource, &header).ok().filter(|_| is_as_encoded)?;
        Some(Self { meta, revision, content, managed: Box::default(), managed_at: 0 })
    }

    pub fn json(&self) -> Bytes {
        if self.managed.is_empty() {
            return self.content.clone();
        }
        let mut json = Vec::with_capacity(self.size());
        self.write_json(&mut json);
        json.into()
    }

    pub fn write_json(&self, json: &mut Vec<u8>) {
        json.extend_from_slice(&self.content[..self.managed_at]);
        for (index, entry) in self.managed.iter().enumerate() {
            json.extend_from_slice(if index == 0 { MANAGED_START } else { b"," });
            json.extend_from_slice(entry);
        }
        json.extend(self.managed.first().map(|_| b']'));
        json.extend_from_slice(&self.content[self.managed_at..]);
    }

    /// The length of its JSON.
    pub fn size(&self) -> usize {
        let managed = self.managed_fields().map(|entry| entry.len() + 1).sum::<usize>();
        self.content.len() + if managed == 0 { 0 } else { MANAGED_START.len() + managed }
    }

    pub fn value(&self) -> Value {
        serde_json::from_slice(&self.json()).unwrap_or_default()
    }

    /// Like `value`, but without `managedFields` and so cheaper. An update that leaves them out keeps them.
    pub fn content(&self) -> Value {
        self.decode().unwrap_or_default()
    }

    /// The JSON of each entry.
    pub fn managed_fields(&self) -> impl Iterator<Item = &[u8]> {
        self.managed.iter().map(AsRef::as_ref)
    }

    /// Reads just the fields that `T` declares. It does not see `managedFields`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.content)
    }

    /// The API version and kind, read from the front of the JSON.
    pub fn type_meta(&self) -> (&str, &str) {
        let mut strings = self.content.split(|byte| *byte == b'"').map(|part| str::from_utf8(part).unwrap_or_default());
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
