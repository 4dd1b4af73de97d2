//! How `kubectl get` shows a Service.

use berth_api::JsonExt;
use serde_json::Value;

use crate::strategy::cluster::checks::{listed, texts};
use crate::strategy::cluster::network::balancer_hosts;
use crate::table::{Column, text_or};

pub const ALL: &[Column] = &[
    Column::NAME,
    Column::new("Type", |service, _| service["spec"]["type"].text().into()),
    Column::new("Cluster-IP", |service, _| text_or(&service["spec"]["clusterIP"], "<none>")),
    Column::new("External-IP", |service, _| external(service)),
    Column::new("Port(s)", |service, _| {
        listed(&service["spec"]["ports"].items().iter().map(port).collect::<Vec<_>>(), "<none>")
    }),
    Column::AGE,
    Column::wide("Selector", |service, _| {
        let pairs = service["spec"]["selector"].entries().map(|(key, value)| format!("{key}={}", value.text()));
        listed(&pairs.collect::<Vec<_>>(), "<none>")
    }),
];

fn external(service: &Value) -> Value {
    let given = texts(&service["spec"]["externalIPs"]);
    match service["spec"]["type"].text() {
        "ExternalName" => service["spec"]["externalName"].text().into(),
        "LoadBalancer" => listed(&[balancer_hosts(service), given].concat(), "<pending>"),
        _ => listed(&given, "<none>"),
    }
}

fn port(port: &Value) -> String {
    let node_port = port.get("nodePort").map(|number| format!(":{number}")).unwrap_or_default();
    format!("{}{node_port}/{}", port["port"], port["protocol"].text())
}
