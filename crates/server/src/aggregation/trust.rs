//! Which certificates another server may show.

use std::sync::Arc;

use berth_registry::custom::Destination;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::ProxyIdentity;

const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

#[derive(Debug)]
struct Trust {
    /// `None` where an APIService asks for no verification.
    bundle: Option<Vec<CertificateDer<'static>>>,
    algorithms: WebPkiSupportedAlgorithms,
}

pub fn config(to: &Destination, identity: Option<&ProxyIdentity>) -> Result<ClientConfig, Error> {
    let read = || {
        let of_machine = || SYSTEM_BUNDLES.iter().find_map(|path| std::fs::read(path).ok()).unwrap_or_default();
        let pem = if to.authorities.is_empty() { &of_machine() } else { &to.authorities };
        CertificateDer::pem_slice_iter(pem).flatten().collect()
    };
    #[expect(deprecated, reason = "the server uses ring too")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let trust =
        Trust { bundle: (!to.is_unverified).then(read), algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(trust));
    match identity {
        Some(identity) => builder.with_client_auth_cert(vec![identity.certificate.clone()], identity.key.clone_key()),
        None => Ok(builder.with_no_client_auth()),
    }
}

fn is_current(certificate: &CertificateDer, now: UnixTime) -> bool {
    X509Certificate::from_der(certificate).is_ok_and(|(_, parsed)| {
        (parsed.validity().not_before.timestamp()..=parsed.validity().not_after.timestamp())
            .contains(&(now.as_secs() as i64))
    })
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(bundle) = &self.bundle else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        // Webhooks often serve the very certificate that is their bundle. Kubernetes takes that; chain building does not.
        if !(bundle.iter().any(|trusted| trusted == certificate) && is_current(certificate, now)) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(bundle.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all)?;
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        // The check parses the certificate, and refuses one of version 1, which `openssl x509 -req` makes.
        if self.bundle.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.bundle.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
