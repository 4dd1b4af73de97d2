//! A stored object: its JSON, encoded once and shared, and a small parsed header.

use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::query::selectable_values;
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
}

/// Encoding puts `metadata` straight after two strings, so this is the first match in any object.
const METADATA_START: &[u8] = b"\"metadata\":{";

impl Draft {
    pub fn new(resource: &SmolStr, object: &Value) -> serde_json::Result<Self> {
        let metadata = &object["metadata"];
        let mut meta = Meta::deserialize(metadata)?;
        meta.key = Key::new(resource.clone(), metadata["namespace"].text(), metadata["name"].text());
        meta.selectable = selectable_values(resource, object);

        let (api_version, kind) = (json!(object["apiVersion"].text()), json!(object["kind"].text()));
        let mut json = Vec::with_capacity(2048);
        json.extend(format!("{{\"apiVersion\":{api_version},\"kind\":{kind},\"metadata\":{{\"name\":").bytes());
        serde_json::to_writer(&mut json, &meta.key.name)?;
        append_fields(&mut json, metadata, &["name", "resourceVersion"])?;
        append_fields(&mut json, object, &["apiVersion", "kind", "metadata"])?;
        Ok(Self { meta, json })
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
        let json = [&self.json[..split], version.as_bytes(), &self.json[split..]].concat().into();
        Object { meta: self.meta, revision, json }
    }
}

/// Appends the fields of `object` to an open JSON object that already has one, and closes it.
fn append_fields(json: &mut Vec<u8>, object: &Value, except: &[&str]) -> serde_json::Result<()> {
    for (name, value) in object.entries().filter(|(name, _)| !except.contains(&name.as_str())) {
        json.push(b',');
        serde_json::to_writer(&mut *json, name)?;
        json.push(b':');
        serde_json::to_writer(&mut *json, value)?;
    }
    json.push(b'}');
    Ok(())
}

#[derive(Debug)]
pub struct Object {
    meta: Meta,
    pub revision: Revision,
    json: Bytes,
}

impl Deref for Object {
    type Target = Meta;

    fn deref(&self) -> &Meta {
        &self.meta
    }
}

impl Object {
    pub fn json(&self) -> &Bytes {
        &self.json
    }

    pub fn value(&self) -> Value {
        self.decode().unwrap_or_default()
    }

    /// Reads just the fields that `T` declares.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.json)
    }

    /// The API version and kind, read from the front of the JSON.
    pub fn type_meta(&self) -> (&str, &str) {
        let mut strings = self.json.split(|byte| *byte == b'"').map(|part| str::from_utf8(part).unwrap_or_default());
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
