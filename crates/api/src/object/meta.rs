//! The parsed header of an object.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::Pool;
use crate::query::Selectable;
use crate::{JsonExt, Key, Labels, Time};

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
    #[serde(rename = "ownerReferences", deserialize_with = "shared_owners")]
    pub owners: Arc<[Owner]>,
    pub finalizers: Box<[SmolStr]>,
    #[serde(skip)]
    pub(crate) selectable: Selectable,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
    pub(super) fn of(resource: &SmolStr, object: &Value) -> serde_json::Result<Self> {
        let metadata = &object["metadata"];
        let mut meta = Self::deserialize(metadata)?;
        meta.key = Key::new(resource.clone(), metadata["namespace"].text(), metadata["name"].text());
        meta.selectable = Selectable::of(resource, object);
        Ok(meta)
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller == Some(true))
    }

    /// The value of a field by which its kind can be selected, such as a pod's `spec.nodeName`.
    pub fn selected(&self, path: &str) -> &str {
        self.selectable.named(&self.key.resource, path)
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|name| name == finalizer)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion.is_some()
    }
}

fn shared_owners<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[Owner]>, D::Error> {
    static POOL: Pool<Owner> = Pool::new();
    Ok(POOL.share(&Vec::deserialize(deserializer)?))
}
