//! Replacing and patching an object or one of its subresources.

use std::sync::Arc;

use berth_api::resource::*;
use berth_api::{Cause, JsonExt, Object, Patch, Reason, Reply, Status, Written};
use serde_json::Value;

use crate::admission::Operation;
use crate::call::{Call, SERVER_METADATA};
use crate::managed::Managers;
use crate::validate::{Field, Problems};

/// Like custom resources, these are replaced only by a client that says which revision it has read.
const NEED_A_REVISION: [&str; 13] = [
    ADMISSION_POLICIES,
    ADMISSION_POLICY_BINDINGS,
    API_SERVICES,
    BUDGETS,
    CSI_DRIVERS,
    CSI_NODES,
    CSI_STORAGE_CAPACITIES,
    DEFINITIONS,
    LEASES,
    MUTATING_WEBHOOKS,
    RUNTIME_CLASSES,
    VALIDATING_WEBHOOKS,
    VOLUME_ATTACHMENTS,
];

impl Call<'_> {
    pub async fn replace(&mut self, mut body: Value) -> Result<Written, Status> {
        self.accept(&mut body)?;
        let may_create = self.subresource.is_empty() && self.strategy.creates_on_update();
        if may_create && self.registry.store.get(&self.key).is_none() {
            return self.create_by_update(body).await;
        }
        let warnings = std::mem::take(&mut self.warnings);
        // A body that names its revision gets no second try, so it need not be copied.
        let is_guarded = body["metadata"]["resourceVersion"].text().parse().is_ok_and(|wanted: u64| wanted != 0);
        self.update(|call, current, old| {
            if body.is_null() {
                return Err(call.outdated());
            }
            call.check_uid(current, body["metadata"]["uid"].text())?;
            call.require_revision(&body)?;
            call.warnings.clone_from(&warnings);
            call.revise(if is_guarded { body.take() } else { body.clone() }, current, old)
        })
        .await
    }

    async fn create_by_update(&mut self, mut body: Value) -> Result<Written, Status> {
        if let Some(uid) = body["metadata"]["uid"].as_str() {
            return Err(Status::conflict(&self.key, format!("metadata.uid is {uid}, but there is no such object")));
        }
        body["metadata"].unset("resourceVersion");
        self.create_accepted(body).await
    }

    pub async fn patch(&mut self, patch: &Patch) -> Result<Written, Status> {
        if matches!(patch, Patch::Strategic(_)) && self.kind.custom.is_some() && self.subresource != "scale" {
            let message = "a custom resource takes no strategic merge patch; accepted media types include: \
                application/json-patch+json, application/merge-patch+json, application/apply-patch+yaml";
            return Err(Reason::UnsupportedMediaType.because(message));
        }
        self.update(|call, current, old| {
            let mut body = match patch {
                _ if call.subresource == "scale" => call.strategy.scale(old),
                // Only this kind of patch can reach into `managedFields`.
                Patch::Json(_) => current.value(),
                _ => old.clone(),
            };
            patch.apply(&mut body, call.kind.schema_of(call.subresource))?;
            call.check_patched_name(&body)?;
            call.accept(&mut body).map_err(|status| {
                let cause = Cause { reason: "FieldValueInvalid", field: "patch".into(), message: status.message };
                Status::invalid(&call.kind, &call.key.name, vec![cause])
            })?;
            call.revise(body, current, old)
        })
        .await
    }

    fn check_patched_name(&self, patched: &Value) -> Result<(), Status> {
        let (name, namespace) = (patched["metadata"]["name"].text(), patched["metadata"]["namespace"].text());
        let moves = self.kind.namespaced && !namespace.is_empty() && namespace != self.key.namespace;
        if moves || name != self.key.name {
            return Err(Reason::BadRequest.because("a patch cannot change metadata.name or metadata.namespace"));
        }
        Ok(())
    }

    fn require_revision(&self, body: &Value) -> Result<(), Status> {
        let needed = self.kind.custom.is_some() || NEED_A_REVISION.contains(&self.kind.resource.as_str());
        let (mut problems, revision) = (Problems::default(), Field::root(body).at("metadata.resourceVersion"));
        if needed && self.subresource != "scale" && matches!(revision.text(), "" | "0") {
            problems.invalid_value(&revision, &0.into(), "must be specified for an update");
        }
        self.refuse(problems, &self.key.name)
    }

    pub fn check_guards(&self, body: &Value, current: &Object, old: &Value) -> Result<(), Status> {
        self.check_revision(current, body["metadata"]["resourceVersion"].text())?;
        let mut problems = Problems::default();
        for name in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
            let given = Field::root(body).at("metadata").present(name);
            let is_overruled = name == "deletionTimestamp" && current.is_deleting();
            given.filter(|_| !is_overruled).inspect(|given| problems.immutable(given, &old["metadata"][name]));
        }
        self.refuse(problems, &self.key.name)
    }

    /// What an accepted `body` makes of the object and of its managers.
    fn revise(&self, mut body: Value, current: &Object, old: &Value) -> Result<(Value, Managers), Status> {
        self.check_guards(&body, current, old)?;
        let given = body["metadata"].unset("managedFields");
        let mut new = self.allowed_part(body, old);
        self.strategy.default(&mut new);
        let managers = self.track_update(current, given, old, &new);
        Ok((new, managers))
    }

    /// `propose` is given the current object and its content, afresh after each lost race.
    pub async fn update(
        &mut self,
        mut propose: impl FnMut(&mut Self, &Object, &Value) -> Result<(Value, Managers), Status>,
    ) -> Result<Written, Status> {
        loop {
            let current = self.current().await?;
            let old = current.content();
            self.warnings.clear();
            let (mut new, managers) = propose(self, &current, &old)?;
            self.mutate(Operation::Update, &mut new, Some(&old)).await?;
            self.prepare(&mut new, Some(&old));
            self.normalize(&mut new)?;
            if self.strategy.has_generation() && self.strategy.is_new_generation(&new, &old, self.subresource) {
                new["metadata"].set("generation", current.generation.saturating_add(1));
            }
            self.validate(&new, Some(&old))?;
            self.approve(Operation::Update, &new, Some(&old)).await?;
            if new == old && managers.owns_as(&Managers::of(&current)) && !self.is_stored_in_former_version() {
                return Ok(self.updated(current));
            }
            drop(old);
            let remove = self.can_go(&new);
            if let Some(object) = self.commit(Some(&current), new, managers.encode()?, remove).await? {
                return Ok(self.updated(object));
            }
        }
    }

    /// Tools move objects to a new storage version by updates that change nothing, and then drop the former version.
    fn is_stored_in_former_version(&self) -> bool {
        let stored = self.kind.custom.as_ref().and_then(|_| self.registry.store.get(&self.key));
        stored.is_some_and(|stored| {
            self.registry.kind(&self.kind.storage).is_ok_and(|kind| kind.api_version != stored.type_meta().0)
        })
    }

    /// The new object: from `body` what this subresource may change, and the rest from `old`.
    pub fn allowed_part(&self, mut body: Value, old: &Value) -> Value {
        let restore = |new: &mut Value, field: &str| new.set(field, old[field].clone());
        match self.subresource {
            "scale" => {
                let replicas = body["spec"]["replicas"].int();
                body = old.clone();
                self.strategy.set_replicas(&mut body, replicas);
            }
            "status" if self.kind.custom.is_some() => body = self.strategy.with_part("status", &body, old),
            "status" => {
                restore(&mut body, "spec");
                body["metadata"].set("ownerReferences", old["metadata"]["ownerReferences"].clone());
            }
            "" | "finalize" if self.kind.subresources.contains(&"status") => restore(&mut body, "status"),
            "" | "finalize" => {}
            other => body = self.strategy.with_part(other, &body, old),
        }
        if self.kind.subresources.contains(&"finalize") && self.subresource != "finalize" {
            restore(&mut body, "spec");
        }
        for field in SERVER_METADATA {
            body["metadata"].set(field, old["metadata"][field].clone());
        }
        body
    }

    fn updated(&mut self, object: Arc<Object>) -> Written {
        let mut written = self.written(object.clone());
        if self.subresource == "scale" {
            let mut scale = self.strategy.scale(&object.content());
            scale["metadata"].set("resourceVersion", written.revision.to_string());
            written.reply = Reply::Other(scale);
        }
        written
    }
}
