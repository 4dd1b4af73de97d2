//! The events of the audit log.

use berth_api::{JsonExt, Time, User};
use serde_json::{Value, json};

use super::Act;
use crate::Registry;
use crate::call::Call;

/// Takes each finished `audit.k8s.io/v1` Event.
pub type Auditor = Box<dyn Fn(&Value) + Send + Sync>;

impl Registry {
    pub fn audit_with(&self, auditor: Auditor) {
        self.access.auditor.get_or_init(|| auditor);
    }

    /// Records an event, if there is an audit log. `complete` adds what only the caller knows.
    pub fn audit(&self, user: &User, act: &Act, received: Time, complete: impl FnOnce(&mut Value)) {
        let Some(auditor) = self.access.auditor.get() else { return };
        let mut event = json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Metadata", "stage": "ResponseComplete",
            "auditID": self.new_uid(), "requestURI": "", "verb": act.verb, "user": user.info(),
            "requestReceivedTimestamp": received.precise(), "stageTimestamp": self.clock.now().precise(),
        });
        let Act { group, resource, subresource, namespace, name, .. } = *act;
        let parts = [
            ("apiGroup", group),
            ("resource", resource),
            ("subresource", subresource),
            ("namespace", namespace),
            ("name", name),
        ];
        for (field, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
            event["objectRef"].set(field, value);
        }
        complete(&mut event);
        auditor(&event);
    }
}

impl Call<'_> {
    /// Records a finding of admission as an event of its own, since writes from inside the process have no other.
    pub fn audit(&self, annotation: &str, finding: &str) {
        let verb = if self.registry.store.get(&self.key).is_some() { "update" } else { "create" };
        self.registry.audit(&self.options.user, &self.act(verb), self.now, |event| {
            event.set("stage", "RequestReceived");
            event.set("annotations", json!({annotation: finding}));
        });
    }
}
