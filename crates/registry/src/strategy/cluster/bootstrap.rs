//! The objects of these kinds that every cluster has.

use berth_api::allocation::kubernetes_service;
use berth_api::resource::*;
use berth_api::{Client, Key, Status, Write};
use serde_json::json;

use super::classes::SYSTEM_PRIORITIES;
use super::flow_control::{MANDATORY, mandatory_level, mandatory_schema};
use crate::Registry;

pub const SERVICE_RANGE: &str = "10.96.0.0/16";

pub async fn bootstrap(registry: &Registry) -> Result<(), Status> {
    let mut objects = vec![
        kubernetes_service(),
        (Key::new(SERVICE_CIDRS, "", "kubernetes"), json!({"spec": {"cidrs": [SERVICE_RANGE]}})),
    ];
    for (name, value) in SYSTEM_PRIORITIES {
        let class = json!({"value": value, "description": "For pods that the cluster itself depends on."});
        objects.push((Key::new(PRIORITY_CLASSES, "", name), class));
    }
    for name in MANDATORY {
        objects.push((Key::new(FLOW_SCHEMAS, "", name), json!({"spec": mandatory_schema(name)})));
        objects.push((Key::new(PRIORITY_LEVELS, "", name), json!({"spec": mandatory_level(name)})));
    }
    let missing = objects.into_iter().filter(|(key, _)| registry.store.get(key).is_none());
    let writes: Vec<_> = missing.map(|(key, object)| registry.write(Write::create(key, object))).collect();
    // A user's quota or webhook can refuse one of them, and the cluster must still start, so that it can be mended.
    for refusal in futures_util::future::join_all(writes).await.into_iter().filter_map(Result::err) {
        tracing::warn!("cannot create a built-in object: {refusal}");
    }
    Ok(())
}
