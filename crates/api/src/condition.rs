//! Entries of `status.conditions`.

use serde_json::{Value, json};

use crate::{JsonExt, Time};

pub struct Condition<'a> {
    pub kind: &'a str,
    /// `None` is "Unknown".
    pub holds: Option<bool>,
    pub reason: &'a str,
    pub message: &'a str,
}

/// The condition of that type in a status, or null.
pub fn find_condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    status["conditions"].items().iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

impl<'a> Condition<'a> {
    pub fn new(kind: &'a str, holds: bool, reason: &'a str, message: &'a str) -> Self {
        Self { kind, holds: Some(holds), reason, message }
    }

    /// Adds or updates this condition and returns it. Its transition time moves only when its status does.
    pub fn set_in<'s>(&self, status: &'s mut Value, now: Time) -> &'s mut Value {
        let known = status["conditions"].items().iter().position(|condition| condition["type"] == self.kind);
        let index = known.unwrap_or_else(|| {
            status.push_to("conditions", json!({"type": self.kind}));
            status["conditions"].items().len() - 1
        });
        let condition = &mut status["conditions"][index];
        let word = self.holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        if condition.get("status").is_none_or(|current| current != word) {
            condition.set("status", word);
            condition.set("lastTransitionTime", now);
        }
        condition.set("reason", Some(self.reason).filter(|reason| !reason.is_empty()));
        condition.set("message", Some(self.message).filter(|message| !message.is_empty()));
        condition
    }

    pub fn remove_from(status: &mut Value, kind: &str) {
        let kept: Vec<_> = status["conditions"].items().iter().filter(|c| c["type"] != kind).cloned().collect();
        status.set("conditions", Some(kept).filter(|kept| !kept.is_empty()));
    }
}
