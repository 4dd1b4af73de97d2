//! Cuts a capture down to what the golden tests need.

use std::collections::BTreeMap;

use berth_api::resource::*;
use berth_api::{JsonExt, Object};
use berth_snapshot::Snapshot;
use serde_json::Value;

const DROPPED: [&str; 15] = [
    API_SERVICES,
    CLUSTER_ROLES,
    CLUSTER_ROLE_BINDINGS,
    CONTROLLER_REVISIONS,
    CSI_NODES,
    ENDPOINTS,
    ENDPOINT_SLICES,
    FLOW_SCHEMAS,
    IP_ADDRESSES,
    LEASES,
    PRIORITY_LEVELS,
    ROLES,
    ROLE_BINDINGS,
    SERVICE_ACCOUNTS,
    SERVICE_CIDRS,
];
/// Fields that describe the machine, or that every object has and no answer reads.
const NOISE: [&str; 22] = [
    "addresses",
    "allocatedResources",
    "containerID",
    "daemonEndpoints",
    "dnsPolicy",
    "enableServiceLinks",
    "features",
    "generateName",
    "hostIP",
    "hostIPs",
    "imageID",
    "images",
    "lastProbeTime",
    "nodeInfo",
    "reportingComponent",
    "reportingInstance",
    "resourceVersion",
    "runtimeHandlers",
    "source",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "user",
];

/// A List with an object on each line.
pub fn trimmed(snapshot: &Snapshot) -> String {
    let is_kept = |object: &Object| {
        !DROPPED.contains(&object.key.resource.as_str())
            && ![&object.key.namespace, &object.key.name].iter().any(|name| name.starts_with("kube-"))
    };
    let (mut lines, mut events) = (Vec::new(), BTreeMap::new());
    for object in snapshot.objects.iter().filter(|object| is_kept(object)) {
        let mut value = object.content();
        strip(&mut value);
        let reason = value["reason"].text();
        if object.key.resource != EVENTS {
            lines.push(value.to_string());
        } else if (value["type"] == "Warning" || reason == "Killing")
            && !["MissingClusterDNS", "FailedScheduling"].contains(&reason)
        {
            let opening: String = value["message"].text().chars().take(12).collect();
            events.insert((value["involvedObject"]["uid"].to_string(), reason.to_owned(), opening), value.to_string());
        }
    }
    lines.extend(events.into_values());
    format!("{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{}\n]}}\n", lines.join(",\n"))
}

fn strip(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, field| !field.is_null() && (!NOISE.contains(&name.as_str()) || field == ""));
            fields.values_mut().for_each(strip);
        }
        Value::Array(items) => items.iter_mut().for_each(strip),
        _ => {}
    }
}
