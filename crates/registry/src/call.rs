//! One write in progress, and the steps that all verbs share.

use std::sync::Arc;

use berth_api::codec::MAX_BYTES;
use berth_api::schema::{Message, conform};
use berth_api::{Draft, JsonExt, Key, Kind, Object, Reason, Reply, Status, Time, Written};
use berth_store::{Commit, Error};
use serde_json::Value;
use smol_str::SmolStr;

use crate::strategy::{self, Strategy};
use crate::validate::{self, Field, Problems};
use crate::{Options, Registry, UnknownFields};

/// Only the server sets these.
pub const SERVER_METADATA: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
];

pub struct Call<'a> {
    pub registry: &'a Registry,
    pub kind: Arc<Kind>,
    pub strategy: Arc<dyn Strategy>,
    pub key: Key,
    pub subresource: &'static str,
    pub options: Options,
    pub now: Time,
    pub warnings: Vec<String>,
}

impl<'a> Call<'a> {
    pub fn new(registry: &'a Registry, kind: Arc<Kind>, key: Key, subresource: &'static str, options: Options) -> Self {
        let (strategy, now) = (strategy::of(registry, &kind), registry.clock.now());
        Self { registry, kind, strategy, key, subresource, options, now, warnings: Vec::new() }
    }

    /// The object as it is now, in the version of this call.
    pub async fn current(&self) -> Result<Arc<Object>, Status> {
        let stored = self.registry.store.get(&self.key).ok_or_else(|| Status::not_found(&self.key))?;
        self.registry.present_one(&self.kind, stored).await
    }

    /// Checks that a body has the right kind, types, namespace and name for where it was sent.
    pub fn accept(&mut self, body: &mut Value) -> Result<(), Status> {
        let bad = |message: String| Err(Reason::BadRequest.because(message));
        if !body.is_object() {
            return bad("the body must be an object".into());
        }
        // Both ways of clearing them must outlast the dropping of empty lists.
        if let Some(Value::Array(entries)) = body.get_mut("metadata").and_then(|it| it.get_mut("managedFields"))
            && entries.is_empty()
        {
            entries.push(Value::Object(Default::default()));
        }
        let (api_version, kind) = self.kind.body_of(self.subresource);
        for (field, expected) in [("kind", kind), ("apiVersion", api_version)] {
            match &body[field] {
                given if given.is_null() || given == "" || given == expected => body.set(field, expected),
                given => return bad(format!("{field} is {given}, but this path takes {expected:?}")),
            }
        }
        let mut unknown = match conform(body, self.kind.schema_of(self.subresource)) {
            Ok(unknown) => unknown.iter().map(ToString::to_string).collect::<Vec<_>>(),
            Err(mismatch) => return bad(format!("{kind} cannot be read: {mismatch}")),
        };
        if kind == self.kind.kind {
            unknown.extend(self.strategy.prune(body));
        }
        unknown.extend(self.options.repeated_fields.iter().cloned());
        match self.options.unknown_fields {
            UnknownFields::Refuse if !unknown.is_empty() => {
                return bad(format!("{kind} cannot be read: strict decoding error: {}", unknown.join(", ")));
            }
            UnknownFields::Warn => self.warnings = unknown,
            _ => {}
        }
        let metadata = &mut body["metadata"];
        if !self.kind.namespaced {
            metadata.unset("namespace");
        }
        for (field, expected) in [("namespace", &self.key.namespace), ("name", &self.key.name)] {
            match metadata.get(field) {
                _ if expected.is_empty() => {}
                Some(given) if given != expected.as_str() => {
                    return bad(format!("metadata.{field} is {given}, but the request is for {expected:?}"));
                }
                _ => metadata.set(field, expected.as_str()),
            }
        }
        Ok(())
    }

    pub fn prepare(&mut self, object: &mut Value, old: Option<&Value>) {
        for field in self.strategy.drop_disabled(object) {
            self.warnings.push(format!("{field} was dropped: that feature is switched off in Kubernetes 1.34"));
        }
        if validate::drop_repeated_owners(object) {
            self.warnings.push(".metadata.ownerReferences contains duplicate entries, which were dropped".into());
        }
        self.strategy.prepare(object, old, self.now);
    }

    /// Drops the zeros and fills in the empty structs that defaults and strategies left behind.
    pub fn normalize(&self, object: &mut Value) -> Result<(), Status> {
        normalize(object, self.kind.schema)
    }

    pub fn validate(&mut self, new: &Value, old: Option<&Value>) -> Result<(), Status> {
        let (mut problems, root) = (Problems::default(), Field::root(new));
        if old.is_none() && new["metadata"]["name"].text().is_empty() {
            problems.missing(&root.at("metadata.name"), "name or generateName is required");
        } else if old.is_none() {
            problems.text(&root.at("metadata.name"), |name| self.strategy.check_name(name));
            let check_prefix = |prefix: &str| self.strategy.check_name(prefix.trim_end_matches('-'));
            problems.text(&root.at("metadata.generateName"), check_prefix);
        }
        if old.is_none_or(|old| old["metadata"] != new["metadata"]) {
            validate::metadata(&root.at("metadata"), old.map(|old| &old["metadata"]), &mut problems);
            validate::qualified_finalizers(&root.at("metadata"), self.kind.group(), &mut problems);
        }
        match (self.subresource, old) {
            ("status", Some(old)) => self.strategy.validate_status(&root, old, &mut problems),
            ("" | "scale" | "finalize", _) | (_, None) => {
                self.strategy.validate(&root, &mut problems);
                old.inspect(|old| self.strategy.validate_update(&root, old, &mut problems));
            }
            (subresource, Some(old)) => self.strategy.validate_part(subresource, &root, old, &mut problems),
        }
        self.warnings.append(&mut problems.warnings);
        self.refuse(problems, new["metadata"]["name"].text())
    }

    pub fn refuse(&self, problems: Problems, name: &str) -> Result<(), Status> {
        if problems.causes.is_empty() { Ok(()) } else { Err(Status::invalid(&self.kind, name, problems.causes)) }
    }

    /// Swaps `old` for `new`, with these `managedFields` entries. `None` means that another write came first.
    ///
    /// A tree is ten times the size of its JSON and many writes wait at once, so callers drop theirs beforehand.
    pub async fn commit(
        &self,
        old: Option<&Object>,
        mut new: Value,
        managed: Vec<Vec<u8>>,
        remove: bool,
    ) -> Result<Option<Arc<Object>>, Status> {
        let stored_kind = self.registry.kind(&self.kind.storage)?;
        if stored_kind.api_version == self.kind.api_version {
            let draft = checked(Draft::managed_by(&self.kind.storage, &new, &managed), &new)?;
            drop((new, managed));
            return self.swap_draft(old, draft, remove).await;
        }
        let entries: Vec<Value> = managed.iter().filter_map(|entry| serde_json::from_slice(entry).ok()).collect();
        new["metadata"].set("managedFields", Some(entries).filter(|entries| !entries.is_empty()));
        let new = self.registry.convert(vec![new], &stored_kind).await?.pop().unwrap_or_default();
        match self.swap(&self.kind.storage, old, &new, remove).await? {
            Some(stored) => self.registry.present_one(&self.kind, stored).await.map(Some),
            None => Ok(None),
        }
    }

    /// Like `commit`, for a whole object of any resource that is already in its stored version.
    pub async fn swap(
        &self,
        resource: &SmolStr,
        old: Option<&Object>,
        new: &Value,
        remove: bool,
    ) -> Result<Option<Arc<Object>>, Status> {
        self.swap_draft(old, checked(Draft::new(resource, new), new)?, remove).await
    }

    async fn swap_draft(
        &self,
        old: Option<&Object>,
        draft: Draft,
        remove: bool,
    ) -> Result<Option<Arc<Object>>, Status> {
        let expected = old.map(|old| old.revision);
        if self.options.dry_run {
            let taken = old.is_none() && self.registry.store.get(draft.key()).is_some();
            return Ok((!taken).then(|| Arc::new(draft.at(expected.unwrap_or(0)))));
        }
        match self.registry.store.commit(Commit { draft, expected, remove }).await {
            Ok(object) => Ok(Some(object)),
            Err(Error::Conflict) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn check_uid(&self, object: &Object, wanted: &str) -> Result<(), Status> {
        if wanted.is_empty() || wanted == object.uid {
            return Ok(());
        }
        let why = format!("the UID is {}, not {wanted}; the object may have been deleted and made again", object.uid);
        Err(Status::conflict(&self.key, why))
    }

    pub fn check_revision(&self, object: &Object, wanted: &str) -> Result<(), Status> {
        if wanted.is_empty() || wanted.parse().is_ok_and(|wanted: u64| wanted == 0 || wanted == object.revision) {
            return Ok(());
        }
        Err(self.outdated())
    }

    pub fn outdated(&self) -> Status {
        // Clients match on these words.
        let why = "the object has been modified; please apply your changes to the latest version and try again";
        Status::conflict(&self.key, why)
    }

    pub fn written(&mut self, object: Arc<Object>) -> Written {
        let warnings = std::mem::take(&mut self.warnings);
        Written { revision: object.revision, reply: Reply::Object(object), created: false, warnings }
    }

    /// The answer of a subresource that returns no object.
    pub fn succeeded(&mut self, object: Arc<Object>) -> Written {
        let mut status = Status::success(&object.key, &object.uid);
        status.set("code", 201);
        Written { reply: Reply::Other(status), created: true, ..self.written(object) }
    }
}

fn checked(draft: serde_json::Result<Draft>, of: &Value) -> Result<Draft, Status> {
    let draft = draft.map_err(|error| Reason::BadRequest.because(format!("metadata: {error}")))?;
    if let Some(key) = draft.reserved_key() {
        return Err(Reason::BadRequest.because(format!("the key {key:?} is reserved; give it another name")));
    }
    // An object at the limit must still take the few bytes that deleting it adds.
    if draft.json().len() > MAX_BYTES + if of["metadata"]["deletionTimestamp"].is_null() { 0 } else { 4096 } {
        return Err(Reason::RequestEntityTooLarge.because(format!("an object may have at most {MAX_BYTES} bytes")));
    }
    Ok(draft)
}

pub fn normalize(object: &mut Value, schema: &'static Message) -> Result<(), Status> {
    conform(object, schema).map(drop).map_err(|mismatch| Reason::BadRequest.because(mismatch.to_string()))
}
