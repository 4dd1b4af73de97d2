//! Tells outside load balancers, on each `healthCheckNodePort`, whether this node has an endpoint of the Service.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use berth_api::Key;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::Error;
use crate::facts::SharedFacts;

const PATIENCE: Duration = Duration::from_secs(5);
const MAX_REQUEST_BYTES: u64 = 16 << 10;

#[derive(Default)]
pub struct HealthChecks(BTreeMap<(u16, Key), JoinHandle<()>>);

impl HealthChecks {
    pub async fn update(&mut self, facts: &SharedFacts) -> Result<(), Error> {
        let wanted: BTreeSet<_> = {
            let facts = facts.read();
            let ours = facts.services.iter().filter(|(_, service)| !service.has_other_proxy);
            ours.filter_map(|(key, service)| Some((service.health_port?, key.clone()))).collect()
        };
        let unwanted: Vec<_> = self.0.extract_if(.., |check, _| !wanted.contains(check)).collect();
        for (_, server) in unwanted {
            // Awaited, since another Service may want its port at once.
            server.abort();
            server.await.ok();
        }
        let mut outcome = Ok(());
        for (port, key) in wanted {
            if self.0.contains_key(&(port, key.clone())) {
                continue;
            }
            match TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await {
                Ok(listener) => {
                    drop(self.0.insert((port, key.clone()), tokio::spawn(serve(listener, key, facts.clone()))))
                }
                Err(error) => {
                    outcome =
                        Err(Error::Other(format!("{key}: cannot listen on spec.healthCheckNodePort, {port}: {error}")))
                }
            }
        }
        outcome
    }
}

async fn serve(listener: TcpListener, service: Key, facts: SharedFacts) {
    loop {
        let stream = crate::api::accept(&listener).await;
        let facts = facts.read();
        let endpoints = facts.slices_of(&service).flat_map(|slice| &slice.endpoints);
        let local: BTreeSet<_> =
            endpoints.filter(|it| it.is_ready && it.node == facts.node).map(|it| it.address).collect();
        tokio::spawn(timeout(PATIENCE, answer(stream, service.clone(), local.len())));
    }
}

async fn answer(mut stream: TcpStream, service: Key, count: usize) -> io::Result<()> {
    let mut request = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    while request.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    let body = json!({"service": {"namespace": service.namespace, "name": service.name}, "localEndpoints": count});
    let status = if count > 0 { "200 OK" } else { "503 Service Unavailable" };
    let headers =
        format!("Content-Type: application/json\r\nX-Load-Balancing-Endpoint-Weight: {count}\r\nConnection: close");
    stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}\n").as_bytes()).await
}
