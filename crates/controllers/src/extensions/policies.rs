//! Reports that an admission policy is in force. Tools wait for that.

use berth_api::resource::ADMISSION_POLICIES;
use berth_api::{Key, Write};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::json;

pub struct Policies;

impl Decider for Policies {
    fn name(&self) -> &'static str {
        "validating-admission-policy-status-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        due.extend(Some(delta.key()).filter(|key| key.resource == ADMISSION_POLICIES).cloned());
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let behind = context.view.get(key).filter(|it| it.content()["status"]["observedGeneration"] != it.generation);
        let status = |generation| json!({"status": {"observedGeneration": generation, "typeChecking": {}}});
        behind.map(|policy| Write::amend(policy, status(policy.generation)).through("status")).into_iter().collect()
    }
}
