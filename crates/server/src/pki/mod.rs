//! The cluster's certificate authority, and what it issues.

mod credentials;
mod leaf;
mod requests;
mod signer;
mod trust;
mod verifier;

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_api::{ADMINISTRATORS, Time, User};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use ring::digest::{SHA256, digest};
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, ConfigBuilder, ServerConfig, WantsVerifier};
use time::OffsetDateTime;

pub use credentials::Credentials;
pub use leaf::Leaf;
pub use requests::Applicant;
pub use signer::Keys;
pub use trust::{Probe, Trust};

const DAY_SECONDS: i64 = 24 * 60 * 60;
const AUTHORITY_SECONDS: i64 = 3650 * DAY_SECONDS;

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
    /// Of the certificates that it issues.
    lifetime_seconds: i64,
}

/// P-256, because handshakes and token checks on rcgen's default curve take several times as long.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in a fifth of the time")]
    Arc::new(rustls::crypto::ring::default_provider())
}

fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

fn server_builder() -> Result<ConfigBuilder<ServerConfig, WantsVerifier>, rustls::Error> {
    ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

pub(crate) fn fingerprint(der: &[u8]) -> String {
    digest(&SHA256, der).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn certificate_pem(der: &[u8]) -> String {
    let encoded = BASE64_STANDARD.encode(der);
    let lines: Vec<_> = encoded.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

fn params(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}

/// For the client certificate of a user who is in one group.
fn params_of(user: &User) -> CertificateParams {
    let mut params = params(&user.name);
    params.distinguished_name.push(DnType::OrganizationName, user.groups.concat());
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    params
}

fn lasting(mut params: CertificateParams, now: Time, seconds: i64) -> CertificateParams {
    let after = |seconds| OffsetDateTime::UNIX_EPOCH + time::Duration::milliseconds(now.plus_seconds(seconds).millis());
    // Backdated for clients whose clocks are behind.
    (params.not_before, params.not_after) = (after(-DAY_SECONDS), after(seconds));
    params
}

impl Authority {
    /// A new authority's certificate and then its key, as one PEM text, so that both are saved or neither.
    pub fn generate(now: Time) -> Result<String, PkiError> {
        let mut params = lasting(params("berth-ca"), now, AUTHORITY_SECONDS);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let key = new_key()?;
        Ok(params.self_signed(&key)?.pem() + &key.serialize_pem())
    }

    pub fn from_pem(pem: &str) -> Result<Self, PkiError> {
        let (certificate, key) = pem.split_at(pem.find("-----BEGIN PRIVATE KEY").unwrap_or(0));
        let issuer = Issuer::from_ca_cert_pem(certificate, KeyPair::from_pem(key)?)?;
        Ok(Self { certificate_pem: certificate.into(), issuer, lifetime_seconds: 365 * DAY_SECONDS })
    }

    /// What it issues lasts this long, in place of a year.
    pub fn with_lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime_seconds: lifetime.as_secs().min(AUTHORITY_SECONDS as u64) as i64, ..self }
    }

    pub fn certificate_pem(&self) -> &str {
        &self.certificate_pem
    }

    fn issue(&self, params: CertificateParams, now: Time) -> Result<(Certificate, KeyPair), PkiError> {
        let mut params = lasting(params, now, self.lifetime_seconds);
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok((params.signed_by(&key, &self.issuer)?, key))
    }

    /// A kubeconfig that carries a new administrator's certificate.
    pub fn admin_kubeconfig(&self, server_url: &str, now: Time) -> Result<String, PkiError> {
        let admin = User { name: "admin".into(), groups: vec![ADMINISTRATORS.into()], ..User::default() };
        let (certificate, key) = self.issue(params_of(&admin), now)?;
        let [authority, certificate, key] = [self.certificate_pem.clone(), certificate.pem(), key.serialize_pem()]
            .map(|pem| BASE64_STANDARD.encode(pem));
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
}
