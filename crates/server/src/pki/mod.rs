//! The cluster's certificate authority, and what it issues.

mod requests;
mod signer;

use std::sync::Arc;

use base64::Engine;
use berth_api::{ADMINISTRATORS, Time};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use time::OffsetDateTime;

pub use signer::Keys;

const DAY_SECONDS: i64 = 24 * 60 * 60;
const AUTHORITY_DAYS: i64 = 3650;
/// Leaves are issued anew at each start.
const LEAF_DAYS: i64 = 825;

#[derive(Debug, thiserror::Error)]
pub enum PkiError {
    #[error(transparent)]
    Certificate(#[from] rcgen::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    Pem(#[from] rustls::pki_types::pem::Error),
    #[error(transparent)]
    Verifier(#[from] rustls::server::VerifierBuilderError),
}

pub struct Authority {
    certificate_pem: String,
    issuer: Issuer<'static, KeyPair>,
}

/// P-256, because handshakes and token checks on rcgen's default curve take several times as long.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn params(common_name: &str, now: Time, days: i64) -> CertificateParams {
    let in_days = |days| OffsetDateTime::UNIX_EPOCH + time::Duration::seconds(now.millis() / 1000 + days * DAY_SECONDS);
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    // Backdated for clients whose clocks are behind.
    (params.not_before, params.not_after) = (in_days(-1), in_days(days));
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}

impl Authority {
    /// A new authority's certificate and then its key, as one PEM text, so that both are saved or neither.
    pub fn generate(now: Time) -> Result<String, PkiError> {
        let mut params = params("berth-ca", now, AUTHORITY_DAYS);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let key = new_key()?;
        Ok(params.self_signed(&key)?.pem() + &key.serialize_pem())
    }

    pub fn from_pem(pem: &str) -> Result<Self, PkiError> {
        let (certificate, key) = pem.split_at(pem.find("-----BEGIN PRIVATE KEY").unwrap_or(0));
        let issuer = Issuer::from_ca_cert_pem(certificate, KeyPair::from_pem(key)?)?;
        Ok(Self { certificate_pem: certificate.into(), issuer })
    }

    pub fn certificate_pem(&self) -> &str {
        &self.certificate_pem
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        usage: ExtendedKeyUsagePurpose,
    ) -> Result<(Certificate, KeyPair), PkiError> {
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok((params.signed_by(&key, &self.issuer)?, key))
    }

    /// A kubeconfig that carries a new administrator's certificate.
    pub fn admin_kubeconfig(&self, server_url: &str, now: Time) -> Result<String, PkiError> {
        let mut params = params("admin", now, LEAF_DAYS);
        params.distinguished_name.push(DnType::OrganizationName, ADMINISTRATORS);
        let (certificate, key) = self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)?;
        let [authority, certificate, key] = [self.certificate_pem.clone(), certificate.pem(), key.serialize_pem()]
            .map(|pem| base64::prelude::BASE64_STANDARD.encode(pem));
        Ok(format!(
            "apiVersion: v1
kind: Config
current-context: berth
contexts:
- name: berth
  context:
    cluster: berth
    user: berth-admin
clusters:
- name: berth
  cluster:
    server: {server_url}
    certificate-authority-data: {authority}
users:
- name: berth-admin
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
"
        ))
    }

    /// Serves under `names` (DNS names and addresses), and accepts client certificates from this authority only.
    pub fn tls_config(&self, names: Vec<String>, now: Time) -> Result<ServerConfig, PkiError> {
        let mut params = params("berth", now, LEAF_DAYS);
        params.subject_alt_names = CertificateParams::new(names)?.subject_alt_names;
        let (certificate, key) = self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)?;
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.certificate_pem.as_bytes())?)?;
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in a fifth of the time")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let clients =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).allow_unauthenticated();
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients.build()?)
            .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}
