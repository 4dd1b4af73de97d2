//! The TLS of a server: towards its clients, and towards nodes.

use std::sync::Arc;

use berth_api::{Clock, JsonExt, Object, User};
use berth_registry::access::node_user;
use rcgen::{CertificateParams, ExtendedKeyUsagePurpose};
use rustls::client::Resumption;
use rustls::{ClientConfig, ServerConfig};

use super::verifier::Verifier;
use super::{Authority, Leaf, PkiError, Trust, client_builder, params, params_of, server_builder};

/// Its certificates renew themselves.
pub struct Credentials {
    authority: Arc<Authority>,
    clock: Clock,
    trust: Trust,
    own: Arc<Leaf>,
    verifies_kubelets: bool,
}

impl Credentials {
    pub fn new(authority: Arc<Authority>, clock: Clock, verifies_kubelets: bool) -> Result<Self, PkiError> {
        let own = Arc::new(Leaf::issued(authority.clone(), params_of(&User::berth()), clock.clone())?);
        Ok(Self { trust: Trust::from_pem(authority.certificate_pem())?, authority, clock, own, verifies_kubelets })
    }

    /// Serves under `names` (DNS names and addresses), and accepts client certificates from the authority only.
    pub fn as_api(&self, names: Vec<String>) -> Result<ServerConfig, PkiError> {
        let mut params = params("berth");
        params.subject_alt_names = CertificateParams::new(names)?.subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let builder = server_builder()?.with_client_cert_verifier(self.trust.clients.clone());
        let mut config = builder.with_cert_resolver(self.leaf(params)?);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }

    /// For the port at which other servers reach the node in this process.
    pub fn as_node(&self, name: &str) -> Result<ServerConfig, PkiError> {
        self.trust.from_servers(self.leaf(params_of(&node_user(name)))?)
    }

    /// The peer must prove that it is this node, whatever its address. A kubelet signs its own certificate unless it
    /// is set up otherwise, and so, as in Kubernetes, is only checked on request.
    pub fn to_node(&self, node: &Object) -> Result<ClientConfig, PkiError> {
        let status = node.content().unset("status");
        let version = status["nodeInfo"]["kubeletVersion"].text();
        let is_kubelet = !version.is_empty() && !version.contains("+berth");
        let check = if is_kubelet && !self.verifies_kubelets { Verifier::OrStranger } else { Verifier::Only };
        let verifier = check(node_user(&node.key.name), self.trust.clone());
        let builder = client_builder()?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = builder.with_client_cert_resolver(self.own.clone());
        config.resumption = Resumption::disabled();
        Ok(config)
    }

    fn leaf(&self, params: CertificateParams) -> Result<Arc<Leaf>, PkiError> {
        Leaf::issued(self.authority.clone(), params, self.clock.clone()).map(Arc::new)
    }
}
