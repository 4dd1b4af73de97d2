//! Deleting an object: at once, or after its grace period and finalizers.

use berth_api::{DeleteOptions, JsonExt, Object, Propagation, Reply, Status, Time, Written};
use serde_json::Value;

use crate::admission::Operation;
use crate::call::Call;
use crate::validate::{Field, Problems};

impl Call<'_> {
    /// `annotate` makes further changes in the same write.
    pub async fn delete(&mut self, options: &DeleteOptions, annotate: impl Fn(&mut Value)) -> Result<Written, Status> {
        self.options.dry_run |= !options.dry_run.is_empty();
        let propagation = self.propagation(options)?;
        loop {
            let current = self.current().await?;
            self.check_preconditions(&current, options)?;
            let old = current.content();
            // An eviction has been admitted as such.
            if self.subresource.is_empty() {
                self.mutate(Operation::Delete, &mut Value::Null, Some(&old)).await?;
                self.approve(Operation::Delete, &Value::Null, Some(&old)).await?;
            }
            let mut new = old.clone();
            // A repeated deletion changes the policy only if it names one.
            let default = Some(self.strategy.default_propagation()).filter(|policy| policy.finalizer().is_some());
            if let Some(propagation) = propagation.or(default.filter(|_| !current.is_deleting())) {
                set_finalizer(&mut new["metadata"], propagation);
            }
            self.mark(&mut new["metadata"], self.strategy.grace_seconds(&old, options.grace_period_seconds));
            self.strategy.prepare(&mut new, Some(&old), self.now);
            annotate(&mut new);
            if new == old {
                return Ok(self.written(current));
            }
            let remove = self.can_go(&new);
            // Only a kind with a grace period shows a deletion that took no time.
            let last = if remove && self.key.resource != berth_api::resource::PODS { old } else { new };
            let Some(object) = self.commit(Some(&current), last, current.managed_fields(), remove).await? else {
                continue;
            };
            let mut written = self.written(object);
            if remove && !self.strategy.returns_deleted_object() {
                written.reply = Reply::Other(Status::success(&self.key, &current.uid));
            }
            return Ok(written);
        }
    }

    pub fn check_preconditions(&self, object: &Object, options: &DeleteOptions) -> Result<(), Status> {
        self.check_uid(object, options.preconditions.uid.as_deref().unwrap_or_default())?;
        match &options.preconditions.resource_version {
            Some(wanted) if *wanted != object.revision.to_string() => {
                let why = format!("the precondition is resourceVersion {wanted}, but it is now {}", object.revision);
                Err(Status::conflict(&self.key, why))
            }
            _ => Ok(()),
        }
    }

    /// Whether deletion was asked for and nothing holds the object any longer.
    pub fn can_go(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        !metadata["deletionTimestamp"].is_null()
            && metadata["deletionGracePeriodSeconds"].int() == 0
            && metadata["finalizers"].items().is_empty()
            && !self.strategy.is_held(object)
    }

    fn propagation(&self, options: &DeleteOptions) -> Result<Option<Propagation>, Status> {
        let legacy =
            options.orphan_dependents.map(|orphan| if orphan { Propagation::Orphan } else { Propagation::Background });
        let mut problems = Problems::default();
        if legacy.is_some() && options.propagation_policy.is_some() {
            problems
                .forbidden(&Field::root(&Value::Null).at("propagationPolicy"), "cannot be set beside orphanDependents");
        }
        self.refuse(problems, &self.key.name).map(|()| options.propagation_policy.or(legacy))
    }

    /// A grace period can only shrink, and it keeps its starting point when it does.
    fn mark(&self, metadata: &mut Value, grace_seconds: i64) {
        let earlier_grace = metadata["deletionGracePeriodSeconds"].int();
        let asked = match Time::of(&metadata["deletionTimestamp"]) {
            Some(_) if grace_seconds >= earlier_grace => return,
            Some(deadline) => deadline.plus_seconds(-earlier_grace).min(self.now),
            None => {
                metadata.set("generation", metadata["generation"].as_i64().map(|number| number.saturating_add(1)));
                self.now
            }
        };
        metadata.set("deletionTimestamp", asked.plus_seconds(grace_seconds));
        metadata.set("deletionGracePeriodSeconds", grace_seconds);
    }
}

fn set_finalizer(metadata: &mut Value, propagation: Propagation) {
    let of_collector = [Propagation::Foreground.finalizer(), Propagation::Orphan.finalizer()];
    let names = metadata["finalizers"].items().iter().map(JsonExt::text);
    let others = names.filter(|name| !of_collector.contains(&Some(name)));
    let finalizers: Vec<_> = others.chain(propagation.finalizer()).map(Value::from).collect();
    metadata.set("finalizers", Some(finalizers).filter(|finalizers| !finalizers.is_empty()));
}
