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
mod openapi;
mod pki;
mod request;
mod response;
mod route;
mod watch;
mod write;

use std::sync::Arc;

use berth_api::NodeStreams;
use berth_registry::Registry;

pub use access::open_audit_log;
pub use aggregation::{Gateway, ProxyIdentity};
pub use listener::serve;
pub use pki::{Authority, Keys, PkiError};

pub struct Server {
    pub registry: Arc<Registry>,
    pub gateway: Arc<Gateway>,
    /// The node that runs in this process, if there is one.
    pub node: Option<Arc<dyn NodeStreams>>,
}
