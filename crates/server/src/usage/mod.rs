//! `metrics.k8s.io`: the processor and memory that nodes and pods use.

mod meter;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::resource::{NODES, PODS};
use berth_api::{FieldSelector, JsonExt, Key, Object, Query, Reason, Status};
use futures_util::{StreamExt, stream};
use hyper::Method;
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::aggregation::Aggregated;
use crate::request::Request;
use crate::response::{self, Response};
use crate::{Server, limits, route};
use meter::Reading;
pub use meter::{Meter, Rate};

pub const GROUP: &str = "metrics.k8s.io";
pub const VERSION: &str = "v1beta1";
const API_VERSION: &str = "metrics.k8s.io/v1beta1";
const NODES_AT_ONCE: usize = 256;

pub fn api() -> Aggregated {
    Aggregated { group: GROUP.into(), version: VERSION.into(), resources: Some(resource_list()) }
}

fn kind_of(resource: &str) -> &'static str {
    if resource == PODS { "PodMetrics" } else { "NodeMetrics" }
}

fn resource_list() -> Value {
    let resources = [NODES, PODS].map(|name| {
        json!({"name": name, "singularName": "", "namespaced": name == PODS, "kind": kind_of(name), "verbs": ["get", "list"]})
    });
    json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": API_VERSION, "resources": resources})
}

/// `path` is what follows the version.
pub async fn answer(server: &Server, path: &[&str], request: &Request) -> Result<Response, Status> {
    if request.head.method != Method::GET || request.flag("watch") {
        return Err(route::not_allowed(request));
    }
    let _seat = limits::seat("list").await?;
    let document = match *path {
        [] => resource_list(),
        [resource @ (NODES | PODS)] => list(server, resource, "", request).await?,
        ["namespaces", namespace, PODS] => list(server, PODS, namespace, request).await?,
        [NODES, name] => get(server, Key::new(NODES, "", name)).await?,
        ["namespaces", namespace, PODS, name] => get(server, Key::new(PODS, namespace, name)).await?,
        _ => return Err(route::unknown_path()),
    };
    Ok(response::json(&document))
}

fn node_of(object: &Object) -> Option<SmolStr> {
    if object.key.resource == NODES { Some(object.key.name.clone()) } else { meter::node_of(object) }
}

async fn get(server: &Server, key: Key) -> Result<Value, Status> {
    let object = server.registry.store().get(&key).ok_or_else(|| Status::not_found(&key))?;
    let unknown = || Status::not_found(&Key { resource: format!("{}.{GROUP}", key.resource).into(), ..key.clone() });
    let reading = server.meter.read(&node_of(&object).ok_or_else(unknown)?).await?;
    metrics(&object, &reading).ok_or_else(unknown)
}

/// What is on a node that cannot be read is left out.
async fn list(server: &Server, resource: &str, namespace: &str, request: &Request) -> Result<Value, Status> {
    let fields = FieldSelector::parse(resource, request.text("fieldSelector"));
    let query = Query {
        namespace: namespace.into(),
        labels: request.parsed("labelSelector")?.unwrap_or_default(),
        fields: fields.map_err(|why| Reason::BadRequest.because(why))?,
        ..Query::all(resource)
    };
    let objects = server.registry.store().list(&query).items;
    let placed: Vec<_> = objects.into_iter().filter_map(|object| Some((node_of(&object)?, object))).collect();
    let readings = read_all(&server.meter, placed.iter().map(|(node, _)| node.clone()).collect()).await;
    let items: Value =
        placed.iter().filter_map(|(node, object)| metrics(object, readings.get(node)?.as_ref()?)).collect();
    Ok(json!({"kind": format!("{}List", kind_of(resource)), "apiVersion": API_VERSION, "metadata": {}, "items": items}))
}

async fn read_all(meter: &Meter, nodes: BTreeSet<SmolStr>) -> BTreeMap<SmolStr, Option<Arc<Reading>>> {
    let read = |node: SmolStr| async move {
        let reading = meter.read(&node).await.inspect_err(|why| tracing::debug!("no usage: {why}"));
        (node, reading.ok())
    };
    stream::iter(nodes).map(read).buffer_unordered(NODES_AT_ONCE).collect().await
}

fn metrics(object: &Object, reading: &Reading) -> Option<Value> {
    let Key { resource, namespace, name } = &object.key;
    let usage = |rate: &Rate| json!({"cpu": format!("{}n", rate.cpu_nanocores), "memory": format!("{}Ki", rate.memory_bytes >> 10)});
    let (mut metrics, rate) = if resource == NODES {
        reading.machine().map(|rate| (json!({"usage": usage(&rate)}), rate))?
    } else {
        let rates = reading.pod(&object.key)?;
        let containers: Value = rates.iter().map(|(name, rate)| json!({"name": name, "usage": usage(rate)})).collect();
        (json!({"containers": containers}), rates.iter().map(|(_, rate)| *rate).min_by_key(|rate| rate.at)?)
    };
    let mut metadata = json!({"name": name, "creationTimestamp": rate.at});
    metadata.set("namespace", Some(namespace.as_str()).filter(|namespace| !namespace.is_empty()));
    object.labels.iter().for_each(|(key, value)| metadata["labels"].set(key, value.as_str()));
    metrics.set("kind", kind_of(resource));
    metrics.set("apiVersion", API_VERSION);
    metrics.set("metadata", metadata);
    metrics.set("timestamp", rate.at);
    metrics.set("window", format!("{:.3}s", rate.window.as_secs_f64()));
    Some(metrics)
}
