//! Something worth an Event.

use std::sync::Arc;

use serde_json::json;

use crate::resource::EVENTS;
use crate::{Client, JsonExt, Key, Object, Reason, Status, Time, Write, stable_hash};

/// kubectl shows the Events of one second in the order of their names, so a name begins with its place here.
const STARTING_ORDER: [&str; 6] = ["FailedScheduling", "Scheduled", "Pulling", "Pulled", "Created", "Started"];

#[derive(Clone, Debug)]
pub struct Notice {
    pub about: Arc<Object>,
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
    /// Which container of a pod it is about, as in `spec.containers{web}`.
    pub field_path: Option<String>,
}

impl Notice {
    pub fn normal(about: &Arc<Object>, reason: &'static str, message: impl Into<String>) -> Self {
        Self { about: about.clone(), warning: false, reason, message: message.into(), field_path: None }
    }

    pub fn warning(about: &Arc<Object>, reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(about, reason, message) }
    }

    /// Creates the Event, or counts one more of it: the name follows from the content, so repeats meet.
    pub async fn record(&self, client: &dyn Client, component: &str, now: Time) -> Result<(), Status> {
        let Key { namespace, name, .. } = &self.about.key;
        let field_path = self.field_path.as_deref().unwrap_or_default();
        let hash = stable_hash(format!("{}{field_path}{}{}", self.about.uid, self.reason, self.message));
        let place = STARTING_ORDER.iter().position(|it| *it == self.reason).unwrap_or(STARTING_ORDER.len());
        let stem = name[..name.floor_char_boundary(230)].trim_end_matches(['.', '-']);
        let key = Key::new(
            EVENTS,
            if namespace.is_empty() { "default" } else { namespace },
            format!("{stem}.{place}{hash:x}"),
        );
        let (api_version, kind) = self.about.type_meta();
        let mut event = json!({
            "involvedObject": {
                "apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": self.about.uid,
            },
            "type": if self.warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": self.message,
            "source": {"component": component},
            "reportingComponent": component,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        });
        if !field_path.is_empty() {
            event["involvedObject"].set("fieldPath", field_path);
        }
        match client.write(Write::create(key.clone(), event)).await {
            Err(status) if status.reason == Reason::AlreadyExists => {
                let earlier = client.get(&key).await?.ok_or(status)?;
                let patch = json!({"count": earlier.value()["count"].int() + 1, "lastTimestamp": now});
                client.write(Write::amend(&earlier, patch)).await.map(drop)
            }
            outcome => outcome.map(drop),
        }
    }
}
