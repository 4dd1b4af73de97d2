//! Creating an object.

use berth_api::{JsonExt, Reason, Status, Written, generated_name};
use serde_json::Value;

use crate::Registry;
use crate::admission::Operation;
use crate::call::{Call, SERVER_METADATA};
use crate::managed::Managers;

/// Tries for a generated name that is free.
const NAME_ATTEMPTS: usize = 8;

impl Call<'_> {
    pub async fn create(&mut self, mut object: Value) -> Result<Written, Status> {
        self.accept(&mut object)?;
        if !matches!(object["metadata"]["resourceVersion"].text(), "" | "0") {
            return Err(
                Reason::BadRequest.because("metadata.resourceVersion must not be set on an object to be created")
            );
        }
        self.create_accepted(object).await
    }

    pub async fn create_accepted(&mut self, mut object: Value) -> Result<Written, Status> {
        self.strategy.default(&mut object);
        let managers = self.track_creation(&mut object)?;
        self.insert(object, managers).await
    }

    /// Takes an object that has been accepted and defaulted.
    pub async fn insert(&mut self, mut object: Value, managers: Managers) -> Result<Written, Status> {
        let metadata = &mut object["metadata"];
        for field in SERVER_METADATA {
            metadata.unset(field);
        }
        metadata.set("uid", self.registry.new_uid());
        metadata.set("creationTimestamp", self.now);
        metadata.set("generation", self.strategy.has_generation().then_some(1));

        let prefix =
            metadata.get("generateName").filter(|_| metadata.get("name").is_none()).map(|p| p.text().to_owned());
        let Some(prefix) = prefix else { return self.create_named(object, managers).await };
        for _ in 0..NAME_ATTEMPTS {
            object["metadata"].set("name", generated_name(&prefix, &mut self.registry.rng.lock()));
            match self.create_named(object.clone(), managers.clone()).await {
                Err(status) if status.reason == Reason::AlreadyExists => {}
                outcome => return outcome,
            }
        }
        Err(Status::already_exists(&self.key))
    }

    async fn create_named(&mut self, mut object: Value, managers: Managers) -> Result<Written, Status> {
        self.key.name = object["metadata"]["name"].text().into();
        self.mutate(Operation::Create, &mut object, None).await?;
        if self.kind.subresources.contains(&"status") && !self.strategy.keeps_status_on_create() {
            object.unset("status");
        }
        self.prepare(&mut object, None);
        self.normalize(&mut object)?;
        self.validate(&object, None)?;
        self.approve(Operation::Create, &object, None).await?;
        let mut created =
            self.commit(None, object, managers.encode()?, false).await?.ok_or_else(|| self.name_is_taken())?;
        if self.strategy.defaults_on_read() {
            created = self.registry.present_one(&self.kind, created).await?;
        }
        Ok(Written { created: true, ..self.written(created) })
    }

    fn name_is_taken(&self) -> Status {
        let mut status = Status::already_exists(&self.key);
        if self.registry.store.get(&self.key).is_some_and(|holder| holder.is_deleting()) {
            status.message.insert_str(0, "object is being deleted: ");
        }
        status
    }
}

impl Registry {
    pub(crate) fn new_uid(&self) -> String {
        let random = self.rng.lock().u128(..);
        let version_4 = random & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
        let hex = format!("{version_4:032x}");
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }
}
