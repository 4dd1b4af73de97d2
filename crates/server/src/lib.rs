//! The Kubernetes API over HTTPS: identity, routing, codecs, lists and watches. Writes go to the registry.

mod access;
mod aggregation;
mod discovery;
mod encoding;
mod health;
mod limits;
mod list;
mod listener;
mod logs;
mod metrics;
mod nodes;
mod openapi;
mod pki;
mod proxy;
mod request;
mod response;
mod route;
mod sessions;
mod usage;
mod watch;
mod write;

use std::sync::Arc;

use berth_registry::Registry;

pub use access::open_audit_log;
pub use aggregation::{Gateway, ProxyIdentity};
pub use listener::serve;
pub use nodes::{Nodes, serve_agent};
pub use pki::*;
pub use usage::{Meter, Rate};

pub struct Server {
    pub registry: Arc<Registry>,
    pub gateway: Arc<Gateway>,
    pub nodes: Arc<Nodes>,
    pub meter: Arc<Meter>,
}
