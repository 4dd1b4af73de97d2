//! Checks a peer by who it is, where TLS would check a host name or nothing.

use std::sync::Arc;

use berth_api::User;
use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use super::{Trust, provider};
use crate::access::certified_user;

#[derive(Debug)]
pub enum Verifier {
    /// The authority must vouch that the peer has this name and these groups.
    Only(User, Trust),
    /// As `Only`, but a certificate from elsewhere passes too. A node names its own address, and so could otherwise
    /// lead a server, with its rights, to the API or to another node.
    OrStranger(User, Trust),
    /// Keeps the peer's chain, and ends the handshake.
    Nobody(Arc<Mutex<Vec<CertificateDer<'static>>>>),
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    provider().signature_verification_algorithms
}

impl Verifier {
    fn verify(&self, own: &CertificateDer<'_>, chain: &[CertificateDer<'_>], now: UnixTime) -> Result<(), Error> {
        let is_accepted = match self {
            Self::OrStranger(_, trust) if !trust.is_named_by(own) => true,
            Self::Only(wanted, trust) | Self::OrStranger(wanted, trust) => {
                // An agent serves under its client certificate, and a kubelet under a serving one.
                trust.clients.verify_client_cert(own, chain, now).map(drop).or_else(|_| {
                    verify_server_cert_signed_by_trust_anchor(
                        &own.try_into()?,
                        &trust.roots,
                        chain,
                        now,
                        algorithms().all,
                    )
                })?;
                certified_user(own).is_some_and(|(user, _)| {
                    user.name == wanted.name && wanted.groups.iter().all(|group| user.groups.contains(group))
                })
            }
            Self::Nobody(seen) => {
                *seen.lock() = chain.iter().map(|certificate| certificate.clone().into_owned()).collect();
                false
            }
        };
        if is_accepted { Ok(()) } else { Err(CertificateError::ApplicationVerificationFailure.into()) }
    }
}

/// The part that rustls asks of both kinds of verifier.
macro_rules! usual_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, certificate, signature, &algorithms())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signature, &algorithms())
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            algorithms().supported_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify(own, chain, now).map(|()| ServerCertVerified::assertion())
    }

    usual_signatures!();
}

impl ClientCertVerifier for Verifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(own, chain, now).map(|()| ClientCertVerified::assertion())
    }

    usual_signatures!();
}
