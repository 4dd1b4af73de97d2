//! Reserves what a write uses in the `status.used` of each ResourceQuota, before the write is committed.

use berth_api::quota::{self, Usage};
use berth_api::resource::{PERSISTENT_VOLUME_CLAIMS, PODS, RESOURCE_QUOTAS, SERVICES};
use berth_api::{JsonExt, Status};
use serde_json::Value;

use super::{containers, objects};
use crate::admission::Operation;
use crate::call::Call;

/// A pod must say how much of these it needs, wherever a quota limits them.
const MUST_BE_STATED: [(&str, &str, &str); 6] = [
    ("cpu", "requests", "cpu"),
    ("limits.cpu", "limits", "cpu"),
    ("limits.memory", "limits", "memory"),
    ("memory", "requests", "memory"),
    ("requests.cpu", "requests", "cpu"),
    ("requests.memory", "requests", "memory"),
];

pub async fn charge_quota(
    call: &mut Call<'_>,
    operation: Operation,
    object: &Value,
    old: Option<&Value>,
) -> Result<(), Status> {
    let can_grow = matches!(
        (operation, call.key.resource.as_str(), call.subresource),
        (Operation::Create, _, "") | (Operation::Update, PODS | SERVICES | PERSISTENT_VOLUME_CLAIMS, "" | "resize")
    );
    if !can_grow || !call.kind.namespaced {
        return Ok(());
    }
    // All are asked before any is charged, so that a refusal seldom leaves a reservation behind.
    let mut charges = Vec::new();
    for quota in objects(call, RESOURCE_QUOTAS, &call.key.namespace) {
        charges.extend(charged(call, quota.value(), object, old)?.map(|new| (quota, new)));
    }
    if call.options.dry_run || charges.is_empty() {
        return Ok(());
    }
    if old.is_none() && call.registry.store.get(&call.key).is_some() {
        return Err(Status::already_exists(&call.key));
    }
    for (mut quota, mut new) in charges {
        while call.swap(&quota.key.resource, Some(&quota), &new, false).await?.is_none() {
            let Some(fresh) = call.registry.store.get(&quota.key) else { break };
            let Some(again) = charged(call, fresh.value(), object, old)? else { break };
            (quota, new) = (fresh, again);
        }
    }
    Ok(())
}

/// `quota` with the write's needs added, or `None` if it has none there.
fn charged(call: &Call, mut quota: Value, object: &Value, old: Option<&Value>) -> Result<Option<Value>, Status> {
    let (resource, name) = (call.key.resource.as_str(), quota["metadata"]["name"].text());
    if !quota::in_scope(&quota["spec"], resource, object) {
        return Ok(None);
    }
    let refuse = |why: String| Err(Status::forbidden(&call.key, why));
    let (hard, mut used) = (Usage::of(&quota["status"]["hard"]), Usage::of(&quota["status"]["used"]));
    let unstated = if resource == PODS && old.is_none() { unstated(&hard, &object["spec"]) } else { Vec::new() };
    if !unstated.is_empty() {
        return refuse(format!("failed quota: {name}: must specify {}", unstated.join("; ")));
    }
    let before =
        old.filter(|old| quota::in_scope(&quota["spec"], resource, old)).map(|old| quota::usage(resource, old));
    let growth = quota::usage(resource, object).beyond(&before.unwrap_or_default());
    let wanted = growth.only(|name| hard.get(name).is_some());
    if wanted.is_empty() {
        return Ok(None);
    }
    let unknown = wanted.only(|name| used.get(name).is_none());
    if !unknown.is_empty() {
        return refuse(format!("status unknown for quota: {name}, requested: {unknown}"));
    }
    let used_before = used.clone();
    used.add(&wanted);
    let excess = used.beyond(&hard).only(|name| wanted.get(name).is_some());
    if !excess.is_empty() {
        let [wanted, used, hard] = [wanted, used_before, hard].map(|all| all.only(|name| excess.get(name).is_some()));
        return refuse(format!("exceeded quota: {name}, requested: {wanted}, used: {used}, limited: {hard}"));
    }
    quota["status"].set("used", used);
    Ok(Some(quota))
}

fn unstated(hard: &Usage, spec: &Value) -> Vec<String> {
    let limited = MUST_BE_STATED.iter().filter(|(name, ..)| hard.get(name).is_some() && spec["resources"].is_null());
    let lacking = limited.filter_map(|(name, part, resource)| {
        let silent = containers(spec).filter(|container| container["resources"][part][resource].is_null());
        let mut names: Vec<_> = silent.map(|container| container["name"].text()).collect();
        names.sort_unstable();
        (!names.is_empty()).then(|| format!("{name} for: {}", names.join(",")))
    });
    lacking.collect()
}
