//! Applies one object.

use std::time::Duration;

use berth_api::resource::DEFINITIONS;
use berth_api::{Action, JsonExt, Key, Write};
use berth_registry::{Options, Registry, UnknownFields};
use serde_json::Value;

pub const MANAGER: &str = "berth-manifests";
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the server's warnings.
pub async fn apply(registry: &Registry, key: Key, mut object: Value) -> Result<Vec<String>, String> {
    // Files saved from a cluster carry these.
    for field in ["resourceVersion", "uid", "managedFields"] {
        object["metadata"].unset(field);
    }
    let kind = registry.kinds().by_kind(object["apiVersion"].text(), object["kind"].text()).cloned();
    let field_manager = MANAGER.into();
    let options = Options { kind, field_manager, unknown_fields: UnknownFields::Refuse, ..Options::default() };
    let action = Action::Apply { object, force: true };
    let written = registry.submit(Write { key: key.clone(), subresource: "", action }, options).await;
    if key.resource == DEFINITIONS && written.is_ok() {
        drop(tokio::time::timeout(ESTABLISH_TIMEOUT, registry.await_definition(&key)).await);
    }
    written.map(|written| written.warnings).map_err(|status| status.message)
}
