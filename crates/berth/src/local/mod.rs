//! The `local` provider: each machine is a real agent in namespaces of its own, on the server's host.
//!
//! A machine's folder is all that is remembered of it, and the lock on that folder says whether it runs. So any call can
//! be repeated after a crash, and a later server finds the machines that an earlier one left running.

mod arrival;
mod fleet;
mod folder;
mod init;
mod power;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use berth_api::{JsonExt, check_label_value, check_subdomain};
use berth_machines::{Failure, Instance, Order, Provider};
use berth_registry::Registry;

use crate::machines::Tickets;
pub use arrival::await_machines;
use fleet::Fleet;
pub use fleet::Server;
pub use folder::is_in_use;
pub use init::{INIT_COMMAND, Init};
pub use power::stop_all;

pub const NAME: &str = "local";
const KNOWN_FIELDS: [&str; 4] = ["apiVersion", "kind", "provider", "zone"];

pub struct Local {
    fleet: Arc<Fleet>,
    tickets: Tickets,
    obstacle: Option<&'static str>,
}

impl Local {
    /// Also brings back the machines that the data folder has.
    pub fn start(server: Server) -> Self {
        let obstacle = obstacle(&server.registry);
        let (tickets, fleet) = (Tickets::new(server.registry.clone()), Fleet::new(server));
        if obstacle.is_none() {
            tokio::spawn(fleet.clone().resume());
        }
        Self { fleet, tickets, obstacle }
    }

    /// The work goes on to its end even if the caller stops waiting.
    async fn call<T, F>(&self, order: &Order, work: fn(Arc<Fleet>, Order) -> F) -> Result<T, Failure>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let outcome = tokio::spawn(work(self.fleet.clone(), order.clone())).await;
        let outcome = outcome.unwrap_or_else(|error| Err(error.into()));
        outcome.map_err(|error| Failure::passing(format!("{error:#}")))
    }
}

/// Why this server can have no local machines.
fn obstacle(registry: &Registry) -> Option<&'static str> {
    if registry.store().etcd().is_some() {
        return Some("local machines belong to one server's host, so a cluster with --etcd can have none");
    }
    (!crate::is_root()).then_some("local machines run containers, and so need root; run `berth up` as root")
}

fn check(order: &Order) -> Result<(), String> {
    let Order { node_name, zone, value, .. } = order;
    let is_name = check_subdomain(node_name).and_then(|()| check_label_value(node_name));
    is_name.map_err(|why| format!("the node name {node_name:?} {why}"))?;
    check_label_value(zone).map_err(|why| format!("the zone {zone:?} {why}"))?;
    match value.entries().map(|(name, _)| name).find(|name| !KNOWN_FIELDS.contains(&&name[..])) {
        Some(name) => Err(format!("a local machine has no setting {name:?}; remove it from spec.providerSpec.value")),
        None => Ok(()),
    }
}

#[async_trait]
impl Provider for Local {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        check(order).map_err(|message| Failure { message, is_final: true })?;
        if let Some(obstacle) = self.obstacle {
            return Err(Failure::passing(obstacle));
        }
        self.call(order, Fleet::create).await
    }

    async fn status(&self, order: &Order) -> Result<Option<Instance>, Failure> {
        if self.tickets.has_joined(order) {
            self.tickets.revoke(order).await.ok();
        }
        if self.obstacle.is_some() { Ok(None) } else { self.call(order, Fleet::status).await }
    }

    async fn delete(&self, order: &Order) -> Result<(), Failure> {
        self.call(order, Fleet::delete).await?;
        self.tickets.revoke(order).await
    }
}
