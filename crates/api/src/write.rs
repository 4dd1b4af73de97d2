//! A request to change one object. Clients, controllers and nodes all speak this.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use crate::{JsonExt, Key, Object, Patch, Revision};

#[derive(Clone, Debug)]
pub struct Write {
    pub key: Key,
    /// Empty for the object itself.
    pub subresource: &'static str,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub enum Action {
    Create(Value),
    Update(Value),
    Patch(Patch),
    /// Server-side apply. With `force`, it takes over the fields on which other managers disagree.
    Apply {
        object: Value,
        force: bool,
    },
    Delete(DeleteOptions),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeleteOptions {
    pub grace_period_seconds: Option<i64>,
    pub propagation_policy: Option<Propagation>,
    pub orphan_dependents: Option<bool>,
    pub preconditions: Preconditions,
    pub dry_run: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preconditions {
    pub uid: Option<SmolStr>,
    pub resource_version: Option<SmolStr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

impl Propagation {
    /// The finalizer that holds the owner until the garbage collector has dealt with its dependents.
    pub fn finalizer(self) -> Option<&'static str> {
        match self {
            Self::Background => None,
            Self::Foreground => Some("foregroundDeletion"),
            Self::Orphan => Some("orphan"),
        }
    }
}

impl DeleteOptions {
    /// Deletes this object and no later one of its name.
    pub fn of(object: &Object) -> Self {
        let preconditions = Preconditions { uid: Some(object.uid.clone()), resource_version: None };
        Self { preconditions, ..Self::default() }
    }

    /// Deletes this object only while it is exactly as it was seen.
    pub fn of_unchanged(object: &Object) -> Self {
        let mut options = Self::of(object);
        options.preconditions.resource_version = Some(object.revision.to_string().into());
        options
    }

    /// With no grace period.
    pub fn at_once(self) -> Self {
        Self { grace_period_seconds: Some(0), ..self }
    }
}

impl Write {
    pub fn create(key: Key, mut object: Value) -> Self {
        object["metadata"].set("name", key.name.as_str());
        Self { key, subresource: "", action: Action::Create(object) }
    }

    /// Replaces `object`, unless it has changed since it was seen.
    pub fn update(object: &Object, mut new: Value) -> Self {
        new["metadata"].set("resourceVersion", object.revision.to_string());
        new["metadata"].set("uid", object.uid.as_str());
        // Left out, they are kept, and the server need not check them.
        new["metadata"].unset("managedFields");
        Self { key: object.key.clone(), subresource: "", action: Action::Update(new) }
    }

    /// Changes `object` by a merge patch, unless it has changed since it was seen.
    pub fn amend(object: &Object, mut patch: Value) -> Self {
        patch["metadata"].set("resourceVersion", object.revision.to_string());
        Self { key: object.key.clone(), subresource: "", action: Action::Patch(Patch::Merge(patch)) }
    }

    /// Gives `object`, decoded as `value`, a new status, unless it has changed since it was seen.
    pub fn update_status(object: &Object, mut value: Value, status: Value) -> Self {
        value.set("status", status);
        Self::update(object, value).through("status")
    }

    pub fn delete(object: &Object) -> Self {
        Self::delete_with(object, DeleteOptions::of(object))
    }

    pub fn delete_with(object: &Object, options: DeleteOptions) -> Self {
        Self { key: object.key.clone(), subresource: "", action: Action::Delete(options) }
    }

    pub fn through(self, subresource: &'static str) -> Self {
        Self { subresource, ..self }
    }
}

#[derive(Debug)]
pub struct Written {
    pub reply: Reply,
    /// A view that has reached this revision shows the write.
    pub revision: Revision,
    pub created: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub enum Reply {
    Object(Arc<Object>),
    /// A `Scale` or a `Status`.
    Other(Value),
}
