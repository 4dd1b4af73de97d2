//! Replacing and patching an object or one of its subresources.

use std::sync::Arc;

use berth_api::{JsonExt, Object, Patch, Reason, Reply, Status, Written};
use serde_json::Value;

use crate::admission::Operation;
use crate::call::Call;

/// Only the server sets these.
const SERVER_METADATA: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"];

impl Call<'_> {
    pub async fn replace(&mut self, mut body: Value) -> Result<Written, Status> {
        if self.strategy.creates_on_update() && self.registry.store.get(&self.key).is_none() {
            body.get_mut("metadata").map(|metadata| metadata.unset("resourceVersion"));
            return self.create(body).await;
        }
        self.update(|call, _| {
            let mut body = body.clone();
            call.accept(&mut body).map(|()| body)
        })
        .await
    }

    pub async fn patch(&mut self, patch: &Patch) -> Result<Written, Status> {
        self.update(|call, old| {
            let mut body = if call.subresource == "scale" { call.strategy.scale(old) } else { old.clone() };
            patch.apply(&mut body, call.kind.schema_of(call.subresource))?;
            call.accept(&mut body).map_err(|status| Reason::Invalid.because(status.message)).map(|()| body)
        })
        .await
    }

    async fn update(
        &mut self,
        propose: impl Fn(&mut Self, &Value) -> Result<Value, Status>,
    ) -> Result<Written, Status> {
        loop {
            let current = self.current().await?;
            let old = current.value();
            self.warnings.clear();
            let body = propose(self, &old)?;
            self.check_uid(&current, body["metadata"]["uid"].text())?;
            self.check_revision(&current, body["metadata"]["resourceVersion"].text())?;

            let mut new = self.allowed_part(body, &old);
            self.strategy.default(&mut new);
            self.mutate(Operation::Update, &mut new, Some(&old)).await?;
            self.strategy.prepare(&mut new, Some(&old), self.now);
            self.normalize(&mut new)?;
            if self.strategy.has_generation() && self.strategy.is_new_generation(&new, &old, self.subresource) {
                new["metadata"].set("generation", current.generation.saturating_add(1));
            }
            self.validate(&new, Some(&old))?;
            self.approve(Operation::Update, &new, Some(&old)).await?;
            if new == old {
                return Ok(self.updated(current, &new));
            }
            if let Some(object) = self.commit(Some(&current), &new, self.can_go(&new)).await? {
                return Ok(self.updated(object, &new));
            }
        }
    }

    /// The new object: from `body` what this subresource may change, and the rest from `old`.
    fn allowed_part(&self, mut body: Value, old: &Value) -> Value {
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

    fn updated(&mut self, object: Arc<Object>, value: &Value) -> Written {
        let mut written = self.written(object);
        if self.subresource == "scale" {
            let mut scale = self.strategy.scale(value);
            scale["metadata"].set("resourceVersion", written.revision.to_string());
            written.reply = Reply::Other(scale);
        }
        written
    }
}
