//! Gives Services their addresses and ports, and guards claims on devices.
//!
//! What the server picks is reserved as it is picked. What the client asked for is only checked then, and reserved once
//! every other step has agreed, so that a refused Service keeps nobody from a particular address or port.

mod devices;
mod pool;
mod records;

use std::collections::BTreeSet;

use berth_api::allocation::Slot;
use berth_api::resource::SERVICES;
use berth_api::{JsonExt, Reason, Revision, Status};
use serde_json::Value;

use crate::admission::Operation;
use crate::call::Call;
use crate::strategy::cluster::service;
use crate::validate::{Field, Problems};
use pool::Pool;
use records::Records;

pub async fn assign(
    call: &mut Call<'_>,
    operation: Operation,
    object: &mut Value,
    old: Option<&Value>,
) -> Result<(), Status> {
    if !applies(call) || operation == Operation::Delete || !is_valid(call, object, old)? {
        return Ok(());
    }
    let records = Records { call, revision: revision_of(old) };
    for (field, slot) in gained(object, old) {
        let pool = Pool::of(slot, call.registry);
        if !pool.contains(slot) {
            return Err(refusal(call, &field, &format!("is not in the valid range, which is {pool}")));
        } else if !records.is_free(slot) {
            return Err(refusal(call, &field, "is already allocated"));
        }
    }
    if old.is_none() && call.registry.store.get(&call.key).is_some() {
        return Err(Status::already_exists(&call.key));
    }
    fill_in(&records, object).await
}

pub async fn reserve(
    call: &mut Call<'_>,
    operation: Operation,
    object: &Value,
    old: Option<&Value>,
) -> Result<(), Status> {
    if operation == Operation::Create {
        devices::check_admin_access(call, object)?;
    }
    if !applies(call) {
        return Ok(());
    }
    let records = Records { call, revision: revision_of(old) };
    if operation == Operation::Delete {
        // A record that has seen its Service exist is free from the moment that the Service is gone.
        let held = old.map(Slot::held_by).unwrap_or_default();
        futures_util::future::join_all(held.into_iter().map(|slot| records.take(slot))).await;
    }
    for (field, slot) in gained(object, old) {
        if !records.take(slot).await? {
            return Err(refusal(call, &field, "is already allocated"));
        }
    }
    Ok(())
}

fn applies(call: &Call) -> bool {
    call.key.resource == SERVICES && call.subresource.is_empty()
}

fn revision_of(service: Option<&Value>) -> Revision {
    service.and_then(|service| service["metadata"]["resourceVersion"].text().parse().ok()).unwrap_or(0)
}

/// Settles what the Service needs. One that validation is about to refuse gets nothing.
fn is_valid(call: &Call, service: &mut Value, old: Option<&Value>) -> Result<bool, Status> {
    call.strategy.prepare(service, old, call.now);
    call.normalize(service)?;
    let (root, mut problems) = (Field::root(service), Problems::default());
    call.strategy.validate(&root, &mut problems);
    old.inspect(|old| call.strategy.validate_update(&root, old, &mut problems));
    Ok(problems.causes.is_empty() && call.strategy.check_name(&call.key.name).is_ok())
}

/// What `service` holds and `old` did not.
fn gained<'a>(service: &'a Value, old: Option<&Value>) -> Vec<(Field<'a>, Slot)> {
    let (spec, earlier) = (Field::root(service).at("spec"), old.map(Slot::held_by).unwrap_or_default());
    let address = Slot::address(&spec["clusterIP"]).map(|slot| (spec.at("clusterIPs"), slot));
    let ports = spec.each("ports").map(|port| port.at("nodePort")).chain([spec.at("healthCheckNodePort")]);
    let ports = ports.filter_map(|field| Slot::port(&field).map(|slot| (field, slot)));
    address.into_iter().chain(ports).filter(|(_, slot)| !earlier.contains(slot)).collect()
}

fn refusal(call: &Call, field: &Field, why: &str) -> Status {
    let mut problems = Problems::default();
    problems.invalid(field, format_args!("provided {} {why}", if field.is_number() { "port" } else { "IP" }));
    Status::invalid(&call.kind, &call.key.name, problems.causes)
}

async fn fill_in(records: &Records<'_>, service: &mut Value) -> Result<(), Status> {
    let mut held = Slot::held_by(service);
    let spec = &mut service["spec"];
    if service::needs_address(spec) && spec["clusterIP"].is_null() {
        let address = pick(records, &Pool::addresses(records.call.registry), &mut held).await?;
        spec.set("clusterIPs", vec![address.clone()]);
        spec.set("clusterIP", address);
    }
    if service::gets_node_ports(spec) {
        let ports = spec.items_in("ports");
        for index in 0..ports.len() {
            if !ports[index]["nodePort"].is_null() {
                continue;
            }
            // One port in two protocols has one node port.
            let twin = ports.iter().find(|it| it["port"] == ports[index]["port"] && !it["nodePort"].is_null());
            let node_port = match twin {
                Some(twin) => twin["nodePort"].clone(),
                None => pick(records, &Pool::Ports, &mut held).await?,
            };
            ports[index].set("nodePort", node_port);
        }
    }
    if service::needs_health_check(spec) && spec["healthCheckNodePort"].is_null() {
        spec.set("healthCheckNodePort", pick(records, &Pool::Ports, &mut held).await?);
    }
    Ok(())
}

async fn pick(records: &Records<'_>, pool: &Pool, held: &mut BTreeSet<Slot>) -> Result<Value, Status> {
    let random = records.call.registry.rng.lock().u32(..);
    for slot in pool.candidates(random) {
        if !held.contains(&slot) && records.take_unused(slot).await? {
            held.insert(slot);
            return Ok(slot.into());
        }
    }
    Err(Reason::InternalError.because(format!("cannot allocate for this Service: the range {pool} is full")))
}
