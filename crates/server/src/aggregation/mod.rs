//! Other servers: the webhooks that the registry calls, and the APIs that an APIService sends elsewhere.

mod availability;
mod client;
mod identity;
mod proxy;
pub mod trust;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::CONFIG_MAPS;
use berth_api::{Action, Key, Patch, Write};
use berth_registry::{Options, Registry};
use parking_lot::RwLock;
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::Server;
use client::Client;
pub use identity::ProxyIdentity;
pub use proxy::proxy;

pub struct Gateway {
    /// It shows the front proxy's certificate, which webhooks never see.
    client: Client,
    /// By the name of the APIService.
    routes: RwLock<BTreeMap<SmolStr, Arc<Route>>>,
}

struct Route {
    spec: Value,
    /// The `APIResourceList`, or why the API is unavailable.
    resources: Result<Value, String>,
}

/// A group version that an APIService sends elsewhere.
pub struct Aggregated {
    pub group: String,
    pub version: String,
    /// Its `APIResourceList`, or `None` while that cannot be had.
    pub resources: Option<Value>,
}

impl Gateway {
    /// Lets the registry call webhooks, and keeps track of aggregated APIs until the runtime ends.
    pub async fn start(registry: &Arc<Registry>, identity: ProxyIdentity, client_authority_pem: &str) -> Arc<Self> {
        registry.call_out_through(Box::new(Client::new(None)));
        let settings = json!({
            "client-ca-file": client_authority_pem,
            "requestheader-client-ca-file": identity.authority_pem,
            "requestheader-allowed-names": json!([identity::NAME]).to_string(),
            "requestheader-username-headers": r#"["X-Remote-User"]"#,
            "requestheader-uid-headers": r#"["X-Remote-Uid"]"#,
            "requestheader-group-headers": r#"["X-Remote-Group"]"#,
            "requestheader-extra-headers-prefix": r#"["X-Remote-Extra-"]"#,
        });
        let gateway = Arc::new(Self { client: Client::new(Some(identity)), routes: RwLock::default() });
        tokio::spawn(availability::keep_track(gateway.clone(), registry.clone()));
        publish(registry, settings).await;
        gateway
    }
}

/// Tells extension servers how to recognise the proxy and its headers.
async fn publish(registry: &Registry, settings: Value) {
    let key = Key::new(CONFIG_MAPS, "kube-system", "extension-apiserver-authentication");
    let write = match registry.store().get(&key) {
        None => Write::create(key, json!({"data": settings})),
        Some(known) if known.value()["data"] == settings => return,
        Some(_) => Write { key, subresource: "", action: Action::Patch(Patch::Merge(json!({"data": settings}))) },
    };
    // A webhook that is down must not keep the cluster from starting.
    if let Err(status) = registry.submit(write, Options::default()).await {
        tracing::warn!("cannot publish extension-apiserver-authentication: {status}");
    }
}

pub async fn group_versions(server: &Server) -> Vec<Aggregated> {
    let routes = server.gateway.routes.read();
    let describe = |(name, route): (&SmolStr, &Arc<Route>)| {
        let (version, group) = name.split_once('.')?;
        Some(Aggregated { group: group.into(), version: version.into(), resources: route.resources.clone().ok() })
    };
    routes.iter().filter_map(describe).collect()
}
