//! The connection to a cluster. Like kubectl, and unlike rustls, it accepts a server whose own certificate is the
//! kubeconfig's authority, which is what `openssl req -x509` makes.

use std::sync::Arc;

use anyhow::Result;
use berth_api::network::is_loopback;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use kube::client::{Body, ConfigExt};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tower::{BoxError, ServiceBuilder};

pub fn client(mut config: kube::Config) -> Result<kube::Client> {
    // A refusal is news that the caller needs at once.
    config.default_retry = false;
    // As for kubectl, a proxy from the environment does not apply to this machine. A kubeconfig's own may be a tunnel.
    let variable = ["HTTPS_PROXY", "https_proxy"].iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
    if config.proxy_url == variable && config.cluster_url.host().is_some_and(is_loopback) {
        config.proxy_url = None;
    }
    let is_plain = !config.accept_invalid_certs && config.proxy_url.is_none() && config.root_cert_file.is_none();
    let Some(authorities) = config.root_cert.clone().filter(|_| is_plain) else { return Ok(config.try_into()?) };
    let mut tls = config.rustls_client_config()?;
    let authorities: Vec<_> = authorities.into_iter().map(CertificateDer::from).collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.clone());
    let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), tls.crypto_provider().clone()).build()?;
    tls.dangerous().set_certificate_verifier(Arc::new(Verifier { usual, authorities }));

    let mut connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(Client::builder(TokioExecutor::new()).build::<_, Body>(connector.enable_http1().build()));
    Ok(kube::Client::new(service, config.default_namespace))
}

#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    authorities: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(own, chain, name, ocsp, now) {
            // The dates are checked before this objection is raised, and have errors of their own.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if self.authorities.contains(own) => {
                verify_server_name(&own.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn authority(last_year: i32) -> CertificateDer<'static> {
        let mut params = CertificateParams::new(["cluster.test".into()]).unwrap();
        (params.is_ca, params.not_after) = (IsCa::Ca(BasicConstraints::Unconstrained), date_time_ymd(last_year, 1, 1));
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    #[test]
    fn an_authority_may_serve_only_if_it_is_trusted_current_and_rightly_named() {
        let authorities = vec![authority(2200), authority(2000)];
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.clone());
        #[expect(deprecated, reason = "the server uses ring too")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build().unwrap();
        let verifier = Verifier { usual, authorities: authorities.clone() };
        let now = UnixTime::since_unix_epoch(std::time::Duration::from_secs(1_800_000_000));
        let accepts =
            |own, name: &str| verifier.verify_server_cert(own, &[], &name.try_into().unwrap(), &[], now).is_ok();
        let stranger = authority(2200);
        assert!(accepts(&authorities[0], "cluster.test"));
        assert!(!accepts(&authorities[0], "other.test"));
        assert!(!accepts(&authorities[1], "cluster.test"));
        assert!(!accepts(&stranger, "cluster.test"));
    }
}
