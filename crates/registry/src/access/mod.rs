//! Who may do what.

mod audit;
mod authorizer;
mod bootstrap_token;
mod defaults;
mod escalation;
mod node;
mod review;
mod roles;
mod rule;
mod signing_request;
mod token;

use std::sync::{Arc, OnceLock};

use berth_api::resource::*;
use berth_api::{Kind, Signer};

use crate::Registry;
use crate::strategy::Strategy;
pub use audit::Auditor;
pub use berth_view::storage::NODE_LABEL;
pub use bootstrap_token::{bootstrap_secret, split_bootstrap_token};
pub(crate) use defaults::bootstrap;
pub(crate) use escalation::{check_binding, check_creation, check_role};
pub(crate) use node::restrict_node;
pub use node::{is_protected_label, node_settings, node_user};
pub use rule::Act;
pub(crate) use signing_request::{check_signing_request, record_requester};
pub use token::ISSUER;

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Default)]
pub(crate) struct Access {
    index: authorizer::Index,
    graph: node::Graph,
    signer: OnceLock<Arc<dyn Signer>>,
    auditor: OnceLock<Auditor>,
}

impl Registry {
    /// Until it has a signer, the registry issues and accepts no tokens.
    pub fn sign_with(&self, signer: Arc<dyn Signer>) {
        self.access.signer.get_or_init(|| signer);
    }

    pub fn signer(&self) -> Option<&Arc<dyn Signer>> {
        self.access.signer.get()
    }
}

pub(crate) fn strategy(kind: &Kind) -> Option<Arc<dyn Strategy>> {
    Some(match kind.resource.as_str() {
        ROLES | CLUSTER_ROLES => Arc::new(roles::Role { namespaced: kind.namespaced }),
        ROLE_BINDINGS | CLUSTER_ROLE_BINDINGS => Arc::new(roles::Binding { namespaced: kind.namespaced }),
        SIGNING_REQUESTS => Arc::new(signing_request::SigningRequest),
        _ => return None,
    })
}
