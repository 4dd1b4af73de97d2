//! Admission of `exec`, `attach`, `portforward` and `proxy`.

use berth_api::{JsonExt, Key, Status};
use serde_json::Value;

use crate::admission::Operation;
use crate::call::Call;
use crate::{Options, Registry, custom};

impl Registry {
    /// Shows a connection's `settings` to webhooks, which may change them, and to policies. Returns their warnings.
    pub async fn admit_connection(
        &self,
        key: &Key,
        subresource: &'static str,
        settings: &mut Value,
        options: Options,
    ) -> Result<Vec<String>, Status> {
        let mut call = Call::new(self, self.kind(&key.resource)?, key.clone(), subresource, options);
        let (api_version, kind) = call.kind.body_of(subresource);
        settings.set("apiVersion", api_version);
        settings.set("kind", kind);
        custom::mutate(&mut call, Operation::Connect, settings, None).await?;
        custom::approve(&mut call, Operation::Connect, settings, None).await?;
        Ok(call.warnings)
    }
}
