//! The `Scale` view of a workload.

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::strategy::selector_text;

pub fn of(workload: &Value) -> Value {
    let mut scale = json!({
        "kind": "Scale",
        "apiVersion": "autoscaling/v1",
        "spec": {},
        "status": {"replicas": workload["status"]["replicas"].int(), "selector": selector_text(workload)},
    });
    scale["spec"].set("replicas", workload["spec"]["replicas"].as_i64().filter(|replicas| *replicas != 0));
    for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
        scale["metadata"].set(field, workload["metadata"][field].clone());
    }
    scale
}
