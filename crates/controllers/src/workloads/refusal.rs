//! Tells a workload's user why what it makes or deletes is refused.

use std::sync::Arc;

use berth_api::{Action, Notice, Object};
use berth_view::{Context, Decision};

/// Adds a warning to a decision that tries again after a refusal.
pub fn explain(mut decision: Decision, owner: &Arc<Object>, context: &Context) -> Decision {
    let attempt = decision.steps.iter().find_map(|step| match step.write.action {
        Action::Create(_) => Some(("FailedCreate", "creating")),
        Action::Delete(_) => Some(("FailedDelete", "deleting")),
        _ => None,
    });
    if let Some((refusal, (reason, verb))) = context.refusal.zip(attempt) {
        let message = format!("Error {verb}: {}", without_random_name(&refusal.message, &decision));
        decision.notices.push(Notice::warning(owner, reason, message));
    }
    decision
}

/// Each attempt at a pod has another name, which would make each refusal an Event of its own.
fn without_random_name(message: &str, decision: &Decision) -> String {
    let prefix = decision.steps.iter().find_map(|step| match &step.write.action {
        Action::Create(object) => object["metadata"]["generateName"].as_str(),
        _ => None,
    });
    match prefix.zip(message.split('"').nth(1)).filter(|(prefix, name)| name.starts_with(prefix)) {
        Some((prefix, name)) => message.replace(name, prefix),
        None => message.into(),
    }
}
