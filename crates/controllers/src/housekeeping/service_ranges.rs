//! Marks ServiceCIDRs ready, and holds a deleted one while an address depends on it.

use berth_api::allocation::{Slot, usable_addresses};
use berth_api::resource::{IP_ADDRESSES, SERVICE_CIDRS};
use berth_api::{JsonExt, Key, Object, Write, find_condition};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::json;

const FINALIZER: &str = "networking.k8s.io/service-cidr-finalizer";

pub struct ServiceRanges;

impl Decider for ServiceRanges {
    fn name(&self) -> &'static str {
        "service-cidr-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        match delta.key().resource.as_str() {
            SERVICE_CIDRS => due.push(delta.key().clone()),
            IP_ADDRESSES if delta.change.removed => {}
            _ => return,
        }
        due.extend(view.list(SERVICE_CIDRS, "").filter(|range| range.is_deleting()).map(|range| range.key.clone()));
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let Some(range) = context.view.get(key) else { return Decision::default() };
        let mut finalizers: Vec<_> = range.finalizers.iter().filter(|name| *name != FINALIZER).cloned().collect();
        let is_held = finalizers.len() < range.finalizers.len();
        let hold = !range.is_deleting() || (is_held && is_needed(range, context.view));
        if hold != is_held {
            finalizers.extend(hold.then(|| FINALIZER.into()));
            return Write::amend(range, json!({"metadata": {"finalizers": finalizers}})).into();
        }
        let (status, reason, message) = match range.is_deleting() {
            true => ("False", "Terminating", "Services still have addresses in this range"),
            false => ("True", "", "Services can have addresses in this range"),
        };
        let value = range.content();
        if find_condition(&value["status"], "Ready")["status"] == status {
            return Decision::default();
        }
        let others = value["status"]["conditions"].items().iter().filter(|condition| condition["type"] != "Ready");
        let ready = json!({
            "type": "Ready", "status": status, "reason": reason, "message": message, "lastTransitionTime": context.now,
        });
        let status = json!({"conditions": others.chain([&ready]).collect::<Vec<_>>()});
        Write::update_status(range, value, status).into()
    }
}

fn is_needed(range: &Object, view: &View) -> bool {
    let blocks = |range: &Object| -> Vec<_> {
        range.content()["spec"]["cidrs"].items().iter().filter_map(|cidr| usable_addresses(cidr.text())).collect()
    };
    let staying = view.list(SERVICE_CIDRS, "").filter(|other| !other.is_deleting());
    let (own, others) = (blocks(range), staying.flat_map(|other| blocks(other)).collect::<Vec<_>>());
    view.list(IP_ADDRESSES, "").any(|record| {
        let Some(Slot::Address(address)) = Slot::recorded_at(&record.key) else { return false };
        let covers = |block: &std::ops::Range<u32>| block.contains(&address.to_bits());
        own.iter().any(covers) && !others.iter().any(covers)
    })
}
