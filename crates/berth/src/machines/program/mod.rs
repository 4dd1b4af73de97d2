//! A provider that is a program of the operator's: `PROGRAM create|status|delete`, with JSON in and out.

mod run;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use berth_machines::{Failure, Instance, Order, Provider};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::Tickets;
use crate::data_dir::DataDir;

const MAX_CALLS_AT_ONCE: usize = 16;
const MAX_ID_BYTES: usize = 1024;

pub struct Program {
    path: PathBuf,
    timeout: Duration,
    /// Holds the input of each call in progress.
    calls: PathBuf,
    places: Semaphore,
    tickets: Tickets,
    server: String,
}

impl Program {
    pub fn new(path: PathBuf, timeout: Duration, data: &DataDir, tickets: Tickets, mut api: SocketAddr) -> Self {
        if api.ip().is_unspecified() {
            api.set_ip(berth_node::host_addresses().first().copied().unwrap_or([127, 0, 0, 1].into()));
        }
        let (calls, places) = (data.path().join("provider-calls"), Semaphore::new(MAX_CALLS_AT_ONCE));
        Self { path, timeout, calls, places, tickets, server: format!("https://{api}") }
    }

    async fn call(&self, verb: &str, order: &Order, input: &Value) -> Result<Vec<u8>, Failure> {
        let _place = self.places.acquire().await;
        run::run(&self.path, verb, input, &self.calls.join(&order.node_name), self.timeout).await
    }
}

#[async_trait]
impl Provider for Program {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        let labels: Vec<_> = order.node_labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mut input = json!(order);
        input["join"] =
            json!({"server": self.server, "token": self.tickets.issue(order).await?, "nodeLabels": labels.join(",")});
        checked(parse(&self.call("create", order, &input).await?)?)
    }

    async fn status(&self, order: &Order) -> Result<Option<Instance>, Failure> {
        if self.tickets.has_joined(order) {
            self.tickets.revoke(order).await?;
        }
        parse::<Option<Instance>>(&self.call("status", order, &json!(order)).await?)?.map(checked).transpose()
    }

    async fn delete(&self, order: &Order) -> Result<(), Failure> {
        self.tickets.revoke(order).await?;
        self.call("delete", order, &json!(order)).await.map(drop)
    }
}

/// Silence is an error, so that a broken program cannot have hosts taken for lost.
fn parse<T: DeserializeOwned>(output: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(output)
        .map_err(|error| Failure::passing(format!("the program's output is no answer: {error}")))
}

fn checked(instance: Instance) -> Result<Instance, Failure> {
    if instance.provider_id.is_empty() || instance.provider_id.len().max(instance.state.len()) > MAX_ID_BYTES {
        return Err(Failure::passing(format!(
            "providerID must not be empty, and it and state fit {MAX_ID_BYTES} bytes"
        )));
    }
    Ok(instance)
}
