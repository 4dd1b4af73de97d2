//! An object that is encoded but has no revision yet.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::body::{Body, MANAGED_START};
use super::{Meta, Object, Revision};
use crate::{JsonExt, Key};

/// `serde_json` takes a map that starts with this key for JSON in a string, and fails if it is anything else.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

#[derive(Clone, Debug)]
pub struct Draft {
    meta: Meta,
    json: Vec<u8>,
    /// Where each entry of `managedFields` is.
    managed: Vec<Range<usize>>,
}

impl Draft {
    pub fn new(resource: &SmolStr, object: &Value) -> serde_json::Result<Self> {
        let entries = object["metadata"]["managedFields"].items().iter().map(serde_json::to_vec);
        Self::managed_by(resource, object, &entries.collect::<Result<Vec<_>, _>>()?)
    }

    /// With these entries, each as JSON, in place of any `managedFields` that `object` has.
    pub fn managed_by(resource: &SmolStr, object: &Value, entries: &[Vec<u8>]) -> serde_json::Result<Self> {
        let meta = Meta::of(resource, object)?;
        let mut json = Vec::with_capacity(4096);
        json.extend(opening(object).bytes().chain(*b"\"name\":"));
        serde_json::to_writer(&mut json, &meta.key.name)?;
        append_fields(&mut json, &object["metadata"], &["name", "resourceVersion", "managedFields"])?;
        let mut managed = Vec::new();
        for entry in entries {
            json.extend_from_slice(if managed.is_empty() { MANAGED_START } else { b"," });
            managed.push(json.len()..json.len() + entry.len());
            json.extend_from_slice(entry);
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

    /// A key of its own that would keep it from being read back.
    pub fn reserved_key(&self) -> Option<&'static str> {
        static START: LazyLock<Finder> = LazyLock::new(|| Finder::new(&format!("{{\"{RESERVED_KEY}\":")).into_owned());
        START.find(&self.json).map(|_| RESERVED_KEY)
    }

    /// Revision 0 stands for an object that was never stored.
    pub fn at(self, revision: Revision) -> Object {
        Object { meta: self.meta, revision, body: Body::new(&self.json, &self.managed, revision) }
    }
}

/// How the JSON of `object` starts.
pub(super) fn opening(object: &Value) -> String {
    let (api_version, kind) = (json!(object["apiVersion"].text()), json!(object["kind"].text()));
    format!("{{\"apiVersion\":{api_version},\"kind\":{kind},\"metadata\":{{")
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
