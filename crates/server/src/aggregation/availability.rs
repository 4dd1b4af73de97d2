//! Asks each aggregated API for its resources, and reports whether it is available.

use std::sync::Arc;
use std::time::Duration;

use berth_api::resource::API_SERVICES;
use berth_api::{ADMINISTRATORS, Condition, JsonExt, Object, Query, Write};
use berth_registry::custom::Unreachable;
use berth_registry::{Options, Registry};
use bytes::Bytes;
use serde_json::Value;

use super::{Gateway, Route, client};

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE_WHILE_WELL: Duration = Duration::from_secs(15);
const PAUSE_WHILE_FAILING: Duration = Duration::from_secs(1);

/// Sending these elsewhere could not be undone.
const ALWAYS_LOCAL: [&str; 2] = ["", "apiregistration.k8s.io"];

pub async fn keep_track(gateway: Arc<Gateway>, registry: Arc<Registry>) {
    loop {
        let page = registry.store().list(&Query::all(API_SERVICES));
        let mut changes = registry.store().watch(Query::all(API_SERVICES), page.revision);
        let is_remote = |spec: &Value| !spec["service"].is_null() && !ALWAYS_LOCAL.contains(&spec["group"].text());
        let remote: Vec<_> = page.items.iter().filter(|api| is_remote(&api.value()["spec"])).collect();
        gateway.routes.write().retain(|name, _| remote.iter().any(|api| api.key.name == *name));
        let health = futures_util::future::join_all(remote.iter().map(|api| check(&gateway, &registry, api))).await;
        let pause = if health.contains(&false) { PAUSE_WHILE_FAILING } else { PAUSE_WHILE_WELL };
        tokio::select! {
            _ = changes.next() => {}
            () = tokio::time::sleep(pause), if !remote.is_empty() => {}
        }
    }
}

async fn check(gateway: &Gateway, registry: &Registry, api: &Object) -> bool {
    let value = api.value();
    let route = |resources| Arc::new(Route { spec: value["spec"].clone(), resources });
    // Until it has answered it is unavailable. Were it absent, clients would take its objects to be gone.
    gateway.routes.write().entry(api.key.name.clone()).or_insert_with(|| route(Err("it has not answered yet".into())));
    let outcome = probe(gateway, registry, &value["spec"]).await;
    let mut status = value["status"].clone();
    let (reason, message) =
        outcome.as_ref().map_or_else(|it| (it.reason, it.message.as_str()), |_| ("Passed", "all checks passed"));
    Condition::new("Available", outcome.is_ok(), reason, message).set_in(&mut status, registry.clock().now());
    let is_available = outcome.is_ok();
    gateway.routes.write().insert(api.key.name.clone(), route(outcome.map_err(|it| it.message)));
    if status != value["status"] {
        // If this loses a race, the write that won starts another round.
        drop(registry.submit(Write::update_status(api, value, status), Options::default()).await);
    }
    is_available
}

async fn probe(gateway: &Gateway, registry: &Registry, spec: &Value) -> Result<Value, Unreachable> {
    let (to, path) =
        (registry.destination(spec)?, format!("/apis/{}/{}", spec["group"].text(), spec["version"].text()));
    let request = client::request(&to, &path)
        .header("X-Remote-User", "system:kube-aggregator")
        .header("X-Remote-Group", ADMINISTRATORS);
    let answer = gateway.client.fetch(&to, request, Bytes::new(), PROBE_TIMEOUT).await;
    answer
        .and_then(|list| Some(list).filter(Value::is_object).ok_or_else(|| "the answer is not an object".into()))
        .map_err(|why| Unreachable {
            reason: "FailedDiscoveryCheck",
            message: format!("failing or missing response from https://{}{path}: {why}", to.name),
        })
}
