//! `status.history` and `status.desired`.

use berth_api::{JsonExt, Time};
use serde_json::{Value, json};

const MAX_ENTRIES: usize = 100;

pub fn is_under_way(status: &Value) -> bool {
    status["history"][0]["state"] == "Partial"
}

/// The version of the latest release that was applied in full.
pub fn completed_version(status: &Value) -> &str {
    let completed = status["history"].items().iter().find(|entry| entry["state"] == "Completed");
    completed.map_or("", |entry| entry["version"].text())
}

/// Until its first release, a cluster has the version of the executable that was installed.
pub fn note_installed(status: &mut Value, version: &str, now: Time) {
    let latest = &status["history"][0];
    if latest["image"].text().is_empty() && latest["version"] != version {
        begin(status, version, "", now);
        complete(status, now);
    }
}

/// An upgrade that was under way stays `Partial` for good.
pub fn begin(status: &mut Value, version: &str, image: &str, now: Time) {
    let mut entries: Vec<_> = status["history"].items().iter().filter(|entry| entry.is_object()).cloned().collect();
    if let Some(latest) = entries.first_mut() {
        latest.or_set("completionTime", now);
    }
    let is_verified = !image.is_empty();
    entries.insert(
        0,
        json!({"state": "Partial", "startedTime": now, "version": version, "image": image, "verified": is_verified}),
    );
    // However many attempts fail, the version that the cluster has stays in the list.
    while entries.len() > MAX_ENTRIES {
        entries.remove(
            entries.iter().rposition(|entry| entry["state"] == "Partial").filter(|at| *at > 1).unwrap_or(MAX_ENTRIES),
        );
    }
    status.set("history", entries);
    status.set("desired", json!({"version": version, "image": image}));
    status.set("versionHash", image.split_once('@').map_or(version, |(_, digest)| digest));
    status.unset("passedLevel");
}

pub fn complete(status: &mut Value, now: Time) {
    if let Some(latest) = status.items_in("history").first_mut() {
        latest.set("state", "Completed");
        latest.set("completionTime", now);
    }
    status.unset("passedLevel");
}
