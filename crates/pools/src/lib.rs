//! Machine configuration: rendering it, and rolling it through pools. `docs/machine-config.md` gives the rules. No I/O.

mod advance;
mod budgets;
pub mod config;
mod defaults;
pub mod forecast;
mod notes;
mod pool;
mod pools;
mod pretend;
mod rendering;
mod report;
mod standing;
mod status;
mod survey;

use std::sync::Arc;
use std::time::Duration;

use berth_view::Decider;

pub use defaults::DefaultPools;
pub use notes::{Notes, State};
pub use pool::pool_of;
pub use pools::Pools;
pub use pretend::Pretend;
pub use rendering::is_rendered;
pub use report::{Check, Duty, Finish, Report};

pub const MASTER_LABEL: &str = "node-role.kubernetes.io/master";
const ROLE_LABEL: &str = "machineconfiguration.openshift.io/role";
const API_VERSION: &str = "machineconfiguration.openshift.io/v1";
const MASTER: &str = "master";
const WORKER: &str = "worker";
const SIMULATED_RESTART: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Settings {
    /// If not, each pool's `spec.configuration` is taken as given.
    pub renders: bool,
    /// Choose as OpenShift does: zones only order the nodes, pools ignore each other, and `master` is like any other.
    pub is_upstream: bool,
    /// `None` if the cluster is not in etcd.
    pub etcd: Option<Arc<dyn Etcd>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { renders: true, is_upstream: false, etcd: None }
    }
}

pub trait Etcd: Send + Sync {
    /// Whether each member answered a moment ago. `None` while they are being asked.
    fn health(&self) -> Option<Vec<bool>>;
}

/// The pools' side, and that of simulated nodes.
pub fn all(settings: Settings) -> Vec<Box<dyn Decider>> {
    vec![Box::new(Pools::new(settings)), Box::new(Pretend::on_simulated_nodes(SIMULATED_RESTART))]
}
