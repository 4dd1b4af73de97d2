//! A certificate and its key, which can change while TLS configurations use them.

use std::fmt;
use std::sync::Arc;

use berth_api::{Clock, Time};
use parking_lot::Mutex;
use rcgen::CertificateParams;
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::requests::BACKDATE;
use super::{Authority, PkiError, provider};

pub struct Leaf {
    current: Mutex<Current>,
    /// A server has the authority at hand, and so renews at the first handshake after that is due.
    source: Option<Source>,
}

#[derive(Clone)]
struct Current {
    key: Arc<CertifiedKey>,
    issued: Time,
    expiry: Time,
}

struct Source {
    authority: Arc<Authority>,
    params: CertificateParams,
    clock: Clock,
}

impl Leaf {
    /// A certificate that was made for a signing request, and its key, as one PEM text.
    pub fn from_pem(pem: &str) -> Result<Self, PkiError> {
        Ok(Self { current: Mutex::new(Current::from_pem(pem)?), source: None })
    }

    pub(super) fn issued(authority: Arc<Authority>, params: CertificateParams, clock: Clock) -> Result<Self, PkiError> {
        let source = Source { authority, params, clock };
        Ok(Self { current: Mutex::new(source.issue()?), source: Some(source) })
    }

    pub fn replace(&self, successor: Self) {
        *self.current.lock() = successor.current.into_inner();
    }

    pub fn expiry(&self) -> Time {
        self.current.lock().expiry
    }

    pub fn renewal_time(&self) -> Time {
        self.current.lock().renewal_time()
    }

    fn key(&self) -> Arc<CertifiedKey> {
        let mut current = self.current.lock();
        if let Some(source) = self.source.as_ref().filter(|source| source.clock.now() >= current.renewal_time()) {
            match source.issue() {
                Ok(successor) => *current = successor,
                Err(error) => tracing::warn!("cannot renew a certificate of this server: {error}"),
            }
        }
        current.key.clone()
    }
}

impl Current {
    fn from_pem(pem: &str) -> Result<Self, PkiError> {
        let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>()?;
        let key = CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(pem.as_bytes())?, &provider())?;
        let read = X509Certificate::from_der(key.end_entity_cert()?);
        let validity = read.map_err(|_| rcgen::Error::CouldNotParseCertificate)?.1.validity().clone();
        let [start, expiry] =
            [validity.not_before, validity.not_after].map(|time| Time::default().plus_seconds(time.timestamp()));
        Ok(Self { key: Arc::new(key), issued: start.plus_seconds(BACKDATE.whole_seconds()), expiry })
    }

    /// Half way, so that an outage must last as long again before it does harm.
    fn renewal_time(&self) -> Time {
        Time::from_millis(self.issued.millis().midpoint(self.expiry.millis()))
    }
}

impl Source {
    /// The chain ends with the authority, so that a machine that knows only its digest can learn it.
    fn issue(&self) -> Result<Current, PkiError> {
        let issued = self.clock.now();
        let (certificate, key) = self.authority.issue(self.params.clone(), issued)?;
        let pem = certificate.pem() + self.authority.certificate_pem() + &key.serialize_pem();
        Ok(Current { issued, ..Current::from_pem(&pem)? })
    }
}

impl ResolvesServerCert for Leaf {
    fn resolve(&self, _hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.key())
    }
}

impl ResolvesClientCert for Leaf {
    fn resolve(&self, _authorities: &[&[u8]], _schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.key())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

impl fmt::Debug for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Leaf").finish_non_exhaustive()
    }
}
