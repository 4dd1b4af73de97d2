//! Server-side apply: a manager states all the fields that it cares about, and nothing else.

use std::collections::BTreeMap;

use berth_api::schema::fields::{self, FieldSet, Type};
use berth_api::{Cause, JsonExt, Object, Reason, Status, Written};
use serde_json::{Value, json};

use super::{Manager, Managers, Operation, last_applied};
use crate::call::Call;

/// Owns what an object with no managers already had when it was first applied.
const EARLIER_WRITERS: &str = "before-first-apply";

/// More would only make the answer large.
const MAX_CONFLICTS: usize = 100;

struct Intent {
    object: Value,
    fields: FieldSet,
    force: bool,
}

impl Call<'_> {
    pub async fn apply(&mut self, object: Value, force: bool) -> Result<Written, Status> {
        let intent = self.intent(object, force)?;
        loop {
            let creates = self.subresource.is_empty() && self.registry.store.get(&self.key).is_none();
            let outcome = if creates {
                self.apply_new(&intent).await
            } else {
                self.update(|call, current, old| call.apply_over(&intent, current, old)).await
            };
            let exists = self.registry.store.get(&self.key).is_some();
            match outcome {
                // Another write created or removed it meanwhile.
                Err(status) if status.reason == Reason::AlreadyExists && creates && exists => {}
                Err(status)
                    if status.reason == Reason::NotFound && !creates && !exists && self.subresource.is_empty() => {}
                outcome => return outcome,
            }
        }
    }

    fn intent(&mut self, mut object: Value, force: bool) -> Result<Intent, Status> {
        let bad = |message: String| Reason::BadRequest.because(message);
        let (api_version, kind) = self.kind.body_of(self.subresource);
        if object["apiVersion"] != api_version || object["kind"] != kind {
            let given = format!("apiVersion {} and kind {}", object["apiVersion"], object["kind"]);
            return Err(bad(format!(
                "the applied object has {given}, but this path takes {api_version:?} and {kind:?}"
            )));
        }
        if !object["metadata"]["managedFields"].is_null() {
            return Err(bad("metadata.managedFields must be nil".into()));
        }
        if self.subresource == "scale" {
            let mut scale = object.take();
            let has_replicas = !scale["spec"]["replicas"].is_null();
            self.accept(&mut scale)?;
            for guard in ["uid", "resourceVersion"] {
                object["metadata"].set(guard, scale["metadata"].unset(guard));
            }
            if has_replicas {
                self.strategy.set_replicas(&mut object, scale["spec"]["replicas"].int());
            }
        }
        let fields = fields::applied(&object, Type::of(&self.kind))
            .map_err(|problem| bad(format!("{} {:?} cannot be applied: {problem}", self.kind.kind, self.key.name)))?;
        Ok(Intent { object, fields, force })
    }

    async fn apply_new(&mut self, intent: &Intent) -> Result<Written, Status> {
        let mut object = intent.object.clone();
        self.accept(&mut object)?;
        if let Value::String(uid) = object["metadata"].unset("uid") {
            return Err(Status::conflict(&self.key, format!("metadata.uid is {uid}, but there is no such object")));
        }
        object["metadata"].unset("resourceVersion");
        let mut managers = Managers::default();
        managers.extend(self.manager(Operation::Apply, self.ownable(intent.fields.clone())));
        last_applied::refresh(&self.options.field_manager, &mut object, &intent.object);
        self.strategy.default(&mut object);
        self.insert(object, managers).await
    }

    fn apply_over(&mut self, intent: &Intent, current: &Object, old: &Value) -> Result<(Value, Managers), Status> {
        let mut others = self.managers_before_apply(current, old)?;
        let mut applier = self.manager(Operation::Apply, self.ownable(intent.fields.clone()));
        let earlier = others.remove(&applier);

        let mut merged = old.clone();
        fields::merge(&mut merged, &intent.object, Type::of(&self.kind));
        if let Some(earlier) = &earlier {
            // The name is never owned, but it keeps the metadata around it.
            let mut owned = fields::applied(&json!({"metadata": {"name": ""}}), Type::Deduced).unwrap_or_default();
            others.iter().chain([&applier]).for_each(|manager| owned.add(manager.fields.clone()));
            fields::prune(&mut merged, &earlier.fields, &owned, Type::of(&self.kind));
        }
        if self.subresource == "scale" {
            self.normalize(&mut merged)?;
        } else {
            self.accept(&mut merged)?;
        }
        self.check_guards(&merged, current, old)?;
        let mut new = if self.subresource == "scale" { merged } else { self.allowed_part(merged, old) };

        // Values are compared as they are stored, so an applied zero shows as a removal.
        let changes = fields::compare(old, &new, Type::of(&self.kind));
        let mut taken = changes.removed.intersection(&applier.fields);
        taken.add(changes.written);
        if !intent.force {
            self.refuse_conflicts(&others, &taken, old)?;
        }
        others.release(&taken);
        others.release(&changes.removed);
        if new == *old {
            applier.time = earlier.and_then(|earlier| earlier.time);
        }
        others.extend(applier);

        if self.subresource.is_empty() {
            last_applied::refresh(&self.options.field_manager, &mut new, &intent.object);
        }
        self.strategy.default(&mut new);
        Ok((new, others))
    }

    fn managers_before_apply(&self, current: &Object, old: &Value) -> Result<Managers, Status> {
        let mut managers = Managers::of(current);
        if managers.is_empty() {
            let existing = self.ownable(fields::compare(&self.blank()?, old, Type::of(&self.kind)).written);
            managers.extend(Manager { name: EARLIER_WRITERS.into(), ..self.manager(Operation::Update, existing) });
        }
        Ok(managers)
    }

    fn refuse_conflicts(&self, others: &Managers, taken: &FieldSet, old: &Value) -> Result<(), Status> {
        let mut contested = taken.clone();
        contested.subtract(&last_applied::inherited(&self.options.field_manager, old, Type::of(&self.kind)));
        let overlaps = others.iter().map(|manager| (manager.to_string(), manager.fields.intersection(&contested)));
        let conflicts: BTreeMap<_, _> = overlaps.filter(|(_, fields)| !fields.is_empty()).collect();
        if conflicts.is_empty() { Ok(()) } else { Err(conflict_status(&conflicts)) }
    }
}

/// kubectl and Helm show these words, and scripts match on them.
fn conflict_status(by_manager: &BTreeMap<String, FieldSet>) -> Status {
    let (mut causes, mut lines) = (Vec::new(), Vec::new());
    for (manager, fields) in by_manager {
        let paths = fields.paths(MAX_CONFLICTS - causes.len());
        lines.extend(paths.first().map(|_| format!("conflicts with {manager}:\n- {}", paths.join("\n- "))));
        let cause =
            |field| Cause { reason: "FieldManagerConflict", field, message: format!("conflict with {manager}") };
        causes.extend(paths.into_iter().map(cause));
    }
    let count: usize = by_manager.values().map(FieldSet::count).sum();
    let message = match &causes[..] {
        [only] => format!("Apply failed with 1 conflict: {}: {}", only.message, only.field),
        _ => format!("Apply failed with {count} conflicts: {}", lines.join("\n")),
    };
    causes.into_iter().fold(Reason::Conflict.because(message), Status::with_cause)
}
