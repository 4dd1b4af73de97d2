//! Edits that prepare a captured cluster, OpenShift's or berth's, for a forecast of a roll-out.

use berth_api::JsonExt;
use serde_json::Value;

use crate::notes::{CORDONED, CURRENT, DESIRED, FAILED, STATE, TURN};

/// Takes over an update that OpenShift has begun on this node, or that has failed there.
pub fn adopt(node: &mut Value) {
    let notes = &node["metadata"]["annotations"];
    let is_berths = notes.entries().any(|(name, _)| name.starts_with("pool.berth.dev/"));
    if is_berths || notes[DESIRED].is_null() || notes[DESIRED] == notes[CURRENT] {
        return;
    }
    let notes = &mut node["metadata"]["annotations"];
    notes.set(CORDONED, "true");
    match notes[STATE].text() {
        "Degraded" | "Unreconcilable" => notes.set(FAILED, notes[DESIRED].clone()),
        _ => notes.set(TURN, "captured"),
    }
}

/// Gives the pool a config that none of its nodes has.
pub fn change(pool: &mut Value) {
    let name = format!("rendered-{}-forecast", pool["metadata"]["name"].text());
    let mut configuration = pool["spec"]["configuration"].clone();
    configuration.set("name", name);
    pool["spec"].set("configuration", configuration);
}
