//! Creating an object.

use berth_api::{JsonExt, Reason, Status, Written, generated_name};
use serde_json::Value;

use crate::admission::Operation;
use crate::call::Call;

/// Tries for a generated name that is free.
const NAME_ATTEMPTS: usize = 8;

impl Call<'_> {
    pub async fn create(&mut self, mut object: Value) -> Result<Written, Status> {
        self.accept(&mut object)?;
        let metadata = &mut object["metadata"];
        if !metadata["resourceVersion"].is_null() {
            return Err(
                Reason::BadRequest.because("metadata.resourceVersion must not be set on an object to be created")
            );
        }
        for field in ["resourceVersion", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink"] {
            metadata.unset(field);
        }
        metadata.set("uid", self.new_uid());
        metadata.set("creationTimestamp", self.now);
        metadata.set("generation", self.strategy.has_generation().then_some(1));

        let prefix =
            metadata.get("generateName").filter(|_| metadata.get("name").is_none()).map(|p| p.text().to_owned());
        let Some(prefix) = prefix else { return self.create_named(object).await };
        for _ in 0..NAME_ATTEMPTS {
            object["metadata"].set("name", generated_name(&prefix, &mut self.registry.rng.lock()));
            match self.create_named(object.clone()).await {
                Err(status) if status.reason == Reason::AlreadyExists => {}
                outcome => return outcome,
            }
        }
        Err(Status::already_exists(&self.key))
    }

    async fn create_named(&mut self, mut object: Value) -> Result<Written, Status> {
        self.key.name = object["metadata"]["name"].text().into();
        self.strategy.default(&mut object);
        self.mutate(Operation::Create, &mut object, None).await?;
        if self.kind.subresources.contains(&"status") && !self.strategy.keeps_status_on_create() {
            object.unset("status");
        }
        self.strategy.prepare(&mut object, None, self.now);
        self.normalize(&mut object)?;
        self.validate(&object, None)?;
        self.approve(Operation::Create, &object, None).await?;
        let created = self.commit(None, &object, false).await?.ok_or_else(|| Status::already_exists(&self.key))?;
        Ok(Written { created: true, ..self.written(created) })
    }

    fn new_uid(&self) -> String {
        let random = self.registry.rng.lock().u128(..);
        let version_4 = random & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
        let hex = format!("{version_4:032x}");
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }
}
