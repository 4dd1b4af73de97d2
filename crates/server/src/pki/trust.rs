//! The TLS of a machine that knows the authority's certificate, or only its digest.

use std::sync::Arc;

use berth_api::User;
use parking_lot::Mutex;
use rustls::client::Resumption;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::verifier::Verifier;
use super::{Leaf, PkiError, certificate_pem, client_builder, fingerprint, provider, server_builder};

#[derive(Clone, Debug)]
pub struct Trust {
    certificate: CertificateDer<'static>,
    pub(super) roots: Arc<RootCertStore>,
    /// Also admits those who show no certificate.
    pub(super) clients: Arc<dyn ClientCertVerifier>,
}

impl Trust {
    pub fn from_pem(pem: &str) -> Result<Self, PkiError> {
        Self::new(CertificateDer::from_pem_slice(pem.as_bytes())?)
    }

    fn new(certificate: CertificateDer<'static>) -> Result<Self, PkiError> {
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let roots = Arc::new(roots);
        let clients = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider()).allow_unauthenticated();
        Ok(Self { certificate, roots, clients: clients.build()? })
    }

    pub fn pem(&self) -> String {
        certificate_pem(&self.certificate)
    }

    /// What a token pins.
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.certificate)
    }

    /// Whether a certificate claims to be from this authority, truly or not.
    pub(super) fn is_named_by(&self, certificate: &[u8]) -> bool {
        match (X509Certificate::from_der(certificate), X509Certificate::from_der(&self.certificate)) {
            (Ok((_, other)), Ok((_, own))) => other.issuer().as_raw() == own.subject().as_raw(),
            _ => true,
        }
    }

    /// For calling the API.
    pub fn to_servers(&self, own: Option<Arc<Leaf>>) -> Result<ClientConfig, PkiError> {
        let builder = client_builder()?.with_root_certificates(self.roots.clone());
        let mut config = match own {
            Some(leaf) => builder.with_client_cert_resolver(leaf),
            None => builder.with_no_client_auth(),
        };
        // A resumed session would go on under the certificate that began it.
        config.resumption = Resumption::disabled();
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }

    /// For a node's port: only servers get through the handshake.
    pub fn from_servers(&self, own: Arc<Leaf>) -> Result<ServerConfig, PkiError> {
        let servers = Arc::new(Verifier::Only(User::berth(), self.clone()));
        let mut config = server_builder()?.with_client_cert_verifier(servers).with_cert_resolver(own);
        config.session_storage = Arc::new(NoServerSessionStorage {});
        Ok(config)
    }
}

/// Learns a server's authority from a handshake that always fails, so that nothing can be sent over it.
#[derive(Default)]
pub struct Probe(Arc<Mutex<Vec<CertificateDer<'static>>>>);

impl Probe {
    pub fn tls(&self) -> Result<ClientConfig, PkiError> {
        let verifier = Arc::new(Verifier::Nobody(self.0.clone()));
        Ok(client_builder()?.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
    }

    /// The authority that the server claims, which is to be believed only if its fingerprint is known.
    pub fn claimed(&self) -> Option<Trust> {
        Trust::new(self.0.lock().pop()?).ok()
    }
}
